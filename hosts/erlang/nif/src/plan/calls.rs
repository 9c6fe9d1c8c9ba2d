//! The functions whose calls are to fire.

use super::spec::Spec;
use crate::enif::Immediate;
use crate::event::stacks::{MAX_SAMPLERS, STACKS};
use crate::filter::Filter;
use crate::filter::tasks::Root;
use crate::functions::hooks::Hook;
use crate::functions::shapes::SHAPES;
use crate::functions::{Function, Mode};
use crate::probes::{self, TAPS};
use crate::vm::{self, Mfa};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_abi::raw::TT_READS_STACK;
use tracetap_host::{SkipHandle, TracerState};

pub type Module = BTreeMap<Mfa, Spec>;

#[derive(Default)]
pub struct Calls {
    pub modules: BTreeMap<Immediate, Module>,
    pub on_load: Spec,
    /// The samplers whose stacks are taken only as they fall due.
    pub samplers: Vec<SkipHandle>,
    /// New code is to be found and trimmed as soon as it is loaded, and not when it first fires.
    pub watches_loads: bool,
}

/// A way to the skips of a tracer that samples stacks.
fn sampler(tracer: &Arc<TracerState>, functions: &[&'static Function]) -> Option<SkipHandle> {
    let samples =
        |probe: &&_| tracer.demand(probe).is_some_and(|its| its.skips && its.reads & TT_READS_STACK != 0);
    let probes = functions.iter().flat_map(|function| function.entries());
    probes.filter(samples).min_by_key(|probe| probe.id()).map(|probe| SkipHandle::new(tracer, probe))
}

/// Arming a function takes every scheduler's attention, so no hook is armed that is not needed.
fn hooks(
    tracers: &[Arc<TracerState>],
    functions: &[&'static Function],
    on_load: &Spec,
    has_prefilter: bool,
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
        (Hook::BeforeReplace, counts),
        (Hook::Load, counts || has_prefilter || wants_nifs || on_load.is_costly()),
        (Hook::Register, vm::was_started()),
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
        tracers: &[Arc<TracerState>],
        functions: &[&'static Function],
        withheld: &BTreeMap<Mfa, BTreeSet<Immediate>>,
        has_prefilter: bool,
    ) -> Self {
        let mut on_load = Spec::on_load(tracers);
        // These are part of the VM, and are never loaded again.
        let loadable =
            TAPS.iter().filter(|tap| !["erlang", "erts_internal", "prim_file"].contains(&tap.module));
        loadable.for_each(|tap| on_load.require((tap.wanted)()));
        let with_stacks = tracers
            .iter()
            .filter(|tracer| tracer.may_read() & TT_READS_STACK != 0 && STACKS.depth.load(Relaxed) > 0);
        let samplers = with_stacks.filter_map(|tracer| Some((tracer, sampler(tracer, functions)?)));
        let (sampling, samplers): (Vec<_>, Vec<_>) = samplers.take(MAX_SAMPLERS).unzip();
        let hooks = hooks(tracers, functions, &on_load, has_prefilter);
        let mut modules = BTreeMap::<_, Module>::new();
        for function in functions {
            let mut spec = Spec::of(function, tracers, &sampling);
            if let Some(hook) = function.hook.filter(|hook| hooks.contains(hook)) {
                spec.require(hook.mode());
            }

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

    pub fn has(&self, mfa: Mfa) -> bool {
        self.modules.get(&mfa.module).is_some_and(|module| module.contains_key(&mfa))
    }

    /// Forgets how a function is armed, so that it is armed again.
    pub fn invalidate(&mut self, mfa: Mfa) {
        if let Some(module) = self.modules.get_mut(&mfa.module) {
            module.insert(mfa, Spec::default());
        }
    }

    pub fn specs(&self) -> impl Iterator<Item = (&Mfa, &Spec)> {
        self.modules.values().flatten()
    }

    /// Whether a match spec, of any function but a hook, may say something of a call.
    pub fn has_spec_results(&self) -> bool {
        let has_result = |spec: &Spec| spec.mode() == Mode::Returns || spec.is_costly();
        has_result(&self.on_load) || self.specs().any(|(mfa, spec)| has_result(spec) && !is_hook(*mfa))
    }
}

pub fn is_hook(mfa: Mfa) -> bool {
    mfa.find().is_some_and(|function| function.hook.is_some())
}
