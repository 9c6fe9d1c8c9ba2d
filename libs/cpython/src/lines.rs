//! A code object's table of lines, `co_linetable`. CPython reads it only under the interpreter lock,
//! and always from its start.
//!
//! Each entry starts with a byte whose top bit is set, then has four bits for its kind and three for how
//! many instructions it covers. No other byte has its top bit set.

const NO_LINE: u8 = 15;
/// An [`Index`] has one mark for this many entries.
const STRIDE: usize = 128;

/// The start of an entry: its place in the table, its offset in the code, and the line before it.
#[derive(Clone, Copy)]
struct Mark {
    place: usize,
    offset: usize,
    line: i32,
}

/// Marks in a long table, from which any line is found in a few steps.
pub struct Index(Box<[Mark]>);

/// A signed number in groups of six bits, the lowest first.
fn change(bytes: &[u8]) -> i32 {
    let length = bytes.iter().take(4).take_while(|byte| *byte & 0x40 != 0).count() + 1;
    let number = bytes.iter().take(length).rev().fold(0, |number, byte| number << 6 | i32::from(byte & 0x3f));
    if number & 1 == 0 { number >> 1 } else { -(number >> 1) }
}

/// Each entry from a mark on, as the mark that follows it, and whether it has a line.
fn entries(table: &[u8], mut mark: Mark) -> impl Iterator<Item = (Mark, bool)> {
    let heads = table.iter().enumerate().skip(mark.place).filter(|(_, byte)| *byte & 0x80 != 0);
    heads.map(move |(place, head)| {
        let kind = head >> 3 & 15;
        let line = mark.line.wrapping_add(match kind {
            10..=12 => i32::from(kind - 10),
            13 | 14 => change(&table[place + 1..]),
            _ => 0,
        });
        mark = Mark { place: place + 1, offset: mark.offset + 2 * (usize::from(head & 7) + 1), line };
        (mark, kind != NO_LINE)
    })
}

fn line_from(table: &[u8], start: Mark, offset: usize) -> Option<u32> {
    let (end, has_line) = entries(table, start).find(|(end, _)| offset < end.offset)?;
    end.line.try_into().ok().filter(|_| has_line)
}

/// The line of the instruction that is this many bytes into the code.
pub fn line_at(table: &[u8], first_line: i32, offset: usize) -> Option<u32> {
    line_from(table, Mark { place: 0, offset: 0, line: first_line }, offset)
}

impl Index {
    pub fn new(table: &[u8], first_line: i32) -> Self {
        let start = Mark { place: 0, offset: 0, line: first_line };
        Self(
            std::iter::once(start)
                .chain(entries(table, start).map(|(mark, _)| mark))
                .step_by(STRIDE)
                .collect(),
        )
    }

    /// As [`line_at`], in the table that it was made from.
    pub fn line_at(&self, table: &[u8], offset: usize) -> Option<u32> {
        line_from(table, self.0[self.0.partition_point(|mark| mark.offset <= offset) - 1], offset)
    }
}
