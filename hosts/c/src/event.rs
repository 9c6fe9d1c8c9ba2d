//! Firing: the program's event, as the core reads it.

use crate::boundary::keeping_errno;
use crate::calls;
use crate::host::{OWN_TASK, RawEvent};
use crate::probes::Site;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{ptr, slice};
use tracetap_abi::{Role, Value};
use tracetap_host::{self as host, Source, native};

/// The frames of a stack whose reader has asked for no number.
const FRAMES: u32 = 100;

pub struct Event<'a> {
    pub raw: &'a RawEvent,
    arguments: &'a [Value<'a>],
    task: u64,
    level: Option<u32>,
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
        host::caller(self)
    }

    fn stack(&self, frames: u32) -> Value<'_> {
        let has_stack = self.frame(0, &mut [0; 2]).is_some();
        has_stack.then(|| host::stack(0, if frames == 0 { FRAMES } else { frames })).into()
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
