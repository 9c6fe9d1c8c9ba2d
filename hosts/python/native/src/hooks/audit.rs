//! The probe `audit`. CPython cannot take an audit hook away, so ours is added when it is first needed.

use super::{hook, per_thread};
use crate::armer;
use crate::event::{self, About};
use crate::probes::Global;
use crate::python::sys::{self, Raw};
use crate::python::{Gil, Guarded, Object, Quiet, Thread, is_finalizing};
use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use tracetap_abi::Value;

static IS_ADDED: Guarded<Cell<bool>> = Guarded::new(Cell::new(false));

pub fn listen(gil: Gil) {
    if !IS_ADDED.get(gil).replace(true) {
        let _quiet = Quiet::begin(gil);
        // SAFETY: the lock is held, and the hook is never unloaded.
        unsafe { sys::PySys_AddAuditHook(on_audit, std::ptr::null_mut()) };
    }
}

extern "C" fn on_audit(name: *const c_char, arguments: Raw, _: *mut c_void) -> c_int {
    if crate::python::layout::layout().minor > 11 && !Global::Audit.is_wanted() || is_finalizing() {
        return 0;
    }
    // SAFETY: CPython lends both, and holds a lock, which is found to be ours before it is relied on.
    unsafe {
        hook(|gil| {
            if !Thread::current(gil).is_of_main_interpreter() {
                return;
            }
            let name = CStr::from_ptr(name);
            per_thread::overhear(gil, name);
            if Global::Audit.is_wanted() && !armer::is_at_work() {
                let values =
                    [Value::text(name.to_bytes()), Object::borrow(gil, arguments).map(event::lend).into()];
                event::fire(gil, Global::Audit.probe(), About::Values(&values));
            }
        })
    }
    0
}
