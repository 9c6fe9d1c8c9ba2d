//! The VM asks whether each event of a process is wanted, before it spends anything on it.

use super::{Id, cheap, tags};
use crate::enif::Term;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_host::requests;

/// Whether anything but requests needs the events of scheduling.
pub static WANTS_SWITCHES: AtomicBool = AtomicBool::new(false);

#[inline]
fn wants_any<const N: usize>(ids: [Id; N]) -> bool {
    ids.into_iter().any(Id::is_wanted)
}

/// Does what needs no more than the event's tag, and says whether anything needs the rest.
#[inline]
pub fn is_wanted(tag: Term, task: Term) -> bool {
    let is_either = |first, second| tag.is(first) || tag.is(second);
    let (number, is_start) =
        (task.promised_immediate().bits(), is_either(tags::gc_minor_start(), tags::gc_major_start()));
    if is_start || is_either(tags::gc_minor_end(), tags::gc_major_end()) {
        if requests::is_on() {
            requests::set_collecting(number, is_start);
        }
        if Id::Pause.is_wanted() {
            cheap::time_collection(tag, task, is_start);
        }
        wants_any([Id::MinorStart, Id::MinorEnd, Id::MajorStart, Id::MajorEnd, Id::HeapGrow, Id::HeapShrink])
    } else if tag.is(tags::receive()) {
        !Id::Sample.is_wanted()
            || task.is_port()
            || cheap::takes_message()
            || wants_any([Id::Queued, Id::Receive, Id::Hibernate])
    } else if is_either(tags::r#in(), tags::out()) && requests::is_on() {
        requests::set_running(number, tag.is(tags::r#in()));
        WANTS_SWITCHES.load(Relaxed)
    } else if is_either(tags::link(), tags::getting_linked()) && !task.is_port() {
        Id::Link.is_wanted()
    } else {
        true
    }
}
