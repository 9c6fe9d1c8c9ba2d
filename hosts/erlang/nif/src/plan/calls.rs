//! The functions whose calls are to fire.

use super::spec::Spec;
use crate::enif::Immediate;
use crate::filter::Filter;
use crate::filter::tasks::Root;
use crate::functions::hooks::Hook;
use crate::functions::shapes::{SHAPES, tracer_mode};
use crate::functions::{Function, Mode};
use crate::probes::{self, TAPS};
use crate::vm::{self, Mfa};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use tracetap_abi::raw::{TT_READS_CALLER, TT_READS_STACK};
use tracetap_host::TracerState;

pub type Module = BTreeMap<Mfa, Spec>;

/// The way by which the VM reports calls.
#[derive(Clone, Copy)]
pub enum Route<'a> {
    Direct,
    Public {
        /// Whether a function's returns can be traced [without harm](crate::functions::tail_calls).
        is_safe: &'a dyn Fn(&Function) -> bool,
        /// The `TT_READS_` flags of what a match spec can take.
        can_read: u32,
    },
}

#[derive(Default)]
pub struct Calls {
    pub modules: BTreeMap<Immediate, Module>,
    /// For whatever code is loaded next.
    pub on_load: Spec,
    /// New code is to be found and trimmed as soon as it is loaded, and not when it first fires.
    pub watches_loads: bool,
}

/// Arming a function takes every scheduler's attention, so no hook is armed that is not needed.
fn hooks(
    tracers: &[Arc<TracerState>],
    route: Route,
    most: Mode,
    reads: u32,
    watches_structs: bool,
) -> BTreeSet<Hook> {
    let is_direct = matches!(route, Route::Direct);
    let mut shapes = tracers.iter().flat_map(|tracer| tracer.descriptions()).flat_map(|its| SHAPES.of(its));
    let wants_nifs = shapes.any(|shape| shape.name.starts_with("nif-"));
    let watches_loads = wants_nifs || watches_structs || !is_direct && (reads != 0 || most == Mode::Returns);
    let needs = [
        (Hook::Halt, true),
        (Hook::Shutdown, true),
        (Hook::Hibernate, !is_direct && most == Mode::Returns),
        (Hook::Purge, is_direct && reads != 0 || vm::known_tasks::is_on() || probes::names_spawns()),
        (Hook::Load, watches_loads),
        (Hook::OnLoad, watches_loads || most != Mode::Off),
        (Hook::Finish, watches_loads || most != Mode::Off),
        (Hook::Prepare, watches_structs),
        (Hook::Register, vm::was_started()),
        (Hook::Trace, probes::shares_match_specs()),
        (Hook::Pattern, vm::is_before_27() && most != Mode::Off),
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

/// What the tracers want of a function, and the `TT_READS_` flags of what they read of its entries.
fn demand(function: &Function, tracers: &[Arc<TracerState>]) -> (Mode, u32) {
    let demands = |probe| tracers.iter().filter_map(move |tracer| tracer.demand(probe));
    let reads = function.entries().flat_map(demands).map(|demand| demand.reads).reduce(|all, its| all | its);
    match (function.ends().flat_map(demands).next(), reads) {
        (Some(_), _) => (Mode::Returns, reads.unwrap_or(0)),
        (None, Some(reads)) => (Mode::Entries, reads),
        (None, None) => (Mode::Off, 0),
    }
}

impl Calls {
    /// `functions` are all that may be wanted.
    pub fn plan(
        tracers: &[Arc<TracerState>],
        functions: &[&'static Function],
        route: Route,
        watches_structs: bool,
    ) -> Self {
        let spec = |mode, reads| match route {
            Route::Public { can_read, .. } => Spec::public(mode, reads & can_read),
            Route::Direct if mode == Mode::Off => Spec::Off,
            Route::Direct => Spec::Direct,
        };
        let of_calls = || tracers.iter().filter(|tracer| tracer_mode(tracer) != Mode::Off);
        let reads =
            of_calls().fold(0, |all, tracer| all | tracer.may_read()) & (TT_READS_CALLER | TT_READS_STACK);
        let own = of_calls().map(|tracer| tracer_mode(tracer)).max().unwrap_or_default();
        let most = TAPS.iter().map(|tap| (tap.wanted)()).fold(own, Mode::max);
        // These are part of the VM, and are never loaded again.
        let loadable =
            TAPS.iter().filter(|tap| !["erlang", "erts_internal", "prim_file"].contains(&tap.module));
        // Nothing is known of new code, so the public route cannot trace its returns.
        let on_load = spec(loadable.map(|tap| (tap.wanted)()).fold(own, Mode::max).min(Mode::Entries), reads);
        let (hooks, mut modules) =
            (hooks(tracers, route, most, reads, watches_structs), BTreeMap::<_, Module>::new());
        for function in functions {
            let (mut mode, reads) = demand(function, tracers);
            if matches!(route, Route::Public { is_safe, .. } if mode == Mode::Returns && !is_safe(function)) {
                mode = Mode::Entries;
            }
            let hook = function.hook.filter(|hook| hooks.contains(hook)).map(Hook::mode);
            let mode = mode.max(function.tap.map(|tap| (tap.wanted)()).max(hook).unwrap_or_default());
            if mode != Mode::Off {
                modules.entry(function.mfa.module).or_default().insert(function.mfa, spec(mode, reads));
            }
        }
        Self { modules, on_load, watches_loads: hooks.contains(&Hook::Load) }
    }

    pub fn is_empty(&self) -> bool {
        self.modules.is_empty()
    }

    /// Whether a module may be [armed early](crate::jit::on_load): the host will know of all that bears on that.
    pub fn sees_on_load_end(&self) -> bool {
        let has = |hook| {
            self.specs()
                .any(|(mfa, spec)| *spec != Spec::Off && mfa.find().is_some_and(|its| its.hook == Some(hook)))
        };
        self.on_load != Spec::Off && has(Hook::OnLoad) && (has(Hook::Pattern) || !vm::is_before_27())
    }

    pub fn has(&self, mfa: Mfa) -> bool {
        self.modules.get(&mfa.module).is_some_and(|module| module.contains_key(&mfa))
    }

    /// Forgets how a function is armed, so that it is armed again.
    pub fn invalidate(&mut self, mfa: Mfa) {
        if let Some(module) = self.modules.get_mut(&mfa.module) {
            module.insert(mfa, Spec::Off);
        }
    }

    pub fn specs(&self) -> impl Iterator<Item = (&Mfa, &Spec)> {
        self.modules.values().flatten()
    }
}
