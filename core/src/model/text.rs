//! Text for people: cut to a size, safe on a terminal, with suggestions.

use std::borrow::Cow;
use std::fmt;
use std::fmt::Write;

/// What ends a text that has been cut.
pub const CUT: &str = "...";

/// Writes into a fixed buffer. When that is full it marks the cut and fails, so that a formatter
/// stops walking its value.
pub struct Bounded<'a> {
    buffer: &'a mut [u8],
    length: usize,
    cut: bool,
}

impl<'a> Bounded<'a> {
    pub fn new(buffer: &'a mut [u8]) -> Self {
        Self { buffer, length: 0, cut: false }
    }

    /// How many more bytes fit.
    pub fn room(&self) -> usize {
        self.buffer.len() - self.length
    }

    /// What has been written, which is UTF-8.
    pub fn finish(self) -> &'a [u8] {
        &self.buffer[..self.length]
    }

    #[cold]
    fn overflow(&mut self, text: &str) {
        let room = self.room();
        self.buffer[self.length..].copy_from_slice(&text.as_bytes()[..room]);
        let mark = CUT.len().min(self.buffer.len());
        let mut end = self.buffer.len() - mark;
        while end > 0 && self.buffer[end] & 0xc0 == 0x80 {
            end -= 1;
        }
        self.buffer[end..end + mark].fill(b'.');
        (self.length, self.cut) = (end + mark, true);
    }
}

impl Write for Bounded<'_> {
    #[inline]
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if !self.cut && text.len() > self.room() {
            self.overflow(text);
        }
        if self.cut {
            return Err(fmt::Error);
        }
        self.buffer[self.length..][..text.len()].copy_from_slice(text.as_bytes());
        self.length += text.len();
        Ok(())
    }
}

/// Writes bytes as text, with control characters and broken UTF-8 spelt out. It decodes a little at a time, so
/// that a full buffer ends the work on a huge text.
pub fn write_escaped(out: &mut impl Write, mut bytes: &[u8]) -> fmt::Result {
    while let Some(chunk) = bytes[..bytes.len().min(256)].utf8_chunks().next() {
        for character in chunk.valid().chars() {
            if character.is_control() {
                write!(out, "{}", character.escape_default())?;
            } else {
                out.write_char(character)?;
            }
        }
        // What seems broken after some text may be a character that was cut. It starts the next round.
        let broken = if chunk.valid().is_empty() { chunk.invalid() } else { &[] };
        write!(out, "{}", broken.escape_ascii())?;
        bytes = &bytes[chunk.valid().len() + broken.len()..];
    }
    Ok(())
}

/// The text with every control character spelt out, but those in `keep`.
pub fn printable<'a>(text: &'a str, keep: &[char]) -> Cow<'a, str> {
    let harmful = |character: char| character.is_control() && !keep.contains(&character);
    let is_plain = text.bytes().fold(true, |so_far, byte| so_far & matches!(byte, b' '..=b'~'));
    if is_plain || !text.contains(harmful) {
        return text.into();
    }
    let spell = |c: char| if harmful(c) { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(spell).collect::<String>().into()
}

/// `; did you mean 'X'?` if one of the `known` words is near the one `given`, or else nothing.
pub fn suggestion<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let length = given.chars().count();
    let rank = |word: &'a str| {
        let distance = strsim::osa_distance(&given.to_lowercase(), &word.to_lowercase());
        let is_its_end = word.strip_suffix(given).is_some_and(|start| start.ends_with('-'));
        (is_its_end || distance <= length.div_ceil(3) && distance < length)
            .then(|| (distance, !word.starts_with(given), word))
    };
    let near = known.into_iter().filter(|word| length <= 256 && *word != given).filter_map(rank).min();
    near.map_or(String::new(), |(_, _, word)| format!("; did you mean '{word}'?"))
}

/// `1 probe`, `2 probes`.
pub fn counted(count: u64, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_is_marked_and_never_splits_a_character() {
        let text = "añ日本語🙂 and more";
        for size in 0..text.len() {
            let mut buffer = vec![0; size];
            let mut out = Bounded::new(&mut buffer);
            assert!(text.chars().try_for_each(|c| out.write_char(c)).is_err());
            let cut = str::from_utf8(out.finish()).unwrap();
            assert!(cut.ends_with(&CUT[..size.min(3)]) && text.starts_with(cut.trim_end_matches('.')));
        }
    }

    #[test]
    fn control_characters_stay_text() {
        assert_eq!(printable("a\x1b[2J\n\u{9b}é", &['\n']), "a\\u{1b}[2J\n\\u{9b}é");
    }

    #[test]
    fn only_a_near_word_is_suggested() {
        assert_eq!(suggestion("list", ["maps", "lists", "dist"]), "; did you mean 'lists'?");
        assert_eq!(suggestion("banana", ["maps", "lists"]), "");
    }
}
