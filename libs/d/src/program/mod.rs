//! A checked program: what the runtime runs and the output shows.
//!
//! Each target and the presenter compile the same script on their own. They agree on the numbers of
//! clauses, aggregations and outputs, so a record carries those numbers and its values alone.

mod buckets;
pub(crate) mod format;
mod tree;

pub(crate) use buckets::Buckets;
pub(crate) use tree::*;

use crate::diagnostic::Span;
use crate::options::Options;
use crate::types::Type;
use crate::{Process, Reads, Source, limits};
use format::Format;

/// A script that has been accepted.
pub struct Program {
    pub(crate) clauses: Vec<Clause>,
    pub(crate) descriptions: Vec<Description>,
    pub(crate) aggregations: Vec<Aggregation>,
    pub(crate) outputs: Vec<Output>,
    /// The `NAME` of each `args.NAME`.
    pub(crate) argument_names: Vec<String>,
    /// Where each `value.NAME` and `value["NAME"]` stands.
    pub(crate) members: Vec<Span>,
    /// The texts that are joined from literals and the probe's name, once for each probe.
    pub(crate) joined: Vec<Vec<Part>>,
    /// It reads `weight`, and so makes its own estimates.
    pub(crate) reads_weight: bool,
    pub(crate) namings: Vec<tracetap_abi::Naming>,
    pub(crate) layout: Layout,
    pub(crate) passes: bool,
    pub(crate) options: Options,
    pub(crate) process: Process,
    pub(crate) sources: Vec<Source>,
}

impl Program {
    /// Every probe description, in order. The runtime knows one by its place here.
    pub fn descriptions(&self) -> impl Iterator<Item = &str> {
        self.descriptions.iter().map(|description| description.text.as_str())
    }

    /// Every aggregation, in order. The runtime and the output know one by its place here.
    pub fn aggregations(&self) -> &[Aggregation] {
        &self.aggregations
    }

    /// The options that the script asks of the tracer, as names and values.
    pub fn tracer_options(&self) -> &[(String, String)] {
        &self.options.for_tracer
    }

    /// The words that it keeps for each task.
    pub fn task_words(&self) -> usize {
        self.layout.task_words
    }

    /// Whether a task can have more than its words, which must be freed when it ends.
    pub fn awaits_task_ends(&self) -> bool {
        self.layout.task_arrays.is_some() || self.layout.speculations.is_some()
    }

    /// The stack that a firing may take beyond any backend's share, since evaluation recurses.
    pub fn extra_stack(&self) -> usize {
        let levels = self.layout.nesting + self.layout.if_nesting;
        levels.saturating_sub(limits::FREE_LEVELS) * limits::STACK_A_LEVEL
    }

    /// Whether it calls `pass()`.
    pub fn passes(&self) -> bool {
        self.passes
    }

    /// What any of its clauses may read.
    pub fn reads(&self) -> Reads {
        self.clauses.iter().map(|clause| clause.reads).fold(Reads::default(), Reads::and)
    }

    /// What it asks tasks to be called.
    pub fn namings(&self) -> &[tracetap_abi::Naming] {
        &self.namings
    }

    /// Whether an event, and not only a timer, can end the program or act on its aggregations. Then it
    /// matters just when each count is made.
    pub(crate) fn needs_counts_in_order(&self) -> bool {
        fn acts(body: &[Action]) -> bool {
            body.iter().any(|action| match &action.kind {
                ActionKind::Exit(_) | ActionKind::Record(..) => true,
                ActionKind::If(_, then, otherwise) => acts(then) || acts(otherwise),
                ActionKind::Speculate(_, rest) => acts(rest),
                _ => false,
            })
        }
        let is_timer = |name: &str| ["BEGIN", "END"].contains(&name) || name.starts_with("tick-");
        let mut of_events =
            self.descriptions.iter().filter(|its| !its.text.rsplit(':').next().is_some_and(is_timer));
        of_events.any(|description| acts(&self.clauses[description.clause].body))
    }

    /// What the `ERROR` clauses read of the event that faulted. Their arguments are their own.
    pub(crate) fn error_reads(&self) -> Reads {
        let of_error = self.descriptions.iter().filter(|description| description.text.ends_with("ERROR"));
        let reads = of_error.map(|description| self.clauses[description.clause].reads);
        Reads { arguments: 0, ..reads.fold(Reads::default(), Reads::and) }
    }
}

pub(crate) struct Description {
    pub text: String,
    pub clause: usize,
}

pub(crate) struct Clause {
    pub predicate: Option<Int>,
    pub body: Vec<Action>,
    /// Where the predicate stands, and then each action, by its number.
    pub spans: Vec<Span>,
    pub reads: Reads,
    /// The places in [`Program::argument_names`] that it reads.
    pub named_arguments: Vec<usize>,
}

/// How much storage of each kind the variables take.
#[derive(Default)]
pub(crate) struct Layout {
    pub globals: usize,
    pub task_words: usize,
    pub local_ints: usize,
    pub local_data: usize,
    /// Arrays, and globals that are no integers.
    pub dynamics: usize,
    /// If there are `self->` arrays, the first of the task's two words about them.
    pub task_arrays: Option<usize>,
    /// If it speculates, the task's word that counts those that it has begun and not ended.
    pub speculations: Option<usize>,
    /// The most levels of expressions inside one another, and of `if` statements.
    pub nesting: usize,
    pub if_nesting: usize,
}

/// An aggregation.
#[derive(Clone)]
pub struct Aggregation {
    /// Its name, with the `@`.
    pub name: String,
    pub function: Function,
    /// How each key was first written.
    pub key_names: Vec<String>,
    pub(crate) key_types: Vec<Type>,
    pub(crate) buckets: Option<Buckets>,
}

impl Aggregation {
    /// For a histogram, the greatest value of each bucket but the last.
    pub fn bounds(&self) -> Option<Vec<i64>> {
        let buckets = self.buckets.as_ref()?;
        Some((0..buckets.count()).filter_map(|bucket| buckets.range(bucket).1).collect())
    }
}

/// An aggregating function. The value that a histogram aggregates is the number of a bucket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    Count,
    Sum,
    Min,
    Max,
    Avg,
    Stddev,
    Quantize,
    Lquantize,
    Llquantize,
    Percentiles,
}

impl Function {
    /// In the order of the variants.
    pub(crate) const NAMES: [(&str, Self); 10] = [
        ("count", Self::Count),
        ("sum", Self::Sum),
        ("min", Self::Min),
        ("max", Self::Max),
        ("avg", Self::Avg),
        ("stddev", Self::Stddev),
        ("quantize", Self::Quantize),
        ("lquantize", Self::Lquantize),
        ("llquantize", Self::Llquantize),
        ("percentiles", Self::Percentiles),
    ];

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::NAMES.iter().find(|(known, _)| *known == name).map(|(_, function)| *function)
    }

    pub(crate) fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }
}

/// What the presenter does for an action, with the values that the action recorded.
pub(crate) enum Output {
    Printf(Format, Vec<Type>),
    Trace(Type),
    Printa(Option<Format>, Vec<usize>),
    Trunc(usize),
    Clear(usize),
    Normalize(usize),
    SetOption(String, String),
}
