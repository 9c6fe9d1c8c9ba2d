//! The probes `instance-new-*` and `instance-delete-*`, from 3.13. The process has one hook for them,
//! which `tracemalloc` takes without asking.

use super::hook;
use crate::event::{self, EventKind};
use crate::jobs;
use crate::probes::{self, Global, INSTANCE_PROBES};
use crate::python::sys::{self, Raw, flags};
use crate::python::{Gil, Guarded, Object, Thread, is_finalizing};
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr;

const TAKEN: &str = "instances are missing: another tool, such as tracemalloc, has had the hook on objects, which cannot be shared";

type Tracer = extern "C" fn(Raw, c_int, *mut c_void) -> c_int;

/// Whether the hook was ours when it was last looked at.
static IS_SET: Guarded<Cell<bool>> = Guarded::new(Cell::new(false));

extern "C" fn on_object(object: Raw, event: c_int, _: *mut c_void) -> c_int {
    let probes = match event {
        0 => [Global::NewStart, Global::NewDone],
        1 => [Global::DeleteStart, Global::DeleteDone],
        _ => return 0,
    };
    // SAFETY: CPython holds a lock, which is found to be ours before it is relied on. Only the object's
    // class is read, and that is set.
    unsafe {
        hook(|gil| {
            let Some(object) = Object::borrow(gil, object).filter(|object| object.has(flags::HEAP_TYPE))
            else {
                return;
            };
            if !is_finalizing() && Thread::current(gil).is_of_main_interpreter() && !jobs::is_at_work() {
                let wanted = probes.into_iter().filter(|probe| probe.is_wanted());
                wanted.for_each(|probe| event::fire(gil, probe.probe(), EventKind::Instance(object.class())));
            }
        })
    }
    0
}

/// Sets the hook or clears it, as the tracers want. True if it is wanted, and so is to be looked at again.
pub fn arm(gil: Gil) -> bool {
    type Get = unsafe extern "C" fn(*mut *mut c_void) -> usize;
    type Set = unsafe extern "C" fn(Option<Tracer>, *mut c_void) -> c_int;
    let is_wanted = INSTANCE_PROBES.into_iter().any(Global::is_wanted);
    // SAFETY: those are their types, the lock is held, and the hook is never unloaded.
    unsafe {
        let found =
            sys::find::<Get>(&[c"PyRefTracer_GetTracer"]).zip(sys::find::<Set>(&[c"PyRefTracer_SetTracer"]));
        let Some((get, set)) = found else { return false };
        let present = get(&mut ptr::null_mut());
        let is_ours = present == on_object as *const () as usize;
        let can_set = is_ours || present == 0;
        if IS_SET.with(gil, |is_set| is_set.replace(is_wanted && can_set)) && !is_ours
            || is_wanted && !can_set
        {
            probes::warn(
                |description| INSTANCE_PROBES.iter().any(|probe| description.matches(probe.probe())),
                TAKEN,
            );
        }
        if can_set && is_ours != is_wanted {
            set(is_wanted.then_some(on_object), ptr::null_mut());
        }
    }
    is_wanted
}
