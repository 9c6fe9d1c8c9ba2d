//! Takes one sample of an interrupted scheduler. It runs in the signal handler, so it does not
//! allocate, lock or panic, and it believes nothing that it reads.
//!
//! Code may be purged, and its memory reused, before a sample is read. But it cannot be while a process
//! is in it, so each address is noted here together with the name of the function that lies below it.

use super::layout::{Layout, PROCESS_WORDS};
use crate::jit::x86;
use crate::jit::x86::{HEAD_WORDS, Head, Name, Registers, SavedStackPointer};
use crate::profile::sample::MAX_FRAMES;
use std::ops::{Range, RangeInclusive};
use tracetap_host::memory::MAX_PLACES;
use tracetap_host::{memory, scatter};

/// How much of a process's stack is read.
const STACK_WORDS: usize = 4096;
/// How much code one sample may search for the heads of its functions.
const SEARCH_PAGES: u32 = 256;
/// How far below the slot a C function's saved registers are looked for.
const PUSHED_WORDS: usize = 128;
/// The registers that a C function may have to save.
const MAX_PUSHES: usize = 6;
/// The low half of the pid of a scheduler's make-believe processes.
const NO_PID: u32 = 0xffff_fff3;
const HINTS: usize = 1024;
/// No code lies lower, and the header of most terms does.
const LOWEST_CODE: u64 = 1 << 32;

const _: () = assert!(MAX_FRAMES <= MAX_PLACES);

/// A place in the code.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Mark {
    pub address: u64,
    /// Whether a call returns there. Otherwise the thread was interrupted there.
    pub is_return: bool,
    /// How many words of the stack lie above the frame of its function.
    pub depth: u16,
    pub head: Head,
}

pub struct Capture {
    /// The running process's pid, or 0.
    pub pid: u64,
    /// The NIF that it is in.
    pub native: Option<Name>,
    /// It is on a dirty scheduler, and in no NIF. The function that it will go on in is on no stack.
    pub is_collecting: bool,
    pub is_cut: bool,
    count: usize,
    marks: [Mark; MAX_FRAMES],
}

/// One thread's working space. All zeroes is an empty one.
pub struct Scratch {
    /// Where the scheduler's data is, once that has been read.
    scheduler: u64,
    stack: [u64; STACK_WORDS],
    /// The head that was last found for an address. Each is checked whenever it is used.
    hints: [Mark; HINTS],
}

/// An interrupted thread.
pub struct Interrupted<'a> {
    pub layout: &'a Layout,
    /// Its `pthread_t`.
    pub thread: u64,
    pub is_dirty: bool,
    pub registers: Registers,
}

impl Capture {
    pub const EMPTY: Self = {
        let head = Head { address: 0, name: Name { module: 0, function: 0, arity: 0 } };
        let marks = [Mark { address: 0, is_return: false, depth: 0, head }; MAX_FRAMES];
        Self { pid: 0, native: None, is_collecting: false, is_cut: false, count: 0, marks }
    };

    /// Innermost first.
    pub fn marks(&self) -> &[Mark] {
        self.marks.get(..self.count).unwrap_or_default()
    }

    pub fn take(thread: &Interrupted, scratch: &mut Scratch) -> Self {
        let mut capture = Self::EMPTY;
        capture.walk(thread, scratch);
        capture.find_heads(&mut scratch.hints);
        capture
    }

    fn walk(&mut self, thread: &Interrupted, scratch: &mut Scratch) -> Option<()> {
        let Interrupted { layout, registers, .. } = *thread;
        if scratch.scheduler == 0 {
            scratch.scheduler = memory::word(thread.thread.wrapping_add_signed(layout.scheduler))?;
        }
        let process =
            memory::word(scratch.scheduler.wrapping_add(layout.running)).filter(|process| *process != 0)?;
        let mut words = [0; PROCESS_WORDS];
        let words = words.get_mut(..=layout.current.max(layout.stack).max(layout.heap + 1))?;
        memory::fill(process, words)?;
        self.pid = *words.first().filter(|pid| *pid & 0xf == 3 && **pid as u32 != NO_PID)?;
        let (heap, current) =
            (*words.get(layout.heap)?..=*words.get(layout.heap + 1)?, *words.get(layout.current)?);

        let top = if heap.contains(&registers.rsp) {
            self.mark(registers.rip, false, 0, &layout.shared_code);
            registers.rsp
        } else if thread.is_dirty {
            // The name is stale, as in a long collection, unless the process is to go on right after it.
            let is_fresh = words.iter().any(|word| (24..=64).contains(&word.wrapping_sub(current)));
            self.native = Name::at(current).filter(|_| is_fresh);
            self.is_collecting = self.native.is_none();
            *words.get(layout.stack)?
        } else {
            let call = Call::read(thread)?;
            let top = match SavedStackPointer::at(call.site)? {
                SavedStackPointer::Process(index) => words.get(index).copied(),
                SavedStackPointer::Rbp => call.saved(registers.rbp, &heap, process),
                SavedStackPointer::R12 => call.saved(registers.r12, &heap, process),
            };
            self.native = (call.site == layout.nif_site).then(|| Name::at(current)).flatten();
            self.mark(call.site, call.is_made, 0, &layout.shared_code);
            top.unwrap_or(0)
        };

        self.is_cut = true;
        let depth = heap.end().checked_sub(top).filter(|_| heap.contains(&top) && top % 8 == 0)? as usize / 8;
        let stack = scratch.stack.get_mut(..depth.min(STACK_WORDS))?;
        memory::fill(top, stack)?;
        self.is_cut = depth > STACK_WORDS;
        self.mark_returns(stack, &heap, &layout.shared_code);
        Some(())
    }

    /// No term has its low two bits clear, and every return address that can be collected past has.
    /// Only a call to one of the JIT's helpers may leave another, at the very top.
    fn mark_returns(&mut self, stack: &[u64], heap: &RangeInclusive<u64>, shared_code: &Range<u64>) {
        let loose = if self.native.is_none() { 2 } else { 0 };
        for (index, &word) in stack.iter().enumerate() {
            if (word & 3 == 0 || index < loose) && word >= LOWEST_CODE && !heap.contains(&word) {
                self.mark(word, true, index as u16 + 1, shared_code);
            }
        }
    }

    /// Like the VM's own stack traces, it shows a function that calls itself from one place only once.
    fn mark(&mut self, address: u64, is_return: bool, depth: u16, shared_code: &Range<u64>) {
        let repeats = self.marks().last().is_some_and(|last| last.address == address && last.is_return);
        if !repeats && !shared_code.contains(&address) {
            match self.marks.get_mut(self.count) {
                Some(mark) => {
                    (*mark, self.count) =
                        (Mark { address, is_return, depth, head: Head::default() }, self.count + 1)
                }
                None => self.is_cut = true,
            }
        }
    }

    /// Gives each mark its head, and drops those that are in no code.
    fn find_heads(&mut self, hints: &mut [Mark; HINTS]) {
        let place = |mark: &Mark| (scatter(mark.address) >> 40) as usize % HINTS;
        let marks = self.marks.get_mut(..self.count).unwrap_or_default();
        for mark in marks.iter_mut().filter(|mark| hints[place(mark)].address == mark.address) {
            mark.head = hints[place(mark)].head;
        }
        // Each place that is read costs as much as a system call, so none is read twice.
        let (mut hinted, mut count) = ([0; MAX_FRAMES], 0);
        for address in marks.iter().map(|mark| mark.head.address).filter(|address| *address != 0) {
            if !hinted.iter().take(count).any(|earlier| *earlier == address) {
                hinted[count % MAX_FRAMES] = address;
                count += 1;
            }
        }
        let (mut found, mut pages) = ([[0; HEAD_WORDS]; MAX_FRAMES], SEARCH_PAGES);
        let read = memory::gather(hinted.iter().take(count).copied(), &mut found);
        for mark in marks.iter_mut() {
            let hint = mark.head;
            let words = hinted.iter().zip(&found).take(read).find(|(address, _)| **address == hint.address);
            if words.and_then(|(_, words)| Head::parse(hint.address, words)) != Some(hint) {
                let is_code = !mark.is_return || x86::follows_call(mark.address);
                mark.head =
                    is_code.then(|| Head::below(mark.address, &mut pages)).flatten().unwrap_or_default();
                hints[place(mark)] = *mark;
            }
            if pages == 0 {
                (mark.address, self.is_cut) = (0, true);
            }
        }
        let all = std::mem::take(&mut self.count);
        for index in 0..all.min(MAX_FRAMES) {
            let mark = self.marks[index];
            if mark.address != 0 && mark.head.address != 0 {
                self.marks[self.count % MAX_FRAMES] = mark;
                self.count += 1;
            }
        }
    }
}

/// A call from JIT code to C, as the thread's stack shows it.
struct Call {
    /// Where it returns to; or where the thread is, just before it or just after.
    site: u64,
    is_made: bool,
    rbx: u64,
    /// What lies below the return address, in the order in which it was pushed.
    pushed: [u64; PUSHED_WORDS],
    depth: usize,
}

impl Call {
    fn read(&Interrupted { layout, thread, registers, .. }: &Interrupted) -> Option<Self> {
        let slot = thread.wrapping_sub(layout.slot);
        let rbx = slot.wrapping_add_signed(layout.rbx);
        let mut call = Self { site: registers.rip, is_made: false, rbx, pushed: [0; PUSHED_WORDS], depth: 0 };
        if registers.rsp != slot.wrapping_add(8) {
            let count = (slot.checked_sub(registers.rsp)? as usize / 8 + 1).min(PUSHED_WORDS);
            let words = call.pushed.get_mut(..count)?;
            memory::fill(slot.wrapping_sub(count as u64 * 8 - 8), words)?;
            words.reverse();
            words.rotate_left(1);
            (call.site, call.is_made, call.depth) = (*words.last()?, true, count - 1);
        }
        Some(call)
    }

    /// The stack pointer that the JIT left in a register, which is now `live`, unless C has pushed it.
    ///
    /// Pointers into the heap look the same but for being lower, and unused parts of a C frame hold old
    /// pushes. So those that are surely this call's come first: the ones before `rbx`, which compilers
    /// push last. The heap's top, `r15`, is known by being pushed two before the process, `r13`.
    fn saved(&self, live: u64, heap: &RangeInclusive<u64>, process: u64) -> Option<u64> {
        let pushed = self.pushed.get(..self.depth)?;
        let fits = |word: &u64| heap.contains(word) && word.is_multiple_of(8);
        let sure = pushed.iter().take(MAX_PUSHES).position(|word| *word == self.rbx).unwrap_or(0);
        let deeper = || {
            let words =
                pushed.iter().enumerate().filter(|(index, _)| pushed.get(index + 2) != Some(&process));
            words.map(|(_, word)| *word).find(fits)
        };
        pushed.iter().take(sure).copied().filter(fits).max().or(Some(live).filter(fits)).or_else(deeper)
    }
}
