//! The functions of the extensions `tracetap.hold`, `tracetap.edit` and `tracetap.emit` that take an event.
//!
//! An extension has one table for every kind of source. So each of these finds the [service](crate::event::services)
//! that was made for its event's kind, in the part of that event's table which backends do not know of.

use crate::event::services::Services;
use tracetap_abi::raw::{tt_event, tt_value};

macro_rules! forward {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        /// The services that are not in `tt_core`.
        #[repr(C)]
        pub struct Extensions {
            $(pub $name: unsafe extern "C" fn(*const tt_event, $($type),*) -> $result,)*
        }

        $(pub unsafe extern "C" fn $name(event: *const tt_event, $($argument: $type),*) -> $result {
            // SAFETY: a backend passes back the event that it was lent, whose `core` is the start of such a table.
            unsafe { ((*(*event).core.cast::<Services>()).extensions.$name)(event, $($argument),*) }
        })*
    };
}

forward! {
    fn hold(most: usize, size: u32) -> bool;
    fn held() -> usize;
    fn release(first: usize, count: usize) -> usize;
    fn discard(first: usize, count: usize) -> usize;
    fn replace(index: u32, value: tt_value) -> ();
    fn with_element(whole: tt_value, index: u32, part: tt_value) -> tt_value;
    fn cut(whole: tt_value, count: u32) -> tt_value;
    fn build(kind: u8, elements: *const tt_value, count: u32) -> tt_value;
    fn emit(probe: u32, arguments: *const tt_value, count: u32) -> ();
}
