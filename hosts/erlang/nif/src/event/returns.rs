//! Each task's *pending* calls: those whose ends are to be fired, innermost last.
//!
//! On the direct route a call has a frame on its process's stack, but a tail call shares the frame of the call that
//! has made it. When a frame returns or unwinds, all of its calls end. A loop's calls never do, so a task may have
//! only so many frames, and a frame only so many calls. On the public route each call has a frame of the VM's.

use crate::enif::Immediate;
use crate::functions::Function;
use crate::jit::process::Process;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_host::{TaskEntry, Tasks};

/// The most frames that a task may have, and the most calls that a frame may.
pub static LIMIT: AtomicU32 = AtomicU32::new(0);

/// A task's one word is how many of its calls are tail calls.
static PENDING: LazyLock<Tasks<Call>> = LazyLock::new(|| Tasks::new(1, 32 << 20));

#[derive(Clone, Copy)]
pub struct Call {
    function: &'static Function,
    /// The depth of its frame; 0 on the public route.
    depth: u32,
    /// How many earlier calls share that frame.
    earlier: u32,
}

/// A call that may become pending.
#[derive(Clone, Copy)]
pub struct Candidate {
    call: Call,
    /// How many are pending around it.
    pub level: u32,
    pub needs_frame: bool,
}

fn pop_if(held: &mut TaskEntry<Call>, ends: impl FnOnce(&Call) -> bool) -> Option<Call> {
    let call = held.notes().pop_if(|call| ends(call))?;
    held.words()[0].update(|tail_calls| tail_calls - u64::from(call.earlier > 0));
    Some(call)
}

impl Candidate {
    /// For a call that a process is entering on the direct route. `None` if it is past a limit.
    #[inline]
    pub fn direct(function: &'static Function, process: Process) -> Option<Self> {
        let shared = process.frame_on_top();
        let depth = shared.unwrap_or_else(|| process.next_depth()).try_into().ok()?;
        let mut first =
            Self { call: Call { function, depth, earlier: 0 }, level: 0, needs_frame: shared.is_none() };
        let Some(mut held) = PENDING.hold(process.pid().bits(), false) else { return Some(first) };
        // Hibernation throws frames away unseen.
        while pop_if(&mut held, |call| call.depth != 0 && process.frame_at(call.depth as usize).is_none())
            .is_some()
        {}
        let (limit, tail_calls) = (LIMIT.load(Relaxed), held.words()[0].get() as u32);
        first.level = held.notes().len() as u32;
        match held.notes().last().filter(|last| last.depth == depth) {
            // Loops must not take the room that other calls need.
            Some(last) => {
                let call = Call { earlier: last.earlier + 1, ..first.call };
                (call.earlier < limit && !PENDING.is_tight()).then_some(Self { call, ..first })
            }
            None => (first.level - tail_calls < limit).then_some(first),
        }
    }

    /// For a call for which the VM is pushing a frame of its own.
    pub fn public(function: &'static Function, task: Immediate) -> Self {
        let level = PENDING.hold(task.bits(), false).map_or(0, |mut held| held.notes().len() as u32);
        Self { call: Call { function, depth: 0, earlier: 0 }, level, needs_frame: false }
    }

    pub fn function(self) -> &'static Function {
        self.call.function
    }

    /// The VM has pushed its frame, at this depth.
    pub fn at_depth(self, depth: usize) -> Option<Self> {
        Some(Self { call: Call { depth: depth.try_into().ok()?, ..self.call }, ..self })
    }

    /// Makes it pending. False if there is no room.
    #[inline]
    pub fn push(self, task: Immediate) -> bool {
        let Some(mut held) = PENDING.hold(task.bits(), true) else { return false };
        let fits = PENDING.push(&mut held, self.call);
        if fits {
            held.words()[0].update(|tail_calls| tail_calls + u64::from(self.call.earlier > 0));
        } else if self.call.depth == 0 {
            // The VM's frames are known only by their order, which is now lost.
            held.clear();
        }
        fits
    }
}

/// The frame of ours at this depth has ended. Gives `end` each of its calls, innermost first, with its level.
#[inline]
pub fn end_frame(task: Immediate, depth: usize, mut end: impl FnMut(&'static Function, u32)) {
    let Some(mut held) = PENDING.hold(task.bits(), false) else { return };
    while let Some(call) = pop_if(&mut held, |call| call.depth as usize >= depth) {
        if call.depth as usize == depth {
            end(call.function, held.notes().len() as u32);
        }
    }
}

/// A frame of the VM's has ended. Returns its call's level, if that was pending.
pub fn end_public(task: Immediate, function: &Function) -> Option<u32> {
    let mut held = PENDING.hold(task.bits(), false)?;
    pop_if(&mut held, |call| call.depth == 0 && std::ptr::eq(call.function, function))?;
    Some(held.notes().len() as u32)
}

pub fn has_pending(task: Immediate) -> bool {
    PENDING.hold(task.bits(), false).is_some()
}

/// The task is about to hibernate. On the direct route it is seen later whether its frames have gone.
pub fn hibernate(task: Immediate) {
    if let Some(mut held) = PENDING.hold(task.bits(), false) {
        while pop_if(&mut held, |call| call.depth == 0).is_some() {}
    }
}

fn forget(task: Immediate) {
    PENDING.hold(task.bits(), false).iter_mut().for_each(|held| held.clear());
}

/// No tracer wants any call. The frames that remain will end unseen.
pub fn forget_all() {
    PENDING.clear();
}

/// The tasks that have ended within traced calls.
pub struct Ended(Vec<Immediate>);

impl Ended {
    pub fn list() -> Self {
        Self(PENDING.tasks().into_iter().map(Immediate::of_task).filter(|task| !task.is_alive()).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn forget(self) {
        self.0.into_iter().for_each(forget);
        PENDING.trim();
    }
}
