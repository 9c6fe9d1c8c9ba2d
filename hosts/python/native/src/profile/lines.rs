//! A code object's table of lines, `co_linetable`. CPython reads it only under the interpreter lock.
//!
//! Each entry starts with a byte whose top bit is set, then has four bits for its kind and three for how
//! many instructions it covers. No other byte has its top bit set.

const NO_LINE: u8 = 15;

/// A signed number in groups of six bits, the lowest first.
fn change(bytes: &[u8]) -> i32 {
    let length = bytes.iter().take(4).take_while(|byte| *byte & 0x40 != 0).count() + 1;
    let number = bytes.iter().take(length).rev().fold(0, |number, byte| number << 6 | i32::from(byte & 0x3f));
    if number & 1 == 0 { number >> 1 } else { -(number >> 1) }
}

/// The line of the instruction that is this many bytes into the code.
pub fn line_at(table: &[u8], first_line: i32, offset: usize) -> Option<u32> {
    let (mut line, mut end) = (first_line, 0);
    for (place, head) in table.iter().enumerate().filter(|(_, byte)| *byte & 0x80 != 0) {
        let kind = head >> 3 & 15;
        line = line.wrapping_add(match kind {
            10..=12 => i32::from(kind - 10),
            13 | 14 => change(&table[place + 1..]),
            _ => 0,
        });
        end += 2 * (usize::from(head & 7) + 1);
        if offset < end {
            return line.try_into().ok().filter(|_| kind != NO_LINE);
        }
    }
    None
}
