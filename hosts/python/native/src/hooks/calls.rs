//! What the hooks on calls and lines share.

use crate::event::{self, About, Step};
use crate::functions::Record;
use crate::plan::Probed;
use crate::python::{Code, Thread};

/// One of the probes of the code that the thread is running has been reached. False if no tracer wants it.
#[inline(always)]
pub fn happen<'g>(code: Code<'g>, shape: usize, step: impl FnOnce() -> Step<'g>) -> bool {
    let gil = code.object().gil();
    let found = match Record::find(code).map(|record| (record, record.probed.get())) {
        Some((record, Some(probed))) => Some((record, probed)),
        Some((record, None)) if record.is_passed_over(gil) => None,
        _ => meet(code),
    };
    let Some((record, probed)) = found.filter(|(_, probed)| probed.sites[shape].is_wanted()) else {
        return false;
    };
    if event::has_begun(gil) && probed.sites[shape].count(gil) {
        event::fire(gil, &probed.family()[shape], About::Call(record, step()));
    }
    true
}

/// Cython reports calls of code that has no frame. Those have no probes.
#[cold]
fn meet<'g>(code: Code<'g>) -> Option<(&'g Record, &'static Probed)> {
    let gil = code.object().gil();
    let record = Record::of(Thread::current(gil).frame().filter(|frame| frame.runs(code))?)?;
    record.consider(gil);
    let probed = record.probed.get()?;
    if code.can_await() {
        probed.note_awaiting();
    }
    Some((record, probed))
}
