//! The callbacks of `sys.monitoring`, from 3.12. Each is given the code, an offset or a line, and for
//! some events a value. Where no tracer wants an event, it is disabled at that place in the code.

use super::{c_calls, calls, hook};
use crate::event::CallEvent;
use crate::functions::{self, Record};
use crate::probes::{ENTRY, Needs, RETURN, SUSPEND};
use crate::python::builtin::{Vectorcall, builtin, none};
use crate::python::layout::is_free_threaded;
use crate::python::sys::Raw;
use crate::python::{Code, Kept, Object, Owned, Raised, sys};
use std::sync::atomic::Ordering::Relaxed;

const START: u8 = 0;
const RUN_ON: u8 = 1;
const THROW: u8 = 2;
const END: u8 = 3;
const YIELD: u8 = 4;
const UNWIND: u8 = 5;
const NEW_LINE: u8 = 6;
const C_START: u8 = 7;
const C_END: u8 = 8;
const C_RAISE: u8 = 9;

/// A free-threaded build pauses every thread to disable an event, so that is done only in code that has had so many.
const WORTH_A_PAUSE: u32 = 1000;

/// Whether an event is needed.
pub type Condition = fn(Needs) -> bool;

static DISABLE: Kept<Owned> = Kept::new();
/// What stands for the first argument of a call that has none.
static MISSING: Kept<Owned> = Kept::new();

#[cold]
fn disable(code: Code) -> Option<Raw> {
    let record = Record::find(code);
    let is_hot = |record: &Record| {
        record
            .unwanted
            .fetch_update(Relaxed, Relaxed, |count| (count < WORTH_A_PAUSE).then_some(count + 1))
            .is_err()
    };
    if is_free_threaded() && !record.is_some_and(is_hot) {
        return None;
    }
    // First, since the tracers may change while the next question waits for the host's lock.
    functions::note_disabled(code, record);
    if record.is_some_and(|record| record.may_be_wanted_elsewhere(code.object().gil())) {
        return None;
    }
    DISABLE.get(code.object().gil()).map(|disable| disable.own().into_raw())
}

/// The events of exceptions cannot be disabled: the attempt would raise an error in the program.
extern "C" fn callback<const EVENT: u8>(_: Raw, arguments: *const Raw, count: usize, _: Raw) -> Raw {
    let needed = match EVENT {
        C_START.. => 4,
        END | YIELD | UNWIND => 3,
        _ => 1,
    };
    // SAFETY: CPython holds the lock, and lends as many arguments as the count's low bits say.
    let answer = unsafe {
        hook(|gil| {
            (count & isize::MAX as usize >= needed).then_some(())?;
            let argument = |index| Object::borrow(gil, *arguments.add(index));
            let code = Code::of(argument(0)?)?;
            let value = || argument(2).unwrap_or(Object::none(gil));
            let in_c = |shape, step| {
                let first =
                    argument(3).filter(|first| MISSING.get(gil).is_some_and(|missing| !first.is(**missing)));
                c_calls::on_call(value(), first, shape, step);
                true
            };
            let is_wanted = match EVENT {
                START => calls::on_event(code, ENTRY, || CallEvent::Entry),
                RUN_ON | THROW => calls::on_run(code, EVENT == THROW),
                YIELD if code.can_await() => match value().as_yielded() {
                    Some(yielded) => calls::on_event(code, RETURN, || CallEvent::Return(Some(yielded))),
                    None => calls::on_event(code, SUSPEND, || CallEvent::Wait),
                },
                END | YIELD => calls::on_event(code, RETURN, || CallEvent::Return(Some(value()))),
                UNWIND => calls::on_event(code, RETURN, || CallEvent::Raise(argument(2))),
                NEW_LINE => calls::on_line(code),
                C_START => in_c(ENTRY, CallEvent::Entry),
                C_END => in_c(RETURN, CallEvent::Return(None)),
                _ => in_c(RETURN, CallEvent::Raise(None)),
            };
            if is_wanted || matches!(EVENT, THROW | UNWIND) { None } else { disable(code) }
        })
    };
    // In these versions it is immortal, so no reference need be counted.
    answer.unwrap_or(&raw mut sys::_Py_NoneStruct)
}

/// Given `sys.monitoring`: each event's name, when it is needed, and its callback.
pub fn callbacks<'g>(monitoring: Object<'g>) -> Result<Vec<(&'static str, Condition, Owned<'g>)>, Raised> {
    let gil = monitoring.gil();
    DISABLE.get_or_find(gil, || Some(monitoring.attribute(b"DISABLE")?.own().kept()));
    MISSING.get_or_find(gil, || Some(monitoring.attribute(b"MISSING")?.own().kept()));
    let events: [(_, Condition, Vectorcall); 10] = [
        ("PY_START", |needs| needs.entries, callback::<START>),
        ("PY_RESUME", |needs| needs.entries || needs.resumes, callback::<RUN_ON>),
        ("PY_THROW", |needs| needs.entries || needs.resumes, callback::<THROW>),
        ("PY_RETURN", |needs| needs.returns, callback::<END>),
        ("PY_YIELD", |needs| needs.returns || needs.suspends, callback::<YIELD>),
        // Without this a closed generator may not be entered, so tracers would affect each other.
        ("PY_UNWIND", |needs| needs.entries || needs.resumes, callback::<UNWIND>),
        ("LINE", |needs| needs.lines, callback::<NEW_LINE>),
        ("CALL", |needs| needs.c_calls, callback::<C_START>),
        ("C_RETURN", |needs| needs.c_calls, callback::<C_END>),
        ("C_RAISE", |needs| needs.c_calls, callback::<C_RAISE>),
    ];
    // `sys.monitoring` takes the shortcuts. Python code that calls one of these may get the body.
    let definition = builtin!(c"on_event", |bound, _| none(bound.gil()));
    let bind = |(name, condition, shortcut)| {
        Ok((name, condition, definition.bind_shortcut(Object::none(gil), shortcut)?))
    };
    events.into_iter().map(bind).collect()
}
