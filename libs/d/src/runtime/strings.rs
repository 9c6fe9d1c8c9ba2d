//! What D's string subroutines do to bytes.

use memchr::memmem;
use std::ops::Range;

/// At most so many bytes of a string, without splitting a character of UTF-8.
#[inline]
pub(crate) fn cut(bytes: &[u8], most: usize) -> &[u8] {
    if bytes.len() <= most {
        return bytes;
    }
    let begins_character = |at: &usize| bytes[*at] & 0xc0 != 0x80;
    &bytes[..(most.saturating_sub(3)..=most).rfind(begins_character).unwrap_or(most)]
}

/// The first place, from `from` on, where `wanted` stands.
pub(super) fn index(text: &[u8], wanted: &[u8], from: i64) -> Option<usize> {
    let from = from.clamp(0, text.len() as i64) as usize;
    memmem::find(&text[from..], wanted).map(|at| from + at)
}

/// The last place, up to `to`, where `wanted` stands.
pub(super) fn rindex(text: &[u8], wanted: &[u8], to: i64) -> Option<usize> {
    if to < 0 {
        return wanted.is_empty().then_some(0);
    }
    memmem::rfind(&text[..text.len().min((to as usize).saturating_add(wanted.len()))], wanted)
}

/// A negative start counts from the end, and a negative count leaves that many off the end.
pub(super) fn substr(length: usize, start: i64, count: i64) -> Range<usize> {
    let length = length as i64;
    let start = if start < 0 { start + length } else { start };
    let end = if count < 0 { length + count } else { start.saturating_add(count) };
    let (from, to) = (start.clamp(0, length), end.clamp(0, length));
    if from < to && (start >= 0 || count > 0) { from as usize..to as usize } else { 0..0 }
}

/// How long a path is without its last slashes.
fn without_slashes(path: &[u8]) -> usize {
    path.iter().rposition(|byte| *byte != b'/').map_or(0, |last| last + 1)
}

fn last_component(path: &[u8]) -> Range<usize> {
    let end = without_slashes(path);
    memchr::memrchr(b'/', &path[..end]).map_or(0, |slash| slash + 1)..end
}

/// `None` stands for `.`.
pub(super) fn basename(path: &[u8]) -> Option<Range<usize>> {
    let last = last_component(path);
    (!path.is_empty()).then_some(if last.is_empty() { 0..1 } else { last })
}

/// `None` stands for `.`.
pub(super) fn dirname(path: &[u8]) -> Option<Range<usize>> {
    match without_slashes(&path[..last_component(path).start]) {
        0 => path.starts_with(b"/").then_some(0..1),
        end => Some(0..end),
    }
}

/// Appends a path without its `//`, `/./` and `name/../`.
pub(super) fn cleanpath(path: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    for (place, part) in path.split_inclusive(|byte| *byte == b'/').enumerate() {
        let cleaned = &out[start..];
        let parent = last_component(cleaned);
        match part {
            b"/" | b"./" if place > 0 => {}
            b"../" | b".." if cleaned == b"/" => {}
            b"../" | b".." if !matches!(&cleaned[parent.clone()], b"" | b"." | b"..") => {
                let closes = part == b".." && parent.start > 1;
                out.truncate(start + parent.start - usize::from(closes));
            }
            _ => out.extend(part),
        }
    }
}

/// The first run of bytes that are not delimiters.
pub(super) fn token(text: &[u8], delimiters: &[u8]) -> Range<usize> {
    let mut delimits = [false; 256];
    delimiters.iter().for_each(|byte| delimits[usize::from(*byte)] = true);
    let run = |from: usize, wanted| {
        from + text[from..].iter().take_while(|b| delimits[usize::from(**b)] == wanted).count()
    };
    let start = run(0, true);
    start..run(start, false)
}

/// Appends a number's digits. Only decimal has a sign; octal and hexadecimal have C's prefixes.
pub(super) fn lltostr(number: i64, base: u32, out: &mut Vec<u8>) {
    out.extend(match base {
        10 if number < 0 => &b"-"[..],
        8 if number != 0 => b"0",
        16 => b"0x",
        _ => b"",
    });
    let (start, base) = (out.len(), u64::from(base));
    let mut rest = if base == 10 { number.unsigned_abs() } else { number as u64 };
    while rest > 0 || out.len() == start {
        out.push(b"0123456789abcdefghijklmnopqrstuvwxyz"[(rest % base) as usize]);
        rest /= base;
    }
    out[start..].reverse();
}
