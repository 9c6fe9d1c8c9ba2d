//! The armer: a thread that keeps the VM armed as the tracers want, and no more.
//!
//! Code that is loaded while calls are traced is armed whole, by the VM's `on_load` pattern, since
//! nothing else can see its very first call. The event path then reports each function that fires
//! and should not, and the armer trims it.

use crate::enif::{Env, Immediate, Term};
use crate::event::returns;
use crate::functions::{Function, Hook, Mfa, Mode};
use crate::{host, probes, profile, server, user};
use crossbeam_channel::{Receiver, Sender, bounded};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::thread::{self, Thread};
use std::time::Duration;
use tracetap_core::Error;
use tracetap_core::host::{self as core, Live, lock};

/// How often it looks at the server and the tasks, while anything is armed.
const WATCH: Duration = Duration::from_millis(100);

/// Whether any function may be armed with a match spec.
pub static RETURNS_ARMED: AtomicBool = AtomicBool::new(false);
/// Nobody blocks on the channel, so sending takes no lock.
static ARMER: OnceLock<Option<(Thread, Sender<Report>)>> = OnceLock::new();
static PROGRESS: (Mutex<Progress>, Condvar) =
    (Mutex::new(Progress { asked: 0, done: 0, outcome: Ok(()) }), Condvar::new());
/// How many functions each module has, where that is known.
static SIZES: Mutex<BTreeMap<Immediate, Option<usize>>> = Mutex::new(BTreeMap::new());

struct Progress {
    asked: u64,
    done: u64,
    outcome: Result<(), Error>,
}

/// What the event path finds wrong with a function's arming.
#[derive(Clone, Copy)]
pub enum Fault {
    /// It is armed for more than is wanted.
    Stray,
    /// It keeps adding to the pending returns of a task that has too many.
    Overflow(Immediate),
    /// It withholds the returns of a task that has room for them again.
    Relief(Immediate),
}

type Report = (&'static Function, Fault);

pub fn start() -> bool {
    let spawn = || {
        let (reports, inbox) = bounded(4096);
        let armer = core::spawn("tracetap-armer", move || Armer::default().run(&inbox)).ok()?;
        Some((armer.thread().clone(), reports))
    };
    ARMER.get_or_init(spawn).is_some()
}

/// Runs on the event path. A function has one report on its way at a time.
#[inline]
pub fn report(function: &'static Function, fault: Fault) {
    if !function.reported.load(Relaxed)
        && !function.reported.swap(true, Relaxed)
        && let Some(Some((armer, reports))) = ARMER.get()
    {
        if reports.try_send((function, fault)).is_err() {
            function.reported.store(false, Relaxed);
        }
        armer.unpark();
    }
}

pub fn learn_size(module: Immediate, functions: Option<usize>) {
    lock(&SIZES).insert(module, functions);
}

pub fn rearm() {
    lock(&PROGRESS.0).asked += 1;
    ARMER.get().into_iter().flatten().for_each(|(armer, _)| armer.unpark());
}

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

/// How one function is armed: its mode, and the tasks whose returns it withholds.
type Arming = (Mode, BTreeSet<Immediate>);

/// All that is armed in the VM.
#[derive(Default, PartialEq)]
struct Plan {
    functions: BTreeMap<Mfa, Arming>,
    on_load: Mode,
    flags: BTreeSet<&'static str>,
}

#[derive(Default)]
struct Armer {
    armed: Plan,
    /// The server that armed it.
    server: Option<Immediate>,
    withheld: BTreeMap<Mfa, BTreeSet<Immediate>>,
}

impl Armer {
    fn run(mut self, inbox: &Receiver<Report>) {
        loop {
            let (asked, is_asked) = {
                let progress = lock(&PROGRESS.0);
                (progress.asked, progress.asked > progress.done)
            };
            self.watch_server();
            let reports: Vec<_> = inbox.try_iter().collect();
            if is_asked || !reports.is_empty() {
                let outcome = self.arm(&reports);
                reports.iter().for_each(|(function, _)| function.reported.store(false, Relaxed));
                returns::end_overruns();
                let mut progress = lock(&PROGRESS.0);
                (progress.done, progress.outcome) = (asked, outcome);
                PROGRESS.1.notify_all();
            } else if self.armed == Plan::default() {
                thread::park();
            } else {
                thread::park_timeout(WATCH);
                returns::sweep();
            }
        }
    }

    /// A new server starts by clearing what a killed one left behind.
    fn watch_server(&mut self) {
        if let Some(dead) = self.server.filter(|server| !server.is_alive()) {
            server::forget(dead);
            *self = Self::default();
        }
        self.server = self.server.or(server::pid());
    }

    fn arm(&mut self, reports: &[Report]) -> Result<(), Error> {
        let mut tracers = core::tracers();
        tracers.retain(|tracer| tracer.stopped().is_none());
        probes::arm()?;
        user::arm()?;
        profile::arm()?;
        self.heed(reports, &tracers)?;
        let plan = self.plan(&tracers);
        let suspects = reports.iter().map(|(function, _)| function.mfa);
        let changed = self.armed.functions.keys().chain(plan.functions.keys()).copied();
        let changed: BTreeSet<_> = changed
            .filter(|mfa| self.armed.functions.get(mfa) != plan.functions.get(mfa))
            .chain(suspects)
            .collect();
        if let Some(most) = tracers.iter().map(|tracer| tracer.settings.pendingreturns).max() {
            returns::LIMIT.store(most, Relaxed);
        }
        if changed.is_empty() && plan == self.armed {
            return Ok(());
        }
        // A function that was armed on load may keep its match spec until all calls are disarmed.
        RETURNS_ARMED.fetch_or(plan.on_load == Mode::Returns, Relaxed);
        let warnings = server::ask(|env| env.tuple([env.name("arm"), plan.to_term(env, &changed)]))?;
        RETURNS_ARMED.fetch_and(plan.on_load != Mode::Off, Relaxed);
        for [subject, warning] in warnings.term().list().filter_map(Term::as_tuple) {
            let of_calls = subject.is(subject.env.atom("calls"));
            let concerned = tracers
                .iter()
                .filter(|tracer| if of_calls { mode_of(tracer) != Mode::Off } else { wants_flags(tracer) });
            concerned.for_each(|tracer| tracer.warn(&warning.to_text().unwrap_or_default()));
        }
        self.armed = plan;
        Ok(())
    }

    /// Notes which tasks are to be withheld; and meets the rest of a new module before it is trimmed.
    fn heed(&mut self, reports: &[Report], tracers: &[Arc<Live>]) -> Result<(), Error> {
        let mut modules = BTreeSet::new();
        for (function, fault) in reports {
            match fault {
                Fault::Stray => _ = modules.insert(function.module_name()),
                Fault::Overflow(task) => _ = self.withheld.entry(function.mfa).or_default().insert(*task),
                Fault::Relief(task) => _ = self.withheld.entry(function.mfa).or_default().remove(task),
            }
        }
        for module in modules {
            let descriptions = tracers.iter().flat_map(|tracer| tracer.descriptions());
            let its: Vec<_> = descriptions
                .filter(|its| host::mode_of(its) != Mode::Off && its.module.matches(module))
                .collect();
            if !its.is_empty() {
                host::survey(&[module.into()], |name, arity| {
                    its.iter().any(|its| host::names_function(its, name, arity))
                })?;
            }
        }
        self.withheld.retain(|mfa, tasks| {
            tasks.retain(|task| task.is_alive());
            !tasks.is_empty() && mfa.find().is_some_and(|function| function.wanted() == Mode::Returns)
        });
        Ok(())
    }

    fn plan(&self, tracers: &[Arc<Live>]) -> Plan {
        let on_load = tracers
            .iter()
            .map(|tracer| mode_of(tracer))
            .chain(probes::TAPS.iter().map(|tap| (tap.wanted)()))
            .max()
            .unwrap_or_default();
        let arming = |function: &Function| {
            let hooked = match function.hook {
                Some(Hook::Halt | Hook::Shutdown) => !tracers.is_empty(),
                Some(Hook::Hibernate) => on_load == Mode::Returns,
                None => false,
            };
            let mode = function.wanted().max(if hooked { Mode::Entries } else { Mode::Off });
            (mode != Mode::Off).then(|| {
                (function.mfa, (mode, self.withheld.get(&function.mfa).cloned().unwrap_or_default()))
            })
        };
        Plan {
            functions: Function::all().filter_map(arming).collect(),
            on_load,
            flags: probes::flags()
                .into_iter()
                .filter(|(probe, _)| probe.is_wanted())
                .map(|(_, flag)| flag)
                .chain(profile::needs_running().then_some("running"))
                .collect(),
        }
    }
}

pub fn mode_of(tracer: &Live) -> Mode {
    tracer.descriptions().map(host::mode_of).max().unwrap_or_default()
}

fn wants_flags(tracer: &Live) -> bool {
    tracer
        .descriptions()
        .any(|description| probes::flags().iter().any(|(probe, _)| description.matches(probe)))
}

impl Plan {
    /// See `tracetap_vm:plan()`.
    fn to_term<'e>(&self, env: Env<'e>, changed: &BTreeSet<Mfa>) -> Term<'e> {
        let changed: Vec<_> = changed.iter().copied().collect();
        let calls = changed
            .chunk_by(|a, b| a.module == b.module)
            .flat_map(|of_module| self.module_changes(env, of_module));
        env.map([
            (env.name("calls"), env.list(calls)),
            (env.name("on_load"), mode_term(env, Some(&(self.on_load, BTreeSet::new())))),
            (env.name("flags"), env.list(self.flags.iter().map(|flag| env.name(flag)))),
        ])
    }

    /// Each change pauses the VM a little, so a module whose functions are all alike has only one.
    fn module_changes<'e>(&self, env: Env<'e>, changed: &[Mfa]) -> Vec<Term<'e>> {
        let module = changed[0].module;
        let armings: Vec<_> =
            self.functions.iter().filter(|(mfa, _)| mfa.module == module).map(|(_, arming)| arming).collect();
        let is_whole = lock(&SIZES).get(&module).copied().flatten().is_some_and(|size| armings.len() >= size);
        let change = |name, arity, arming| {
            env.tuple([env.tuple([env.lend(module), name, arity]), mode_term(env, arming)])
        };
        if armings.is_empty() || is_whole && armings.iter().all(|arming| *arming == armings[0]) {
            return vec![change(env.name("_"), env.name("_"), armings.first().copied())];
        }
        changed
            .iter()
            .map(|mfa| change(env.lend(mfa.name), env.unsigned(mfa.arity.into()), self.functions.get(mfa)))
            .collect()
    }
}

fn mode_term<'e>(env: Env<'e>, arming: Option<&Arming>) -> Term<'e> {
    match arming {
        None | Some((Mode::Off, _)) => env.name("off"),
        Some((Mode::Entries, _)) => env.name("entries"),
        Some((Mode::Returns, withheld)) => {
            env.tuple([env.name("returns"), env.list(withheld.iter().map(|task| env.lend(*task)))])
        }
    }
}
