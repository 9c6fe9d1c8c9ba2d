//! A tracer's `tasks=` and `match=`. Both are tested here, on each event, where what they cost is seen.

mod guard;
pub mod tasks;

use crate::enif::{Immediate, Term};
use crate::functions::shapes::SHAPES;
use crate::vm::{self, Mfa, erlang};
use guard::Guards;
use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use tasks::Selection;
use tracetap_abi::Role;
use tracetap_host::text::counted;
use tracetap_host::{self as host, Error, FilterRequest, TracerState};

pub struct Filter {
    pub tasks: Option<Arc<Selection>>,
    /// The first that a call matches says whether it fires.
    clauses: Option<Vec<Clause>>,
    /// How many times those could not be tested.
    untested: AtomicU64,
}

struct Clause {
    /// The module that it is for, and the name, if it is not for all.
    scope: [Option<Immediate>; 2],
    arity: Option<u32>,
    guards: Guards,
    fires: bool,
}

impl Clause {
    #[inline]
    fn is_for(&self, mfa: Mfa) -> bool {
        let has = |(scope, its): (&Option<_>, _)| scope.is_none_or(|only| only == its);
        self.arity.is_none_or(|arity| arity == mfa.arity)
            && self.scope.iter().zip([mfa.module, mfa.name]).all(has)
    }
}

impl Filter {
    pub fn new(asked: FilterRequest) -> Result<Self, Error> {
        let has_calls =
            asked.probes.iter().any(|its| SHAPES.of(its).any(|shape| shape.role != Role::Instant));
        if asked.match_spec.is_some() && !has_calls {
            return Err(
                "match= tests a call's arguments, and the tracer has no function-entry or return probe"
                    .into(),
            );
        }
        let waits = asked.waits || vm::was_started();
        Ok(Self {
            tasks: asked.tasks.map(|text| Selection::new(text, waits).map(Arc::new)).transpose()?,
            clauses: asked.match_spec.map(compile).transpose()?,
            untested: 0.into(),
        })
    }

    #[inline]
    pub fn of(filter: &dyn host::Filter) -> Option<&Self> {
        (filter as &dyn Any).downcast_ref()
    }

    pub fn selection(tracer: &TracerState) -> Option<&Arc<Selection>> {
        Self::of(tracer.filter.as_deref()?)?.tasks.as_ref()
    }

    pub fn has_match(tracer: &TracerState) -> bool {
        tracer.filter.as_deref().and_then(Self::of).is_some_and(|filter| filter.clauses.is_some())
    }

    /// Whether a call is one of the tracer's.
    #[inline]
    pub fn matches<'e>(&self, mfa: Mfa, caller: Term<'e>, arguments: Term<'e>) -> bool {
        let Some(clauses) = &self.clauses else { return true };
        for clause in clauses.iter().filter(|clause| clause.is_for(mfa)) {
            match clause.guards.hold(caller, arguments) {
                Some(true) => return clause.fires,
                Some(false) => {}
                None => {
                    self.untested.fetch_add(1, Relaxed);
                    break;
                }
            }
        }
        false
    }
}

impl host::Filter for Filter {
    #[inline]
    fn admits(&self, task: u64) -> bool {
        self.tasks.as_ref().is_none_or(|tasks| tasks.has(task))
    }

    fn warnings(&self) -> Vec<String> {
        let untested = Some(self.untested.load(Relaxed)).filter(|count| *count > 0).map(|count| {
            format!(
                "match= left out {} with terms too large to compare or compute with",
                counted(count, "call")
            )
        });
        self.tasks.iter().flat_map(|tasks| tasks.warnings()).chain(untested).collect()
    }
}

fn compile(text: &str) -> Result<Vec<Clause>, Error> {
    let clause = |(module, name, arity, guards, fires): erlang::Clause| {
        let scope = [module, name].map(|atom| Some(atom).filter(|atom| atom.to_text() != "_"));
        Ok(Clause { scope, arity, guards: Guards::compile(guards.term())?, fires })
    };
    erlang::compile_match(text)?.map_err(|why| format!("match=: {why}"))?.into_iter().map(clause).collect()
}
