//! The audit hook, which is there only while something needs it.
//!
//! CPython has no function to remove one, and makes every audit event's arguments while there is any. So
//! ours is unlinked from its list, whose head is found by seeing which word changes as the hook is added.

use super::{hook, per_thread};
use crate::event::{self, EventKind};
use crate::probes::Global;
use crate::python::sys::{self, AuditEntry, Raw};
use crate::python::{Fields, Gil, Guarded, Memory, Object, Quiet, Thread, is_finalizing};
use crate::{exec, jobs};
use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::offset_of;
use tracetap_abi::Value;
use tracetap_host as host;

/// The head of the list is within this much of the runtime's state, which in each version is far longer.
const RUNTIME_BYTES: usize = 16 << 10;

/// What the hook is needed for.
#[derive(Clone, Copy)]
pub enum Need {
    /// The probe `audit`.
    Probe = 1,
    /// On 3.11, to notice another tool take a thread's hook.
    Threads = 2,
    /// To end the tracers just before an `exec`.
    Exec = 4,
}

struct State {
    needs: Cell<u8>,
    is_added: Cell<bool>,
    /// Unknown if another hook in C has always been before ours.
    head: Cell<Option<*mut *mut AuditEntry>>,
}

static STATE: Guarded<State> =
    Guarded::new(State { needs: Cell::new(0), is_added: Cell::new(false), head: Cell::new(None) });

/// Adds the hook or removes it, as one of its needs comes or goes.
pub fn arm(gil: Gil, need: Need, is_needed: bool) {
    STATE.with(gil, |state| {
        state.needs.update(|needs| if is_needed { needs | need as u8 } else { needs & !(need as u8) });
        match (state.needs.get() != 0, state.is_added.get()) {
            _ if is_finalizing() => {}
            (true, false) => state.add(gil),
            (false, true) => state.remove(),
            _ => {}
        }
    })
}

impl State {
    fn add(&self, gil: Gil) {
        let (runtime, _quiet) = ((&raw mut sys::_PyRuntime).cast::<u8>(), Quiet::begin(gil));
        let copy = || self.head.get().is_none().then(|| Memory::own().copy(runtime.addr(), RUNTIME_BYTES))?;
        self.is_added.set(true);
        let before = copy();
        // SAFETY: the lock is held, and the hook is never unloaded.
        unsafe { sys::PySys_AddAuditHook(on_audit, std::ptr::null_mut()) };
        let Some((before, after)) = before.zip(copy()) else { return };
        let is_head = |place: &usize| {
            let hook = after.word(*place).wrapping_add(offset_of!(AuditEntry, hook));
            (before.word(*place) == 0 && after.word(*place) != 0)
                && Memory::own().word(hook) == Some(on_audit as *const () as usize)
        };
        let head = (0..RUNTIME_BYTES).step_by(size_of::<usize>()).find(is_head);
        self.head.set(head.map(|place| runtime.wrapping_add(place).cast()));
    }

    /// The entry is not freed, since a thread that has let go of the lock in another hook may be at it.
    fn remove(&self) {
        let Some(mut link) = self.head.get() else { return };
        // SAFETY: it is the list, which only grows until the interpreter is finalizing.
        unsafe {
            while let Some(entry) = (*link).as_mut() {
                if entry.hook as usize == on_audit as *const () as usize {
                    *link = entry.next;
                    break;
                }
                link = &raw mut entry.next;
            }
        }
        self.is_added.set(false);
    }
}

extern "C" fn on_audit(name: *const c_char, arguments: Raw, _: *mut c_void) -> c_int {
    if is_finalizing() {
        return 0;
    }
    // SAFETY: CPython lends both, and holds a lock, which is found to be ours before it is relied on.
    unsafe {
        hook(|gil| {
            if !Thread::current(gil).is_of_main_interpreter() {
                return;
            }
            let (name, arguments) = (CStr::from_ptr(name), Object::borrow(gil, arguments));
            per_thread::on_audit_event(name);
            if Global::Audit.is_wanted() && !jobs::is_at_work() {
                let values = [Value::text(name.to_bytes()), arguments.map(event::lend).into()];
                event::fire(gil, Global::Audit.probe(), EventKind::Values(&values));
            }
            let is_exec =
                name == c"os.exec" && STATE.with(gil, |state| state.needs.get()) & Need::Exec as u8 != 0;
            if is_exec && arguments.is_some_and(exec::will_succeed) {
                host::program_ends();
            }
        })
    }
    0
}
