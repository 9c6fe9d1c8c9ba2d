//! A `str`, read where it lies. Asking CPython for its UTF-8 would leave a copy on the program's heap.

use super::layout::layout;
use std::fmt::{self, Write};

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

    /// A lone surrogate becomes U+FFFD.
    pub fn chars(self) -> impl Iterator<Item = char> + 'a {
        self.bytes.chunks_exact(self.form.width().max(1)).map(|unit| {
            let code = match *unit {
                [a, b] => u16::from_ne_bytes([a, b]).into(),
                [a, b, c, d] => u32::from_ne_bytes([a, b, c, d]),
                _ => unit[0].into(),
            };
            char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER)
        })
    }

    /// Whether it equals this UTF-8.
    pub fn is(self, other: &[u8]) -> bool {
        match self.as_ascii() {
            Some(ascii) => ascii == other,
            None => str::from_utf8(other).is_ok_and(|other| self.chars().eq(other.chars())),
        }
    }

    /// The decimal digits of the number that `hex` has written so.
    pub fn hexadecimal_in_base_10(self) -> Option<String> {
        const GROUP: u64 = 10u64.pow(18);
        let (sign, digits) = str::from_utf8(self.as_ascii()?).ok()?.split_once("0x")?;
        // Of 18 digits each, the lowest first.
        let mut groups = vec![0];
        for digit in digits.chars() {
            let mut carry = u64::from(digit.to_digit(16)?);
            for group in &mut groups {
                let sum = *group * 16 + carry;
                (*group, carry) = (sum % GROUP, sum / GROUP);
            }
            groups.extend((carry > 0).then_some(carry));
        }
        let first = format!("{sign}{}", groups.pop()?);
        Some(groups.iter().rfold(first, |text, group| text + &format!("{group:018}")))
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
