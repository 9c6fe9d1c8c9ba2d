//! Reads a running thread's stack. Nothing that is read can be trusted, so it is checked at each step,
//! and a stack that does not hold together is given up.

use crate::functions::{Name, UNKNOWN, module_named};
use crate::python::layout::*;
use crate::python::memory::Fields;
use crate::python::{lines, memory, sys};
use std::collections::HashMap;
use tracetap_host::Frame;

const PAGE: usize = 4096;
const MAX_FRAMES: usize = 1024;
/// The most code objects whose names are kept.
const MAX_KNOWN: usize = 10_000;
const FRAME_BYTES: usize = 80;
const CODE_BYTES: usize = 200;
const BYTES_CONTENTS: usize = 32;
/// `__name__` is among the first of a module's globals.
const FIRST_GLOBALS: usize = 8;

struct RawFrame {
    code: usize,
    globals: usize,
    instruction: usize,
    is_generator: bool,
}

/// What has been read of a code object.
struct Known {
    /// Tells it from another at the same address.
    mark: [usize; 4],
    module: String,
    qualname: String,
    file: String,
    first_line: i32,
    lines: Vec<u8>,
}

#[derive(Default)]
pub struct Reader {
    /// Frames lie side by side, so one copy gives many, as they were at one moment.
    pages: Vec<(usize, [u8; PAGE])>,
    known: HashMap<usize, Known>,
    /// The stack last read: each frame's code, and offset in that.
    stack: Vec<(usize, usize)>,
    is_cut: bool,
}

/// The `__name__` in a dict of globals.
fn module_name(globals: usize) -> Option<String> {
    let keys = memory::word(globals.checked_add(DICT_KEYS)?)?;
    let head = memory::read::<KEYS_INDEXES>(keys)?;
    // Where every key is a `str`, an entry has no hash before its key and value.
    let hash = if head[KEYS_KIND] == 0 { 8 } else { 0 };
    let entries =
        keys.checked_add(KEYS_INDEXES + 1usize.checked_shl(head[KEYS_LOG_INDEX_BYTES].into())?.min(1 << 40))?;
    let entry = |index| memory::read::<16>(entries + index * (hash + 16) + hash);
    let is_name = |entry: &[u8; 16]| memory::text(entry.word(0)).is_some_and(|key| key == "__name__");
    memory::text((0..FIRST_GLOBALS).map_while(entry).find(is_name)?.word(8)).map(module_named)
}

impl Known {
    fn mark(code: &[u8], globals: usize) -> [usize; 4] {
        [
            code.word(CODE_NAME),
            code.word(CODE_LINES),
            code.word(CODE_FILE) ^ globals << 16,
            code.int(layout().code_first_line) as usize,
        ]
    }

    fn read(code: &[u8], globals: usize) -> Option<Self> {
        let lines = code.word(CODE_LINES);
        Some(Self {
            mark: Self::mark(code, globals),
            module: module_name(globals).unwrap_or(UNKNOWN.into()),

            qualname: memory::text(code.word(CODE_QUALNAME))?,
            file: memory::text(code.word(CODE_FILE))?,
            first_line: code.int(layout().code_first_line),
            lines: memory::copy(lines.checked_add(BYTES_CONTENTS)?, memory::word(lines.checked_add(SIZE)?)?)?,
        })
    }
}

impl Reader {
    fn frame_bytes(&mut self, address: usize) -> Option<[u8; FRAME_BYTES]> {
        let (start, within) = (address - address % PAGE, address % PAGE);
        if within + FRAME_BYTES > PAGE {
            return memory::read(address);
        }
        if self.pages.iter().all(|(known, _)| *known != start) {
            self.pages.push((start, memory::read(start)?));
        }
        self.pages.iter().rfind(|(known, _)| *known == start).map(|(_, page)| page.bytes(within))
    }

    fn walk(&mut self, thread: usize) -> Option<Vec<RawFrame>> {
        let (layout, mut frames) = (layout(), Vec::new());
        let first = memory::word(thread + layout.thread_frame)?;
        let mut next =
            layout.c_frame_frame.map_or(Some(first), |offset| memory::word(first.checked_add(offset)?))?;
        self.pages.clear();
        for _ in 0..MAX_FRAMES {
            if next == 0 {
                break;
            }
            let frame = self.frame_bytes(next)?;
            let (code, owner) = (frame.word(layout.frame_code) & !REFERENCE_TAGS, frame[layout.frame_owner]);
            // Since 3.14 a frame that has just returned has lost its code, and then its caller is running.
            if owner < OWNED_BY_INTERPRETER && (code != 0 || !frames.is_empty()) {
                let (globals, instruction) =
                    (frame.word(layout.frame_globals), frame.word(FRAME_INSTRUCTION));
                frames.push(RawFrame {
                    code,
                    globals,
                    instruction,
                    is_generator: owner == OWNED_BY_GENERATOR,
                });
            }
            next = frame.word(layout.frame_previous);
        }
        self.is_cut = next != 0;
        Some(frames)
    }

    /// Reads the stack of the thread whose state is at this address.
    pub fn read(&mut self, thread: usize) -> Option<()> {
        let frames = self.walk(thread)?;
        let codes = memory::gather::<CODE_BYTES>(&frames.iter().map(|frame| frame.code).collect::<Vec<_>>())?;
        if self.known.len() > MAX_KNOWN {
            self.known.clear();
        }
        self.stack.clear();
        for (frame, code) in frames.iter().zip(&codes) {
            let offset = frame.instruction.wrapping_sub(frame.code + layout().code_instructions) as isize;
            let is_code = code.word(size_of::<usize>()) == (&raw const sys::PyCode_Type).addr();
            (is_code && (-2..(code.word(SIZE) as isize).saturating_mul(2)).contains(&offset)).then_some(())?;
            if !frame.is_generator && offset < 2 * code.int(layout().code_first_traceable) as isize {
                continue;
            }
            if self.known.get(&frame.code).is_none_or(|known| known.mark != Known::mark(code, frame.globals))
            {
                self.known.insert(frame.code, Known::read(code, frame.globals)?);
            }
            self.stack.push((frame.code, offset.max(0) as usize));
        }
        Some(())
    }

    /// The program's frames in the stack last read, innermost first.
    pub fn frames(&self) -> impl Iterator<Item = (Frame<'_>, Name<'_>)> {
        let frames = self.stack.iter().map(|(code, offset)| {
            let Known { module, qualname, file, first_line, lines, .. } = &self.known[code];
            let line = lines::line_at(lines, *first_line, *offset).unwrap_or(0);
            (Frame::new(module, ":", qualname).at(file, line), Name { module, function: qualname })
        });
        frames.filter(|(_, name)| !name.is_own())
    }

    /// Whether it had more frames than were read.
    pub fn is_cut(&self) -> bool {
        self.is_cut
    }
}
