//! Lends character data as a plain text, whatever form the program has it in.

use crate::enif::Term;
use std::cell::{Cell, OnceCell};
use std::fmt;
use std::fmt::Write;
use tracetap_abi::Value;
use tracetap_host::text::Bounded;

/// A text that has to be put together is cut at this many bytes.
const ROOM: usize = 512;
/// Empty parts take no room, so they are counted too.
const MAX_PARTS: u32 = 4096;
const MAX_DEPTH: usize = 64;
const MAX_ARGUMENTS: usize = 12;

/// For each argument, its text and the length of that, once it has been read.
type TextBuffers = [OnceCell<Option<([u8; ROOM], usize)>>; MAX_ARGUMENTS];

thread_local! {
    /// They are too large for the stack, so each thread keeps one set.
    static SPARE: Cell<Option<Box<TextBuffers>>> = const { Cell::new(None) };
}

/// Room for the texts of one event's arguments, which is taken only if one has to be put together.
#[derive(Default)]
pub struct Texts(OnceCell<Box<TextBuffers>>);

impl Texts {
    /// The argument at this place: an atom, a binary, or a list of characters, binaries and such lists.
    /// Anything else is unknown.
    pub fn lend<'a>(&'a self, place: usize, term: Term<'a>) -> Value<'a> {
        if let Some(bytes) = term.as_bytes() {
            return Value::text(bytes);
        }
        let rooms = self.0.get_or_init(|| SPARE.take().unwrap_or_else(new_rooms));
        let made = rooms.get(place).and_then(|room| room.get_or_init(|| put_together(term)).as_ref());
        made.map_or(Value::NONE, |(buffer, length)| Value::text(&buffer[..*length]))
    }
}

impl Drop for Texts {
    fn drop(&mut self) {
        if let Some(mut rooms) = self.0.take() {
            rooms.fill_with(OnceCell::new);
            SPARE.set(Some(rooms));
        }
    }
}

/// Made one at a time, since `Box::default` may build the whole on the stack.
#[cold]
fn new_rooms() -> Box<TextBuffers> {
    let rooms: Box<[_]> = std::iter::repeat_with(OnceCell::new).take(MAX_ARGUMENTS).collect();
    rooms.try_into().expect("there are that many")
}

#[inline(never)]
fn put_together(term: Term) -> Option<([u8; ROOM], usize)> {
    let (mut buffer, scratch) = ([0; ROOM], &mut [0; 1024]);
    let mut out = Bounded::new(&mut buffer);
    // An error from the writer only says that the text has been cut.
    let _ = match term.atom_name(scratch) {
        Some(name) => out.write_str(name),
        None => flatten(term, &mut out, scratch)?,
    };
    let length = out.finish().len();
    Some((buffer, length))
}

/// `None` if it is not character data, or has too many parts.
fn flatten(mut data: Term, out: &mut Bounded, scratch: &mut [u8]) -> Option<fmt::Result> {
    // The tails of the lists that it is within.
    let (mut tails, mut depth) = ([data; MAX_DEPTH], 0);
    for _ in 0..2 * MAX_PARTS {
        let written = match data.cell() {
            Some((head, tail)) if head.is_immediate() && !head.is_empty_list() => {
                data = tail;
                out.write_char(char::from_u32(head.as_u64()?.try_into().ok()?)?)
            }
            Some((head, tail)) => {
                *tails.get_mut(depth)? = tail;
                (data, depth) = (head, depth + 1);
                continue;
            }
            None => {
                let bytes = if data.is_empty_list() { &[] } else { data.bits()?.start(scratch)? };
                let written = write_lossy(out, &bytes[..bytes.len().min(ROOM + 4)]);
                let Some(outer) = depth.checked_sub(1) else { return Some(written) };
                (data, depth) = (tails[outer], outer);
                written
            }
        };
        if written.is_err() {
            return Some(written);
        }
    }
    None
}

fn write_lossy(out: &mut Bounded, bytes: &[u8]) -> fmt::Result {
    bytes.utf8_chunks().try_for_each(|chunk| {
        out.write_str(chunk.valid())?;
        out.write_str(if chunk.invalid().is_empty() { "" } else { "\u{fffd}" })
    })
}
