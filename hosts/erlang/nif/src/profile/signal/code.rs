//! Names the places in a capture, off the schedulers.
//!
//! A mark is named from its module's own tables, and only if the function that the handler saw below it
//! is still there. So code that has been loaded over purged code never lends it a name.

use super::capture::{Capture, Mark};
use super::module::{self, Header, Module};
use super::x86::{self, HEAD_WORDS, Head, Name};
use crate::enif::owned::Owned;
use crate::enif::sys;
use crate::profile::sample::{Frame, Stack};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// What is remembered is forgotten this often, which bounds it.
const MEMORY: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
struct Place {
    /// None in the stubs around a module's functions.
    frame: Option<Arc<Frame>>,
    /// The BIF whose call returns there.
    bif: Option<Arc<Frame>>,
    /// The words of a frame that the function may have yet to fill.
    new_frame: Option<u16>,
}

#[derive(Default)]
pub struct Code {
    places: HashMap<Mark, Place>,
    natives: HashMap<Name, Option<Arc<Frame>>>,
    headers: BTreeMap<u64, Header>,
    since: Option<Instant>,
}

impl Code {
    pub fn stack(&mut self, capture: &Capture) -> Stack {
        if self.since.get_or_insert_with(Instant::now).elapsed() > MEMORY {
            *self = Self::default();
        }
        let native = capture
            .native
            .and_then(|name| self.natives.entry(name).or_insert_with(|| frame(name, None)).clone());
        let mut frames = Vec::from_iter(native);
        let mut stale = 0..0;
        for mark in capture.marks() {
            if stale.contains(&mark.depth) {
                continue;
            }
            let Place { frame, bif, new_frame } = self.place(&Mark { depth: 0, ..*mark });
            // Until it is filled, the innermost frame holds what earlier calls have left there.
            if let Some(end) = new_frame.filter(|_| frames.is_empty()).map(|words| mark.depth + words + 1)
                && capture.marks().iter().any(|caller| caller.depth == end)
            {
                stale = mark.depth..end;
            }
            frames.extend(bif.filter(|_| frames.is_empty()).into_iter().chain(frame));
        }
        Stack { frames, is_cut: capture.is_cut }
    }

    fn place(&mut self, mark: &Mark) -> Place {
        if let Some(place) = self.places.get(mark) {
            return place.clone();
        }
        let place = self
            .module(mark.head)
            .and_then(|module| read_place(&module, mark).filter(|_| module.has(mark.head)));
        let place =
            place.unwrap_or_else(|| Place { frame: Some(Frame::label("[purged code]")), ..Place::default() });
        self.places.insert(*mark, place.clone());
        place
    }

    fn module(&mut self, head: Head) -> Option<Module> {
        let read = |header: &Header| Module::read(*header).filter(|module| module.has(head));
        self.headers.range(..head.address).next_back().and_then(|(_, header)| read(header)).or_else(|| {
            let header = (Head::at(head.address) == Some(head)).then(|| Header::find(head.address))??;
            self.headers.insert(header.start, header);
            read(&header)
        })
    }
}

fn read_place(module: &Module, mark: &Mark) -> Option<Place> {
    // A call may be the last instruction of its line, or of its function.
    let address = mark.address - u64::from(mark.is_return);
    let Some((index, code)) = module.function_at(address) else { return Some(Place::default()) };
    let is_stub = code.end == module.code().end && !mark.is_return && x86::jumps_out(address, module.code());
    // While a call's return is traced, the stack holds a pointer into its function's head.
    if is_stub || mark.is_return && address < code.start + HEAD_WORDS as u64 * 8 {
        return Some(Place::default());
    }
    let line = module.line(index, address).and_then(|(file, line)| Some((module::string(file)?, line)));
    let bif =
        mark.is_return.then(|| x86::bif_called(mark.address)).flatten().and_then(|bif| frame(bif, None));
    let frame = frame(Head::at(code.start)?.name, line)?;
    let is_shared = frame.function.as_ref().is_some_and(|(module, ..)| module == super::proof::STUBS);
    Some(Place {
        frame: (!is_shared).then_some(frame),
        bif,
        new_frame: x86::new_frame(code.start, mark.address),
    })
}

fn frame(name: Name, line: Option<(String, u32)>) -> Option<Arc<Frame>> {
    Some(Frame::new(atom_text(name.module)?, atom_text(name.function)?, name.arity.into(), line))
}

/// The VM would crash on a word that only looks like an atom. But the external format can name an atom by
/// its number, and there the VM checks.
#[allow(unsafe_code, reason = "the boundary with the VM")]
fn atom_text(word: u32) -> Option<String> {
    let [_, high, middle, low] = (word >> 6).to_be_bytes();
    let external = [131, b'K', high, middle, low];
    let atom = Owned::make(|env| {
        let mut term = 0;
        // SAFETY: the buffers outlive the call, and the term is used only if the VM has made it.
        unsafe {
            let read = sys::enif_binary_to_term(env.raw(), external.as_ptr(), external.len(), &mut term, 0);
            if read == 0 { env.list([]) } else { env.adopt(term) }
        }
    });
    atom.term().to_text().filter(|_| atom.term().raw() == word as usize)
}
