//! Firing: the program's event, as the core reads it.

use crate::boundary::keeping_errno;
use crate::calls;
use crate::probes::Site;
use crate::values;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{ptr, slice};
use tracetap_abi::raw::tt_value;
use tracetap_abi::{Role, Value};
use tracetap_core::host::{self, Source};
use tracetap_core::native;

/// Sets a VM's own tasks apart from threads.
pub const OWN_TASK: u64 = 1 << 62;

/// `tracetap_event`.
#[repr(C)]
pub struct RawEvent {
    size: u32,
    argument_count: u32,
    arguments: *const tt_value,
    task: u64,
    level: u32,
    context: *mut c_void,
}

pub struct Event<'a> {
    pub raw: &'a RawEvent,
    arguments: &'a [Value<'a>],
    task: u64,
    level: Option<u32>,
}

impl Event<'_> {
    pub fn has_stack(&self) -> bool {
        !self.raw.context.is_null()
    }
}

impl Source for Event<'_> {
    #[inline]
    fn task_id(&self) -> u64 {
        self.task
    }

    #[inline]
    fn task(&self) -> Value<'_> {
        (self.task & !OWN_TASK).into()
    }

    #[inline]
    fn argument(&self, index: usize) -> Value<'_> {
        self.arguments.get(index).copied().unwrap_or_default()
    }

    #[inline]
    fn level(&self) -> Option<u32> {
        self.level
    }

    fn caller(&self) -> Value<'_> {
        values::lend_frame(self, 1).unwrap_or_default()
    }

    fn stack(&self, frames: u32) -> Value<'_> {
        values::lend_stack(self, frames)
    }
}

#[inline]
fn fire(site: &Site, raw: &RawEvent) -> Option<()> {
    let declared = site.declared()?;
    let task = if raw.task == 0 { native::thread()? } else { (raw.task % OWN_TASK) | OWN_TASK };
    let level = match raw.level {
        _ if declared.probe.shape.role == Role::Instant => None,
        0 => calls::level(declared),
        level => Some(level - 1),
    };
    let arguments = ptr::NonNull::new(raw.arguments.cast_mut()).map_or(&[][..], |first| {
        // SAFETY: the header's contract, and a `Value` is a `tt_value`.
        unsafe { slice::from_raw_parts(first.cast().as_ptr(), raw.argument_count as usize) }
    });
    host::fire(declared.probe, &Event { raw, arguments, task, level });
    Some(())
}

/// The event has every member that there has ever been, so its `size` has nothing to tell yet.
#[unsafe(no_mangle)]
extern "C" fn tracetap_fire(site: &Site, event: &RawEvent) {
    let _ = keeping_errno(|| catch_unwind(AssertUnwindSafe(|| fire(site, event))));
}
