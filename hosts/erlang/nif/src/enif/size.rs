//! The size of a term, as the VM counts it, in bounded time.
//!
//! The VM's count visits a shared part each time that it occurs, so a small term can take it for
//! ever. It is therefore asked only after a walk of our own has come to the term's end.

use super::{Term, Type, sys};
use std::ffi::c_void;
use std::ptr;
use std::sync::LazyLock;

/// The size of a term with more parts, or nested deeper, is unknown.
const MOST_PARTS: u32 = 2_000_000;
const DEEPEST: u32 = 500;

type Measure = unsafe extern "C" fn(sys::Term, *const c_void) -> usize;

/// The function that sizes a term, and its unit for a word: public from OTP 29, internal before.
static MEASURE: LazyLock<Option<(Measure, usize)>> = LazyLock::new(|| {
    [(c"enif_term_size", size_of::<usize>()), (c"size_object_x", 1)].into_iter().find_map(|(name, unit)| {
        // SAFETY: these symbols are such functions.
        Some((unsafe { super::walk::exported(name) }?, unit))
    })
});

/// Looks up what [`Term::words`] needs, which the event path must not have to do.
pub fn prepare() {
    LazyLock::force(&MEASURE);
}

impl Term<'_> {
    /// What `erts_debug:flat_size/1` says, if this VM exports a way to know, and that is quick.
    pub fn words(self) -> Option<u64> {
        let (measure, unit) = (*MEASURE)?;
        self.walk(&mut { MOST_PARTS }, DEEPEST)?;
        // SAFETY: both functions take a term; the older also takes a literal area, or NULL.
        Some((unsafe { measure(self.raw, ptr::null()) } / unit) as u64)
    }

    /// `None` if the parts or the depth run out. What a fun has captured cannot be seen.
    fn walk(mut self, parts: &mut u32, depth: u32) -> Option<()> {
        let mut visit = |part: Self| {
            *parts = parts.checked_sub(1)?;
            // A word with both low bits set is no pointer, and so has no parts.
            if part.raw & 3 == 3 { Some(()) } else { part.walk(parts, depth.checked_sub(1)?) }
        };
        while let Some((head, tail)) = self.cell() {
            visit(head)?;
            self = tail;
        }
        match self.type_of() {
            Type::Tuple => self.tuple().try_for_each(visit),
            Type::Map => self.pairs().flatten().try_for_each(visit),
            _ => Some(()),
        }
    }
}
