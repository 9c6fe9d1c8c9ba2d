//! Arms calls by *meta* tracing, which needs no flag on any process and works beside other tools.
//!
//! Code that is loaded while calls are traced is armed whole, by the VM's `on_load` pattern, since nothing else can
//! see its very first call. The event path then reports each function that fires and should not, and its module is
//! *trimmed*: armed for only what is wanted.

use super::conflicts::Conflicts;
use crate::enif::owned::Owned;
use crate::enif::{Env, Immediate, Term};
use crate::functions::listing::module_size;
use crate::plan::calls::{Calls, Module};
use crate::plan::spec::Spec;
use crate::vm::terms::ToTerm;
use crate::vm::{Mfa, erlang};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_host::{Error, TracerState};

#[derive(Default)]
pub struct MetaTrace {
    /// The plan that is in force.
    pub armed: Calls,
    pub conflicts: Conflicts,
}

impl MetaTrace {
    /// Arms the VM as the plan says, and tells the tracers of any part that cannot be had. The `untrimmed` modules
    /// may have been armed for anything as they were loaded.
    pub fn apply(
        &mut self,
        mut plan: Calls,
        untrimmed: &BTreeSet<Immediate>,
        tracers: &[Arc<TracerState>],
    ) -> Result<(), Error> {
        let gone = self.armed.specs().filter(|(mfa, _)| !plan.has(**mfa)).map(|(mfa, _)| (mfa, 0));
        for (mfa, number) in gone.chain(plan.specs().map(|(mfa, spec)| (mfa, spec.number()))) {
            mfa.find().inspect(|function| function.armed_as.store(number, Relaxed));
        }
        let changes = Owned::make(|env| changes(env, &plan, &self.armed, untrimmed).unwrap_or(env.list([])));
        let taken = if changes.term().is_empty_list() { Vec::new() } else { erlang::arm_calls(&changes)? };
        self.conflicts.report(&taken, &mut plan, tracers);
        self.armed = plan;
        Ok(())
    }
}

/// See `tracetap_vm:plan()`; `None` if nothing is to be done. The `untrimmed` may have been armed as
/// they were loaded, so nothing is taken for granted of them.
fn changes<'e>(
    env: Env<'e>,
    plan: &Calls,
    armed: &Calls,
    untrimmed: &BTreeSet<Immediate>,
) -> Option<Term<'e>> {
    let none = Module::new();
    let modules: BTreeSet<_> = plan.modules.keys().chain(armed.modules.keys()).chain(untrimmed).collect();
    let mut changes = Vec::new();
    for module in modules {
        let [new, old] = [plan, armed].map(|calls| calls.modules.get(module).unwrap_or(&none));
        if new != old || untrimmed.contains(module) {
            changes.extend(module_changes(env, *module, [new, old], untrimmed.contains(module)));
        }
    }
    let is_same = changes.is_empty() && plan.on_load == armed.on_load;
    (!is_same).then(|| {
        env.map([(env.name("calls"), env.list(changes)), (env.name("on_load"), plan.on_load.to_term(env))])
    })
}

/// Each change pauses the VM a little, so a module whose functions are all alike has only one.
fn module_changes<'e>(
    env: Env<'e>,
    module: Immediate,
    [new, old]: [&Module; 2],
    is_untrimmed: bool,
) -> Vec<Term<'e>> {
    let is_whole = module_size(module).is_some_and(|size| new.len() >= size);
    let alike = match new.values().next() {
        None => Some(Spec::Off),
        Some(first) => (is_whole && new.values().all(|spec| spec == first)).then_some(*first),
    };
    if let Some(spec) = alike {
        let all = env.tuple([env.lend(module), env.name("_"), env.name("_")]);
        return vec![env.tuple([all, spec.to_term(env)])];
    }
    let known = new.keys().chain(old.keys());
    let changed: BTreeSet<_> = known.filter(|mfa| is_untrimmed || old.get(mfa) != new.get(mfa)).collect();
    let change = |mfa: &Mfa| env.tuple([mfa.to_term(env), new.get(mfa).unwrap_or(&Spec::Off).to_term(env)]);
    let trim = is_untrimmed.then(|| {
        env.tuple([env.name("only"), env.lend(module), env.list(new.keys().map(|mfa| mfa.to_term(env)))])
    });
    trim.into_iter().chain(changed.into_iter().map(change)).collect()
}

/// See `tracetap_spec:spec()`.
impl ToTerm for Spec {
    fn to_term<'e>(&self, env: Env<'e>) -> Term<'e> {
        match *self {
            Self::Off => env.name("off"),
            Self::Direct => env.name("direct"),
            Self::Public { returns, caller, stack } => {
                let [returns, caller, stack] = [returns, caller, stack].map(|part| env.boolean(part));
                env.tuple([env.unsigned(self.number().into()), returns, caller, stack])
            }
        }
    }
}
