//! A backend's own probes.

use crate::raw::tt_emit;
use crate::{Event, Result, Setup, Value};
use std::ffi::CString;

/// The probe `BACKEND:::name`, whose events go to the later backends of the pipeline; see [`tt_emit`].
#[derive(Clone, Copy)]
pub struct Emitter {
    core: &'static tt_emit,
    number: u32,
}

impl Emitter {
    /// Declares a probe with these arguments.
    pub fn declare(setup: &mut Setup, name: &str, arguments: &[&str]) -> Result<Self> {
        let name = CString::new(name)?;
        let names =
            arguments.iter().map(|name| CString::new(*name)).collect::<std::result::Result<Vec<_>, _>>()?;
        let names: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
        // SAFETY: the extension of this name is such a table, the setup is lent, and the strings outlive the call.
        unsafe {
            let core: &tt_emit = setup.require(c"tracetap.emit")?;
            Ok(Self {
                core,
                number: (core.declare)(setup.raw, name.as_ptr(), names.as_ptr(), names.len() as u32),
            })
        }
    }

    /// Fires it at once, with the task, time and stack of `event`. Any callback that has an event may.
    pub fn emit(self, event: &Event, arguments: &[Value]) {
        // SAFETY: the event is lent, and the arguments outlive the call.
        unsafe { (self.core.emit)(event.raw, self.number, arguments.as_ptr().cast(), arguments.len() as u32) }
    }
}
