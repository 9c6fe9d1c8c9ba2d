//! The callbacks of `sys.monitoring`, from 3.12. Each is given the code, an offset or a line, and for
//! some events a value. Where no tracer wants an event, it is disabled at that place in the code.

use super::{calls, hook};
use crate::event::Step;
use crate::probes::{ENTRY, LINE, RETURN};
use crate::python::builtin::{Vectorcall, builtin, none};
use crate::python::sys::{self, Raw};
use crate::python::{Code, Gil, Guarded, Object, Owned, Raised};
use std::cell::OnceCell;

const START: u8 = 0;
const THROW: u8 = 1;
const END: u8 = 2;
const UNWIND: u8 = 3;
const NEW_LINE: u8 = 4;

static DISABLE: Guarded<OnceCell<Owned>> = Guarded::new(OnceCell::new());

#[cold]
fn disable(gil: Gil) -> Option<Raw> {
    DISABLE.get(gil).get().map(|disable| disable.own().into_raw())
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
                START | THROW => calls::happen(code, ENTRY, || Step::Entry),
                END => calls::happen(code, RETURN, || Step::Return(argument(2).unwrap_or(Object::none(gil)))),
                UNWIND => calls::happen(code, RETURN, || Step::Raise(argument(2))),
                _ => calls::happen(code, LINE, || Step::Line),
            };
            if is_wanted || matches!(EVENT, THROW | UNWIND) { None } else { disable(gil) }
        })
    };
    // In these versions it is immortal, so no reference need be counted.
    answer.unwrap_or(&raw mut sys::_Py_NoneStruct)
}

/// Adds the callbacks to the module, if this interpreter has `sys.monitoring`.
pub fn add_to(module: Object) -> Result<(), Raised> {
    let gil = module.gil();
    let found =
        Object::module(gil, b"sys").and_then(|sys| sys.attribute(b"monitoring")?.attribute(b"DISABLE"));
    let Some(found) = found else { return Ok(()) };
    DISABLE.get(gil).get_or_init(|| found.own().kept());
    // `sys.monitoring` takes the shortcuts. Python code that calls one of these may get the body.
    let callbacks: [(_, Vectorcall); 5] = [
        (builtin!(c"on_start", |module, _| none(module.gil())), callback::<START>),
        (builtin!(c"on_throw", |module, _| none(module.gil())), callback::<THROW>),
        (builtin!(c"on_end", |module, _| none(module.gil())), callback::<END>),
        (builtin!(c"on_unwind", |module, _| none(module.gil())), callback::<UNWIND>),
        (builtin!(c"on_line", |module, _| none(module.gil())), callback::<NEW_LINE>),
    ];
    callbacks.into_iter().try_for_each(
        |(builtin, shortcut): (&'static crate::python::builtin::Builtin, _)| {
            builtin.add_to(module, Some(shortcut))
        },
    )
}
