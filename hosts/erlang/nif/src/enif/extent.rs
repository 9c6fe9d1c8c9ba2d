//! How large a term is, found in bounded time.
//!
//! When the VM sizes, copies, hashes or compares a term, it visits a shared part each time that it occurs.
//! So a term of a few words can take it for ever. A term of the program's is therefore given to such a
//! function only after a walk of our own has come to its end.

use super::{Env, Pairs, Term, Type, sys};
use std::cell::Cell;
use std::cmp::Ordering;
use std::ffi::c_void;
use std::ptr;
use std::sync::LazyLock;

/// The size of a term with more parts is unknown.
pub const MAX_PARTS: usize = 2_000_000;
/// So is that of one nested deeper. The last element of a list, tuple or record adds no level.
const MAX_DEPTH: usize = 4000;

/// A larger key is not looked for in a map.
const MAX_KEY_PARTS: usize = 10_000;
pub const MAX_KEY_BYTES: usize = 64 << 10;
/// Two terms are compared only if one is no larger than this. Both are first tried against a few parts.
const COMPARED_PARTS: [usize; 2] = [64, 100_000];
const MAX_COMPARED_BYTES: usize = 16 << 20;
/// The VM keeps a map with more keys as a tree, by their hashes.
const SMALL_MAP: usize = 32;

type Measure = unsafe extern "C" fn(sys::Term, *const c_void) -> usize;

/// The function that sizes a term, and its unit for a word: public from OTP 29, internal before.
static MEASURE: LazyLock<Option<(Measure, usize)>> = LazyLock::new(|| {
    [(c"enif_term_size", size_of::<usize>()), (c"size_object_x", 1)].into_iter().find_map(|(name, unit)| {
        // SAFETY: these symbols are such functions.
        Some((unsafe { super::sys::exported(name) }?, unit))
    })
});

thread_local! {
    /// The walk's stack, which is empty between walks. It grows only for a term deeper than any before.
    static PENDING: Cell<Vec<Rest>> = const { Cell::new(Vec::new()) };
}

/// Looks up what [`Term::words`] needs, which the event path must not have to do.
pub fn prepare() {
    LazyLock::force(&MEASURE);
}

/// What a walk has found. A shared part counts each time.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    /// The elements of its lists, tuples, maps and records, and what its funs have captured.
    pub parts: usize,
    /// Those of its binaries and big integers.
    pub bytes: usize,
    /// Of those, the ones in binaries, which a copy shares if they are large.
    pub binary_bytes: usize,
    has_large_map: bool,
}

/// What is still to be visited of a term.
enum Rest {
    One(sys::Term),
    Several(&'static [sys::Term]),
    Pairs(Pairs<'static>),
}

impl Extent {
    fn walk(&mut self, whole: Term<'static>, most_parts: usize, pending: &mut Vec<Rest>) -> Option<()> {
        let mut next = Some(whole);
        while let Some(term) = next.or_else(|| take(whole.env, pending)) {
            next = self.visit(term, pending)?;
            (self.parts <= most_parts && pending.len() <= MAX_DEPTH).then_some(())?;
        }
        Some(())
    }

    /// Counts a term's own parts, and leaves them pending, but for one that it may return.
    #[inline]
    fn visit(&mut self, term: Term<'static>, pending: &mut Vec<Rest>) -> Option<Option<Term<'static>>> {
        if term.is_immediate() {
            return Some(None);
        }
        if let Some((head, tail)) = term.cell() {
            self.parts += 1;
            if !head.is_immediate() && !tail.is_immediate() {
                pending.push(Rest::One(tail.raw));
            }
            return Some(Some(if head.is_immediate() { tail } else { head }));
        }
        let parts = match term.type_of() {
            Type::Tuple => term.tuple_words(),
            Type::Record => term.as_record()?.parts(),
            Type::Fun => term.captured()?,
            Type::Map => {
                let size = term.map_size()?;
                (self.parts, self.has_large_map) =
                    (self.parts + 2 * size, self.has_large_map || size > SMALL_MAP);
                pending.push(Rest::Pairs(term.pairs()));
                return Some(None);
            }
            Type::Bitstring => {
                let size = term.bits()?.byte_size();
                (self.bytes, self.binary_bytes) =
                    (self.bytes.saturating_add(size), self.binary_bytes.saturating_add(size));
                &[]
            }
            Type::Integer => (self.bytes = self.bytes.saturating_add(term.digit_bytes()), &[]).1,
            Type::Unknown => return None,
            Type::Atom | Type::Float | Type::List | Type::Pid | Type::Port | Type::Reference => &[],
        };
        self.parts += parts.len();
        if !parts.is_empty() {
            pending.push(Rest::Several(parts));
        }
        Some(None)
    }
}

/// The next term to visit.
#[inline]
fn take(env: Env<'static>, pending: &mut Vec<Rest>) -> Option<Term<'static>> {
    loop {
        let last = match pending.last_mut()? {
            Rest::One(last) => Some(*last),
            Rest::Several(parts) => match parts.split_off_first() {
                Some(part) if !parts.is_empty() => return Some(env.made(*part)),
                last => last.copied(),
            },
            Rest::Pairs(pairs) => match pairs.next() {
                Some([key, value]) if key.is_immediate() => return Some(value),
                Some([key, value]) => return (pending.push(Rest::One(value.raw)), Some(key)).1,
                None => None,
            },
        };
        pending.pop();
        if let Some(last) = last {
            return Some(env.made(last));
        }
    }
}

impl Term<'_> {
    /// `None` if it has more than this many parts, is too deep, or holds something of an unknown kind.
    pub fn extent(self, most_parts: usize) -> Option<Extent> {
        let mut extent = Extent::default();
        if self.is_immediate() {
            return Some(extent);
        }
        // SAFETY: nothing of the term is kept past this call, since the stack is cleared.
        let (whole, mut pending) = (unsafe { Env::new(self.env.0).adopt(self.raw) }, PENDING.take());
        let walked = extent.walk(whole, most_parts, &mut pending);
        pending.clear();
        PENDING.set(pending);
        walked.map(|()| extent)
    }

    /// Whether the VM can soon hash it, or compare it with a map's keys.
    pub fn is_small_key(self) -> bool {
        self.extent(MAX_KEY_PARTS).is_some_and(|extent| extent.bytes <= MAX_KEY_BYTES)
    }

    /// Whether comparing the two is soon over. The VM goes through both in step, so one small term is
    /// enough; but to order two large maps it also compares each one's keys with one another.
    fn is_comparable(self, other: Self, orders: bool) -> bool {
        let small =
            |term: Self, parts| term.extent(parts).filter(|extent| extent.bytes <= MAX_COMPARED_BYTES);
        let suffices = |extent: Extent| !(orders && extent.has_large_map);
        self.raw == other.raw
            || COMPARED_PARTS.into_iter().any(|parts| match small(self, parts) {
                Some(extent) => suffices(extent) || small(other, parts).is_some(),
                None => small(other, parts).is_some_and(suffices),
            })
    }

    /// `=:=`, unless both are too large.
    #[inline]
    pub fn is_identical(self, other: Self) -> Option<bool> {
        if self.is_immediate() || other.is_immediate() {
            return Some(self.raw == other.raw);
        }
        // SAFETY: both are live.
        self.is_comparable(other, false).then(|| unsafe { sys::enif_is_identical(self.raw, other.raw) } != 0)
    }

    /// The order of terms, unless both are too large.
    #[inline]
    pub fn compare(self, other: Self) -> Option<Ordering> {
        if let (Some(own), Some(its)) = (self.as_small(), other.as_small()) {
            return Some(own.cmp(&its));
        }
        // SAFETY: both are live.
        self.is_comparable(other, true).then(|| unsafe { sys::enif_compare(self.raw, other.raw) }.cmp(&0))
    }

    /// Two of the VM's hashes of it, if that is soon over.
    pub fn digest(self) -> Option<u64> {
        const INTERNAL_HASH: std::ffi::c_int = 1;
        self.extent(COMPARED_PARTS[1]).filter(|extent| extent.bytes <= MAX_COMPARED_BYTES)?;
        // SAFETY: it is live.
        let [high, low] = [1, 2].map(|salt| unsafe { sys::enif_hash(INTERNAL_HASH, self.raw, salt) });
        Some(high << 32 ^ low)
    }

    /// What `erts_debug:flat_size/1` says, if this VM exports a way to know, and that is quick.
    pub fn words(self) -> Option<u64> {
        let (measure, unit) = (*MEASURE)?;
        self.extent(MAX_PARTS)?;
        // SAFETY: both functions take a term; the older also takes a literal area, or NULL.
        Some((unsafe { measure(self.raw, ptr::null()) } / unit) as u64)
    }
}
