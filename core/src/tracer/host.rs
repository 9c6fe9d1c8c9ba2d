//! What a tracer asks of the host. A host lives in one kind of VM: it lists probes, arms them, and lends out
//! values. A process has one.

use crate::backend::loader::INSTALLED_FOLDER;
use crate::event::origins::Note;
use crate::event::source::Filter;
use crate::event::state::TracerState;
use crate::model::description::Description;
use crate::model::error::Result;
use crate::model::probe::Probe;
use crate::sys;
use std::path::PathBuf;
use std::sync::OnceLock;

static HOST: OnceLock<&'static dyn Host> = OnceLock::new();

/// Whether more probes may yet come to match a description.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Discovery {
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

    /// How it writes values, as [`Notation::parse`](crate::model::notation::Notation::parse) takes it.
    fn notation(&self) -> &'static str {
        ""
    }

    /// The name that the user knows this program by.
    fn node(&self) -> String {
        sys::host_name()
    }

    /// Where the stock backends are.
    fn backend_folder(&self) -> Option<PathBuf>;

    /// Whether they were installed there with the host's own library, so that none is overwritten in place.
    fn is_installed(&self) -> bool {
        true
    }

    /// [Introduces](introduce) the probes that may match.
    fn discover(&self, description: &Description) -> Result<Discovery>;

    /// The same, for a listing: also those that would otherwise be introduced when they are first met.
    fn discover_all(&self, _description: &Description) {}

    /// The names of the probes that each function has, with its entry first. They are for suggestions.
    fn probe_names(&self) -> Vec<&'static str> {
        Vec::new()
    }

    /// Whether it fires the probes that [`profiles`] lists.
    fn samples(&self) -> bool {
        false
    }

    /// Whether it has [`Self::survey`].
    fn surveys(&self) -> bool {
        false
    }

    /// Looks at what a probe of state tells of, and [fires](crate::event::dispatch::fire_at) it for each thing found.
    fn survey(&self, _asked: &Survey) -> Result {
        Ok(())
    }

    /// If it follows [requests](crate::event::requests): the descriptions of the probes that it needs for that.
    fn request_flow(&self) -> Option<&'static [&'static str]> {
        None
    }

    /// Whether it needs this one of those.
    fn carries_requests(&self, _probe: &Probe) -> bool {
        false
    }

    /// Has the host in another node [learn](crate::event::origins::learn) these. It must not block.
    fn send_notes(&self, _node: u64, _notes: &[Note]) {}

    /// The module and the function, as fields of a description, that a user means by a name.
    fn place(&self, name: &str) -> Result<[String; 2]> {
        let parts = name.split_once(':').or_else(|| name.rsplit_once('.'));
        Ok(parts
            .map(|(module, function)| [module, function].map(String::from))
            .ok_or_else(|| format!("'{name}' is no function; write MODULE:FUNCTION"))?)
    }

    /// The language in which its users write, if that is not the one in which it writes values.
    fn dialect(&self) -> &'static str {
        ""
    }

    /// What a tracer's `tasks=` and `match=` stand for. At least one of them is given.
    fn filter(&self, _asked: FilterRequest) -> Result<Box<dyn Filter>> {
        Err(format!("tasks= and match= are not available in {}; use a D predicate", self.language()).into())
    }

    /// How an armed tracer's events are got, for `--explain`.
    fn explain(&self, _tracer: &TracerState) -> Vec<String> {
        vec!["each event fires".into()]
    }

    /// The totals so far of the probes that it counts itself; see [`Demand::only_counts`]. It is asked
    /// as such a tracer starts and at each reading, and a total never falls.
    fn counts(&self, _tracer: &TracerState) -> Vec<(&'static Probe, u64)> {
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
        Err(format!("the {} host answers no questions", self.language()).into())
    }

    /// A tracer is about to be read or stopped, or the program to end: fires the events that the host has been holding.
    fn flush(&self) {}

    /// Measures what the VM spends on an event, if it has not, for `--max-overhead`.
    fn calibrate(&self) {}

    /// Whether a tracer is a cause of what the host [charges](crate::event::meter::charge).
    fn is_charged(&self, _tracer: &TracerState) -> bool {
        false
    }

    /// What a tracer that is ending has missed, because another tool undid its arming.
    fn losses(&self, _tracer: &TracerState) -> Vec<String> {
        Vec::new()
    }

    /// What the user calls a thread that runs the program's code.
    fn thread_word(&self) -> &'static str {
        "thread"
    }

    /// What is wanted has changed: start arming and disarming. It must not block.
    fn rearm(&self) {}

    /// A client has come or gone; see [`is_serving`](crate::control::is_serving). It must not block.
    fn clients_changed(&self) {}

    /// Waits until the VM is armed as wanted.
    fn settle(&self) -> Result {
        Ok(())
    }

    /// Keeps those of the tasks that have ended.
    fn retain_ended(&self, tasks: &mut Vec<u64>);
}

/// What a tracer asks of a filter.
pub struct FilterRequest<'a> {
    pub probes: Vec<&'a Description>,
    pub tasks: Option<&'a str>,
    pub match_spec: Option<&'a str>,
    /// What does not exist yet is to be waited for.
    pub waits: bool,
}

/// One look for one tracer: at the tasks, for `task-state` or `wall-N`, or at whatever another `-state` is of.
pub struct Survey<'a> {
    pub tracer: &'a TracerState,
    pub probe: &'static Probe,
    /// If there are more tasks than this, so many stand for all.
    pub most: usize,
    /// What each task stands for otherwise.
    pub weight: f64,
}

/// Makes this the process's host, unless it has one.
pub(crate) fn set(host: &'static dyn Host) {
    if HOST.set(host).is_ok() && host.is_installed() {
        host.backend_folder().map(|folder| INSTALLED_FOLDER.set(folder));
    }
}

/// The process's host.
pub(crate) fn current() -> &'static dyn Host {
    HOST.get().copied().unwrap_or(&NoHost)
}

/// Stands in for the host where none is installed, as in the command. It has no probes, and its tasks are threads.
pub struct NoHost;

impl Host for NoHost {
    fn language(&self) -> &'static str {
        "native"
    }

    fn backend_folder(&self) -> Option<PathBuf> {
        Some(std::env::current_exe().ok()?.parent()?.into())
    }

    fn discover(&self, _: &Description) -> Result<Discovery> {
        Ok(Discovery::Complete)
    }

    fn retain_ended(&self, tasks: &mut Vec<u64>) {
        tasks.retain(|thread| sys::thread_has_ended(*thread));
    }
}
