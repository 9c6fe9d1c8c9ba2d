//! `lttng`: emits each event as the LTTng-UST event `tracetap:event`.

#![allow(unsafe_code, reason = "the boundary with the dynamic loader, and with liblttng-ust")]

mod provider;

use provider::Provider;
use std::ffi::CStr;
use std::io::Write;
use tracetap_abi::{OptionInfo, Result, Setup, export_backend};
use tracetap_bridge::{ARGS, Bridge, Field, MAX_FIELDS, Message, Outlet, STACK};

/// `struct record` of provider.c.
#[repr(C)]
struct Record {
    probe: *const u8,
    task: *const u8,
    args: *const u8,
    stack: *const u8,
    numbers: [i64; MAX_FIELDS],
    count: u8,
}

impl Outlet for Provider {
    const NAME: &CStr = c"lttng";
    const ABOUT: &CStr = c"emits the LTTng-UST event tracetap:event";
    const OPTIONS: &[OptionInfo] = &[ARGS, STACK];
    const UNHEARD: &str = "lttng: events are dropped while no LTTng session records tracetap:event";
    /// The text of the arguments.
    type Thread = Vec<u8>;

    fn open(_: &Setup) -> Result<Self> {
        Self::get()
    }

    fn send<'a>(&self, args: &mut Vec<u8>, make: impl FnOnce() -> Message<'a>) -> bool {
        if !(self.is_enabled)() {
            return false;
        }
        let Message { probe, task, stack, fields } = make();
        let (mut numbers, mut count) = ([-1; MAX_FIELDS], 0);
        args.clear();
        for (place, field) in fields.into_iter().enumerate() {
            let Some((name, field)) = field else { continue };
            args.extend([if args.is_empty() { &b""[..] } else { b" " }, name, b"="].into_iter().flatten());
            match field {
                Field::Integer(number) => (numbers[place], _) = (number, write!(args, "{number}")),
                Field::Text(text) => args.extend_from_slice(text.as_bytes()),
            }
            count = place as u8 + 1;
        }
        args.push(0);
        let [probe, task, stack] = [probe, task, stack].map(str::as_ptr);
        // SAFETY: each string ends in NUL, and outlives the call.
        unsafe { (self.emit)(&Record { probe, task, args: args.as_ptr(), stack, numbers, count }) };
        true
    }
}

export_backend!(Bridge<Provider>);
