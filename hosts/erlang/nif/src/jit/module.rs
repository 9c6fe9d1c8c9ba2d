//! Reads a loaded module's own tables, which say where its functions and its lines begin.
//!
//! A module begins with a header, whose first word counts its functions and whose last ones point to
//! each of them and to their end. The module may be purged meanwhile, so any answer may be `None`, and the
//! caller checks afterwards that it is still there.

use std::ops::Range;
use tracetap_host::memory;
use tracetap_host::memory::PAGE;

const MAX_HEADER_WORDS: u64 = 32;
const MAX_FUNCTIONS: u64 = 1 << 20;
/// How far a function may be from its module's header.
const MAX_PAGES: usize = 16 << 10;
/// The header's word that points to the line table. The proof holds this, and the table's shape.
const LINE_TABLE: u64 = 9;
const MAX_FILES: usize = 255;
const MAX_PATH: usize = 1024;

/// The term that names a file, and a line's number.
pub type Line = (u64, u32);

/// Where a module's header begins, and its list of functions.
#[derive(Clone, Copy)]
pub struct Header {
    pub start: u64,
    list: u64,
}

impl Header {
    /// Looks below a function for the list that has it.
    pub fn find(function: u64) -> Option<Self> {
        let mut words = words_below(function).skip_while(|(_, word)| *word != function);
        let (mut list, mut first) = words.next()?;
        for (address, word) in words {
            if !(list..first).contains(&word) {
                break;
            }
            (list, first) = (address, word);
        }
        let headers = (1..=MAX_HEADER_WORDS).map(|words| Self { start: list - words * 8, list });
        // Another word of the header may be equal to the count by chance, and the line table is then not in its place.
        let modules = headers.filter_map(Module::read).filter(Module::has_whole_list);
        modules.min_by_key(|module| module.lines(0).is_none()).map(|module| module.header)
    }
}

/// Each word below an address, and its own address, downwards.
fn words_below(end: u64) -> impl Iterator<Item = (u64, u64)> {
    let pages = (0..=end / PAGE).rev().take(MAX_PAGES).map(|page| page * PAGE);
    let pages = pages.map_while(|page| Some((page, memory::words::<{ PAGE as usize / 8 }>(page)?)));
    let words = pages.flat_map(|(page, words)| {
        (0..words.len()).rev().map(move |index| (page + index as u64 * 8, words[index]))
    });
    words.skip_while(move |(address, _)| *address >= end)
}

pub struct Module {
    pub header: Header,
    /// Where each function begins, and where the last one ends.
    starts: Vec<u64>,
}

impl Module {
    pub fn read(header: Header) -> Option<Self> {
        let count = memory::word(header.start).filter(|count| (1..MAX_FUNCTIONS).contains(count))?;
        let mut starts = vec![0; count as usize + 1];
        memory::fill(header.list, &mut starts)?;
        (starts[0] > header.list && starts.is_sorted_by(|a, b| a < b)).then_some(Self { header, starts })
    }

    /// Other words of the header may pass for the count, but with those the list would go on.
    fn has_whole_list(&self) -> bool {
        let (next, end) = (self.header.list + self.starts.len() as u64 * 8, self.code().end);
        next <= self.starts[0]
            && memory::word(next).is_some_and(|word| !(end..end + MAX_PAGES as u64 * PAGE).contains(&word))
    }

    pub fn code(&self) -> Range<u64> {
        self.header.start..self.starts[self.starts.len() - 1]
    }

    /// Where each of its functions begins.
    pub fn heads(&self) -> impl Iterator<Item = u64> {
        self.starts[..self.starts.len() - 1].iter().copied()
    }

    /// The number of the function that begins at an address, and its code.
    pub fn function(&self, start: u64) -> Option<(usize, Range<u64>)> {
        let index = self.starts.binary_search(&start).ok()?;
        Some((index, start..*self.starts.get(index + 1)?))
    }

    /// Where each of a function's lines begins.
    pub fn lines(&self, function: usize) -> Option<Vec<(u64, Option<Line>)>> {
        let table = memory::word(self.header.start + LINE_TABLE * 8)?;
        let [files, width, locations, all] = memory::words(table)?;
        let [first, end] = memory::words(table.wrapping_add((3 + function as u64) * 8))?;
        let starts = memory::up_to(first, (end.checked_sub(first)? / 8).min(MAX_FUNCTIONS) as usize);
        let width = Some(width as u32 as usize).filter(|width| [2, 4].contains(width))?;
        let locations = locations.wrapping_add(first.checked_sub(all)? / 8 * width as u64);
        let locations = memory::up_to(locations, (starts.len() * width).div_ceil(8));
        let locations: Vec<_> = locations.into_iter().flat_map(u64::to_le_bytes).collect();
        let files = memory::up_to(files, MAX_FILES);
        let line = |bytes: &[u8]| {
            let location = bytes.iter().rev().fold(0, |location, byte| location << 8 | u32::from(*byte));
            Some((*files.get(location as usize >> 24).filter(|_| location != 0)?, location & 0xff_ffff))
        };
        Some(starts.into_iter().zip(locations.chunks(width).map(line)).collect())
    }
}

/// The text of a list of characters.
pub fn string(mut list: u64) -> Option<String> {
    let mut text = String::new();
    while list & 3 == 1 && text.len() < MAX_PATH {
        let [head, tail] = memory::words(list - 1)?;
        text.push(char::from_u32((head >> 4).try_into().ok().filter(|_| head & 0xf == 0xf)?)?);
        list = tail;
    }
    (list == crate::enif::atoms::empty_list().bits()).then_some(text)
}
