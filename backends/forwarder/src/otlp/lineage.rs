//! An event's place among its task's calls. It is noted on the event path, where the core has paired every
//! entry with its end, and travels in the event's own fields. So each span is right by itself, whatever has
//! been dropped round it and whichever threads its task has run on.
//!
//! A call is known by its task and the time of its entry.

use std::ffi::CStr;
use tracetap_abi::{Event, Interest, Probe, Role};
use tracetap_format::event::Event as Recorded;

const PREFIX: &str = "otlp.";
const CALL: &CStr = c"otlp.call";
const PARENT: &CStr = c"otlp.parent";
const ROOT: &CStr = c"otlp.root";
const RAISED: &CStr = c"otlp.raised";
/// It comes last, so an event that had no room for all the fields has no lineage.
const TASK: &CStr = c"otlp.task";

/// Each call is 0 if there is no such.
#[derive(Clone, Copy, Default)]
pub struct Lineage {
    pub task: u64,
    /// The call that the event begins or ends.
    pub call: u64,
    pub parent: u64,
    /// The outermost call, which may be its own.
    pub root: u64,
    pub has_raised: bool,
}

/// Adds what [`note`] needs. A return that may be by an exception has the place of its `raised` as its word.
pub fn interest(probe: Probe, interest: Interest) -> Interest {
    match (probe.role(), probe.argument_index("raised")) {
        (Role::Instant, _) => interest,
        (Role::Return, Some(raised)) => {
            interest.reading_calls().reading_argument(raised).with_word(raised as u64 + 1)
        }
        _ => interest.reading_calls(),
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
    let has_raised = match (role, event.word()) {
        (Role::Return, place @ 1..) => event.argument(place as usize - 1).as_int() == Some(1),
        _ => role == Role::Exception,
    };
    let root = if parent == 0 { 0 } else { event.recall_root() };
    let fields =
        [(CALL, call), (PARENT, parent), (ROOT, root), (RAISED, has_raised.into()), (TASK, event.task_id())];
    for (name, number) in fields.into_iter().filter(|(_, number)| *number != 0) {
        event.add_field(name, (number as i64).into());
    }
}

/// Whether [`note`] added a field of this name.
pub fn is_its_field(name: &str) -> bool {
    name.starts_with(PREFIX)
}

impl Lineage {
    /// `None` for an event that is in no call.
    pub fn of(event: &Recorded) -> Option<Self> {
        let mut numbers = [0; 5];
        for (name, value) in event.fields() {
            let place =
                [TASK, CALL, PARENT, ROOT, RAISED].iter().position(|own| own.to_bytes() == name.as_bytes());
            place.inspect(|place| numbers[*place] = value.as_int().unwrap_or(0) as u64);
        }
        let [task, call, parent, root, raised] = numbers;
        let root = if parent == 0 { call } else { root };
        (task != 0).then_some(Self { task, call, parent, root, has_raised: raised != 0 })
    }
}
