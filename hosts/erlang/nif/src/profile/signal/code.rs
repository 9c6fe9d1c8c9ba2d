//! Names the places in a capture, off the schedulers.
//!
//! A mark is named from its module's own tables, and only if the function that the handler saw below it
//! is still there. So code that has been loaded over purged code never lends it a name.

use super::capture::{Capture, Mark};
use crate::jit::atom_text;
use crate::jit::module::{self, Line};
use crate::jit::x86::{self, HEAD_WORDS, Head, Name};
use crate::profile::sample::{SampledFrame, Stack};
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// What is remembered is forgotten this often, which bounds it.
const MEMORY: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
struct CodeAddress {
    /// None in the stubs around a module's functions.
    frame: Option<Arc<SampledFrame>>,
    /// The BIF whose call returns there.
    bif: Option<Arc<SampledFrame>>,
    /// The words of a frame that the function may have yet to fill.
    new_frame: Option<u16>,
}

type SourceLine = (Arc<str>, u32);

/// What a module's tables say of one of its functions.
struct Function {
    code: Range<u64>,
    module: Range<u64>,
    /// Its frame with no line.
    bare: Arc<SampledFrame>,
    /// Where each line begins, and its file and number.
    lines: Vec<(u64, Option<SourceLine>)>,
}

#[derive(Default)]
pub struct Code {
    places: HashMap<Mark, CodeAddress>,
    functions: HashMap<Head, Arc<Function>>,
    natives: HashMap<Name, Option<Arc<SampledFrame>>>,
    /// By their module's name and their term.
    files: HashMap<(u32, u64), Option<Arc<str>>>,
    modules: crate::jit::places::Modules,
    since: Option<Instant>,
}

impl Code {
    pub fn stack(&mut self, capture: &Capture) -> Stack {
        if self.since.get_or_insert_with(Instant::now).elapsed() > MEMORY {
            *self = Self::default();
        }
        let mut frames = Vec::from_iter(capture.native.and_then(|name| self.native(name)));
        let mut stale = 0..0;
        for mark in capture.marks() {
            if stale.contains(&mark.depth) {
                continue;
            }
            let CodeAddress { frame, bif, new_frame } = self.place(&Mark { depth: 0, ..*mark });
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

    fn native(&mut self, name: Name) -> Option<Arc<SampledFrame>> {
        let frame = || {
            Some(SampledFrame::new(
                atom_text(name.module)?,
                atom_text(name.function)?,
                name.arity.into(),
                None,
            ))
        };
        self.natives.entry(name).or_insert_with(frame).clone()
    }

    fn place(&mut self, mark: &Mark) -> CodeAddress {
        if let Some(place) = self.places.get(mark) {
            return place.clone();
        }
        let purged =
            || CodeAddress { frame: Some(SampledFrame::label("[purged code]")), ..CodeAddress::default() };
        let place = self.read_place(mark).unwrap_or_else(purged);
        self.places.insert(*mark, place.clone());
        place
    }

    fn read_place(&mut self, mark: &Mark) -> Option<CodeAddress> {
        // A call may be the last instruction of its line, or of its function.
        let address = mark.address - u64::from(mark.is_return);
        let known = self.functions.get(&mark.head).filter(|function| function.code.contains(&address));
        let function = known.cloned().or_else(|| self.read_function(mark.head))?;
        let Function { code, module, bare, lines } = &*function;
        let is_stub = code.end == module.end && !mark.is_return && x86::jumps_out(address, module.clone());
        // While a call's return is traced, the stack holds a pointer into its function's head.
        let is_in_head = mark.is_return && address < code.start + HEAD_WORDS as u64 * 8;
        if is_stub || is_in_head || !code.contains(&address) {
            return Some(CodeAddress::default());
        }
        let line = lines.iter().rfind(|(start, _)| *start <= address).and_then(|(_, line)| line.as_ref());
        let (module, name, arity) = bare.function.clone()?;
        let line = line.map(|(file, number)| (file.to_string(), *number));
        let frame = (module != crate::jit::STUBS).then(|| SampledFrame::new(module, name, arity, line));
        let bif = mark.is_return.then(|| x86::bif_called(mark.address)).flatten();
        let bif = bif.filter(|_| Head::at(code.start) == Some(mark.head)).and_then(|bif| self.native(bif));
        Some(CodeAddress { frame, bif, new_frame: x86::new_frame(code.start, mark.address) })
    }

    fn read_function(&mut self, head: Head) -> Option<Arc<Function>> {
        let is_there = || (Head::at(head.address) == Some(head)).then_some(());
        is_there()?;
        let module = self.modules.of(head.address)?;
        let (index, code) = module.function(head.address)?;
        let bare = self.native(head.name)?;
        let mut locate = |(file, number): Line| {
            let text = self
                .files
                .entry((head.name.module, file))
                .or_insert_with(|| module::string(file).map(Arc::from));
            Some((text.clone()?, number))
        };
        let lines = module.lines(index).unwrap_or_default().into_iter();
        let lines = lines.map(|(start, line)| (start, line.and_then(&mut locate))).collect();
        is_there()?;
        let function = Arc::new(Function { code, module: module.code(), bare, lines });
        self.functions.insert(head, function.clone());
        Some(function)
    }
}
