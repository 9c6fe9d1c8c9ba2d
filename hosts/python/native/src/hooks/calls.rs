//! What the hooks on calls and lines share.

use crate::event;
use crate::event::{CallEvent, EventKind};
use crate::functions::Record;
use crate::plan::Probed;
use crate::python::{Code, Thread};
use tracetap_host as host;

/// One of the probes of the code that the thread is running has been reached. False if no tracer wants it.
#[inline(always)]
pub fn on_event<'g>(code: Code<'g>, shape: usize, step: impl FnOnce() -> CallEvent<'g>) -> bool {
    let gil = code.object().gil();
    if !event::has_begun(gil) {
        return true;
    }
    let is_at_home =
        |record: &&Record| Thread::current(gil).frame().is_some_and(|frame| record.is_at_home(frame));
    let found = match Record::find(code).filter(is_at_home).map(|record| (record, record.probed.get())) {
        Some((record, Some(probed))) => Some((record, probed)),
        Some((record, None)) if record.is_passed_over(gil) => None,
        _ => first_call(code),
    };
    let Some((record, probed)) = found.filter(|(_, probed)| probed.counts[shape].is_wanted()) else {
        host::charge(event::hook_cost());
        return false;
    };
    if probed.counts[shape].count() {
        event::fire(gil, &probed.family()[shape], EventKind::Call(record, step()));
    } else {
        host::charge(event::hook_cost());
    }
    true
}

/// For the first call, and for each of code that is not at home. Cython reports calls of code that has no frame. Those have no probes.
#[cold]
fn first_call<'g>(code: Code<'g>) -> Option<(&'g Record, &'static Probed)> {
    let gil = code.object().gil();
    let record = Record::of(Thread::current(gil).frame().filter(|frame| frame.runs(code))?)?;
    if record.probed.get().is_none() && !record.is_passed_over(gil) {
        record.consider(gil);
    }
    let probed = record.probed.get()?;
    if code.can_await() {
        probed.note_awaiting();
    }
    Some((record, probed))
}
