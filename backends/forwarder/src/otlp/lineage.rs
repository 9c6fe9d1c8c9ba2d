//! An event's place among its task's calls. It is noted on the event path, where the core has paired every
//! entry with its end, and travels in a field of the event's own. So each span is right by itself, whatever has
//! been dropped round it and whichever threads its task has run on.
//!
//! A call is known by its task and the time of its entry.

use std::ffi::CStr;
use tracetap_abi::{Event, Interest, Probe, Role, Value};
use tracetap_format::event::Event as Recorded;
use tracetap_format::value::Stored;

/// Its bytes are the task, the call, its parent and the root, and then whether it has raised.
const FIELD: &CStr = c"otlp";
const WORDS: usize = 4;

/// Each call is 0 if there is no such.
#[derive(Clone, Copy, Default)]
pub struct CallAncestry {
    pub task: u64,
    /// The call that the event begins or ends.
    pub call: u64,
    pub parent: u64,
    /// The outermost call, which may be its own.
    pub root: u64,
    pub has_raised: bool,
}

/// Adds what [`note`] needs.
pub fn interest(probe: Probe, interest: Interest) -> Interest {
    match probe.role() {
        Role::Instant => interest,
        _ => probe
            .argument_index("raised")
            .into_iter()
            .fold(interest.reading_calls(), Interest::reading_argument),
    }
}

/// Runs on the event path, before the event is recorded.
pub fn note(event: &Event) {
    let (role, parent) = (event.probe().role(), event.recall_parent());
    let call = match role {
        Role::Entry if event.is_paired() => {
            Some(event.time().max(parent + 1)).filter(|start| event.remember(*start)).unwrap_or(0)
        }
        Role::Return | Role::Exception => event.recall(),
        _ => 0,
    };
    if call == 0 && parent == 0 {
        return;
    }
    let root = if parent == 0 { 0 } else { event.recall_root() };
    let mut bytes = [event.has_raised().into(); 8 * WORDS + 1];
    for (place, word) in bytes.as_chunks_mut().0.iter_mut().zip([event.task_id(), call, parent, root]) {
        *place = word.to_ne_bytes();
    }
    event.add_field(FIELD, Value::bytes(&bytes));
}

/// Whether [`note`] added a field of this name.
pub fn is_its_field(name: &str) -> bool {
    name.as_bytes() == FIELD.to_bytes()
}

impl CallAncestry {
    /// `None` for an event that is in no call.
    pub fn of(event: &Recorded) -> Option<Self> {
        let (_, field) = event.fields().find(|(name, _)| is_its_field(name))?;
        let Stored::Bytes(bytes) = field.decode() else { return None };
        let (&[task, call, parent, root], &[raised]) = bytes.as_chunks() else { return None };
        let [task, call, parent, root] = [task, call, parent, root].map(u64::from_ne_bytes);
        Some(Self {
            task,
            call,
            parent,
            root: if parent == 0 { call } else { root },
            has_raised: raised != 0,
        })
    }
}
