//! A `str`, read where it lies. Asking CPython for its UTF-8 would leave a copy on the program's heap.

use super::layout::layout;
use super::{Budget, sys};
use std::ffi::OsString;
use std::fmt;
use std::fmt::Write;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use tracetap_host::text::CUT;

/// A name that the program has chosen is cut after this many characters.
pub const MAX_NAME: usize = 4096;

/// What Python hashes these `bytes` to, and a `str` that has them as its characters.
pub fn hash(bytes: &[u8], budget: &Budget) -> Option<isize> {
    budget.spend_on(bytes)?;
    // SAFETY: it only reads the bytes.
    let hash = || unsafe { (sys::PyHash_GetFuncDef().hash)(bytes.as_ptr(), bytes.len() as isize) };
    // In CPython, -1 stands for an error.
    Some(if bytes.is_empty() { 0 } else { Some(hash()).filter(|hash| *hash != -1).unwrap_or(-2) })
}

/// What Python hashes the `str` of this UTF-8 to. `None` for a long one that is not ASCII.
pub fn hash_of_utf8(utf8: &[u8], budget: &Budget) -> Option<isize> {
    let mut buffer = [0; 256];
    budget.spend_on(utf8)?;
    if utf8.is_ascii() {
        return hash(utf8, budget);
    }
    let codes = str::from_utf8(utf8).ok()?.chars().map(u32::from);
    let widest = codes.clone().max()?;
    let width = if widest < 1 << 8 {
        1
    } else if widest < 1 << 16 {
        2
    } else {
        4
    };
    let bytes = buffer.get_mut(..codes.clone().count() * width)?;
    for (unit, code) in bytes.chunks_exact_mut(width).zip(codes) {
        unit.copy_from_slice(&code.to_le_bytes()[..width]);
    }
    hash(bytes, budget)
}

/// Characters of one, two or four bytes each.
#[derive(Clone, Copy)]
pub struct Text<'a> {
    pub bytes: &'a [u8],
    pub form: Form,
}

/// What the state bits of a `str` say.
#[derive(Clone, Copy)]
pub struct Form(pub u8);

impl Form {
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
    pub fn offset(self) -> usize {
        if self.is_compact() && self.is_ascii() { layout().ascii_text } else { layout().other_text }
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

    /// A copy of at most [`MAX_NAME`] characters.
    pub fn to_name(self) -> String {
        let mut chars = self.chars();
        let name = chars.by_ref().take(MAX_NAME).collect::<String>();
        if chars.next().is_some() { name + CUT } else { name }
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
