//! The hash for small tables whose keys the traced program's data cannot choose.

/// 2^64 over the golden ratio.
pub(crate) const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// Spreads words that are much alike, such as addresses, over the high bits.
#[inline(always)]
pub fn scatter(word: u64) -> u64 {
    word.wrapping_mul(GOLDEN)
}
