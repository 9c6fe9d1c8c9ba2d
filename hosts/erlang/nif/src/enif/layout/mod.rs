//! What the NIF interface cannot read, or only by copying: bit strings, what a fun has captured, and
//! native records. These are read where they lie on the heap.
//!
//! No layout is assumed. Each is used only once it has given the right answers for the samples of
//! `tracetap_layout`, in this VM. Without it, a binary is read through the NIF interface, and the others
//! are opaque.

mod bits;
mod funs;
mod records;

pub use bits::Bits;

use super::{Immediate, Term, atoms, sys};

/// A boxed term starts with a header, which has its tag in these low bits and its size above them.
const TAG_BITS: u32 = 6;

/// `tracetap_nif:prove_layout({Binaries, Funs, Records})`.
pub fn prove([samples]: [Term; 1]) -> Immediate {
    if let Some([binaries, funs, records]) = samples.as_tuple() {
        bits::prove(binaries);
        funs::prove(funs);
        records::prove(records);
    }
    atoms::ok()
}

/// Where a boxed term lies, if this word is one.
#[inline]
fn unbox(word: sys::Term) -> Option<*const usize> {
    (word & 3 == 2).then(|| std::ptr::with_exposed_provenance(word & !7))
}

#[inline]
fn tag(header: usize) -> usize {
    header & ((1 << TAG_BITS) - 1)
}

impl Term<'_> {
    /// The address of a boxed term, and its header.
    #[inline]
    fn boxed(self) -> Option<(*const usize, usize)> {
        // SAFETY: the term is live, and has at least its header.
        unbox(self.raw).map(|address| (address, unsafe { address.read() }))
    }

    /// About how many bytes the digits of a big integer take.
    pub(super) fn digit_bytes(self) -> usize {
        self.boxed().map_or(0, |(_, header)| (header >> TAG_BITS).saturating_mul(size_of::<usize>()))
    }
}
