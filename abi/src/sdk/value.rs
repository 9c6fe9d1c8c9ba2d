//! Values, with the lifetime of whatever they borrow.

use crate::raw::{self, tt_value};
use std::fmt;
use std::marker::PhantomData;
use std::mem::transmute;

/// What a value is; see [`raw::TT_NONE`] and those after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is described once, in `raw`")]
pub enum Kind {
    None = raw::TT_NONE,
    Bool = raw::TT_BOOL,
    Int = raw::TT_INT,
    Uint = raw::TT_UINT,
    Float = raw::TT_FLOAT,
    Text = raw::TT_TEXT,
    Bytes = raw::TT_BYTES,
    Symbol = raw::TT_SYMBOL,
    List = raw::TT_LIST,
    Tuple = raw::TT_TUPLE,
    Map = raw::TT_MAP,
    Task = raw::TT_TASK,
    Function = raw::TT_FUNCTION,
    Stack = raw::TT_STACK,
    Other = raw::TT_OTHER,
}

/// A number, a text, or a handle to a live value that the [`Event`](crate::Event) can read.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Value<'a> {
    /// The members of a `tt_value` before its `bits`. As two words, a value stays in two registers.
    head: u64,
    bits: u64,
    lent: PhantomData<(&'a [u8], *const ())>,
}

impl fmt::Debug for Value<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.raw().fmt(out)
    }
}

impl<'a> Value<'a> {
    /// No value.
    pub const NONE: Self = Self::plain(Kind::None, 0, 0);

    #[inline]
    const fn plain(kind: Kind, length: u32, bits: u64) -> Self {
        // SAFETY: each caller gives a number, or an address that is valid for `'a`.
        unsafe { Self::from_raw(tt_value { kind: kind as u8, flags: 0, host: 0, length, bits }) }
    }

    /// Where these flags are in the head.
    #[inline]
    const fn in_head(flags: u8) -> u64 {
        u64::from_ne_bytes([0, flags, 0, 0, 0, 0, 0, 0])
    }

    #[inline]
    fn borrowing(kind: Kind, bytes: &'a [u8]) -> Self {
        let length = u32::try_from(bytes.len()).unwrap_or(u32::MAX);
        Self::plain(kind, length, bytes.as_ptr().expose_provenance() as u64)
    }

    /// Wraps a raw value.
    ///
    /// # Safety
    /// Its address or handle must be valid for `'a`.
    #[inline]
    pub const unsafe fn from_raw(raw: tt_value) -> Self {
        // SAFETY: both are sixteen bytes of plain numbers, with no padding.
        unsafe { transmute::<tt_value, Self>(raw) }
    }

    /// The raw value.
    #[inline]
    pub const fn raw(self) -> tt_value {
        // SAFETY: as in `from_raw`.
        unsafe { transmute::<Self, tt_value>(self) }
    }

    /// A text, which ought to be UTF-8.
    #[inline]
    pub fn text(text: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self::borrowing(Kind::Text, text.as_ref())
    }

    /// Bytes.
    #[inline]
    pub fn bytes(bytes: &'a [u8]) -> Self {
        Self::borrowing(Kind::Bytes, bytes)
    }

    /// A symbol, as the key of a look-up.
    #[inline]
    pub fn symbol(name: &'a str) -> Self {
        Self::borrowing(Kind::Symbol, name.as_bytes())
    }

    /// Says that this text's address holds no other text while the tracer lives. A table then finds
    /// its row by the address, without reading the text.
    #[inline]
    pub const fn stable(mut self) -> Self {
        self.head |= Self::in_head(raw::TT_STABLE);
        self
    }

    /// Marks it as the tail of an improper list.
    #[inline]
    pub const fn tail(mut self) -> Self {
        self.head |= Self::in_head(raw::TT_TAIL);
        self
    }

    /// What it is.
    #[inline]
    pub fn kind(self) -> Kind {
        // SAFETY: `Kind` is a `u8` that has every value from 0 to `TT_OTHER`.
        unsafe { transmute::<u8, Kind>(self.raw().kind.min(raw::TT_OTHER)) }
    }

    /// Two words that stand for this value while the tracer lives, if it has such.
    #[inline]
    pub fn identity(self) -> Option<[u64; 2]> {
        let has_one = self.head & Self::in_head(raw::TT_STABLE) != 0 || self.raw().kind <= raw::TT_FLOAT;
        has_one.then_some([self.head & !Self::in_head(u8::MAX), self.bits])
    }

    /// Whether it is the tail of an improper list.
    #[inline]
    pub fn is_tail(self) -> bool {
        self.raw().flags & raw::TT_TAIL != 0
    }

    /// The truth value, if it is one.
    #[inline]
    pub fn as_bool(self) -> Option<bool> {
        (self.kind() == Kind::Bool).then_some(self.bits != 0)
    }

    /// The number, if it is whole and fits.
    #[inline]
    pub fn as_int(self) -> Option<i64> {
        (self.kind() == Kind::Int).then_some(self.bits as i64)
    }

    /// The number, if it is whole and not negative.
    #[inline]
    pub fn as_uint(self) -> Option<u64> {
        match self.kind() {
            Kind::Uint => Some(self.bits),
            _ => self.as_int()?.try_into().ok(),
        }
    }

    /// The number, if it is a float.
    #[inline]
    pub fn as_float(self) -> Option<f64> {
        (self.kind() == Kind::Float).then_some(f64::from_bits(self.bits))
    }

    /// The contents of a plain text, symbol or bytes. [`Event::text`](crate::Event::text) reads
    /// live ones too.
    #[inline]
    pub fn as_plain_bytes(self) -> Option<&'a [u8]> {
        if self.raw().host != 0 || !matches!(self.kind(), Kind::Text | Kind::Bytes | Kind::Symbol) {
            return None;
        }
        let start = std::ptr::with_exposed_provenance(self.bits as usize);
        // SAFETY: a plain value of these kinds borrows `length` bytes for `'a`.
        unsafe { raw::tt_bytes { start, length: self.raw().length as usize }.get() }.or(Some(&[]))
    }
}

macro_rules! from_integers {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Value<'_> {
            #[inline]
            fn from(number: $integer) -> Self {
                let kind = if number as i128 > i64::MAX as i128 { Kind::Uint } else { Kind::Int };
                Self::plain(kind, 0, number as u64)
            }
        }
    )*};
}
from_integers!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);

impl From<bool> for Value<'_> {
    #[inline]
    fn from(truth: bool) -> Self {
        Self::plain(Kind::Bool, 0, truth.into())
    }
}

impl From<f64> for Value<'_> {
    #[inline]
    fn from(number: f64) -> Self {
        Self::plain(Kind::Float, 0, number.to_bits())
    }
}

impl<'a> From<&'a str> for Value<'a> {
    #[inline]
    fn from(text: &'a str) -> Self {
        Self::text(text)
    }
}

impl<'a> From<&'a [u8]> for Value<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Self::bytes(bytes)
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    #[inline]
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::NONE, Into::into)
    }
}
