//! What the core asks of the Perl host.

use crate::interpreters::{self, CALLS, CORO, LOADS, OPS, TRACED, registry};
use crate::probes::{self, GLOBALS, Global, PROVIDER, is_of_subs};
use crate::shim::{Perl as Interpreter, shim};
use crate::{calls, loops, profile, subs, values};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};
use tracetap_host::selector::TaskSelector;
use tracetap_host::{
    self as host, Description, Discovery, Error, Filter, FilterRequest, Host, PerProcess, Probe, Stopped,
    TracerState, declared, lock,
};

/// How many subs a description is given at once. The rest come as they are called.
const SUBS_AT_FIRST: usize = 5000;

const TOO_LATE: &str =
    "Devel::Tracetap was loaded after the program had begun to run; load it with 'use' or -M";

static HOST: OnceLock<Perl> = OnceLock::new();

struct Perl {
    backend_folder: PathBuf,
    /// Why the shim does not have the run loop.
    obstacle: Option<String>,
    /// What to say of coroutines that run in another loop.
    missed: OnceLock<String>,
}

fn replaced_by(other_loop: NonZeroUsize) -> String {
    format!("{} has replaced perl's run loop", loops::module_of(other_loop.get()))
}

/// False if it has been installed before.
pub fn install(backend_folder: PathBuf, is_late: bool, other_loop: Option<NonZeroUsize>) -> bool {
    let obstacle = other_loop.map(replaced_by).or(is_late.then(|| TOO_LATE.into()));
    let is_first = HOST.set(Perl { backend_folder, obstacle, missed: OnceLock::new() }).is_ok();
    if is_first {
        host::install(HOST.wait());
        host::introduce(&*GLOBALS);
        host::introduce(&[host::states::task_probe(PROVIDER)]);
    }
    is_first
}

fn wants_calls(tracer: &TracerState) -> bool {
    tracer.descriptions().any(is_of_subs)
}

/// Tells every interpreter what is wanted now.
pub fn rearm() {
    // Or else an older view of the tracers could be the last to be written.
    static TURN: PerProcess<Mutex<()>> = PerProcess::new();
    let _turn = lock(&TURN);
    let tracers = host::running_tracers();
    // `_exit` and `exec` are watched for until the last results have left, which is after a tracer has stopped.
    let is_traced = !host::tracers().is_empty() || host::control::is_serving();
    let wanted = [
        (TRACED, is_traced),
        (CALLS, tracers.iter().any(|tracer| wants_calls(tracer))),
        (LOADS, Global::LoadingFile.probe().is_wanted() || Global::LoadedFile.probe().is_wanted()),
        (OPS, Global::OpEntry.probe().is_wanted()),
        (CORO, is_traced && registry().coroutines.is_some()),
    ];
    let attention = wanted.iter().filter(|(_, is_wanted)| *is_wanted).fold(0, |all, (bit, _)| all | bit);
    (shim().watch_callbacks)(attention & CALLS != 0);
    let mut registry = registry();
    registry.attention = attention;
    registry.all.iter().for_each(|interpreter| interpreter.set_attention(attention));
    drop(registry);
    profile::start_ticker();
    if !tracers.is_empty() {
        [libc::SIGINT, libc::SIGTERM].into_iter().for_each(host::finish_before);
    }
}

/// The program has been compiled, or is ending: the subs that it has are written down for the tracers
/// to come, and those of today are spared a false report that a sub which was never called is missing.
pub fn note_subs(perl: Interpreter) {
    subs::list_subs(perl);
    for tracer in host::tracers() {
        tracer.descriptions().for_each(|description| subs::introduce(description, 1));
    }
}

fn needs_loop(description: &Description) -> bool {
    is_of_subs(description) || GLOBALS.iter().any(|mark| description.matches(&mark[0]))
}

/// Some of Coro's coroutines are out of sight from now on, for this reason.
pub fn miss_coroutines(why: &str) {
    let missed = "some of Coro's coroutines are not seen, nor are XS subs that C code calls";
    HOST.wait().missed.get_or_init(|| format!("{missed}: {why}"));
}

/// Fails the tracers that would otherwise report, wrongly, that nothing has happened; and warns those that
/// see only a part.
pub fn check_loop() {
    let host = HOST.wait();
    let tracers: Vec<_> = host::tracers_with(|its| needs_loop(its) || profile::is_profile(its)).collect();
    if let Some(why) = host.obstacle.is_none().then(interpreters::other_loop).flatten().map(replaced_by) {
        tracers.iter().for_each(|tracer| tracer.stop(Stopped::Failed(why.clone())));
    }
    host.missed.get().inspect(|missed| tracers.iter().for_each(|tracer| tracer.warn(missed)));
}

impl Host for Perl {
    fn language(&self) -> &'static str {
        PROVIDER
    }

    fn notation(&self) -> &'static str {
        values::NOTATION
    }

    fn backend_folder(&self) -> Option<PathBuf> {
        Some(self.backend_folder.clone())
    }

    fn discover(&self, description: &Description) -> Result<Discovery, Error> {
        let obstacle = self.obstacle.clone().or_else(|| interpreters::other_loop().map(replaced_by));
        if let Some(obstacle) = obstacle.filter(|_| needs_loop(description)) {
            return Err(format!("'{description}' cannot be traced in this program: {obstacle}").into());
        }
        if is_of_subs(description) {
            subs::refresh_list();
            subs::introduce(description, SUBS_AT_FIRST);
        }
        Ok(if is_of_subs(description) || declared::may_come(description, PROVIDER, probes::names()) {
            Discovery::MayGrow
        } else {
            Discovery::Complete
        })
    }

    fn discover_all(&self, description: &Description) {
        subs::introduce(description, usize::MAX);
    }

    fn probe_names(&self) -> Vec<&'static str> {
        probes::names()
    }

    fn samples(&self) -> bool {
        self.obstacle.is_none()
    }

    fn surveys(&self) -> bool {
        self.obstacle.is_none()
    }

    fn survey(&self, asked: &host::Survey) -> Result<(), Error> {
        crate::states::survey(asked);
        Ok(())
    }

    fn filter(&self, asked: FilterRequest) -> Result<Box<dyn Filter>, Error> {
        TaskSelector::parse(asked, false)
    }

    fn explain(&self, tracer: &TracerState) -> Vec<String> {
        let calls = "perl's run loop counts the calls of each sub, and fires only those of which a backend wants more";
        vec![if wants_calls(tracer) && !tracer.settings.noplan { calls } else { "each event fires" }.into()]
    }

    fn counts(&self, _: &TracerState) -> Vec<(&'static Probe, u64)> {
        calls::counts().totals()
    }

    fn flush(&self) {
        check_loop();
        if let Some(warning) = subs::overflow_warning() {
            host::tracers_with(is_of_subs).for_each(|tracer| tracer.warn(&warning));
        }
    }

    fn rearm(&self) {
        rearm();
    }

    fn clients_changed(&self) {
        rearm();
    }

    fn retain_ended(&self, tasks: &mut Vec<u64>) {
        let registry = registry();
        tasks.retain(|task| registry.all.iter().all(|interpreter| interpreter.task != *task));
        tasks.retain(|task| registry.coroutines.as_ref().is_none_or(|living| !living.contains(task)));
    }
}
