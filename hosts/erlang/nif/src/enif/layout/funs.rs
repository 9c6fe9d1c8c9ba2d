//! What a fun has captured. The VM sizes, copies and compares that with the fun, and does not show it.

use crate::enif::{Term, sys};
use std::slice;
use std::sync::OnceLock;

/// The captured terms are looked for within this many words of the header.
const HEAD_WORDS: usize = 8;

#[derive(Clone, Copy)]
struct Layout {
    /// The word at which the captured terms begin.
    first_word: usize,
    /// The byte, before them, that counts them.
    count_byte: usize,
    /// 1 if that also counts a last word which is no term of the program's.
    surplus: u8,
}

static LAYOUT: OnceLock<Layout> = OnceLock::new();

impl Layout {
    /// # Safety
    /// It must be a fun, with at least `first_word` words.
    unsafe fn count(self, fun: *const usize) -> usize {
        // SAFETY: the caller's promise.
        unsafe { fun.cast::<u8>().add(self.count_byte).read() }.saturating_sub(self.surplus).into()
    }
}

impl<'e> Term<'e> {
    /// The word after a fun's header, which in every release so far points to the VM's entry for it.
    pub fn fun_entry(self) -> Option<u64> {
        // SAFETY: a fun has more words than its header.
        self.boxed()
            .filter(|_| self.passes(sys::enif_is_fun))
            .map(|(fun, _)| unsafe { fun.add(1).read() } as u64)
    }

    /// `None` if it is no fun, or the layout is not proven.
    pub(in crate::enif) fn captured(self) -> Option<&'e [sys::Term]> {
        let (layout, (fun, _)) = (LAYOUT.get()?, self.boxed().filter(|_| self.passes(sys::enif_is_fun))?);
        // SAFETY: the layout has been proven.
        Some(unsafe { slice::from_raw_parts(fun.add(layout.first_word), layout.count(fun)) })
    }
}

/// The samples are a list of `{Fun, Captured}`. The first has captured the most.
pub fn prove(samples: Term) -> Option<()> {
    let sample = |sample: Term| {
        let [fun, captured] = sample.as_tuple()?;
        Some((fun.boxed()?.0, captured.list().map(Term::raw).collect::<Vec<_>>()))
    };
    let samples: Vec<_> = samples.list().map(sample).collect::<Option<_>>()?;
    let (largest, captured) = samples.first().filter(|(_, captured)| captured.len() >= HEAD_WORDS)?;
    // SAFETY: a fun has a word for each term that it has captured.
    let first_word = (1..HEAD_WORDS).find(|word| unsafe { largest.add(*word).read() } == captured[0])?;
    let fits = |layout: &Layout| {
        // SAFETY: the words before the captured terms are every fun's, and those are read only if the
        // count is right.
        samples.iter().all(|(fun, captured)| unsafe {
            layout.count(*fun) == captured.len()
                && slice::from_raw_parts(fun.add(first_word), captured.len()) == captured
        })
    };
    let places = (0..first_word * size_of::<usize>()).flat_map(|byte| [(byte, 0), (byte, 1)]);
    let mut fitting =
        places.map(|(count_byte, surplus)| Layout { first_word, count_byte, surplus }).filter(fits);
    fitting.next().filter(|_| fitting.next().is_none()).map(|layout| _ = LAYOUT.set(layout))
}
