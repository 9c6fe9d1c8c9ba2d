//! An `int` of any size, read where it lies. CPython's own conversions make objects, and in base 10 they
//! also run the program's signal handlers.

use super::Object;
use super::layout::{INT_DIGITS, SIZE, layout};
use std::{fmt, slice};

const DIGIT_BITS: usize = 30;
/// The decimal digits of a longer one take too long to work out.
const MAX_BITS_SHOWN: usize = 2048;
const MAX_DIGESTED: usize = 4096;
/// Decimal digits are worked out nine at a time, and each such group holds more than 29 bits.
const GROUP: u64 = 1_000_000_000;
const MAX_GROUPS: usize = MAX_BITS_SHOWN.div_ceil(29);

#[derive(Clone, Copy)]
pub struct BigInt<'g> {
    /// The lowest first.
    digits: &'g [u32],
    is_negative: bool,
}

impl<'g> BigInt<'g> {
    /// # Safety
    /// It must be an `int`.
    pub(super) unsafe fn of(int: Object<'g>) -> Self {
        // SAFETY: the caller vouches for it. 3.11 keeps a signed count of digits there, and later
        // versions a count above three bits, of which the value 2 stands for a negative number.
        unsafe {
            let size = int.field::<isize>(SIZE);
            let (count, is_negative) = match layout().minor {
                11 => (size.unsigned_abs(), size < 0),
                _ => (size as usize >> 3, size & 3 == 2),
            };
            Self { digits: slice::from_raw_parts(int.place(INT_DIGITS), count), is_negative }
        }
    }

    fn bits(self) -> usize {
        let Some((top, rest)) = self.digits.split_last() else { return 0 };
        rest.len() * DIGIT_BITS + (u32::BITS - top.leading_zeros()) as usize
    }

    pub fn as_wide(self) -> Option<u128> {
        let join = |number: u128, digit: &u32| number << DIGIT_BITS | u128::from(*digit);
        (!self.is_negative && self.bits() <= 128).then(|| self.digits.iter().rfold(0, join))
    }

    pub fn as_unsigned(self) -> Option<u64> {
        self.as_wide()?.try_into().ok()
    }
}

impl fmt::Display for BigInt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.bits() > MAX_BITS_SHOWN {
            // Its ends tell it from others of its size.
            let ends =
                self.digits.iter().take(MAX_DIGESTED).chain(self.digits.iter().rev().take(MAX_DIGESTED));
            let digest = ends.fold(u64::from(self.is_negative), |digest, digit| {
                tracetap_host::scatter(digest.rotate_left(29) ^ u64::from(*digit))
            });
            return write!(f, "<int of {} bits #{digest:016x}>", self.bits());
        }
        let (mut groups, mut count) = ([0u32; MAX_GROUPS], 1);
        for digit in self.digits.iter().rev() {
            let mut carry = u64::from(*digit);
            for group in &mut groups[..count] {
                let sum = (u64::from(*group) << DIGIT_BITS) + carry;
                (*group, carry) = ((sum % GROUP) as u32, sum / GROUP);
            }
            while carry > 0 {
                (groups[count], carry) = ((carry % GROUP) as u32, carry / GROUP);
                count += 1;
            }
        }
        write!(f, "{}{}", if self.is_negative { "-" } else { "" }, groups[count - 1])?;
        groups[..count - 1].iter().rev().try_for_each(|group| write!(f, "{group:09}"))
    }
}
