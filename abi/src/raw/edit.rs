//! The core's extension `tracetap.edit`: changing what later backends see of an event.

use super::{tt_event, tt_kind, tt_setup, tt_value};
use std::ffi::c_void;

/// What `tt_setup.extension` returns for `tracetap.edit`. It lasts for ever.
///
/// The program's own values are never changed. These functions make new ones, which refer to the old for all that
/// is the same, and last as long as the event. A plain text that they are given is copied. An event has 128 KB for
/// all that, of which each call takes about 64 bytes. Past that they give `TT_NONE`, and the event is dropped and counted.
#[repr(C)]
pub struct tt_edit {
    /// `sizeof(tt_edit)`.
    pub size: u32,
    /// In `create`: says that the backend uses the functions below.
    pub open: unsafe extern "C" fn(setup: *mut tt_setup),
    /// From now on the argument at this place is `value`; `TT_NONE` hides it. The places after the probe's last argument
    /// are those of the event's fields. Declare in `probe` each argument that you read to make the new one.
    pub replace: unsafe extern "C" fn(event: *const tt_event, index: u32, value: tt_value),
    /// A list, tuple or map like `whole`, but with `part` as the element at this place, as `elements` counts them: in a
    /// map, the value of pair N is at 2N + 1. For a `TT_OTHER` and the place 0, it is written as `part` and has no
    /// elements, but its members can still be looked up. For any other `whole` it gives `TT_NONE`.
    pub with_element:
        unsafe extern "C" fn(event: *const tt_event, whole: tt_value, index: u32, part: tt_value) -> tt_value,
    /// The same, but cut after `count` elements. It shows as cut, and its `length` is still that of the whole.
    pub cut: unsafe extern "C" fn(event: *const tt_event, whole: tt_value, count: u32) -> tt_value,
    /// A new `TT_LIST`, `TT_TUPLE` or `TT_MAP`. A map's elements are its keys and values in turn.
    pub build: unsafe extern "C" fn(
        event: *const tt_event,
        kind: tt_kind,
        elements: *const tt_value,
        count: u32,
    ) -> tt_value,
    /// In `create`, after `open`. An object's members cannot be listed, but a later backend can `lookup` one by its name.
    /// It then gets what `filter` returns for the value that was found. That is called on the event path, with your
    /// instance, and may only read values and make new ones.
    pub filter_members: unsafe extern "C" fn(
        setup: *mut tt_setup,
        filter: unsafe extern "C" fn(
            instance: *mut c_void,
            event: *const tt_event,
            name: tt_value,
            found: tt_value,
        ) -> tt_value,
    ),
}
