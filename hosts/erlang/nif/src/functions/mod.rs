//! The functions that have probes, found by their module, name and arity with no lock. They are
//! never forgotten: a function keeps its probes when its module is loaded again.

pub mod frame;
pub mod hooks;
pub mod listing;
pub mod shapes;
pub mod tail_calls;

use crate::enif::{Term, Traced};
use crate::functions::hooks::Hook;
use crate::functions::shapes::{ALIAS, ENTRY, EXCEPTION, RETURN, SHAPES};
use crate::tables::chains::Chains;
use crate::vm::Mfa;
use frame::FrameText;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use tracetap_erlang_notation::elixir::prefix_length;
use tracetap_host::{self as host, Family, Location, Probe, Shape};

static FUNCTIONS: Chains<Function> = Chains::new();
/// They are set before the first function is recorded.
pub static KNOWN_TAPS: OnceLock<&[Tap]> = OnceLock::new();

/// How a function is traced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    #[default]
    Off,
    Entries,
    Returns,
}

/// A function from whose calls other probes are derived. It is armed while `wanted` says so, even if
/// its module is loaded later.
pub struct Tap {
    pub module: &'static str,
    pub name: &'static str,
    pub arity: u32,
    pub wanted: fn() -> Mode,
    /// The event's message is the list of the call's arguments.
    pub enter: fn(&Traced),
    /// Gets the value returned, or `None` after an exception.
    pub leave: fn(&Traced, Option<Term>),
}

pub struct Function {
    pub mfa: Mfa,
    pub probes: &'static [Probe; 4],
    /// Whether each of those is wanted. The core keeps them true.
    flags: &'static [AtomicBool; 4],
    /// It has a hook, a tap, or the probes of a BIF or a NIF.
    is_special: AtomicBool,
    /// The further probes of a BIF or a NIF.
    pub native: OnceLock<Family>,
    /// Its probes of the provider `erl_tracer`, once one has fired.
    pub erl_tracer: OnceLock<Family>,
    pub hook: Option<Hook>,
    pub tap: Option<&'static Tap>,
    introduced: AtomicBool,
    /// The armer has been told that it is not armed as it should be.
    pub reported: AtomicBool,
    /// The [number](crate::plan::spec::Spec::number) of what it should be armed for.
    pub armed_as: AtomicU32,
    /// `lists:seq/2`.
    pub frame: FrameText,
}

/// tracetap's own modules have no probes.
pub fn is_own(module: &str) -> bool {
    module.strip_prefix("tracetap").is_some_and(|rest| rest.is_empty() || rest.starts_with('_'))
        || module.strip_prefix("Elixir.Tracetap").is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// One of Elixir's modules also answers to its name as Elixir writes it.
pub fn is_module(pattern: &host::Field, module: &str) -> bool {
    pattern.matches(module) || pattern.matches(&module[prefix_length(module)..])
}

impl Mfa {
    #[inline]
    pub fn of(module: Term, name: Term, arity: u32) -> Self {
        Self { module: module.promised_immediate(), name: name.promised_immediate(), arity }
    }

    #[inline]
    pub fn hash(self) -> u64 {
        self.module.bits() << 20 ^ self.name.bits() >> 6 ^ u64::from(self.arity) << 54
    }

    #[inline]
    pub fn find(self) -> Option<&'static Function> {
        FUNCTIONS.find(self.hash(), |function| function.mfa == self)
    }
}

impl Function {
    /// The function of these atoms, with its probes known to every tracer.
    #[inline]
    pub fn of(module: Term, name: Term, arity: u32) -> &'static Self {
        Self::introduced(Mfa::of(module, name, arity))
            .unwrap_or_else(|| Self::first_call(module, name, arity))
    }

    #[inline(always)]
    pub fn introduced(mfa: Mfa) -> Option<&'static Self> {
        mfa.find().filter(|function| function.introduced.load(Acquire))
    }

    /// The first call of a function that was loaded after the tracers were attached.
    #[cold]
    fn first_call(module: Term, name: Term, arity: u32) -> &'static Self {
        let function = Self::record(module, name, arity, module.exports(name, arity));
        introduce(&[function]);
        function
    }

    /// The function of these atoms. If it is new, it has yet to be [introduced](introduce).
    pub fn record(module: Term, name: Term, arity: u32, is_exported: bool) -> &'static Self {
        let mfa = Mfa::of(module, name, arity);
        FUNCTIONS.find_or_add(
            mfa.hash(),
            |function| function.mfa == mfa,
            || {
                let [module, name] = [module, name].map(|atom| atom.to_text().unwrap_or_default());
                Self::make(mfa, &module, &name, is_exported)
            },
        )
    }

    fn make(mfa: Mfa, module: &str, name: &str, is_exported: bool) -> Self {
        let place = Location {
            module,
            function: &format!("{name}/{}", mfa.arity),
            function_alias: Some(name),
            module_prefix: prefix_length(module),
        };

        let (flags, hook) =
            (&*Box::leak(Box::<[AtomicBool; 4]>::default()), Hook::of(module, name, mfa.arity));
        let tap = KNOWN_TAPS
            .wait()
            .iter()
            .find(|tap| (tap.module, tap.name, tap.arity) == (module, name, mfa.arity));
        let probes = Probe::flagged(place, SHAPES.family(is_exported).into_iter().zip(flags));
        Self {
            mfa,
            probes: probes.try_into().expect("there is one for each shape"),
            flags,
            is_special: (hook.is_some() || tap.is_some()).into(),
            native: OnceLock::new(),
            erl_tracer: OnceLock::new(),
            hook,
            tap,
            introduced: false.into(),
            reported: false.into(),
            armed_as: 0.into(),

            frame: FrameText::new(module, name, mfa.arity, None),
        }
    }

    /// Gives it the probes of a BIF or of a NIF, which have yet to be introduced.
    pub fn make_native(&self, shapes: &[&'static Shape]) -> Family {
        self.is_special.store(true, Release);
        self.native.get_or_init(|| Probe::family(self.probes[ENTRY].place, shapes))
    }

    /// Its probes that fire as a call begins.
    #[inline]
    pub fn entries(&self) -> impl Iterator<Item = &'static Probe> {
        [&self.probes[ENTRY], &self.probes[ALIAS]].into_iter().chain(self.native.get().map(|its| &its[ENTRY]))
    }

    /// Those that fire as it ends.
    #[inline]
    pub fn ends(&self) -> impl Iterator<Item = &'static Probe> {
        self.probes[RETURN..=EXCEPTION].iter().chain(self.native.get().map(|its| &its[RETURN]))
    }

    /// What the tracers and the host want of it.
    #[inline]
    pub fn wanted(&self) -> Mode {
        let own = match () {
            () if self.ends().any(Probe::is_wanted) => Mode::Returns,
            () if self.entries().any(Probe::is_wanted) => Mode::Entries,
            () => Mode::Off,
        };
        let tapped = self.tap.map(|tap| (tap.wanted)());
        own.max(tapped.max(self.hook.map(Hook::mode)).unwrap_or_default())
    }

    /// Whether a call's end can be of use to anyone. It is quicker than [`Self::wanted`].
    #[inline]
    pub fn may_want_end(&self) -> bool {
        self.wants(RETURN) | self.wants(EXCEPTION) | self.is_special()
    }

    #[inline(always)]
    pub fn is_special(&self) -> bool {
        self.is_special.load(Acquire)
    }

    /// Whether its probe at this place is wanted.
    #[inline(always)]
    pub fn wants(&self, probe: usize) -> bool {
        self.flags[probe].load(Relaxed)
    }

    /// Whether `function-entry` is all that is wanted of it.
    #[inline(always)]
    pub fn wants_only_entry(&self) -> bool {
        self.wants(ENTRY) & !(self.wants(ALIAS) | self.may_want_end())
    }

    pub fn module_name(&self) -> &'static str {
        self.probes[ENTRY].place.module
    }

    pub fn all() -> impl Iterator<Item = &'static Self> {
        FUNCTIONS.all()
    }
}

/// Offers the functions' probes to the tracers.
pub fn introduce(functions: &[&'static Function]) {
    let new: Vec<_> = functions.iter().filter(|function| !function.introduced.load(Acquire)).collect();
    host::introduce(
        &new.iter()
            .filter(|function| !is_own(function.module_name()))
            .map(|function| &function.probes[..])
            .collect::<Vec<_>>(),
    );
    // Release: a thread that finds the function introduced finds its routes.
    new.iter().for_each(|function| function.introduced.store(true, Release));
}
