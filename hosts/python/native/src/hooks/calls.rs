//! What the hooks on calls and lines share.

use crate::event::{self, About, Step};
use crate::functions::Record;
use crate::python::{Code, Thread};
use tracetap_core::probe::Probe;

/// Fires one of the probes of the code that the thread is running. False if no tracer wants it.
#[inline(always)]
pub fn happen<'g>(code: Code<'g>, shape: usize, step: impl FnOnce() -> Step<'g>) -> bool {
    let gil = code.object().gil();
    let found = match Record::find(code).map(|record| (record, record.probes.get())) {
        Some((record, Some(probes))) => Some((record, probes)),
        Some((record, None)) if record.is_passed_over(gil) => None,
        _ => meet(code),
    };
    let Some((record, probes)) = found.filter(|(_, probes)| probes[shape].is_wanted()) else { return false };
    event::fire(gil, &probes[shape], About::Call(record, step()));
    true
}

/// Cython reports calls of code that has no frame. Those have no probes.
#[cold]
fn meet<'g>(code: Code<'g>) -> Option<(&'g Record, &'static [Probe; 3])> {
    let gil = code.object().gil();
    let record = Record::of(Thread::current(gil).frame().filter(|frame| frame.runs(code))?)?;
    record.consider(gil);
    Some((record, record.probes.get()?))
}
