//! Whose breakpoint a function has.
//!
//! A breakpoint is the instruction that it stands in for, and then two copies of its settings: the VM uses one
//! while it changes the other. From OTP 27 each trace session has its own, in a list.

use super::on_load;
use crate::enif::{Immediate, atoms};
use tracetap_host::memory;

/// What comes just before a function's code. An export entry has one too.
#[repr(C)]
pub struct Head {
    instruction: u8,
    rest_of_instruction: [u8; 7],
    breakpoint: *const usize,
    pub module: usize,
    pub name: usize,
    pub arity: u8,
}

const CALL: u8 = 0xe8;
/// The flag of a meta trace, and the place of the pointer to its tracer, within one copy of the settings.
const META: u32 = 2;
const META_TRACER: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    Others,
    /// It is being changed, and may be ours.
    Unsure,
    /// The VM has work to do there for another tool.
    UsAndOthers,
    OnlyUs,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Layout {
    /// The words in one copy of the settings.
    stride: usize,
    has_sessions: bool,
    /// What the VM's own function answers for an ordinary function.
    pub instruction: usize,
    /// It is there if a module can be [armed early](on_load).
    pub prologue: Option<on_load::Layout>,
}

impl Head {
    /// What the VM's own function answers, once it has done its work.
    ///
    /// # Safety
    /// The VM must be calling for this head's breakpoint.
    #[inline(always)]
    pub unsafe fn original_instruction(&self) -> usize {
        // SAFETY: the caller's promise.
        unsafe { self.breakpoint.read() }
    }

    /// False if it has been [armed early](on_load). The VM may give it one at any time.
    #[inline(always)]
    pub fn has_breakpoint(&self) -> bool {
        // SAFETY: it is a field of this head.
        !unsafe { (&raw const self.breakpoint).read_volatile() }.is_null()
    }

    /// The address of its module, name and arity, which the frame of a traced call holds.
    pub fn mfa_address(&self) -> usize {
        (&raw const self.module).addr()
    }
}

impl Layout {
    /// Finds the one by which this head is seen to have meta tracers of all of these states.
    pub fn learn(head: &Head, states: &[Immediate], has_sessions: bool) -> Option<Self> {
        let word =
            |base: usize, index: usize| memory::word((base + index * 8) as u64).map(|word| word as usize);
        let fits = |layout: &Self| {
            let next = |node: &usize| word(*node, layout.next()).filter(|next| has_sessions && *next != 0);
            let nodes: Vec<_> = std::iter::successors(Some(head.breakpoint.addr()), next).take(64).collect();
            let ends = !has_sessions || nodes.last().and_then(|last| word(*last, layout.next())) == Some(0);
            let has = |state: &Immediate| {
                nodes.iter().any(|node| layout.read(*node, *state, word) == Some(Owner::OnlyUs))
            };
            head.instruction == CALL && ends && states.iter().all(has)
        };
        let instruction = word(head.breakpoint.addr(), 0)?;
        let prologue = on_load::Layout::learn(std::ptr::from_ref(head).addr() as u64);
        let mut fitting =
            (5..12).map(|stride| Self { stride, has_sessions, instruction, prologue }).filter(fits);
        fitting.next().filter(|_| fitting.next().is_none())
    }

    /// The pointer to the next session's breakpoint comes after the pointer to this one's session.
    #[inline(always)]
    fn next(self) -> usize {
        2 + 2 * self.stride
    }

    /// Of one session's breakpoint. A tracer is followed only if both copies lead to it: one of them is in use, so
    /// the VM cannot free it until this scheduler has gone on.
    #[inline(always)]
    fn read(
        self,
        node: usize,
        state: Immediate,
        word: impl Fn(usize, usize) -> Option<usize>,
    ) -> Option<Owner> {
        let [first, second] = [1, 1 + self.stride];
        let flags = [word(node, first)? as u32, word(node, second)? as u32];
        if (flags[0] | flags[1]) & META == 0 {
            return Some(Owner::Others);
        }
        let holder = word(node, first + META_TRACER)?;
        if flags[0] & flags[1] & META == 0 || holder == 0 || holder != word(node, second + META_TRACER)? {
            return Some(Owner::Unsure);
        }
        // A tracer is the cell `[Module | State]`.
        let tracer = word(holder, 0)?;
        let is_ours = tracer & 3 == 1
            && word(tracer - 1, 0)? as u64 == atoms::tracetap_nif().bits()
            && word(tracer - 1, 1)? as u64 == state.bits();
        Some(match (is_ours, flags == [META; 2]) {
            (true, true) => Owner::OnlyUs,
            (true, false) => Owner::UsAndOthers,
            (false, _) => Owner::Others,
        })
    }

    /// A breakpoint on an export entry is never ours.
    ///
    /// # Safety
    /// The VM must be calling for this head's breakpoint, on this thread.
    #[inline(always)]
    pub unsafe fn owner(self, head: &Head) -> Owner {
        // SAFETY: the layout is proven, and the VM would read the same words.
        let word = |base: usize, index| Some(unsafe { (base as *const usize).add(index).read_volatile() });
        let next = |node| if self.has_sessions { word(node, self.next()).unwrap_or(0) } else { 0 };
        let read = |node| self.read(node, atoms::empty_list(), word).unwrap_or(Owner::Others);
        if head.instruction != CALL {
            return Owner::Others;
        }
        let (mut owner, mut node) = (read(head.breakpoint.addr()), next(head.breakpoint.addr()));
        while node != 0 {
            (owner, node) = (owner.max(read(node)).min(Owner::UsAndOthers), next(node));
        }
        owner
    }
}
