//! The callbacks of `sys.monitoring`, from 3.12. Each is given the code, an offset or a line, and for
//! some events a value. Where no tracer wants an event, it is disabled at that place in the code.

use super::{calls, hook};
use crate::event::CallEvent;
use crate::functions::Record;
use crate::probes::{ENTRY, LINE, RETURN};
use crate::python::builtin::{Vectorcall, builtin, none};
use crate::python::sys::Raw;
use crate::python::{Code, Guarded, Object, Owned, Raised, sys};
use std::cell::OnceCell;

const START: u8 = 0;
const THROW: u8 = 1;
const END: u8 = 2;
const UNWIND: u8 = 3;
const NEW_LINE: u8 = 4;

static DISABLE: Guarded<OnceCell<Owned>> = Guarded::new(OnceCell::new());

#[cold]
fn disable(code: Code) -> Option<Raw> {
    let record = Record::find(code);
    if record.is_some_and(|record| record.may_be_wanted_elsewhere(code.object().gil())) {
        return None;
    }
    record.inspect(|record| record.note_disabled(code));
    DISABLE.get(code.object().gil()).get().map(|disable| disable.own().into_raw())
}

/// The events of exceptions cannot be disabled: the attempt would raise an error in the program.
extern "C" fn callback<const EVENT: u8>(_: Raw, arguments: *const Raw, count: usize, _: Raw) -> Raw {
    let needed = if matches!(EVENT, END | UNWIND) { 3 } else { 1 };
    // SAFETY: CPython holds the lock, and lends as many arguments as the count's low bits say.
    let answer = unsafe {
        hook(|gil| {
            (count & isize::MAX as usize >= needed).then_some(())?;
            let argument = |index| Object::borrow(gil, *arguments.add(index));
            let code = Code::of(argument(0)?)?;
            let is_wanted = match EVENT {
                START | THROW => calls::on_event(code, ENTRY, || CallEvent::Entry),
                END => calls::on_event(code, RETURN, || {
                    CallEvent::Return(argument(2).unwrap_or(Object::none(gil)))
                }),
                UNWIND => calls::on_event(code, RETURN, || CallEvent::Raise(argument(2))),
                _ => calls::on_event(code, LINE, || CallEvent::Line),
            };
            if is_wanted || matches!(EVENT, THROW | UNWIND) { None } else { disable(code) }
        })
    };
    // In these versions it is immortal, so no reference need be counted.
    answer.unwrap_or(&raw mut sys::_Py_NoneStruct)
}

/// Given `sys.monitoring`: each event's name, the shape of probe that needs it, and its callback.
pub fn callbacks<'g>(monitoring: Object<'g>) -> Result<Vec<(&'static str, usize, Owned<'g>)>, Raised> {
    let gil = monitoring.gil();
    monitoring.attribute(b"DISABLE").map(|disable| DISABLE.get(gil).set(disable.own().kept()));
    let events: [(_, _, Vectorcall); 7] = [
        ("PY_START", ENTRY, callback::<START>),
        ("PY_RESUME", ENTRY, callback::<START>),
        ("PY_THROW", ENTRY, callback::<THROW>),
        ("PY_RETURN", RETURN, callback::<END>),
        ("PY_YIELD", RETURN, callback::<END>),
        // Without this a closed generator may not be entered, so tracers would affect each other.
        ("PY_UNWIND", ENTRY, callback::<UNWIND>),
        ("LINE", LINE, callback::<NEW_LINE>),
    ];
    // `sys.monitoring` takes the shortcuts. Python code that calls one of these may get the body.
    let definition = builtin!(c"on_event", |bound, _| none(bound.gil()));
    let bind =
        |(name, shape, shortcut)| Ok((name, shape, definition.bind_shortcut(Object::none(gil), shortcut)?));
    events.into_iter().map(bind).collect()
}
