//! The door for hosts. A host lives in one kind of VM: it lists probes, arms them, and lends out
//! values. A process has one.

use crate::description::Description;
use crate::error::Result;
use crate::probe::Probe;
use crate::results::summary::Stopped;
use crate::text::Bounded;
use crate::{board, native, os};
use std::any::Any;
use std::ffi::CStr;
use std::fmt;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tracetap_abi::Value;

pub use crate::board::{introduce, probes, tracers};
pub use crate::cursor::{Page, advance};
pub use crate::event::dispatch::{fire, fire_at, forgo, forgo_where};
pub use crate::event::route::Demand;
pub use crate::event::skips::Watch;
pub use crate::event::tasks::Tasks;
pub use crate::event::thread::Seat;
pub use crate::fork::{PerProcess, is_forked, revive};
pub use crate::hash::scatter;
pub use crate::loader::keep_own_file;
pub use crate::os::{Isolated, Process, isolated, lock, now, pin, sleep, spawn, spawn_isolated, wall_time};
pub use crate::os::stack::with_ample_stack;
pub use crate::termination::finish_before;
pub use crate::tracer::live::Live;
pub use crate::tracer::overhead::{EventCost, admit};
pub use crate::tracer::own_probes::profiles;

static HOST: OnceLock<&'static dyn Host> = OnceLock::new();
static ENDING: AtomicU32 = AtomicU32::new(0);

/// Whether more probes may yet come to match a description.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outlook {
    /// None will.
    Complete,
    /// Code that is loaded later may match it.
    MayGrow,
    /// It names code that cannot be found. The text says so, and is the error if nothing matches.
    Missing(String),
}

/// What the core asks of a host. None of it is called on the event path.
pub trait Host: Send + Sync {
    /// The traced language.
    fn language(&self) -> &'static str;

    /// How it writes values, as [`Notation::parse`](crate::notation::Notation::parse) takes it.
    fn notation(&self) -> &'static str {
        ""
    }

    /// The name that the user knows this program by.
    fn node(&self) -> String {
        rustix::system::uname().nodename().to_string_lossy().into()
    }

    /// The number of the traced process, for `$target`.
    fn pid(&self) -> u32 {
        std::process::id()
    }

    /// Where the stock backends are.
    fn backend_folder(&self) -> Option<PathBuf>;

    /// Whether they were installed there with the host's own library, so that none is overwritten in place.
    fn is_installed(&self) -> bool {
        true
    }

    /// [Introduces](introduce) the probes that may match.
    fn discover(&self, description: &Description) -> Result<Outlook>;

    /// The same, for a listing: also those that would otherwise be introduced when they are first met.
    fn discover_all(&self, _description: &Description) {}

    /// The names of the probes that it makes only on demand, for suggestions.
    fn probe_names(&self) -> Vec<&'static str> {
        Vec::new()
    }

    /// Whether it fires the probes that [`profiles`] lists.
    fn samples(&self) -> bool {
        false
    }

    /// What a tracer's `tasks=` and `match=` stand for. At least one of them is given.
    fn filter(&self, _asked: Filtering) -> Result<Box<dyn Filter>> {
        Err(format!("tasks= and match= are not available in {}; use a D predicate", self.language()).into())
    }

    /// How an armed tracer's events are got, for `--explain`.
    fn explain(&self, _tracer: &Live) -> Vec<String> {
        vec!["each event fires".into()]
    }

    /// The totals so far of the probes that it counts itself; see [`Demand::only_counts`]. It is asked
    /// as such a tracer starts and at each reading, and a total never falls.
    fn counts(&self, _tracer: &Live) -> Vec<(&'static Probe, u64)> {
        Vec::new()
    }

    /// The text and the name of each of these tasks that has a name.
    fn name_tasks(&self, _tasks: &[u64]) -> Vec<(String, String)> {
        Vec::new()
    }

    /// See `tt_setup::extension`.
    fn extension(&self, _name: &str) -> *const std::ffi::c_void {
        std::ptr::null()
    }

    /// Answers a client's question about the program: a verb and its words. The answer is a table.
    fn answer(&self, _question: &[String]) -> Result<Vec<Vec<String>>> {
        Err(format!("this needs an Erlang node, and the target is {}", self.language()).into())
    }

    /// A tracer is about to be read or stopped, or the program to end: fires the events that the host has been holding.
    fn flush(&self) {}

    /// What the VM itself spends on an event, for `--max-overhead`. It may measure that, once.
    fn event_cost(&self) -> EventCost {
        EventCost::default()
    }

    /// What a tracer that is ending has missed, because another tool undid its arming.
    fn losses(&self, _tracer: &Live) -> Vec<String> {
        Vec::new()
    }

    /// What the user calls a thread that runs the program's code.
    fn thread_word(&self) -> &'static str {
        "thread"
    }

    /// What is wanted has changed: start arming and disarming. It must not block.
    fn rearm(&self) {}

    /// Waits until the VM is armed as wanted.
    fn settle(&self) -> Result {
        Ok(())
    }

    /// Keeps those of the tasks that have ended.
    fn retain_ended(&self, tasks: &mut Vec<u64>);
}

/// What a tracer asks of a filter.
pub struct Filtering<'a> {
    pub probes: Vec<&'a Description>,
    pub tasks: Option<&'a str>,
    pub match_spec: Option<&'a str>,
    /// What does not exist yet is to be waited for.
    pub waits: bool,
}

/// A host's own record of which events a tracer is to be offered.
pub trait Filter: Any + Send + Sync {
    /// Runs on the event path.
    fn admits(&self, task: u64) -> bool;

    /// What the user must be told as the tracer ends.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }
}

/// Makes this the process's host, unless it has one.
pub fn install(host: &'static dyn Host) {
    os::take_root();
    let _ = HOST.set(host);
}

/// The process's host. A program that has installed none has Rust's probes.
pub(crate) fn current() -> &'static dyn Host {
    if HOST.get().is_none() {
        install(&native::Native);
    }
    *HOST.wait()
}

/// The folder of the stock backends that were installed with the host, if there is one yet.
pub(crate) fn installed_backends() -> Option<PathBuf> {
    HOST.get().filter(|host| host.is_installed())?.backend_folder()
}

pub(crate) fn pid() -> u32 {
    HOST.get().map_or_else(std::process::id, |host| host.pid())
}

/// The program is about to end: stops every tracer, and waits a little for their results to leave.
pub fn program_ends() {
    if os::is_forked() {
        return;
    }
    ENDING.fetch_add(1, Relaxed);
    current().flush();
    let tracers = board::tracers();
    tracers.iter().for_each(|tracer| tracer.stop(Stopped::TargetExit));
    // Long enough for a backend that is stuck to be given up on, and named.
    let deadline = Instant::now() + crate::watch::PATIENCE + Duration::from_secs(2);
    tracers.iter().for_each(|tracer| tracer.await_results(deadline));
    crate::control::await_sent();
    crate::termination::conclude();
    ENDING.fetch_sub(1, Relaxed);
}

/// Whether the program is waiting to end, so that none of its own code can be relied on to run.
pub fn is_ending() -> bool {
    ENDING.load(Relaxed) > 0
}

/// Reads a host's live values. The core deals with plain ones itself. Runs on the event path.
pub trait Values {
    /// See `tt_core::elements`.
    fn elements<'a>(&'a self, _cursor: &mut Value<'a>, _skip: usize, _out: &mut Page<'_, 'a>) {}

    /// See `tt_core::length`.
    fn length(&self, _value: Value, _limit: usize) -> usize {
        0
    }

    /// See `tt_core::lookup`. The key may be plain.
    fn lookup<'a>(&'a self, _map: Value<'a>, _key: Value) -> Value<'a> {
        Value::NONE
    }

    /// See `tt_core::text`.
    fn text<'a>(&'a self, _value: Value<'a>, _buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        None
    }

    /// Writes the value as its language would, stopping at the first error.
    fn format<'a>(&'a self, _value: Value<'a>, _out: &mut Bounded) -> fmt::Result {
        Ok(())
    }

    /// The number of the task that a value is, if [`Host::name_tasks`] may know it.
    fn task_of(&self, _value: Value) -> Option<u64> {
        None
    }

    /// See `tt_core::memory`.
    fn memory(&self, _value: Value) -> Option<u64> {
        None
    }
}

/// One event, as its host lends it. Runs on the event path.
///
/// The events of one task must not overlap in time, unless they are deferred.
pub trait Source: Values {
    /// It fires later, on another thread, while its task runs on. So it has no state for the task.
    const DEFERRED: bool = false;

    /// The task's number: neither 0, `u64::MAX` nor the keeper's, `1 << 63`.
    fn task_id(&self) -> u64;

    fn task(&self) -> Value<'_>;

    fn argument(&self, index: usize) -> Value<'_>;

    /// How many fields it has from the start, as a recorded event may.
    fn field_count(&self) -> usize {
        0
    }

    fn field(&self, _index: usize) -> Option<(&'static CStr, Value<'_>)> {
        None
    }

    /// When it happened, in nanoseconds on the monotonic clock, if that was not just now.
    fn time(&self) -> Option<u64> {
        None
    }

    /// How many events it stands for.
    fn weight(&self) -> f64 {
        1.0
    }

    /// Whether it is in the host's own [`Host::counts`], so that tracers which only count must not see it.
    fn is_counted(&self) -> bool {
        false
    }

    /// It is a second name for a call's entry, which has just been fired under its first.
    fn is_alias(&self) -> bool {
        false
    }

    fn passes(&self, filter: &dyn Filter) -> bool {
        filter.admits(self.task_id())
    }

    /// On the probes of a call: how many of the task's calls around this one have their ends
    /// pending. `None` on an entry whose end will not fire.
    fn level(&self) -> Option<u32> {
        None
    }

    fn caller(&self) -> Value<'_> {
        Value::NONE
    }

    fn stack(&self, _frames: u32) -> Value<'_> {
        Value::NONE
    }
}
