//! The live values that are the core's own, and not a host's. A handle's `host` says which kind it is.

use tracetap_abi::raw::tt_value;
use tracetap_abi::{Kind, Value};

/// A handle whose `host` is this or more is the core's own. A host must use lower numbers.
pub const FIRST_CORE_HANDLE: u16 = u16::MAX - 15;

/// The first five are [stacks](super::stacks) and their parts.
pub const LAST_OF_STACKS: u16 = FIRST_CORE_HANDLE + 4;
/// A [copy](super::copies), and a cursor over its elements.
pub const COPY: u16 = FIRST_CORE_HANDLE + 5;
pub const COPY_REST: u16 = FIRST_CORE_HANDLE + 6;
/// It is never lent. Within a copy, it marks an item whose contents follow it.
pub const INLINE: u16 = FIRST_CORE_HANDLE + 7;
/// A value with some of its elements [patched](super::patches).
pub const PATCHED: u16 = FIRST_CORE_HANDLE + 8;
pub const CUT: u16 = FIRST_CORE_HANDLE + 9;

/// A flag: it is a call's arguments. Those are never a string, and a map of them answers to places as well as names.
pub const ARGUMENTS: u8 = 0x80;

/// It stands for the elements that have been cut. In a map, it is both a key and a value.
// SAFETY: it holds no address.
pub const CUT_MARK: Value =
    unsafe { Value::from_raw(tt_value { kind: Kind::Other as u8, flags: 0, host: CUT, length: 0, bits: 0 }) };

#[inline]
pub fn is_live(value: Value) -> bool {
    value.raw().host != 0
}

#[inline]
pub fn is_the_core_s(value: Value) -> bool {
    value.raw().host >= FIRST_CORE_HANDLE
}

pub fn is_collection(value: Value) -> bool {
    matches!(value.kind(), Kind::List | Kind::Tuple | Kind::Map)
}

/// How many marks follow the elements of a collection that has been cut.
pub fn marks_of(kind: Kind) -> usize {
    if kind == Kind::Map { 2 } else { 1 }
}

pub fn is_arguments(value: Value) -> bool {
    is_the_core_s(value) && value.raw().flags & ARGUMENTS != 0
}

/// The same value with one more flag, none of which says anything of its memory.
pub fn flagged(value: Value, flag: u8) -> Value {
    // SAFETY: it is the same handle.
    unsafe { Value::from_raw(tt_value { flags: value.raw().flags | flag, ..value.raw() }) }
}

#[inline(always)]
pub fn words(value: Value) -> [u64; 2] {
    // SAFETY: a value is two words with no padding.
    unsafe { std::mem::transmute::<Value, [u64; 2]>(value) }
}
