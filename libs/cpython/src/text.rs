//! A `str`, read where it lies. Asking CPython for its UTF-8 would leave a copy on the program's heap.

use crate::Budget;
use crate::layout::Layout;
use std::ffi::OsString;
use std::fmt;
use std::fmt::Write;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use tracetap_host::text::CUT;

/// A name that the program has chosen is cut after this many characters.
pub const MAX_NAME: usize = 4096;

/// Characters of one, two or four bytes each.
#[derive(Clone, Copy)]
pub struct Text<'a> {
    pub bytes: &'a [u8],
    pub form: Form,
}

/// What the state bits of a `str` say.
#[derive(Clone, Copy)]
pub struct Form(u8);

impl Form {
    /// A free-threaded build gives the first two bits a byte of their own.
    #[inline]
    pub fn of(state: [u8; 2], layout: &Layout) -> Self {
        Self(if layout.is_free_threaded() { state[1] << 2 } else { state[0] })
    }

    #[inline]
    pub fn width(self) -> usize {
        usize::from(self.0 >> 2 & 7)
    }

    /// Whether the characters are within the object. If not, their address is.
    #[inline]
    pub fn is_compact(self) -> bool {
        self.0 & 1 << 5 != 0
    }

    #[inline]
    fn is_ascii(self) -> bool {
        self.0 & 1 << 6 != 0
    }

    /// Where in the object the characters are, or their address.
    #[inline]
    pub fn offset(self, layout: &Layout) -> usize {
        if self.is_compact() && self.is_ascii() { layout.ascii_text } else { layout.other_text }
    }
}

impl<'a> Text<'a> {
    /// Its UTF-8, if that is what it holds.
    #[inline]
    pub fn as_ascii(self) -> Option<&'a [u8]> {
        self.form.is_ascii().then_some(self.bytes)
    }

    fn codes(self) -> impl Iterator<Item = u32> + 'a {
        self.bytes.chunks_exact(self.form.width().max(1)).map(|unit| match *unit {
            [a, b] => u16::from_ne_bytes([a, b]).into(),
            [a, b, c, d] => u32::from_ne_bytes([a, b, c, d]),
            _ => unit[0].into(),
        })
    }

    /// A lone surrogate becomes U+FFFD.
    pub fn chars(self) -> impl Iterator<Item = char> + 'a {
        self.codes().map(|code| char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER))
    }

    /// As `os.fsencode` gives it, for which a lone surrogate stands for a byte that is not UTF-8.
    pub fn to_path(self) -> PathBuf {
        let mut bytes = Vec::new();
        for code in self.codes().take(MAX_NAME) {
            match char::from_u32(code) {
                Some(character) => bytes.extend(character.encode_utf8(&mut [0; 4]).as_bytes()),
                None => bytes.push(code as u8),
            }
        }
        OsString::from_vec(bytes).into()
    }

    /// Whether it equals this UTF-8.
    pub fn is(self, other: &[u8]) -> bool {
        match self.as_ascii() {
            Some(ascii) => ascii == other,
            None => str::from_utf8(other).is_ok_and(|other| self.chars().eq(other.chars())),
        }
    }

    /// The same, within a budget.
    #[inline]
    pub fn matches(self, other: &[u8], budget: &Budget) -> bool {
        match self.as_ascii() {
            Some(ascii) => budget.equal(ascii, other),
            None => {
                let count = self.bytes.len() / self.form.width().max(1);
                (count..=4 * count).contains(&other.len())
                    && budget.spend_on(other).is_some()
                    && self.is(other)
            }
        }
    }

    /// CPython keeps each `str` in the narrowest form that holds it.
    pub fn equals(self, other: Text, budget: &Budget) -> bool {
        self.form.width() == other.form.width() && budget.equal(self.bytes, other.bytes)
    }

    /// How many bytes its UTF-8 has, counting up to `limit`.
    pub fn utf8_length(self, limit: usize, budget: &Budget) -> Option<usize> {
        if self.form.is_ascii() {
            return Some(self.bytes.len());
        }
        budget.spend_on(&self.bytes[..self.bytes.len().min(limit.saturating_mul(self.form.width()))])?;
        Some(self.chars().take(limit).map(char::len_utf8).sum())
    }

    /// At most [`MAX_NAME`] of its characters.
    pub fn as_name(self) -> impl fmt::Display + 'a {
        struct Name<'a>(Text<'a>);
        impl fmt::Display for Name<'_> {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                let mut chars = self.0.chars();
                chars.by_ref().take(MAX_NAME).try_for_each(|character| f.write_char(character))?;
                chars.next().map_or(Ok(()), |_| f.write_str(CUT))
            }
        }
        Name(self)
    }

    pub fn to_name(self) -> String {
        self.as_name().to_string()
    }

    /// Its UTF-8: in place, or as much as fits the buffer.
    pub fn encode(self, buffer: &'a mut [u8]) -> &'a [u8] {
        if let Some(ascii) = self.as_ascii() {
            return ascii;
        }
        let mut length = 0;
        for character in self.chars() {
            let Some(room) = buffer.get_mut(length..length + character.len_utf8()) else { break };
            length += character.encode_utf8(room).len();
        }
        &buffer[..length]
    }
}

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.chars().try_for_each(|character| f.write_char(character))
    }
}
