//! What the public route can do without harm, and what a tracer must be told that it cannot.

use super::conflicts;
use crate::enif::Immediate;
use crate::event::stacks::SPEC_DEPTH;
use crate::functions::{Function, tail_calls};
use crate::vm::erlang;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_abi::raw::{TT_READS_CALLER, TT_READS_STACK};
use tracetap_host::{Error, Probe, TracerState};

#[derive(Default)]
pub struct Public {
    /// The name and arity of each function whose returns can be traced, by its module.
    safe: BTreeMap<Immediate, BTreeSet<(Immediate, u64)>>,
}

fn safe_functions(module: Immediate) -> Result<BTreeSet<(Immediate, u64)>, Error> {
    let Some((code, returning, atoms)) = erlang::read_code(module)? else { return Ok(BTreeSet::new()) };
    let functions = tail_calls::safe_functions(&code.0, &returning.into_iter().collect()).into_iter();
    Ok(functions
        .filter_map(|(name, arity)| Some((*atoms.get((name as usize).checked_sub(1)?)?, arity)))
        .collect())
}

impl Public {
    /// Reads the code of the modules whose returns are wanted. The `reloaded` may have changed.
    pub fn read(
        &mut self,
        functions: &[&'static Function],
        reloaded: &BTreeSet<Immediate>,
    ) -> Result<(), Error> {
        self.safe.retain(|module, _| !reloaded.contains(module));
        for function in functions.iter().filter(|function| function.ends().any(Probe::is_wanted)) {
            if let Entry::Vacant(unread) = self.safe.entry(function.mfa.module) {
                unread.insert(safe_functions(function.mfa.module)?);
            }
        }
        Ok(())
    }

    pub fn is_safe(&self, function: &Function) -> bool {
        let is_native =
            function.native.get().is_some() && !function.frame.name().starts_with("erlang:apply/");
        let name = (function.mfa.name, function.mfa.arity.into());
        is_native || self.safe.get(&function.mfa.module).is_some_and(|safe| safe.contains(&name))
    }

    /// The `TT_READS_` flags of what a match spec can take.
    pub fn can_read(tracers: &[Arc<TracerState>]) -> Result<u32, Error> {
        if tracers.iter().any(|tracer| tracer.may_read() & TT_READS_STACK != 0) {
            SPEC_DEPTH.store(erlang::stack_depth()?, Relaxed);
        }
        Ok(TT_READS_CALLER | if SPEC_DEPTH.load(Relaxed) > 0 { TT_READS_STACK } else { 0 })
    }

    pub fn warn(&self, tracer: &TracerState, functions: &[&'static Function]) {
        let wants_end = |function: &&&Function| function.ends().any(|probe| tracer.demand(probe).is_some());
        let given_up: Vec<_> =
            functions.iter().filter(wants_end).filter(|its| !self.is_safe(its)).copied().collect();
        if !given_up.is_empty() {
            tracer.warn(&format!(
                "the returns of {} are given up: on the public route they could grow a stack for ever, or get a \
                 process killed by a purge. Each may end in a tail call, or has no file that is the loaded code",
                conflicts::names(&given_up)
            ));
        }
        let reads_stack = |probe| tracer.demand(probe).is_some_and(|its| its.reads & TT_READS_STACK != 0);
        if SPEC_DEPTH.load(Relaxed) == 0 && functions.iter().flat_map(|its| its.entries()).any(reads_stack) {
            tracer.warn(
                "on OTP 25 the public route has no stacks, so each is cut after its first frame; use caller",
            );
        }
    }
}
