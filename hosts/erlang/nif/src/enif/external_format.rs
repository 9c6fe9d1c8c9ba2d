//! What only a term's external form tells. Making that allocates, so it is done only for an
//! argument that is being read, and only of a term that is small enough.

use super::{Term, sys};

/// The most that a term may weigh: its binaries' bytes, and eight for each part.
const MAX_WEIGHT: usize = 1 << 20;

fn with_form<T>(term: Term, read: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
    let mut binary = sys::Binary::EMPTY;
    // SAFETY: the term is valid in its environment, and the binary is ours until it is released.
    unsafe {
        (sys::enif_term_to_binary(term.env.raw(), term.raw(), &mut binary) != 0).then_some(())?;
        let answer = read(std::slice::from_raw_parts(binary.data, binary.size));
        sys::enif_release_binary(&mut binary);
        answer
    }
}

/// What `byte_size(term_to_binary(Term))` says.
pub fn size(term: Term) -> Option<usize> {
    term.extent(MAX_WEIGHT / 8).filter(|extent| extent.parts * 8 + extent.bytes <= MAX_WEIGHT)?;
    with_form(term, |form| Some(form.len()))
}

/// The node of a pid, a port or a reference.
pub fn node(term: Term) -> Option<Term> {
    const NEWER_REFERENCE: u8 = 90;
    with_form(term, |form| {
        let atom = form.get(if *form.get(1)? == NEWER_REFERENCE { 4 } else { 2 }..)?;
        let name = match atom {
            [100 | 118, high, low, rest @ ..] => rest.get(..u16::from_be_bytes([*high, *low]).into())?,
            [115 | 119, length, rest @ ..] => rest.get(..usize::from(*length))?,
            _ => return None,
        };
        term.env.any_atom(name, true)
    })
}
