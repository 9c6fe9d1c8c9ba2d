//! Copies the start of a term from memory that may be changing.

use crate::enif::Immediate;
use tracetap_erlang_notation::tree::Tree;
use tracetap_host::memory;

/// A term is cut at so many parts in all, so many of any one list, and so many levels.
const MAX_PARTS: usize = 80;
const MAX_ELEMENTS: usize = 16;
const MAX_DEPTH: usize = 6;

const EMPTY_LIST: u64 = 0x3b;

/// What differs from one release to another.
#[derive(Clone, Copy)]
pub struct Headers {
    small_binary: u64,
    /// What a small binary's size is counted in, to a byte.
    units: u64,
    map: u64,
}

impl Headers {
    /// From the words of a binary of one byte, and of a map.
    pub fn of(binary: u64, map: u64) -> Option<Self> {
        let [header, units] = memory::words(binary & !7).filter(|[_, units]| [1, 8].contains(units))?;
        Some(Self { small_binary: header & 0x3f, units, map: memory::word(map & !7)? & 0x3f })
    }
}

pub struct Reader {
    pub headers: Headers,
    /// How many the VM has.
    pub atoms: u64,
}

impl Reader {
    /// `None` if the word is no term, as a return address is not.
    pub fn read(&self, word: u64) -> Option<Tree> {
        self.term(word, MAX_DEPTH, &mut { MAX_PARTS })
    }

    fn term(&self, word: u64, depth: usize, left: &mut usize) -> Option<Tree> {
        *left = left.saturating_sub(1);
        Some(match word {
            EMPTY_LIST => Tree::List(Vec::new(), false),
            _ if word & 0xf == 0xf => Tree::Integer((word as i64 >> 4).into()),
            _ if word & 0x3f == 0xb && word >> 6 < self.atoms => {
                Tree::Atom(Immediate::of_task(word).to_text())
            }
            _ if [3, 7].contains(&(word & 0xf)) => Tree::Written(Immediate::of_task(word).written()),
            _ if [0, 3].contains(&(word & 3)) => return None,
            _ if depth == 0 => Tree::Cut,
            _ if word & 3 == 1 => self.list(word, depth - 1, left)?,
            _ => self.boxed(word & !7, depth - 1, left)?,
        })
    }

    fn list(&self, mut rest: u64, depth: usize, left: &mut usize) -> Option<Tree> {
        let mut parts = Vec::new();
        while rest & 3 == 1 {
            if *left == 0 || parts.len() == 2 * MAX_ELEMENTS {
                parts.push(Tree::Cut);
                return Some(Tree::List(parts, false));
            }
            let [head, tail] = memory::words(rest & !7)?;
            (rest, _) = (tail, parts.push(self.term(head, depth, left)?));
        }
        if rest != EMPTY_LIST {
            parts.push(self.term(rest, depth, left)?);
        }
        Some(Tree::List(parts, rest != EMPTY_LIST))
    }

    /// `words` are the first of so many, in steps of `step`.
    fn parts(
        &self,
        words: Vec<u64>,
        (count, step): (u64, usize),
        depth: usize,
        left: &mut usize,
    ) -> Option<Vec<Tree>> {
        let mut parts = Vec::new();
        for some in words.chunks(step) {
            for word in if *left > 0 { some } else { break } {
                parts.push(self.term(*word, depth, left)?);
            }
        }
        parts.extend((parts.len() < count as usize * step).then_some(Tree::Cut));
        Some(parts)
    }

    fn boxed(&self, address: u64, depth: usize, left: &mut usize) -> Option<Tree> {
        let [header, first] = memory::words(address)?;
        let some = |start: u64, count: u64| memory::up_to(start, MAX_ELEMENTS.min(count as usize));
        let opaque = |text: &str| Tree::Written(text.into());
        Some(match (header & 0x3f, header >> 6) {
            (0, count) => Tree::Tuple(self.parts(some(address + 8, count), (count, 1), depth, left)?),
            (tag, kind) if tag == self.headers.map && kind & 3 == 0 => {
                let keys = some((memory::word(address + 16)? & !7) + 8, first);
                let pairs = keys.into_iter().zip(some(address + 24, first)).flat_map(<[u64; 2]>::from);
                Tree::Map(self.parts(pairs.collect(), (first, 2), depth, left)?)
            }
            (tag, _) if tag == self.headers.map => Tree::Map(vec![Tree::Cut]),
            (tag, _) if tag == self.headers.small_binary && first % self.headers.units == 0 => {
                let length = (first / self.headers.units).min(64) as usize;
                let bytes =
                    memory::up_to(address + 16, length.div_ceil(8)).into_iter().flat_map(u64::to_ne_bytes);
                Tree::Binary(bytes.take(length).collect(), true)
            }
            (0x18, _) => Some(f64::from_bits(first)).filter(|float| float.is_finite()).map(Tree::Float)?,
            (0x20 | 0x24 | 0x28, _) => opaque("<<...>>"),
            (0x10 | 0x38, _) => opaque("#Ref<...>"),
            (0x14, _) => opaque("#Fun<...>"),
            (0x30, _) => opaque("<...>"),
            (tag, _) => return (tag & 3 == 0).then_some(Tree::Cut),
        })
    }
}
