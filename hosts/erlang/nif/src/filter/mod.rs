//! A tracer's `tasks=` and `match=`.
//!
//! A function has one match spec for all of its tracers. So each user's clause becomes a condition
//! with a number, and the spec's message says which of them a call has met. A few
//! [guards](guard) are left out of that, and tested afterwards.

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
    /// Each with what is left to test of it.
    clauses: Option<Vec<(Arc<Clause>, Guards)>>,
    /// How many times that could not be tested.
    untested: AtomicU64,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Clause {
    pub number: u64,
    /// The module that it is for, and the name, if it is not for all.
    scope: [Option<Immediate>; 2],
    /// What `tracetap_match` has made of it, in the external format.
    pub condition: Vec<u8>,
}

impl Clause {
    fn is_for(&self, mfa: Mfa) -> bool {
        self.scope.iter().zip([mfa.module, mfa.name]).all(|(scope, its)| scope.is_none_or(|only| only == its))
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

    /// The clauses of a tracer's `match=` that are for a function, or for any. `None` if it has no `match=`.
    pub fn clauses(tracer: &TracerState, mfa: Option<Mfa>) -> Option<impl Iterator<Item = &Arc<Clause>>> {
        let clauses = Self::of(tracer.filter.as_deref()?)?.clauses.as_ref()?;
        Some(
            clauses
                .iter()
                .map(|(clause, _)| clause)
                .filter(move |clause| mfa.is_none_or(|mfa| clause.is_for(mfa))),
        )
    }

    /// Whether a call that has met these conditions is one of the tracer's.
    pub fn matches<'e>(
        &self,
        mfa: Mfa,
        met: impl Iterator<Item = u64>,
        caller: Term<'e>,
        arguments: Term<'e>,
    ) -> bool {
        let Some(clauses) = &self.clauses else { return true };
        let mut is_untested = false;
        for number in met {
            let found = clauses.iter().find(|(clause, _)| clause.number == number && clause.is_for(mfa));
            match found.map(
                |(_, guards)| if guards.is_empty() { Some(true) } else { guards.hold(caller, arguments) },
            ) {
                Some(Some(true)) => return true,
                Some(None) => is_untested = true,
                _ => {}
            }
        }
        if is_untested {
            self.untested.fetch_add(1, Relaxed);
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

fn compile(text: &str) -> Result<Vec<(Arc<Clause>, Guards)>, Error> {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let clause = |(module, name, condition, guards): erlang::Clause| {
        let scope = [module, name].map(|atom| Some(atom).filter(|atom| atom.to_text() != "_"));
        let clause = Clause { number: NEXT.fetch_add(1, Relaxed), scope, condition: condition.0 };
        Ok((Arc::new(clause), Guards::compile(guards.term())?))
    };
    erlang::compile_match(text)?.map_err(|why| format!("match=: {why}"))?.into_iter().map(clause).collect()
}
