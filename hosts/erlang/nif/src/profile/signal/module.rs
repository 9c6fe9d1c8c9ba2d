//! Reads a loaded module's own tables, which say where its functions and its lines begin.
//!
//! A module begins with a header, whose first word counts its functions and whose last ones point to
//! each of them and to their end. The module may be purged meanwhile, so any answer may be `None`, and the
//! caller checks afterwards that it is still there.

use super::memory::{self, PAGE};
use super::x86::Head;
use std::ops::Range;

const MOST_HEADER_WORDS: usize = 32;
const MOST_FUNCTIONS: u64 = 1 << 20;
/// How far a function may be from its module's header.
const MOST_PAGES: u64 = 16 << 10;
/// The header's word that points to the line table. The proof holds this, and the table's shape.
const LINE_TABLE: u64 = 9;
const LONGEST_PATH: usize = 1024;

/// Where a module's header begins, and its list of functions.
#[derive(Clone, Copy)]
pub struct Header {
    pub start: u64,
    list: u64,
}

impl Header {
    /// Looks below a function for the list that has it.
    pub fn find(function: u64) -> Option<Self> {
        let pages = (0..=function / PAGE).rev().take(MOST_PAGES as usize).map(|page| page * PAGE);
        let pages = pages.map_while(|page| Some((page, memory::words::<{ PAGE as usize / 8 }>(page)?)));
        let words = pages.flat_map(|(page, words)| {
            words.into_iter().enumerate().rev().map(move |(index, word)| (page + index as u64 * 8, word))
        });
        let mut entries = words.filter(|(address, word)| *word == function && *address < function);
        entries.find_map(|(entry, _)| Self::around(entry, function))
    }

    fn around(mut list: u64, mut first: u64) -> Option<Self> {
        while let Some(before) = memory::word(list - 8).filter(|before| (list..first).contains(before)) {
            (list, first) = (list - 8, before);
        }
        (1..=MOST_HEADER_WORDS as u64).map(|words| Self { start: list - words * 8, list }).find(|header| {
            // The list must end between the header and the first function, with a stub or two to spare.
            let count = memory::word(header.start).filter(|count| (1..MOST_FUNCTIONS).contains(count));
            count.is_some_and(|count| list + count * 8 < first)
                && Module::read(*header).is_some_and(|module| {
                    let end = module.code().end;
                    memory::word(list + module.starts.len() as u64 * 8)
                        .is_some_and(|next| !(end..end + (1 << 26)).contains(&next))
                })
        })
    }
}

pub struct Module {
    header: Header,
    /// Where each function begins, and where the last one ends.
    starts: Vec<u64>,
}

impl Module {
    pub fn read(header: Header) -> Option<Self> {
        let count = memory::word(header.start).filter(|count| (1..MOST_FUNCTIONS).contains(count))?;
        let mut starts = vec![0; count as usize + 1];
        memory::fill(header.list, &mut starts)?;
        (starts[0] > header.list && starts.is_sorted_by(|a, b| a < b)).then_some(Self { header, starts })
    }

    pub fn code(&self) -> Range<u64> {
        self.header.start..self.starts[self.starts.len() - 1]
    }

    pub fn has(&self, head: Head) -> bool {
        self.starts.binary_search(&head.address).is_ok() && Head::at(head.address) == Some(head)
    }

    /// The number of the function that holds an address, and its code.
    pub fn function_at(&self, address: u64) -> Option<(usize, Range<u64>)> {
        let index = self.starts.partition_point(|start| *start <= address).checked_sub(1)?;
        Some((index, self.starts[index]..*self.starts.get(index + 1)?))
    }

    /// The term that names an address's file, and its line.
    pub fn line(&self, function: usize, address: u64) -> Option<(u64, u32)> {
        let table = memory::word(self.header.start + LINE_TABLE * 8)?;
        let [files, width, locations, all] = memory::words(table)?;
        let [first, end] = memory::words(table + (3 + function as u64) * 8)?;
        let starts = memory::up_to(first, (end.checked_sub(first)? / 8).min(MOST_FUNCTIONS) as usize);
        let index = starts.partition_point(|start| *start <= address).checked_sub(1)? as u64;
        let index = first.checked_sub(all)? / 8 + index;
        let location = match width as u32 {
            2 => u16::from_le_bytes(memory::bytes(locations.wrapping_add(index * 2))?).into(),
            4 => u32::from_le_bytes(memory::bytes(locations.wrapping_add(index * 4))?),
            _ => return None,
        };
        let file = memory::word(files.wrapping_add(u64::from(location >> 24) * 8))?;
        (location != 0).then_some((file, location & 0xff_ffff))
    }
}

/// The text of a list of characters.
pub fn string(mut list: u64) -> Option<String> {
    let mut text = String::new();
    while list & 3 == 1 && text.len() < LONGEST_PATH {
        let [head, tail] = memory::words(list - 1)?;
        text.push(char::from_u32((head >> 4).try_into().ok().filter(|_| head & 0xf == 0xf)?)?);
        list = tail;
    }
    (list == crate::enif::atoms::empty_list().bits()).then_some(text)
}
