//! The armer: a thread that keeps the VM armed as the tracers want, and no more.
//!
//! Code that is loaded while calls are traced is armed whole, by the VM's `on_load` pattern, since
//! nothing else can see its very first call. The event path then reports each function that fires
//! and should not, and the armer trims its module.

use crate::call_probes;
use crate::cleanup::Cleanup;
use crate::enif::owned::Owned;
use crate::enif::{Immediate, Term};
use crate::event::returns::{self, Ended};
use crate::event::{MESSAGES_ARMED, stacks};
use crate::filter::{Filter, tasks};
use crate::functions::{Function, Mfa, Mode};
use crate::plan::calls::Calls;
use crate::plan::flags::{self, Flags};
use crate::plan::gate::{self, Gate};
use crate::plan::{counts, depth, loads, taken, uncaught};
use crate::{host, names, probes, profile, remote, server, user};
use arc_swap::ArcSwapOption;
use crossbeam_channel::{Receiver, Sender, bounded};
use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, LazyLock, Mutex, PoisonError};
use std::thread::{self, Thread};
use std::time::Duration;
use tracetap_core::Error;
use tracetap_core::host::{self as core, Live, lock};

/// How often it looks at the server and the tasks, while anything is armed.
const WATCH: Duration = Duration::from_millis(100);
/// And at a guest's server while nothing is, since a guest whose processes are killed must still be removed.
const IDLE_WATCH: Duration = Duration::from_secs(1);

/// How often it looks again for the children of a selection that has just been given its flags.
const MOST_REFRESHES: usize = 3;

/// The event path has seen something that may change the plan.
static WOKEN: AtomicBool = AtomicBool::new(false);
/// The server that is being ended on purpose, with nothing armed.
static DISMISSED: AtomicU64 = AtomicU64::new(0);
/// Nobody blocks on the channel, so sending takes no lock.
static REPORTS: LazyLock<(Sender<Report>, Receiver<Report>)> = LazyLock::new(|| bounded(4096));
/// The thread, while it runs. It is changed under the lock of the progress.
static THREAD: ArcSwapOption<Thread> = ArcSwapOption::const_empty();
static PROGRESS: (Mutex<Progress>, Condvar) =
    (Mutex::new(Progress { asked: 0, done: 0, outcome: Ok(()), is_loaded: false }), Condvar::new());

struct Progress {
    asked: u64,
    done: u64,
    outcome: Result<(), Error>,
    /// Whether the VM has the library. When it has not, the thread ends as soon as all is disarmed.
    is_loaded: bool,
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

/// The library has been loaded. False if there is no thread to be had.
pub fn start() -> bool {
    LazyLock::force(&REPORTS);
    let mut progress = lock(&PROGRESS.0);
    if THREAD.load().is_none() {
        let armer = core::spawn("tracetap-armer", || Armer::default().run());
        THREAD.store(armer.ok().map(|armer| Arc::new(armer.thread().clone())));
    }
    progress.is_loaded = THREAD.load().is_some();
    progress.is_loaded
}

/// The library has been unloaded.
pub fn release() {
    lock(&PROGRESS.0).is_loaded = false;
    unpark();
}

/// The server is about to be ended on purpose.
pub fn dismiss_server() {
    DISMISSED.store(server::pid().map_or(0, Immediate::bits), Relaxed);
}

pub fn unpark() {
    THREAD.load().iter().for_each(|armer| armer.unpark());
}

/// Runs on the event path. A function has one report on its way at a time.
#[inline]
pub fn report(function: &'static Function, fault: Fault) {
    if !function.reported.load(Relaxed) && !function.reported.swap(true, Relaxed) {
        if REPORTS.0.try_send((function, fault)).is_err() {
            function.reported.store(false, Relaxed);
        }
        unpark();
    }
}

/// Runs on the event path.
pub fn wake() {
    WOKEN.store(true, Relaxed);
    unpark();
}

/// With no thread, nothing is armed and nothing can be.
pub fn rearm() {
    let mut progress = lock(&PROGRESS.0);
    if let Some(armer) = &*THREAD.load() {
        progress.asked += 1;
        armer.unpark();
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
    calls: Calls,
    flags: Flags,
    gate: Option<Gate>,
    /// How many loads had ended when it last looked for new code.
    loads: Option<u64>,
    /// The server that armed it all.
    server: Option<Immediate>,
    /// Of what the last server had armed.
    cleanup: Option<Cleanup>,
    withheld: BTreeMap<Mfa, BTreeSet<Immediate>>,
}

impl Armer {
    fn run(mut self) {
        loop {
            let (asked, is_asked) = {
                let progress = lock(&PROGRESS.0);
                let is_asked = progress.asked > progress.done;
                if !progress.is_loaded && !is_asked && self.server.is_none() && self.cleanup.is_none() {
                    return THREAD.store(None);
                }
                (progress.asked, is_asked)
            };
            remote::close_orphans();
            let cleared = self.watch_server();
            let reports: Vec<_> = REPORTS.1.try_iter().collect();
            if WOKEN.swap(false, Relaxed) || is_asked || !reports.is_empty() {
                let outcome = cleared.and_then(|()| self.arm_or_give_up(&reports, is_asked));
                reports.iter().for_each(|(function, _)| function.reported.store(false, Relaxed));
                returns::end_overruns();
                let mut progress = lock(&PROGRESS.0);
                (progress.done, progress.outcome) = (asked, outcome);
                PROGRESS.1.notify_all();
            } else if !self.calls.is_empty() {
                thread::park_timeout(WATCH);
                tidy();
            } else if self.server.is_some() && !host::is_guest() {
                thread::park();
            } else {
                thread::park_timeout(IDLE_WATCH);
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
        }
        self.server = self.server.or(server::pid());
        Ok(())
    }

    fn abandon(&mut self, server: Immediate, why: &str) {
        server::give_up(server, why);
        gate::remove();
        counts::forget();
        probes::forget();
        profile::stop();
        tasks::ARMED.store(Arc::default());
        let is_clean = self.calls.is_empty() && DISMISSED.load(Relaxed) == server.bits();
        *self = Self { cleanup: (!is_clean).then(|| Cleanup::after(server)), ..Self::default() };
    }

    /// If the server stalls or ends meanwhile, nobody knows how far it has got, so all is cleared.
    fn arm_or_give_up(&mut self, reports: &[Report], is_asked: bool) -> Result<(), Error> {
        let armed = catch_unwind(AssertUnwindSafe(|| self.arm(reports, is_asked)));
        let (why, is_fatal) = match armed {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(why)) => (why, server::stall().is_some()),
            Err(_) => ("tracetap's Erlang host has panicked".into(), true),
        };
        match self.server {
            Some(server) if is_fatal => self.abandon(server, &why.to_string()),
            Some(server) if server.is_alive() && !is_asked => {
                core::tracers()
                    .iter()
                    .for_each(|tracer| tracer.warn(&format!("{why}; events may be missing")));
            }
            _ => {}
        }
        self.watch_server().and(Err(why))
    }

    fn arm(&mut self, reports: &[Report], is_asked: bool) -> Result<(), Error> {
        let mut tracers = core::tracers();
        tracers.retain(|tracer| tracer.stopped().is_none());
        if tracers.is_empty() && self.server.is_none() {
            return Ok(());
        }
        probes::make_room()?;
        if is_asked {
            probes::arm()?;
            user::arm()?;
            profile::arm()?;
            depth::arm(&tracers)?;
            uncaught::arm()?;
        }
        tasks::ARMED.store(Arc::new(
            tracers.iter().filter_map(|tracer| Filter::selection(tracer).cloned()).collect(),
        ));
        let was_idle = self.calls.is_empty();
        if was_idle {
            // What ended under an earlier tracer is no concern of the new one's.
            Ended::list().forget();
        }
        self.arm_calls(reports, &tracers, is_asked)?;
        if was_idle && !tracers.is_empty() && host::was_started() {
            names::survey()?;
        }
        self.arm_flags(&tracers)
    }

    fn arm_calls(&mut self, reports: &[Report], tracers: &[Arc<Live>], is_asked: bool) -> Result<(), Error> {
        let (mut suspects, loads) = (self.heed(reports), loads::ended());
        if self.calls.watches_loads && self.loads != Some(loads) {
            let fresh = server::apply("tracetap_vm", "armed_on_load", |env| env.list([]))?;
            suspects.extend(fresh.term().list().map(Term::promised_immediate));
            self.loads = Some(loads);
        }
        if !is_asked && reports.is_empty() && suspects.is_empty() {
            self.gate.inspect(|gate| gate.set(self.loads));
            return Ok(());
        }
        meet(&suspects, tracers)?;
        let functions: Vec<_> = Function::all().filter(|function| function.wanted() != Mode::Off).collect();
        let gate = Gate::plan(tracers, &functions);
        if gate != std::mem::replace(&mut self.gate, gate) || is_asked {
            gate::remove();
        }
        counts::arm(tracers, &functions)?;
        if let Some(most) = tracers.iter().map(|tracer| tracer.settings.pendingreturns).max() {
            returns::LIMIT.store(most, Relaxed);
        }
        let was_watching = self.calls.watches_loads;
        let calls = Calls::plan(tracers, &functions, &self.withheld, gate.is_some_and(|gate| gate.skips));
        self.apply(calls, &suspects, tracers)?;
        if self.calls.watches_loads && (is_asked || !was_watching) {
            // Code may have been loaded while the hooks were not there to see it.
            loads::forget();
            self.loads = None;
            return self.arm_calls(&[], tracers, false);
        }
        gate.inspect(|gate| gate.set(self.loads));
        Ok(())
    }

    fn apply(
        &mut self,
        mut calls: Calls,
        suspects: &BTreeSet<Immediate>,
        tracers: &[Arc<Live>],
    ) -> Result<(), Error> {
        stacks::arm(&calls.samplers);
        // A function that was armed on load may keep its match spec until all calls are disarmed.
        let has_messages = calls.has_messages();
        MESSAGES_ARMED.fetch_or(has_messages, Relaxed);
        let changes = Owned::make(|env| calls.changes(env, &self.calls, suspects).unwrap_or(env.list([])));
        let has_on_load = calls.on_load.mode() != Mode::Off;
        if !changes.term().is_empty_list() {
            let answer = server::apply("tracetap_vm", "arm", |env| env.list([env.copy(changes.term())]))?;
            taken::heed(answer.term(), &mut calls, tracers);
        }
        MESSAGES_ARMED.fetch_and(has_on_load || has_messages, Relaxed);
        self.calls = calls;
        Ok(())
    }

    fn arm_flags(&mut self, tracers: &[Arc<Live>]) -> Result<(), Error> {
        let flags = Flags::plan(tracers);
        let mut has_changed = !flags.is_like(&self.flags);
        self.flags = flags;
        for round in 0..=MOST_REFRESHES {
            if has_changed {
                let warnings =
                    server::apply("tracetap_flags", "arm", |env| env.list([self.flags.to_term(env)]))?;
                let follows = |tracer: &Live| Filter::selection(tracer).is_some_and(|tasks| tasks.follows);
                warn(
                    warnings.term(),
                    tracers.iter().filter(|it| follows(it) || !flags::of_probes(it).is_empty()),
                );
            }
            has_changed = false;
            for selection in tasks::ARMED.load().iter().filter(|_| round < MOST_REFRESHES) {
                has_changed |= selection.refresh()?;
            }
        }
        Ok(())
    }

    /// Notes which tasks are to be withheld, and returns the modules that are armed for too much.
    fn heed(&mut self, reports: &[Report]) -> BTreeSet<Immediate> {
        let mut suspects = BTreeSet::new();
        for (function, fault) in reports {
            match fault {
                Fault::Stray => _ = suspects.insert(function.mfa.module),
                Fault::Overflow(task) => {
                    // If it is withheld already, its module has been loaded again.
                    if !self.withheld.entry(function.mfa).or_default().insert(*task) {
                        self.calls.doubt(function.mfa);
                    }
                }
                Fault::Relief(task) => _ = self.withheld.entry(function.mfa).or_default().remove(task),
            }
        }
        self.withheld.retain(|mfa, tasks| {
            tasks.retain(|task| task.is_alive());
            !tasks.is_empty() && mfa.find().is_some_and(|function| function.wanted() == Mode::Returns)
        });
        suspects
    }
}

/// What is done every so often while anything is armed.
fn tidy() {
    let ended = Ended::list();
    for tracer in core::tracers() {
        uncaught::warning(&tracer, &ended).inspect(|warning| tracer.warn(warning));
    }
    ended.forget();
    names::collect();
    probes::stop_if_atoms_are_spent();
    tasks::ARMED.load().iter().for_each(|selection| selection.sweep());
}

fn warn<'a>(warnings: Term, tracers: impl Iterator<Item = &'a Arc<Live>>) {
    tracers.for_each(|tracer| {
        warnings.list().filter_map(Term::to_text).for_each(|warning| tracer.warn(&warning))
    });
}

/// Meets the rest of each new module before it is trimmed. Those that the same descriptions match are
/// asked for together.
fn meet(modules: &BTreeSet<Immediate>, tracers: &[Arc<Live>]) -> Result<(), Error> {
    let descriptions = tracers.iter().flat_map(|tracer| tracer.descriptions());
    let of_calls: Vec<_> = descriptions.filter(|it| call_probes::mode_of(it) != Mode::Off).collect();
    let mut groups = BTreeMap::<Vec<usize>, Vec<String>>::new();
    for module in modules {
        let module = Owned::make(|env| env.lend(*module)).term().to_text().unwrap_or_default();
        let places = (0..of_calls.len()).filter(|place| of_calls[*place].module.matches(&module));
        groups.entry(places.collect()).or_default().push(module);
    }
    for (places, modules) in groups.iter().filter(|(places, _)| !places.is_empty()) {
        host::survey(modules, &places.iter().map(|place| of_calls[*place]).collect::<Vec<_>>())?;
    }
    Ok(())
}
