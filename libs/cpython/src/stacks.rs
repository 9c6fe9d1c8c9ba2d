//! Reads a running thread's stack. Nothing that is read can be trusted, so it is checked at each step,
//! and a stack that does not hold together is given up.

use crate::layout::*;
use crate::{Fields, Memory, UNKNOWN, is_generated, is_own, lines, module_named};
use std::collections::HashMap;
use std::iter;
use tracetap_host::Frame;

const PAGE: usize = 4096;
const MAX_FRAMES: usize = 1024;
/// The most code objects whose names are kept.
const MAX_KNOWN: usize = 10_000;
const MAX_THREADS: usize = 100_000;
const FRAME_BYTES: usize = 80;
const CODE_BYTES: usize = 200;
const BYTES_CONTENTS: usize = 32;
/// `__name__` is among the first of a module's globals.
const FIRST_GLOBALS: usize = 8;

struct RawFrame {
    code: usize,
    function: usize,
    globals: usize,
    instruction: usize,
    /// In a free-threaded build, which copy of the instructions that is in.
    copy: usize,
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
    can_await: bool,
}

/// What is read of a thread's state.
#[derive(Clone, Copy)]
pub struct ThreadState {
    pub address: usize,
    /// The kernel's number for the thread, in the process's own namespace. It is 0 while the thread is new.
    pub native_id: u64,
    /// It changes whenever the thread enters or leaves a `contextvars` context.
    pub context_version: u64,
}

pub struct Reader {
    memory: Memory,
    layout: Layout,
    /// The address of `PyCode_Type`.
    code_class: usize,
    /// Frames lie side by side, so one copy gives many, as they were at one moment.
    pages: Vec<(usize, [u8; PAGE])>,
    known: HashMap<usize, Known>,
    /// The stack last read: each frame's code, and offset in that.
    stack: Vec<(usize, usize)>,
    is_cut: bool,
}

impl Reader {
    pub fn new(memory: Memory, layout: Layout, code_class: usize) -> Self {
        let (pages, known, stack) = Default::default();
        Self { memory, layout, code_class, pages, known, stack, is_cut: false }
    }

    /// The threads of an interpreter, from the first in its list, which is the newest.
    pub fn threads(&self, first: usize) -> impl Iterator<Item = ThreadState> {
        let read = |address| self.memory.read::<256>(address).map(|fields| (address, fields));
        let all = iter::successors(read(first), move |(_, fields)| read(fields.word(THREAD_NEXT)));
        all.take(MAX_THREADS).map(|(address, fields)| ThreadState {
            address,
            native_id: fields.word(self.layout.thread_native_id) as u64,
            context_version: fields.word(self.layout.thread_context_version) as u64,
        })
    }

    fn text(&self, address: usize) -> Option<String> {
        self.memory.text(address, &self.layout)
    }

    /// The `__name__` in a dict of globals.
    fn module_name(&self, globals: usize) -> Option<String> {
        let keys = self.memory.member(self.layout.body(globals), DICT_KEYS)?;
        let head = self.memory.read::<KEYS_INDEXES>(keys)?;
        // Where every key is a `str`, an entry has no hash before its key and value.
        let hash = if head[KEYS_KIND] == 0 { 8 } else { 0 };
        let entries = keys.checked_add(
            KEYS_INDEXES + 1usize.checked_shl(head[KEYS_LOG_INDEX_BYTES].into())?.min(1 << 40),
        )?;
        let entry = |index| self.memory.read::<16>(entries + index * (hash + 16) + hash);
        let is_name = |entry: &[u8; 16]| self.text(entry.word(0)).is_some_and(|key| key == "__name__");
        self.text((0..FIRST_GLOBALS).map_while(entry).find(is_name)?.word(8)).map(module_named)
    }

    fn mark(&self, code: &[u8], frame: &RawFrame) -> [usize; 4] {
        let first_line = code.int(self.layout.code_first_line) as usize;
        [code.word(CODE_NAME), code.word(CODE_LINES), code.word(CODE_FILE) ^ frame.globals << 16, first_line]
    }

    fn read_code(&self, code: &[u8], frame: &RawFrame) -> Option<Known> {
        let (lines, file, name) =
            (code.word(CODE_LINES), self.text(code.word(CODE_FILE))?, self.text(code.word(CODE_NAME))?);
        let (lines, function) = (self.layout.body(lines), self.layout.body(frame.function));
        let own_name = self.memory.member(function, FUNCTION_QUALNAME).and_then(|name| self.text(name));
        Some(Known {
            mark: self.mark(code, frame),
            module: self.module_name(frame.globals).unwrap_or(UNKNOWN.into()),
            qualname: own_name
                .filter(|own| is_generated(&file, &name, own))
                .or_else(|| self.text(code.word(CODE_QUALNAME)))?,
            file,
            first_line: code.int(self.layout.code_first_line),
            lines: self.memory.copy(lines.checked_add(BYTES_CONTENTS)?, self.memory.member(lines, SIZE)?)?,
            can_await: code.int(CODE_FLAGS) & CODE_AWAITS != 0,
        })
    }

    fn frame_bytes(&mut self, address: usize) -> Option<[u8; FRAME_BYTES]> {
        let (start, within) = (address - address % PAGE, address % PAGE);
        if within + FRAME_BYTES > PAGE {
            return self.memory.read(address);
        }
        if self.pages.iter().all(|(known, _)| *known != start) {
            self.pages.push((start, self.memory.read(start)?));
        }
        self.pages.iter().rfind(|(known, _)| *known == start).map(|(_, page)| page.bytes(within))
    }

    fn walk(&mut self, thread: usize) -> Option<Vec<RawFrame>> {
        let (layout, mut frames) = (self.layout, Vec::new());
        let first = self.memory.word(thread + layout.thread_frame)?;
        let mut next = layout
            .c_frame_frame
            .map_or(Some(first), |offset| self.memory.word(first.checked_add(offset)?))?;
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
                    function: frame.word(layout.frame_function) & !REFERENCE_TAGS,
                    globals,
                    instruction,
                    copy: frame.int(FRAME_COPY) as u32 as usize,
                    is_generator: owner == OWNED_BY_GENERATOR,
                });
            }
            next = frame.word(layout.frame_previous);
        }
        self.is_cut = next != 0;
        Some(frames)
    }

    /// Where each frame's instructions begin.
    fn starts(&self, frames: &[RawFrame]) -> Option<Vec<usize>> {
        let within =
            |offset| frames.iter().map(move |frame| self.layout.body(frame.code).wrapping_add(offset));
        if !self.layout.is_free_threaded() {
            return Some(within(self.layout.code_instructions).collect());
        }
        let words =
            |addresses: Vec<_>| Some(self.memory.gather(&addresses)?.into_iter().map(usize::from_ne_bytes));
        let lists = words(within(CODE_COPIES).collect())?.zip(frames);
        Some(words(lists.map(|(list, frame)| list.wrapping_add(8 * (1 + frame.copy))).collect())?.collect())
    }

    /// Reads the stack of the thread whose state is at this address.
    pub fn read(&mut self, thread: usize) -> Option<()> {
        let frames = self.walk(thread)?;
        let bodies: Vec<_> = frames.iter().map(|frame| self.layout.body(frame.code)).collect();
        let (codes, starts) = (self.memory.gather::<CODE_BYTES>(&bodies)?, self.starts(&frames)?);
        if self.known.len() > MAX_KNOWN {
            self.known.clear();
        }
        self.stack.clear();
        for ((frame, code), start) in frames.iter().zip(&codes).zip(starts) {
            let offset = frame.instruction.wrapping_sub(start) as isize;
            let is_code = code.word(CLASS) == self.code_class;
            (is_code && (-2..(code.word(SIZE) as isize).saturating_mul(2)).contains(&offset)).then_some(())?;
            if !frame.is_generator && offset < 2 * code.int(self.layout.code_first_traceable) as isize {
                continue;
            }
            if self.known.get(&frame.code).is_none_or(|known| known.mark != self.mark(code, frame)) {
                self.known.insert(frame.code, self.read_code(code, frame)?);
            }
            self.stack.push((frame.code, offset.max(0) as usize));
        }
        Some(())
    }

    /// The program's frames in the stack last read, innermost first.
    pub fn frames(&self) -> impl Iterator<Item = Frame<'_>> {
        let frames = self.stack.iter().map(|(code, offset)| {
            let Known { module, qualname, file, first_line, lines, .. } = &self.known[code];
            let line = lines::line_at(lines, *first_line, *offset).unwrap_or(0);
            Frame::new(module, ":", qualname).at(file, line)
        });
        frames.filter(|frame| !is_own(frame.module))
    }

    /// Where each of its frames was, exactly.
    pub fn positions(&self) -> &[(usize, usize)] {
        &self.stack
    }

    /// Whether it had a coroutine's frame.
    pub fn has_coroutine(&self) -> bool {
        self.stack.iter().any(|(code, _)| self.known[code].can_await)
    }

    /// Whether it had more frames than were read.
    pub fn is_cut(&self) -> bool {
        self.is_cut
    }
}
