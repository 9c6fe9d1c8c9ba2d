//! Before OTP 27, a function that walks a binary may be passed the state of its match in place of the rest of the
//! binary. That is no term, so the VM's tracing makes a binary of it, and so must ours. The layouts are those of
//! OTP 25 and 26, which no longer change.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// Whether this VM is one of those. In later ones the tag means something else.
pub static ARE_NO_TERMS: AtomicBool = AtomicBool::new(false);

const MATCH_CONTEXT: usize = 0x04;
/// Its size leaves out the last word, which is a term.
const SUB_BINARY: usize = 3 << 6 | 0x28;

/// The header; the whole bytes of its size and of its offset; the odd bits of each; and the binary that it is part of.
pub type SubBinary = [usize; 5];

/// # Safety
/// `argument` must be one of a call's, and `room` must stay as it is left for as long as the result is used.
#[inline(always)]
pub unsafe fn as_term(argument: usize, room: *mut SubBinary) -> usize {
    let words = std::ptr::with_exposed_provenance::<usize>(argument & !7);
    // SAFETY: a boxed word leads to a header, which says what follows it.
    unsafe {
        if argument & 3 != 2 || words.read() & 0x3f != MATCH_CONTEXT || !ARE_NO_TERMS.load(Relaxed) {
            return argument;
        }
        let [_, whole, _, offset, end] = words.cast::<[usize; 5]>().read();
        let size = end - offset;
        room.write([SUB_BINARY, size / 8, offset / 8, (size % 8) | ((offset % 8) << 8), whole]);
    }
    room.expose_provenance() + 2
}
