//! Values: numbers, texts and handles to what the traced program holds.

/// What a value is.
pub type tt_kind = u8;
/// No value: an argument that does not exist, or a number that cannot be known.
pub const TT_NONE: tt_kind = 0;
/// `bits` is 0 or 1.
pub const TT_BOOL: tt_kind = 1;
/// `bits` is an `int64_t`.
pub const TT_INT: tt_kind = 2;
/// `bits` is a `uint64_t` above `INT64_MAX`.
pub const TT_UINT: tt_kind = 3;
/// `bits` holds a `double`.
pub const TT_FLOAT: tt_kind = 4;
/// A string.
pub const TT_TEXT: tt_kind = 5;
/// Bytes: an Erlang binary.
pub const TT_BYTES: tt_kind = 6;
/// An interned name: an Erlang atom.
pub const TT_SYMBOL: tt_kind = 7;
/// A list.
pub const TT_LIST: tt_kind = 8;
/// A tuple.
pub const TT_TUPLE: tt_kind = 9;
/// A map. Its elements are its keys and values in turn.
pub const TT_MAP: tt_kind = 10;
/// A task: an Erlang pid or port, or a thread.
pub const TT_TASK: tt_kind = 11;
/// The name of a function. Its elements are its parts: in Erlang, module, name and arity.
pub const TT_FUNCTION: tt_kind = 12;
/// A stack. Its elements are its frames, innermost first; its text has a line for each. `frames` gives their parts.
pub const TT_STACK: tt_kind = 13;
/// Anything else; it can be formatted. Treat a kind that you do not know as this one.
pub const TT_OTHER: tt_kind = 14;

/// Flag: `kind`, `host`, `length` and `bits` stand for this same value for as long as the tracer
/// lives, so they can key a cache.
pub const TT_STABLE: u8 = 1;
/// Flag: this element is the tail of an improper list.
pub const TT_TAIL: u8 = 2;

/// A value. Its layout never changes.
///
/// A *plain* value (`host` is 0) stands alone, and a backend may make one: a number is in `bits`,
/// and a text, symbol or bytes is `length` bytes at the address in `bits`. Numbers are always
/// plain. Any other value is *live*: a handle, read through the event that lent it.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct tt_value {
    /// What it is.
    pub kind: tt_kind,
    /// `TT_STABLE` and `TT_TAIL`.
    pub flags: u8,
    /// 0 for a plain value; otherwise the host's own.
    pub host: u16,
    /// The length of a plain text; the host's own in a live value.
    pub length: u32,
    /// The number, the address or the handle.
    pub bits: u64,
}

/// Bytes that need not end in NUL. Its layout never changes.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tt_bytes {
    /// The first byte, or NULL for "there is none".
    pub start: *const u8,
    /// How many.
    pub length: usize,
}

/// A named value. Its layout never changes.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tt_field {
    /// The name. It must last as long as the tracer.
    pub name: *const std::ffi::c_char,
    /// The value.
    pub value: tt_value,
}
