//! Arms calls by *meta* tracing, which needs no flag on any process and works beside other tools.
//!
//! Code that is loaded while calls are traced is armed whole, by the VM's `on_load` pattern, since nothing else can
//! see its very first call. The event path then reports each function that fires and should not, and its module is
//! *trimmed*: armed for only what is wanted.

use super::{CallMechanism, conflicts};
use crate::enif::owned::Owned;
use crate::enif::{Env, Immediate, Term};
use crate::event::spec_result::HAS_SPEC_RESULTS;
use crate::event::stacks::{self, STACKS};
use crate::functions::Mode;
use crate::functions::listing::module_size;
use crate::plan::calls::{Calls, Module, is_hook};
use crate::plan::spec::{Condition, Spec, StackNeed};
use crate::vm::terms::ToTerm;
use crate::vm::{Mfa, erlang};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_host::{Error, TracerState};

#[derive(Default)]
pub struct MetaTrace {
    armed: Calls,
}

impl CallMechanism for MetaTrace {
    fn apply(
        &mut self,
        mut plan: Calls,
        untrimmed: &BTreeSet<Immediate>,
        tracers: &[Arc<TracerState>],
    ) -> Result<(), Error> {
        let gone = self.armed.specs().filter(|(mfa, _)| !plan.has(**mfa)).map(|(mfa, _)| (mfa, 0));
        for (mfa, number) in gone.chain(plan.specs().map(|(mfa, spec)| (mfa, spec.number()))) {
            mfa.find().inspect(|function| function.armed_as.store(number, Relaxed));
        }
        stacks::arm(&plan.samplers);
        // A function that was armed on load may keep its match spec until all calls are disarmed.
        let (has_results, has_on_load) = (plan.has_spec_results(), plan.on_load.mode() != Mode::Off);
        HAS_SPEC_RESULTS.fetch_or(has_results, Relaxed);
        let changes = Owned::make(|env| changes(env, &plan, &self.armed, untrimmed).unwrap_or(env.list([])));
        if !changes.term().is_empty_list() {
            conflicts::report(&erlang::arm_calls(&changes)?, &mut plan, tracers);
        }
        HAS_SPEC_RESULTS.fetch_and(has_on_load || has_results, Relaxed);
        self.armed = plan;
        Ok(())
    }

    fn armed(&mut self) -> &mut Calls {
        &mut self.armed
    }

    fn newly_loaded(&mut self) -> Result<Vec<Immediate>, Error> {
        erlang::armed_on_load()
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

/// Each change pauses the VM a little, so a module whose functions are all alike has only one, but for
/// its hooks.
fn module_changes<'e>(
    env: Env<'e>,
    module: Immediate,
    [new, old]: [&Module; 2],
    is_untrimmed: bool,
) -> Vec<Term<'e>> {
    let change = |mfa: &Mfa| {
        let channel = env.name(if is_hook(*mfa) { "hook" } else { "call" });
        env.tuple([channel, mfa.to_term(env), new.get(mfa).unwrap_or(&Spec::default()).to_term(env)])
    };
    let known = || new.keys().chain(old.keys());
    let changed: BTreeSet<_> = known().filter(|mfa| is_untrimmed || old.get(mfa) != new.get(mfa)).collect();
    let hooks: BTreeSet<_> = known().filter(|mfa| is_hook(**mfa)).collect();
    let mut specs = new.iter().filter(|(mfa, _)| !hooks.contains(mfa)).map(|(_, spec)| spec).peekable();
    let is_whole = module_size(module).is_some_and(|size| new.len() >= size);
    let alike = match specs.peek().copied() {
        None => Some(Spec::default()),
        Some(first) => (is_whole && specs.all(|spec| spec == first)).then(|| first.clone()),
    };
    if let Some(spec) = alike.filter(|_| hooks.is_empty() || changed.len() > hooks.len()) {
        let all = env.tuple([env.lend(module), env.name("_"), env.name("_")]);
        let whole = env.tuple([env.name("call"), all, spec.to_term(env)]);
        return [whole].into_iter().chain(hooks.into_iter().map(change)).collect();
    }
    let trim = is_untrimmed.then(|| {
        env.tuple([env.name("only"), env.lend(module), env.list(new.keys().map(|mfa| mfa.to_term(env)))])
    });
    trim.into_iter().chain(changed.into_iter().map(change)).collect()
}

impl ToTerm for Condition {
    fn to_term<'e>(&self, env: Env<'e>) -> Term<'e> {
        match self {
            Self::Always => env.name("always"),
            Self::Clause(clause) => env.tuple([env.unsigned(clause.number), env.binary(&clause.condition)]),
            Self::Test(test) => env.tuple(test.map(|number| env.integer(number))),
        }
    }
}

/// See `tracetap_spec:spec()`.
impl ToTerm for Spec {
    fn to_term<'e>(&self, env: Env<'e>) -> Term<'e> {
        if self.mode() == Mode::Off {
            return env.name("off");
        }
        let conditions =
            |all: &BTreeSet<Condition>| env.list(all.iter().map(|condition| condition.to_term(env)));
        let stacks = match self.stacks {
            StackNeed::None => env.name("none"),
            StackNeed::Sampled => STACKS.due.to_term(env),
            StackNeed::Always => env.name("always"),
        };
        env.map([
            (env.name("number"), env.unsigned(self.number().into())),
            (env.name("entries"), conditions(&self.entries)),
            (env.name("returns"), conditions(&self.returns)),
            (env.name("withheld"), env.list(self.withheld.iter().map(|task| env.lend(*task)))),
            (env.name("caller"), env.boolean(self.caller)),
            (env.name("stacks"), stacks),
        ])
    }
}
