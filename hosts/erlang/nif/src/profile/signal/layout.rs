//! Finds where this VM keeps what a sample needs. No offset is assumed: each is found by looking, from
//! within a NIF, for values that are known.
//!
//! A thread's own variables and its stack lie at fixed distances from its `pthread_t`, and the VM makes
//! all of its schedulers alike. So what is found on one holds for each.

#![allow(unsafe_code, reason = "the boundary with the C library")]

use crate::jit::x86;
use crate::jit::x86::{HEAD_WORDS, Head, Name, SavedStackPointer};
use std::ops::Range;
use tracetap_host::memory;

/// How much is searched, in words: of a process, of a scheduler's data, of a thread's variables on
/// either side of its `pthread_t`, and of the JIT's shared code.
pub const PROCESS_WORDS: usize = 160;
const SCHEDULER_WORDS: usize = 1024;
const THREAD_WORDS: usize = 208;
const SHARED_CODE_WORDS: usize = 32 << 10;
/// Room for the kernel's frame, twice: the signal may interrupt another's handler.
const MIN_SIGNAL_STACK: usize = 8192;

#[derive(Clone, PartialEq)]
pub struct Layout {
    /// From a scheduler's `pthread_t` to the pointer to its data.
    pub scheduler: i64,
    /// From that data to the pointer to the process that it runs.
    pub running: u64,
    /// From a scheduler's `pthread_t` down to where JIT code's calls to C leave their return address.
    pub slot: u64,
    /// From that slot to where `rbx` points.
    pub rbx: i64,
    /// Which words of a process hold the start of its heap (the next has the end), the top of its
    /// stack, and the name of the NIF that it is in.
    pub heap: usize,
    pub stack: usize,
    pub current: usize,
    /// Where each NIF returns to.
    pub nif_site: u64,
    /// The JIT's code that belongs to no module.
    pub shared_code: Range<u64>,
}

/// What the calling NIF knows for certain.
pub struct Known {
    /// The address of its environment.
    pub env: u64,
    pub pid: u64,
    pub heap_words: u64,
    /// Its own name.
    pub name: Name,
    /// The atom that names the JIT's make-believe module.
    pub stubs: u32,
}

pub fn this_thread() -> u64 {
    // SAFETY: it only reads the thread pointer.
    unsafe { libc::pthread_self() as u64 }
}

fn only<T>(mut found: impl Iterator<Item = T>) -> Option<T> {
    found.next().filter(|_| found.next().is_none())
}

impl Layout {
    /// Only for a NIF on a normal scheduler. `jit` is the memory that holds the JIT's code.
    pub fn find(known: &Known, jit: &[Range<u64>]) -> Result<Self, &'static str> {
        let process = memory::word(known.env + 8).ok_or("process_vm_readv is forbidden")?;
        let words = memory::up_to(process, PROCESS_WORDS);
        if words.first() != Some(&known.pid) {
            return Err("a NIF's process was not found");
        }
        if !has_signal_stack() {
            return Err("a scheduler has no stack for signals");
        }
        let bounds = |index: &usize| words[index + 1].wrapping_sub(words[*index]) == known.heap_words * 8;
        let heap = (0..words.len() - 1).find(bounds).ok_or("a process's heap was not found")?;
        let current = words.iter().position(|word| Name::at(*word) == Some(known.name));
        let current = current.ok_or("a process's current function was not found")?;
        let (scheduler, running) =
            find_scheduler(process, &words).ok_or("a scheduler's process was not found")?;
        let is_on_stack = |word: &u64| (words[heap]..=words[heap + 1]).contains(word);
        let data = memory::word(this_thread().wrapping_add_signed(scheduler)).unwrap_or(0);
        let data = memory::up_to(data, SCHEDULER_WORDS);
        let way_back = |(slot, site): (u64, u64)| {
            let SavedStackPointer::Process(stack) = SavedStackPointer::at(site)? else { return None };
            let rbx = 8 - x86::runtime_stack_offset(site)?;
            // The stack may hold stale copies. The real one is just below the scheduler's registers.
            let registers = this_thread() - slot..=(this_thread() - slot).wrapping_add_signed(rbx);
            let is_real = data.iter().any(|word| registers.contains(word));
            (is_real && words.get(stack).is_some_and(is_on_stack)).then_some((slot, site, stack, rbx))
        };
        let (slot, nif_site, stack, rbx) = returns_to_jit(jit)
            .find_map(way_back)
            .ok_or("a NIF's way back to the JIT's code was not found")?;
        let shared_code =
            find_shared_code(nif_site, jit, known.stubs).ok_or("the JIT's own code was not found")?;
        Ok(Self { scheduler, running, slot, rbx, heap, stack, current, nif_site, shared_code })
    }
}

/// Without one, the kernel would write the signal's frame over the running process's heap.
fn has_signal_stack() -> bool {
    // SAFETY: a zeroed record is valid, and outlives the call.
    unsafe {
        let mut stack: libc::stack_t = std::mem::zeroed();
        libc::sigaltstack(std::ptr::null(), &mut stack) == 0
            && stack.ss_flags & libc::SS_DISABLE == 0
            && stack.ss_size >= MIN_SIGNAL_STACK
    }
}

/// The scheduler's data is what both the thread and the process point to, and points to the process.
fn find_scheduler(process: u64, its_words: &[u64]) -> Option<(i64, u64)> {
    let reach = THREAD_WORDS as i64 * 8;
    let variables = memory::up_to(this_thread().wrapping_add_signed(-reach), 2 * THREAD_WORDS);
    let mut shared: Vec<_> = (-reach..).step_by(8).zip(variables).collect();
    shared.retain(|(_, data)| *data != 0 && its_words.contains(data));
    // The nearest is the variable. Further off the stack begins, where a dirty scheduler differs.
    shared.sort_by_key(|(offset, _)| offset.abs());
    shared.into_iter().find_map(|(scheduler, data)| {
        let cells = (0..).step_by(8).zip(memory::up_to(data, SCHEDULER_WORDS));
        only(cells.filter(|(_, cell)| *cell == process)).map(|(running, _)| (scheduler, running))
    })
}

/// The words on this thread's stack that point into JIT code, innermost first, each with its depth.
fn returns_to_jit(jit: &[Range<u64>]) -> impl Iterator<Item = (u64, u64)> {
    let here = std::ptr::from_ref(std::hint::black_box(&jit)).addr() as u64;
    let depth = this_thread().saturating_sub(here).min(1 << 20);
    let stack = memory::up_to(here, depth as usize / 8);
    let depths = (0..).step_by(8).map(move |offset| depth - offset);
    stack
        .into_iter()
        .zip(depths)
        .map(|(word, depth)| (depth, word))
        .filter(|(_, word)| jit.iter().any(|code| code.contains(word)))
}

/// It is the first that the JIT makes, and ends where the first real module begins.
fn find_shared_code(site: u64, jit: &[Range<u64>], stubs: u32) -> Option<Range<u64>> {
    let start = jit.iter().find(|code| code.contains(&site))?.start.max(site - SHARED_CODE_WORDS as u64 * 8);
    let code = memory::up_to(site & !7, SHARED_CODE_WORDS);
    let mut heads = (site & !7..)
        .step_by(8)
        .zip(code.windows(HEAD_WORDS))
        .filter_map(|(address, words)| Head::parse(address, words));
    Some(start..heads.find(|head| head.name.module != stubs)?.address)
}

/// The executable memory that is no program's or library's file.
pub fn jit_memory() -> Vec<Range<u64>> {
    let maps = tracetap_host::isolated(|| std::fs::read("/proc/self/maps")).unwrap_or_default();
    let mapping = |line: &str| {
        let mut fields = line.split_ascii_whitespace();
        let ((start, end), rights, file) = (fields.next()?.split_once('-')?, fields.next()?, fields.nth(3));
        let is_jit = rights.contains('x') && (rights.ends_with('s') || file.is_none());
        is_jit.then_some(u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?)
    };
    String::from_utf8_lossy(&maps).lines().filter_map(mapping).collect()
}
