//! The process that has called into C: its stack, and the frames by which returns are traced.
//!
//! A process's heap grows up from the start of one block, and its stack down from the end. The block moves in a
//! collection, so a place in the stack goes by its *depth*: its distance from the end, in words.
//!
//! The VM traces a return with a frame of these words: a *link*, which is a return address into the VM's tracing,
//! after a frame pointer if the VM keeps those; the address of the function's name; the tracer `[Module | State]`;
//! and from OTP 27 a session. Ours are the same, so the VM can deal with them even when tracetap has gone. But their
//! name is [`NAME`], which is in no module, and their state is the depth of that word, negated.

use crate::enif::{Immediate, atoms};
use std::marker::PhantomData;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// The module, name and arity of every frame of ours. The library is never unloaded.
static NAME: [AtomicUsize; 3] = [const { AtomicUsize::new(0) }; 3];

/// The words that the VM keeps free between the heap and the stack, and one more.
const RESERVED: usize = 5;
/// The words of a tracer's cell.
const CELL: usize = 2;

/// Some bits of one of a process's 32-bit fields, by its place among those.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bits {
    pub field: usize,
    pub mask: u32,
}

/// What the VM notes in a process as it pushes a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Record {
    /// Up to OTP 26, that it ever has.
    Flag(Bits),
    /// The field that counts the frames.
    Count(usize),
}

/// Where this VM keeps things. A place in a process is counted in words.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub stack_top: usize,
    pub heap_top: usize,
    /// The word before it holds the start of the block.
    pub block_end: usize,
    pub sensitive: Bits,
    pub record: Record,
    /// The words of a link, and its return address.
    pub link_words: usize,
    pub link: usize,
    pub session: Option<usize>,
}

/// Sets the name that frames have.
pub fn name_frames(module: Immediate, name: Immediate) {
    NAME[0].store(module.bits() as usize, Relaxed);
    NAME[1].store(name.bits() as usize, Relaxed);
}

#[inline(always)]
pub fn frame_name() -> usize {
    NAME.as_ptr().expose_provenance()
}

/// The small integer `-depth`.
#[inline(always)]
fn state_of(depth: usize) -> usize {
    depth.wrapping_neg() << 4 | 0xf
}

#[derive(Clone, Copy)]
pub struct Process<'p> {
    words: *mut usize,
    layout: &'p Layout,
    running: PhantomData<&'p ()>,
}

impl<'p> Process<'p> {
    /// # Safety
    /// The layout must be this VM's. For `'p` the process must be this thread's, in a call from the JIT that has
    /// stored its stack and heap, and no [stack](Self::stack) may be kept across a collection or a push.
    #[inline(always)]
    pub unsafe fn new(words: *mut usize, layout: &'p Layout) -> Self {
        Self { words, layout, running: PhantomData }
    }

    #[inline(always)]
    fn pointer(self, place: usize) -> *mut usize {
        // SAFETY: the place is one of the layout's.
        unsafe { self.words.add(place).cast::<*mut usize>().read() }
    }

    #[inline(always)]
    fn field(self, field: usize) -> *mut u32 {
        self.words.cast::<u32>().wrapping_add(field)
    }

    #[inline(always)]
    pub fn has(self, bits: Bits) -> bool {
        // SAFETY: the field is one of the layout's.
        unsafe { self.field(bits.field).read_volatile() & bits.mask != 0 }
    }

    #[inline(always)]
    pub fn pid(self) -> Immediate {
        Immediate::of_task(self.pointer(0).addr() as u64)
    }

    #[inline(always)]
    pub fn is_sensitive(self) -> bool {
        self.has(self.layout.sensitive)
    }

    /// Innermost first.
    #[inline(always)]
    pub fn stack(self) -> &'p [usize] {
        let (top, end) = (self.pointer(self.layout.stack_top), self.pointer(self.layout.block_end));
        // SAFETY: those words are the stack, which stands still.
        unsafe { std::slice::from_raw_parts(top, end.offset_from_unsigned(top)) }
    }

    /// The stack from a frame of ours outwards, if there is one at this depth.
    #[inline(always)]
    pub fn frame_at(self, depth: usize) -> Option<&'p [usize]> {
        let stack = self.stack();
        stack.get(stack.len().checked_sub(depth)?..).filter(|frame| frame.first() == Some(&frame_name()))
    }

    /// As a function is entered: the depth of the frame of ours that it will return into. It has then been reached
    /// from a traced call by tail calls alone.
    #[inline(always)]
    pub fn frame_on_top(self) -> Option<usize> {
        let (stack, link_words) = (self.stack(), self.layout.link_words);
        (stack.get(link_words - 1..=link_words)? == [self.layout.link, frame_name()])
            .then(|| stack.len() - link_words)
    }

    /// The words of a frame after its link.
    #[inline(always)]
    fn frame_words(self) -> usize {
        2 + usize::from(self.layout.session.is_some())
    }

    /// The depth that a frame would have, if it were pushed now.
    #[inline(always)]
    pub fn next_depth(self) -> usize {
        self.stack().len() + self.frame_words()
    }

    /// False if pushing a frame must be left to the VM, because it would collect or take a lock.
    /// `more` words are to be taken first.
    #[inline(always)]
    pub fn can_push_frame(self, more: usize) -> bool {
        let Layout { stack_top, heap_top, record, link_words, .. } = *self.layout;
        let needed = (link_words + self.frame_words() + CELL + RESERVED + more) * size_of::<usize>();
        let has_room = self.pointer(stack_top).addr() >= self.pointer(heap_top).addr() + needed;
        // The frame pointer is the word after the stack's top. As a function is entered they are equal, which proves that.
        let can_link = link_words == 1 || self.pointer(stack_top + 1) == self.pointer(stack_top);
        has_room && can_link && !matches!(record, Record::Flag(flag) if !self.has(flag))
    }

    /// As a function is entered: pushes a frame, and puts its tracer on the heap, just as the VM would, if it can.
    #[inline(always)]
    pub fn push_frame(self) -> bool {
        let Layout { stack_top, heap_top, link, link_words, session, .. } = *self.layout;
        let (top, cell, size) = (self.pointer(stack_top), self.pointer(heap_top), 1 + self.frame_words());
        if !self.can_push_frame(0) {
            return false;
        }
        // SAFETY: all that is written lies in the free room between the heap and the stack, or is a field that
        // only the running process changes.
        unsafe {
            cell.cast::<[usize; CELL]>()
                .write([atoms::tracetap_nif().bits() as usize, state_of(self.next_depth())]);
            let (outer, mut top) = (top, top.sub(size));
            top.cast::<[usize; 3]>().write([link, frame_name(), cell.addr() + 1]);
            if let Some(session) = session {
                top.add(3).write(session);
            }
            if link_words == 2 {
                top = top.sub(1);
                top.write(outer.addr());
                self.words.add(stack_top + 1).write(top.addr());
            }
            self.words.add(heap_top).write(cell.add(CELL).addr());
            self.words.add(stack_top).write(top.addr());
        }
        self.count_frames(1);
        true
    }

    /// Makes a frame that the VM has just pushed for us one of ours, and returns its depth. `name` is the address
    /// that it holds, and `before` is how deep the stack was.
    pub fn adopt_frame(self, name: usize, before: usize) -> Option<usize> {
        let (stack, Layout { link, heap_top, block_end, .. }) = (self.stack(), *self.layout);
        let (length, heap) = (stack.len(), self.pointer(block_end - 1).addr()..self.pointer(heap_top).addr());
        let ours = [atoms::tracetap_nif(), atoms::empty_list()].map(|word| word.bits() as usize);
        let cell_of = |frame: &[usize]| {
            let cell = Some(frame[2].wrapping_sub(1)).filter(|cell| cell % 8 == 0 && heap.contains(cell))?;
            let cell = std::ptr::with_exposed_provenance_mut::<[usize; CELL]>(cell);
            // SAFETY: it is a cell of the process's heap.
            (frame[..2] == [link, name] && unsafe { cell.read() } == ours).then_some(cell)
        };
        let mut new = stack.get(..length.checked_sub(before)?)?.windows(3).enumerate();
        let (place, cell) = new.find_map(|(place, frame)| Some((place + 1, cell_of(frame)?)))?;
        // SAFETY: only this frame has the cell, which the VM has just made. Neither new word points into a heap.
        unsafe {
            (*cell)[1] = state_of(length - place);
            self.pointer(self.layout.stack_top).add(place).write(frame_name());
        }
        Some(length - place)
    }

    /// A frame has been pushed, or is returning, unknown to the VM's own function.
    #[inline(always)]
    pub fn count_frames(self, more: i32) {
        if let Record::Count(field) = self.layout.record {
            // SAFETY: only the running process changes it.
            unsafe { self.field(field).write(self.field(field).read().wrapping_add_signed(more)) };
        }
    }
}
