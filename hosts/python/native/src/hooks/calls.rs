//! What the hooks on calls and lines share.

use super::{switches, tool};
use crate::event::{self, CallEvent, EventKind};
use crate::functions::Record;
use crate::plan::Probed;
use crate::points;
use crate::probes::{ENTRY, LINE, RESUME};
use crate::python::{Code, Resumption, Thread};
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
    let found =
        match Record::find(code).filter(is_at_home).map(|record| (record, record.probed.get().copied())) {
            Some((record, Some(probed))) => Some((record, probed)),
            Some((record, None)) if record.is_passed_over() => None,
            _ => first_call(code),
        };
    found.inspect(|(record, _)| tool::hear_exceptions(code, record));
    let Some((record, probed)) = found.filter(|(_, probed)| probed.counts[shape].is_wanted()) else {
        host::charge(event::hook_cost());
        return false;
    };
    if probed.count(shape) {
        if shape == ENTRY
            && host::requests::is_on()
            && probed.probe(ENTRY).is_some_and(|its| its.begins_requests())
        {
            switches::watch(gil);
        }
        event::fire_call(gil, probed, shape, EventKind::Call(record, step()));
    } else {
        host::charge(event::hook_cost());
    }
    true
}

/// A frame is about to run. Each step of a generator is a call, but a wait does not end one.
#[inline(always)]
pub fn on_run(code: Code, is_thrown_into: bool) -> bool {
    let frame = || Thread::current(code.object().gil()).frame().filter(|frame| frame.runs(code));
    if code.can_await()
        && frame().is_some_and(|frame| frame.resumption(is_thrown_into) == Resumption::AfterWait)
    {
        return on_event(code, RESUME, || CallEvent::Wait);
    }
    on_event(code, ENTRY, || CallEvent::Entry)
}

#[inline(always)]
pub fn on_line(code: Code) -> bool {
    on_event(code, LINE, || CallEvent::Line) | (points::is_any_wanted() && on_point(code).is_some())
}

/// `None` if no tracer wants this one line.
#[inline(never)]
fn on_point(code: Code) -> Option<()> {
    let gil = code.object().gil();
    let frame = Thread::current(gil).frame().filter(|frame| frame.runs(code))?;
    let record = Record::of(frame)?;
    let probe = points::at(gil, record.function, record.line(frame)?)?;
    event::fire(gil, probe, EventKind::Call(record, CallEvent::Point));
    Some(())
}

/// For the first call, and for each of code that is not at home. Cython reports calls of code that has no frame. Those have no probes.
#[cold]
fn first_call<'g>(code: Code<'g>) -> Option<(&'g Record, &'static Probed)> {
    let gil = code.object().gil();
    let record = Record::of(Thread::current(gil).frame().filter(|frame| frame.runs(code))?)?;
    if record.probed.get().is_none() && !record.is_passed_over() {
        record.consider(gil);
    }
    Some((record, *record.probed.get()?))
}
