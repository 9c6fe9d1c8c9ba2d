//! What one function's calls must be tested for, and what must be taken of each, for all of its tracers together.

use crate::enif::Immediate;
use crate::event::stacks::STACKS;
use crate::filter::{Clause, Filter};
use crate::functions::shapes::{ARGS, tracer_mode};
use crate::functions::{Function, Mode};
use crate::vm::Mfa;
use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_abi::raw::{TT_READS_CALLER, TT_READS_STACK, tt_test};
use tracetap_host::{Demand, TracerState};

/// Which calls some tracer wants.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Condition {
    Always,
    Clause(Arc<Clause>),
    /// A backend's test of an argument: the arity, its place, the divisor, and the range.
    Test([i64; 5]),
}

impl Condition {
    /// The part of a backend's test that is worth the VM's making. A match spec that fails costs as much
    /// as an event that the backend turns down, so that is only where it spares a caller or a stack.
    pub fn of(demand: &Demand, mfa: Mfa) -> Self {
        let costly = TT_READS_CALLER | if STACKS.depth.load(Relaxed) > 0 { TT_READS_STACK } else { 0 };
        let is_of_call =
            |test: &tt_test| test.argument == ARGS && (0..mfa.arity as i32).contains(&test.element);
        match demand.test.filter(is_of_call).filter(|_| demand.reads & costly != 0) {
            Some(test) => {
                Self::Test([mfa.arity.into(), test.element.into(), test.divisor, test.first, test.last])
            }
            None => Self::Always,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum StackNeed {
    #[default]
    None,
    Sampled,
    Always,
}

/// With no conditions, the function is not armed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Spec {
    pub entries: BTreeSet<Condition>,
    pub returns: BTreeSet<Condition>,
    /// The tasks that have too many returns pending.
    pub withheld: BTreeSet<Immediate>,
    pub caller: bool,
    pub stacks: StackNeed,
}

impl Spec {
    /// For a function that is known. `samplers` are the tracers whose stacks can be taken as they fall due.
    pub fn of(function: &Function, tracers: &[Arc<TracerState>], samplers: &[&Arc<TracerState>]) -> Self {
        let mut spec = Self::default();
        for tracer in tracers {
            let is_fired = |demand: &Demand| !(demand.only_counts && function.counted.load(Relaxed));
            let demands = || function.entries().filter_map(|probe| tracer.demand(probe)).filter(is_fired);
            let has_returns = function.ends().any(|probe| tracer.demand(probe).is_some());
            if has_returns {
                spec.want(Mode::Returns, tracer, Some(function.mfa), Condition::Always);
            }
            for demand in demands() {
                spec.want(Mode::Entries, tracer, Some(function.mfa), Condition::of(&demand, function.mfa));
                spec.read(
                    demand.reads,
                    demand.skips && samplers.iter().any(|sampler| Arc::ptr_eq(sampler, tracer)),
                );
            }
        }
        spec.require(function.tap.map_or(Mode::Off, |tap| (tap.wanted)()));
        spec
    }

    /// For whatever code is loaded next: all that any tracer may want of it.
    pub fn on_load(tracers: &[Arc<TracerState>]) -> Self {
        let mut spec = Self::default();
        for tracer in tracers.iter().filter(|tracer| tracer_mode(tracer) != Mode::Off) {
            spec.want(tracer_mode(tracer), tracer, None, Condition::Always);
            spec.read(tracer.may_read(), false);
        }
        spec
    }

    fn conditions(&mut self, mode: Mode) -> Option<&mut BTreeSet<Condition>> {
        match mode {
            Mode::Off => None,
            Mode::Entries => Some(&mut self.entries),
            Mode::Returns => Some(&mut self.returns),
        }
    }

    fn want(&mut self, mode: Mode, tracer: &TracerState, mfa: Option<Mfa>, otherwise: Condition) {
        let Some(conditions) = self.conditions(mode) else { return };
        match Filter::clauses(tracer, mfa) {
            Some(clauses) => conditions.extend(clauses.cloned().map(Condition::Clause)),
            None => conditions.extend([otherwise]),
        }
    }

    /// The host itself wants this much of every call.
    pub fn require(&mut self, mode: Mode) {
        self.conditions(mode).map(|conditions| conditions.insert(Condition::Always));
    }

    fn read(&mut self, reads: u32, is_sampled: bool) {
        self.caller |= reads & TT_READS_CALLER != 0;
        if reads & TT_READS_STACK != 0 && STACKS.depth.load(Relaxed) > 0 {
            self.stacks = self.stacks.max(if is_sampled { StackNeed::Sampled } else { StackNeed::Always });
        }
    }

    pub fn mode(&self) -> Mode {
        match (self.entries.is_empty(), self.returns.is_empty()) {
            (_, false) => Mode::Returns,
            (false, true) => Mode::Entries,
            (true, true) => Mode::Off,
        }
    }

    /// Whether it costs more than no match spec at all, and more than a verdict on the return.
    pub fn is_costly(&self) -> bool {
        let mut conditions = self.entries.iter().chain(&self.returns);
        self.caller
            || self.stacks != StackNeed::None
            || conditions.any(|condition| *condition != Condition::Always)
    }

    /// By this the event path knows a call that was armed with another.
    pub fn number(&self) -> u32 {
        let shape = (&self.entries, &self.returns, self.caller, self.stacks);
        BuildHasherDefault::<DefaultHasher>::new().hash_one(shape) as u32
    }
}
