//! The armer: a thread that keeps the VM armed as the tracers want, and no more.
//!
//! Whenever what is wanted may have changed, it has a [plan](crate::plan) made, and carries that out. Calls are
//! armed by [meta tracing](meta_trace), and take the [direct] route or the [public] one. If the server is lost, the armer has the [cleanup](crate::vm::cleanup) done.

pub mod conflicts;
pub mod direct;
pub mod explain;
mod flags;
mod meta_trace;
pub mod proof;
mod public;
mod structs;
pub mod uncaught;

use crate::enif::Immediate;
use crate::event::faults::REPORTS;
use crate::event::loads;
use crate::event::returns::{self, Ended};
use crate::event::stacks;
use crate::filter::{Filter, tasks};
use crate::functions::shapes::tracer_mode;
use crate::functions::{Function, Mode, listing};
use crate::jit::on_load;
use crate::plan::calls::{Calls, Route};
use crate::plan::flags::Flags;
use crate::plan::flags::{reads_kinds, reads_names};
use crate::probes::{self, TAPS, declared};
use crate::profile;
use crate::vm::cleanup::Cleanup;
use crate::vm::known_tasks;
use crate::vm::wakeup::ARMER;
use crate::vm::{self, erlang, names, server};
use meta_trace::MetaTrace;
use public::Public;
use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, LazyLock, Mutex, PoisonError};
use std::thread;
use std::time::Duration;
use tracetap_abi::raw::{TT_READS_CALLER, TT_READS_STACK};
use tracetap_host::{self as host, Error, Stopped, TracerState, lock};

/// How often it looks at the server and the tasks, while anything is armed.
const POLL: Duration = Duration::from_millis(100);
/// And at a guest's server while nothing is, since a guest whose processes are killed must still be removed.
const IDLE_POLL: Duration = Duration::from_secs(1);

/// The server that is being ended on purpose, with nothing armed.
static DISMISSED: AtomicU64 = AtomicU64::new(0);
/// The armer's thread starts and ends under this lock.
static PROGRESS: (Mutex<Progress>, Condvar) =
    (Mutex::new(Progress { asked: 0, done: 0, outcome: Ok(()), is_loaded: false }), Condvar::new());

struct Progress {
    asked: u64,
    done: u64,
    outcome: Result<(), Error>,
    /// Whether the VM has the library. When it has not, the thread ends as soon as all is disarmed.
    is_loaded: bool,
}

/// The library has been loaded. The thread calls `on_wakeup` each time that it wakes. False if there is no
/// thread to be had.
pub fn start(on_wakeup: fn()) -> bool {
    LazyLock::force(&REPORTS);
    let mut progress = lock(&PROGRESS.0);
    if !ARMER.is_running() {
        let armer = host::spawn("tracetap-armer", move || Armer::default().run(on_wakeup));
        ARMER.set_thread(armer.ok().map(|armer| armer.thread().clone()));
    }
    progress.is_loaded = ARMER.is_running();
    progress.is_loaded
}

/// The library has been unloaded.
pub fn release() {
    lock(&PROGRESS.0).is_loaded = false;
    ARMER.unpark();
}

/// The server is about to be ended on purpose.
pub fn dismiss_server() {
    DISMISSED.store(server::pid().map_or(0, Immediate::bits), Relaxed);
}

/// With no thread, nothing is armed and nothing can be.
pub fn rearm() {
    let mut progress = lock(&PROGRESS.0);
    if ARMER.is_running() {
        progress.asked += 1;
        ARMER.unpark();
    }
}

/// Each of the armer's own waits has an end, and so this has.
pub fn settle() -> Result<(), Error> {
    let progress = lock(&PROGRESS.0);
    let asked = progress.asked;
    PROGRESS
        .1
        .wait_while(progress, |progress| progress.done < asked)
        .unwrap_or_else(PoisonError::into_inner)
        .outcome
        .clone()
}

#[derive(Default)]
struct Armer {
    calls: MetaTrace,
    public: Public,
    flags: Flags,
    structs: structs::Structs,
    /// How many loads had ended when it last looked for new code.
    loads: Option<u64>,
    /// The server that armed it all.
    server: Option<Immediate>,
    /// Of what the last server had armed.
    cleanup: Option<Cleanup>,
    /// Another tool may have let go of a function, or displaced us from one.
    must_try_again: bool,
}

impl Armer {
    fn run(mut self, on_wakeup: fn()) {
        loop {
            let (asked, is_asked) = {
                let progress = lock(&PROGRESS.0);
                let is_asked = progress.asked > progress.done;
                if !progress.is_loaded && !is_asked && self.server.is_none() && self.cleanup.is_none() {
                    return ARMER.set_thread(None);
                }
                (progress.asked, is_asked)
            };
            on_wakeup();
            let cleared = self.watch_server();
            let reports: Vec<_> = REPORTS.1.try_iter().collect();
            if ARMER.take_replan() || is_asked || self.must_try_again || !reports.is_empty() {
                let outcome = cleared.and_then(|()| self.arm_or_give_up(&reports, is_asked));
                self.must_try_again = false;
                reports.iter().for_each(|function| function.reported.store(false, Relaxed));
                let mut progress = lock(&PROGRESS.0);
                (progress.done, progress.outcome) = (asked, outcome);
                PROGRESS.1.notify_all();
            } else if !self.calls.armed.is_empty() {
                thread::park_timeout(POLL);
                do_periodic_work();
                let MetaTrace { armed, conflicts } = &mut self.calls;
                self.must_try_again = conflicts.poll(armed, &host::running_tracers()).unwrap_or(false);
            } else if self.server.is_some() && !vm::is_guest() {
                thread::park();
            } else {
                thread::park_timeout(IDLE_POLL);
            }
        }
    }

    /// If the server that armed the VM is lost, stops its tracers and has the VM cleared.
    fn watch_server(&mut self) -> Result<(), Error> {
        if let Some(lost) = self.server.filter(|its| !its.is_alive() || server::pid() != Some(*its)) {
            self.abandon(lost, server::GONE);
        }
        if let Some(cleanup) = &mut self.cleanup {
            cleanup.finish()?;
            self.cleanup = None;
            forget_calls();
        }
        self.server = self.server.or(server::pid());
        Ok(())
    }

    fn abandon(&mut self, server: Immediate, why: &str) {
        on_load::close();
        server::give_up(server, why);
        probes::forget();
        known_tasks::switch(false);
        profile::stop();
        tasks::ARMED.store(Arc::default());
        let is_clean = self.calls.armed.is_empty() && DISMISSED.load(Relaxed) == server.bits();
        if is_clean {
            forget_calls();
        }
        *self = Self { cleanup: (!is_clean).then(|| Cleanup::after(server)), ..Self::default() };
    }

    /// If the server stalls or ends meanwhile, nobody knows how far it has got, so all is cleared.
    fn arm_or_give_up(&mut self, reports: &[&Function], is_asked: bool) -> Result<(), Error> {
        let armed = catch_unwind(AssertUnwindSafe(|| self.arm(reports, is_asked)));
        let (why, is_fatal) = match armed {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(why)) => (why, server::stall().is_some()),
            Err(_) => ("tracetap's Erlang host has panicked".into(), true),
        };
        match self.server {
            Some(server) if is_fatal => self.abandon(server, &why.to_string()),
            Some(server) if server.is_alive() && !is_asked && !host::is_ending() => {
                host::warn_all(&format!("{why}; events may be missing"));
            }
            _ => {}
        }
        self.watch_server().and(Err(why))
    }

    fn arm(&mut self, reports: &[&Function], is_asked: bool) -> Result<(), Error> {
        let mut tracers = host::running_tracers();
        if tracers.is_empty() && self.server.is_none() {
            return Ok(());
        }
        probes::make_room()?;
        if is_asked {
            known_tasks::switch(tracers.iter().any(|tracer| reads_kinds(tracer)));
            probes::arm()?;
            if tracers.iter().any(|tracer| tracer.follows_requests()) {
                vm::dictionary::otel::arm()?;
            }
            declared::arm()?;
            profile::arm()?;
            vm::learn_release()?;
            choose_route(&mut tracers);
            self.structs.choose(&tracers)?;
            tracers.iter().filter(|tracer| !tracer.has_started()).for_each(|tracer| warn_of_no_stack(tracer));
        }
        tasks::ARMED.store(Arc::new(
            tracers.iter().filter_map(|tracer| Filter::selection(tracer).cloned()).collect(),
        ));
        let was_idle = self.calls.armed.is_empty();
        if was_idle {
            // What ended under an earlier tracer is no concern of the new one's.
            Ended::list().forget();
        }
        self.arm_calls(reports, &tracers, is_asked)?;
        if tracers.is_empty() {
            forget_calls();
            self.public = Public::default();
        }
        if was_idle && !tracers.is_empty() && vm::was_started() {
            names::note_registered()?;
        }
        self.structs.learn()?;
        flags::arm(&mut self.flags, &tracers)?;
        if tracers.iter().any(|tracer| reads_names(tracer)) { known_tasks::learn_all() } else { Ok(()) }
    }

    fn arm_calls(
        &mut self,
        reports: &[&Function],
        tracers: &[Arc<TracerState>],
        is_asked: bool,
    ) -> Result<(), Error> {
        let mut untrimmed: BTreeSet<_> = reports.iter().map(|function| function.mfa.module).collect();
        let (loads, was_watching) = (loads::ended(), self.calls.armed.watches_loads);
        if was_watching && self.loads != Some(loads) {
            untrimmed.extend(erlang::armed_on_load()?);
            self.loads = Some(loads);
        }
        if !is_asked && !self.must_try_again && untrimmed.is_empty() {
            return Ok(());
        }
        listing::introduce_loaded(&untrimmed, tracers)?;
        let functions: Vec<_> = Function::all().filter(|function| function.wanted() != Mode::Off).collect();
        if let Some(most) = tracers.iter().map(|tracer| tracer.settings.pendingreturns).max() {
            returns::LIMIT.store(most, Relaxed);
        }
        let plan = if direct::is_on() {
            Calls::plan(tracers, &functions, Route::Direct, self.structs.is_watching)
        } else {
            self.public.read(&functions, &untrimmed)?;
            let (is_safe, can_read) =
                (&|function: &Function| self.public.is_safe(function), Public::can_read(tracers)?);
            tracers.iter().for_each(|tracer| self.public.warn(tracer, &functions));
            Calls::plan(tracers, &functions, Route::Public { is_safe, can_read }, self.structs.is_watching)
        };
        loads::watch(plan.watches_loads);
        if !plan.sees_on_load_end() {
            on_load::close();
        }
        self.calls.apply(plan, &untrimmed, tracers)?;
        match direct::PROVEN.get().filter(|_| direct::is_on() && self.calls.armed.sees_on_load_end()) {
            Some(proven) => on_load::open(proven.breakpoint.prologue),
            None => _ = on_load::close(),
        }
        if is_asked {
            // Code may have been purged or loaded while the hooks were not there to see it.
            stacks::forget_addresses();
            probes::forget_funs();
        }
        if self.calls.armed.watches_loads && (is_asked || !was_watching) {
            loads::forget();
            (self.loads, self.must_try_again) = (None, false);
            return self.arm_calls(&[], tracers, false);
        }
        Ok(())
    }
}

/// Nothing is armed. Until then the hooks must stay, or the direct route's match spec would push a frame at each call.
fn forget_calls() {
    direct::turn_off();
    returns::forget_all();
}

/// Turns the direct route on if any tracer has a use for it, and none refuses it. It stays on until the last tracer
/// has gone, so one that refuses it meanwhile is stopped.
fn choose_route(tracers: &mut Vec<Arc<TracerState>>) {
    if direct::is_on() {
        let why = "-x nodirect: another tracer is using the direct route, and a node has one route at a time";
        tracers
            .extract_if(.., |tracer| tracer.settings.nodirect)
            .for_each(|it| it.stop(Stopped::Failed(why.into())));
    }
    let has_calls = tracers.iter().any(|tracer| tracer_mode(tracer) != Mode::Off)
        || TAPS.iter().any(|tap| (tap.wanted)() != Mode::Off);
    if has_calls && tracers.iter().all(|tracer| !tracer.settings.nodirect) {
        direct::turn_on();
    }
}

fn warn_of_no_stack(tracer: &TracerState) {
    let reads =
        |probe| tracer.demand(probe).is_some_and(|its| its.reads & (TT_READS_CALLER | TT_READS_STACK) != 0);
    if let Some((probe, _)) = probes::flags().into_iter().find(|(probe, _)| reads(probe)) {
        tracer.warn(&format!(
            "{} has no caller or stack; only calls, samples and task-state do",
            probe.full_name
        ));
    }
}

/// What is done every so often while anything is armed.
fn do_periodic_work() {
    let ended = Ended::list();
    for tracer in host::tracers() {
        uncaught::warning(&tracer, &ended).inspect(|warning| tracer.warn(warning));
    }
    ended.forget();
    names::collect();
    known_tasks::sweep();
    probes::stop_if_atoms_are_spent();
    tasks::ARMED.load().iter().for_each(|selection| selection.sweep());
}
