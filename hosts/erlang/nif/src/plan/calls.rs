//! The functions that are to be meta traced, and the changes that take the VM from one such plan to the next.

use super::spec::Spec;
use crate::call_probes::SHAPES;
use crate::enif::{Env, Immediate, Term};
use crate::event::hooks::Hook;
use crate::event::stacks::{DEPTH, MOST_SAMPLERS};
use crate::filter::Filter;
use crate::filter::tasks::Root;
use crate::functions::{Function, Mfa, Mode};
use crate::host;
use crate::probes::{self, TAPS};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use tracetap_abi::raw::TT_READS_STACK;
use tracetap_core::host::{Live, Watch, lock};

/// How many functions each module has, where that is known.
static SIZES: Mutex<BTreeMap<Immediate, Option<usize>>> = Mutex::new(BTreeMap::new());

pub fn learn_size(module: Immediate, functions: Option<usize>) {
    lock(&SIZES).insert(module, functions);
}

type Module = BTreeMap<Mfa, Spec>;

#[derive(Default)]
pub struct Calls {
    modules: BTreeMap<Immediate, Module>,
    pub on_load: Spec,
    /// The samplers whose stacks are taken only as they fall due.
    pub samplers: Vec<Watch>,
    /// New code is to be found and trimmed as soon as it is loaded, and not when it first fires.
    pub watches_loads: bool,
}

/// A way to the skips of a tracer that samples stacks.
fn sampler(tracer: &Arc<Live>, functions: &[&'static Function]) -> Option<Watch> {
    let samples =
        |probe: &&_| tracer.demand(probe).is_some_and(|its| its.skips && its.reads & TT_READS_STACK != 0);
    let probes = functions.iter().flat_map(|function| function.entries());
    probes.filter(samples).min_by_key(|probe| probe.id()).map(|probe| Watch::new(tracer, probe))
}

/// Arming a function takes every scheduler's attention, so no hook is armed that is not needed.
fn hooks(
    tracers: &[Arc<Live>],
    functions: &[&'static Function],
    on_load: &Spec,
    is_gated: bool,
) -> BTreeSet<Hook> {
    let counts = functions.iter().any(|function| function.counted.load(Relaxed));
    let has_returns =
        on_load.mode() == Mode::Returns || TAPS.iter().any(|tap| (tap.wanted)() == Mode::Returns);
    let mut shapes = tracers.iter().flat_map(|tracer| tracer.descriptions()).flat_map(|its| SHAPES.of(its));
    let wants_nifs = shapes.any(|shape| shape.name.starts_with("nif-"));
    let needs = [
        (Hook::Halt, true),
        (Hook::Shutdown, true),
        (Hook::Hibernate, has_returns),
        (Hook::Forewarning, counts),
        (Hook::Load, counts || is_gated || wants_nifs || on_load.is_dear()),
        (Hook::Register, host::was_started()),
        (Hook::Trace, probes::shares_match_specs()),
    ];
    let roots = tracers.iter().filter_map(|tracer| Filter::selection(tracer)).flat_map(|tasks| tasks.roots());
    let watchers =
        roots.map(|root| if matches!(root, Root::Name(_)) { Hook::Register } else { Hook::ApplicationStart });
    needs
        .into_iter()
        .filter(|(_, is_needed)| *is_needed && !tracers.is_empty())
        .map(|(hook, _)| hook)
        .chain(watchers)
        .collect()
}

impl Calls {
    /// `functions` are all that may be wanted.
    pub fn plan(
        tracers: &[Arc<Live>],
        functions: &[&'static Function],
        withheld: &BTreeMap<Mfa, BTreeSet<Immediate>>,
        is_gated: bool,
    ) -> Self {
        let mut on_load = Spec::on_load(tracers);
        // These are part of the VM, and are never loaded again.
        let loadable =
            TAPS.iter().filter(|tap| !["erlang", "erts_internal", "prim_file"].contains(&tap.module));
        loadable.for_each(|tap| on_load.insist((tap.wanted)()));
        let with_stacks = tracers
            .iter()
            .filter(|tracer| tracer.may_read() & TT_READS_STACK != 0 && DEPTH.load(Relaxed) > 0);
        let samplers = with_stacks.filter_map(|tracer| Some((tracer, sampler(tracer, functions)?)));
        let (sampling, samplers): (Vec<_>, Vec<_>) = samplers.take(MOST_SAMPLERS).unzip();
        let hooks = hooks(tracers, functions, &on_load, is_gated);
        let mut modules = BTreeMap::<_, Module>::new();
        for function in functions {
            let mut spec = Spec::of(function, tracers, &sampling);
            if let Some(hook) = function.hook.filter(|hook| hooks.contains(hook)) {
                spec.insist(hook.mode());
            }
            function.spec.store(spec.number(), Relaxed);
            if spec.mode() != Mode::Off {
                spec.withheld = withheld.get(&function.mfa).cloned().unwrap_or_default();
                modules.entry(function.mfa.module).or_default().insert(function.mfa, spec);
            }
        }
        Self { modules, on_load, samplers, watches_loads: hooks.contains(&Hook::Load) }
    }

    pub fn is_empty(&self) -> bool {
        self.modules.is_empty()
    }

    /// Forgets how a function is armed, so that it is armed again.
    pub fn doubt(&mut self, mfa: Mfa) {
        if let Some(module) = self.modules.get_mut(&mfa.module) {
            module.insert(mfa, Spec::default());
        }
    }

    fn specs(&self) -> impl Iterator<Item = (&Mfa, &Spec)> {
        self.modules.values().flatten()
    }

    /// Whether a match spec, of any function but a hook, may say something of a call.
    pub fn has_messages(&self) -> bool {
        let has_message = |spec: &Spec| spec.mode() == Mode::Returns || spec.is_dear();
        has_message(&self.on_load) || self.specs().any(|(mfa, spec)| has_message(spec) && !is_hook(*mfa))
    }

    /// See `tracetap_vm:plan()`; `None` if nothing is to be done. The `suspects` may have been armed as
    /// they were loaded, so nothing is taken for granted of them.
    pub fn changes<'e>(
        &self,
        env: Env<'e>,
        armed: &Self,
        suspects: &BTreeSet<Immediate>,
    ) -> Option<Term<'e>> {
        let none = Module::new();
        let modules: BTreeSet<_> = self.modules.keys().chain(armed.modules.keys()).chain(suspects).collect();
        let mut changes = Vec::new();
        for module in modules {
            let [new, old] = [self, armed].map(|calls| calls.modules.get(module).unwrap_or(&none));
            if new != old || suspects.contains(module) {
                changes.extend(module_changes(env, *module, [new, old], suspects.contains(module)));
            }
        }
        let is_same = changes.is_empty() && self.on_load == armed.on_load;
        (!is_same).then(|| {
            env.map([
                (env.name("calls"), env.list(changes)),
                (env.name("on_load"), self.on_load.to_term(env)),
            ])
        })
    }
}

fn is_hook(mfa: Mfa) -> bool {
    mfa.find().is_some_and(|function| function.hook.is_some())
}

/// Each change pauses the VM a little, so a module whose functions are all alike has only one, but for
/// its hooks.
fn module_changes<'e>(
    env: Env<'e>,
    module: Immediate,
    [new, old]: [&Module; 2],
    is_suspect: bool,
) -> Vec<Term<'e>> {
    let change = |mfa: &Mfa| {
        let channel = env.name(if is_hook(*mfa) { "hook" } else { "call" });
        env.tuple([channel, mfa.to_term(env), new.get(mfa).unwrap_or(&Spec::default()).to_term(env)])
    };
    let known = || new.keys().chain(old.keys());
    let changed: BTreeSet<_> = known().filter(|mfa| is_suspect || old.get(mfa) != new.get(mfa)).collect();
    let hooks: BTreeSet<_> = known().filter(|mfa| is_hook(**mfa)).collect();
    let mut specs = new.iter().filter(|(mfa, _)| !hooks.contains(mfa)).map(|(_, spec)| spec).peekable();
    let is_whole = lock(&SIZES).get(&module).copied().flatten().is_some_and(|size| new.len() >= size);
    let alike = match specs.peek().copied() {
        None => Some(Spec::default()),
        Some(first) => (is_whole && specs.all(|spec| spec == first)).then(|| first.clone()),
    };
    if let Some(spec) = alike.filter(|_| hooks.is_empty() || changed.len() > hooks.len()) {
        let all = env.tuple([env.lend(module), env.name("_"), env.name("_")]);
        let whole = env.tuple([env.name("call"), all, spec.to_term(env)]);
        return [whole].into_iter().chain(hooks.into_iter().map(change)).collect();
    }
    let trim = is_suspect.then(|| {
        env.tuple([env.name("only"), env.lend(module), env.list(new.keys().map(|mfa| mfa.to_term(env)))])
    });
    trim.into_iter().chain(changed.into_iter().map(change)).collect()
}
