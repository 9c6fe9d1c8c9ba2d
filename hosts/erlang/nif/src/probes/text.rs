//! Lends character data as a plain text, whatever form the program has it in.

use crate::enif::Term;
use std::cell::OnceCell;
use std::fmt::{self, Write};
use tracetap_abi::Value;
use tracetap_core::text::Bounded;

/// A text that has to be put together is cut at this many bytes.
const ROOM: usize = 512;
/// Empty parts take no room, so they are counted too.
const MOST_PARTS: u32 = 4096;
const DEEPEST: u32 = 64;

/// Room for one text, which is filled only if the text is read.
#[derive(Default)]
pub struct Text(OnceCell<Option<([u8; ROOM], usize)>>);

impl Text {
    /// An atom, a binary, or a list of characters, binaries and such lists. Anything else is unknown.
    pub fn lend<'a>(&'a self, term: Term<'a>) -> Value<'a> {
        if let Some(bytes) = term.as_bytes() {
            return Value::text(bytes);
        }
        let made = self.0.get_or_init(|| {
            let mut buffer = [0; ROOM];
            let mut out = Bounded::new(&mut buffer);
            // An error from the writer only says that the text has been cut.
            let _ = match term.atom_name(&mut [0; 1024]) {
                Some(name) => out.write_str(name),
                None => flatten(term, &mut out, &mut { MOST_PARTS }, DEEPEST)?,
            };
            let length = out.finish().len();
            Some((buffer, length))
        });
        made.as_ref().map_or(Value::NONE, |(buffer, length)| Value::text(&buffer[..*length]))
    }
}

/// `None` if it is not character data, or has too many parts.
fn flatten(mut data: Term, out: &mut Bounded, parts: &mut u32, depth: u32) -> Option<fmt::Result> {
    while let Some((head, tail)) = data.cell() {
        *parts = parts.checked_sub(1)?;
        let written = match head.as_u64() {
            Some(code) => out.write_char(char::from_u32(code.try_into().ok()?)?),
            None => flatten(head, out, parts, depth.checked_sub(1)?)?,
        };
        if written.is_err() {
            return Some(written);
        }
        data = tail;
    }
    let bytes = if data.is_empty_list() { &[] } else { data.as_bytes()? };
    Some(bytes[..bytes.len().min(ROOM + 4)].utf8_chunks().try_for_each(|chunk| {
        out.write_str(chunk.valid())?;
        out.write_str(if chunk.invalid().is_empty() { "" } else { "\u{fffd}" })
    }))
}
