//! A tracer's `tasks=` and `match=`.
//!
//! A function has one match spec for all of its tracers. So each user's clause becomes a condition
//! with a number, and the spec's message says which of them a call has met.

mod pids;
pub mod tasks;

use crate::call_probes::SHAPES;
use crate::enif::{Immediate, Term};
use crate::functions::Mfa;
use crate::server;
use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tasks::Selection;
use tracetap_abi::Role;
use tracetap_core::Error;
use tracetap_core::host::{self, Filtering, Live};

pub struct Filter {
    pub tasks: Option<Arc<Selection>>,
    clauses: Option<Vec<Arc<Clause>>>,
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
    pub fn new(asked: Filtering) -> Result<Self, Error> {
        let has_calls =
            asked.probes.iter().any(|its| SHAPES.of(its).any(|shape| shape.role != Role::Instant));
        if asked.match_spec.is_some() && !has_calls {
            return Err(
                "match= tests a call's arguments, and the tracer has no function-entry or return probe"
                    .into(),
            );
        }
        let waits = asked.waits || crate::host::was_started();
        Ok(Self {
            tasks: asked.tasks.map(|text| Selection::new(text, waits).map(Arc::new)).transpose()?,
            clauses: asked.match_spec.map(compile).transpose()?,
        })
    }

    #[inline]
    pub fn of(filter: &dyn host::Filter) -> Option<&Self> {
        (filter as &dyn Any).downcast_ref()
    }

    pub fn selection(tracer: &Live) -> Option<&Arc<Selection>> {
        Self::of(tracer.filter.as_deref()?)?.tasks.as_ref()
    }

    /// The clauses of a tracer's `match=` that are for a function, or for any. `None` if it has no `match=`.
    pub fn clauses(tracer: &Live, mfa: Option<Mfa>) -> Option<impl Iterator<Item = &Arc<Clause>>> {
        let clauses = Self::of(tracer.filter.as_deref()?)?.clauses.as_ref()?;
        Some(clauses.iter().filter(move |clause| mfa.is_none_or(|mfa| clause.is_for(mfa))))
    }

    /// Whether a call that has met these conditions is one of the tracer's.
    pub fn matches(&self, mfa: Mfa, mut met: impl Iterator<Item = u64>) -> bool {
        let Some(clauses) = &self.clauses else { return true };
        met.any(|number| clauses.iter().any(|clause| clause.number == number && clause.is_for(mfa)))
    }
}

impl host::Filter for Filter {
    #[inline]
    fn admits(&self, task: u64) -> bool {
        self.tasks.as_ref().is_none_or(|tasks| tasks.has(task))
    }

    fn warnings(&self) -> Vec<String> {
        self.tasks.as_ref().map(|tasks| tasks.warnings()).unwrap_or_default()
    }
}

fn compile(text: &str) -> Result<Vec<Arc<Clause>>, Error> {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let answer = server::apply("tracetap_match", "compile", |env| env.list([env.text(text)]))?;
    let clause = |[module, name, condition]: [Term; 3]| {
        let scope =
            [module, name].map(|atom| Some(atom.promised_immediate()).filter(|it| *it != atom.env.atom("_")));
        Some(Arc::new(Clause {
            number: NEXT.fetch_add(1, Relaxed),
            scope,
            condition: condition.as_bytes()?.into(),
        }))
    };
    Ok(server::outcome(&answer, "match=")?.list().filter_map(Term::as_tuple).filter_map(clause).collect())
}
