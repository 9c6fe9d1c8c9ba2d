//! The armer: a thread that keeps the VM armed as the tracers want, and no more.
//!
//! Whenever what is wanted may have changed, it has a [plan](crate::plan) made, and carries that out. Calls are
//! armed through a [`CallMechanism`]. If the server is lost, the armer has the [cleanup](crate::vm::cleanup) done.

mod conflicts;
pub mod counts;
pub mod explain;
mod flags;
mod meta_trace;
mod stack_depth;
pub mod uncaught;

use crate::enif::Immediate;
use crate::event::faults::{Fault, REPORTS, Report};
use crate::event::loads;
use crate::event::prefilter::PREFILTER;
use crate::event::returns::{self, Ended};
use crate::filter::{Filter, tasks};
use crate::functions::{Function, Mode, listing};
use crate::plan::calls::Calls;
use crate::plan::flags::Flags;
use crate::plan::prefilter::Prefilter;
use crate::probes::{self, declared};
use crate::profile;
use crate::vm::cleanup::Cleanup;
use crate::vm::wakeup::ARMER;
use crate::vm::{self, Mfa, names, server};
use meta_trace::MetaTrace;
use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, LazyLock, Mutex, PoisonError};
use std::thread;
use std::time::Duration;
use tracetap_host::{self as host, Error, TracerState, lock};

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

/// A way to have the VM report calls.
trait CallMechanism {
    /// Arms the VM as the plan says, and tells the tracers of any part that cannot be had. The `untrimmed` modules
    /// may have been armed for anything as they were loaded.
    fn apply(
        &mut self,
        plan: Calls,
        untrimmed: &BTreeSet<Immediate>,
        tracers: &[Arc<TracerState>],
    ) -> Result<(), Error>;

    /// The plan that is in force.
    fn armed(&mut self) -> &mut Calls;

    /// The modules that have been armed as they were loaded, and not yet trimmed.
    fn newly_loaded(&mut self) -> Result<Vec<Immediate>, Error>;
}

impl Default for Box<dyn CallMechanism> {
    fn default() -> Self {
        Box::new(MetaTrace::default())
    }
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
    calls: Box<dyn CallMechanism>,
    flags: Flags,
    prefilter: Option<Prefilter>,
    /// How many loads had ended when it last looked for new code.
    loads: Option<u64>,
    /// The server that armed it all.
    server: Option<Immediate>,
    /// Of what the last server had armed.
    cleanup: Option<Cleanup>,
    withheld: BTreeMap<Mfa, BTreeSet<Immediate>>,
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
            if ARMER.take_replan() || is_asked || !reports.is_empty() {
                let outcome = cleared.and_then(|()| self.arm_or_give_up(&reports, is_asked));
                reports.iter().for_each(|(function, _)| function.reported.store(false, Relaxed));
                returns::end_overruns();
                let mut progress = lock(&PROGRESS.0);
                (progress.done, progress.outcome) = (asked, outcome);
                PROGRESS.1.notify_all();
            } else if !self.calls.armed().is_empty() {
                thread::park_timeout(POLL);
                do_periodic_work();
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
        }
        self.server = self.server.or(server::pid());
        Ok(())
    }

    fn abandon(&mut self, server: Immediate, why: &str) {
        server::give_up(server, why);
        PREFILTER.remove();
        counts::forget();
        probes::forget();
        profile::stop();
        tasks::ARMED.store(Arc::default());
        let is_clean = self.calls.armed().is_empty() && DISMISSED.load(Relaxed) == server.bits();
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
                host::warn_all(&format!("{why}; events may be missing"));
            }
            _ => {}
        }
        self.watch_server().and(Err(why))
    }

    fn arm(&mut self, reports: &[Report], is_asked: bool) -> Result<(), Error> {
        let tracers = host::running_tracers();
        if tracers.is_empty() && self.server.is_none() {
            return Ok(());
        }
        probes::make_room()?;
        if is_asked {
            probes::arm()?;
            declared::arm()?;
            profile::arm()?;
            stack_depth::arm(&tracers)?;
            vm::learn_release()?;
        }
        tasks::ARMED.store(Arc::new(
            tracers.iter().filter_map(|tracer| Filter::selection(tracer).cloned()).collect(),
        ));
        let was_idle = self.calls.armed().is_empty();
        if was_idle {
            // What ended under an earlier tracer is no concern of the new one's.
            Ended::list().forget();
        }
        self.arm_calls(reports, &tracers, is_asked)?;
        if was_idle && !tracers.is_empty() && vm::was_started() {
            names::note_registered()?;
        }
        flags::arm(&mut self.flags, &tracers)
    }

    fn arm_calls(
        &mut self,
        reports: &[Report],
        tracers: &[Arc<TracerState>],
        is_asked: bool,
    ) -> Result<(), Error> {
        let (mut untrimmed, loads) = (self.take_reports(reports), loads::ended());
        if self.calls.armed().watches_loads && self.loads != Some(loads) {
            untrimmed.extend(self.calls.newly_loaded()?);
            self.loads = Some(loads);
        }
        if !is_asked && reports.is_empty() && untrimmed.is_empty() {
            self.set_prefilter();
            return Ok(());
        }
        listing::introduce_loaded(&untrimmed, tracers)?;
        let functions: Vec<_> = Function::all().filter(|function| function.wanted() != Mode::Off).collect();
        let prefilter = Prefilter::plan(tracers, &functions);
        if prefilter != std::mem::replace(&mut self.prefilter, prefilter) || is_asked {
            PREFILTER.remove();
        }
        counts::arm(tracers, &functions)?;
        if let Some(most) = tracers.iter().map(|tracer| tracer.settings.pendingreturns).max() {
            returns::RETURNS.limit.store(most, Relaxed);
        }
        let was_watching = self.calls.armed().watches_loads;
        let calls = Calls::plan(
            tracers,
            &functions,
            &self.withheld,
            prefilter.is_some_and(|prefilter| prefilter.skips),
        );
        self.calls.apply(calls, &untrimmed, tracers)?;
        if self.calls.armed().watches_loads && (is_asked || !was_watching) {
            // Code may have been loaded while the hooks were not there to see it.
            loads::forget();
            self.loads = None;
            return self.arm_calls(&[], tracers, false);
        }
        self.set_prefilter();
        Ok(())
    }

    /// The VM is armed as planned, and every module has been trimmed.
    fn set_prefilter(&self) {
        self.prefilter.inspect(|its| PREFILTER.set(its.tracer, self.loads.filter(|_| its.skips)));
    }

    /// Notes which tasks are to be withheld, and returns the modules that are armed for too much.
    fn take_reports(&mut self, reports: &[Report]) -> BTreeSet<Immediate> {
        let mut untrimmed = BTreeSet::new();
        for (function, fault) in reports {
            match fault {
                Fault::Stray => _ = untrimmed.insert(function.mfa.module),
                Fault::Overflow(task) => {
                    // If it is withheld already, its module has been loaded again.
                    if !self.withheld.entry(function.mfa).or_default().insert(*task) {
                        self.calls.armed().invalidate(function.mfa);
                    }
                }
                Fault::Relief(task) => _ = self.withheld.entry(function.mfa).or_default().remove(task),
            }
        }
        self.withheld.retain(|mfa, tasks| {
            tasks.retain(|task| task.is_alive());
            !tasks.is_empty() && mfa.find().is_some_and(|function| function.wanted() == Mode::Returns)
        });
        untrimmed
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
    probes::stop_if_atoms_are_spent();
    tasks::ARMED.load().iter().for_each(|selection| selection.sweep());
}
