//! The functions that have probes, found by their module, name and arity with no lock. They are
//! never forgotten: a function keeps its probes when its module is loaded again.

use crate::call_probes::{CALL_SHAPES, ENTRY, EXCEPTION, RETURN};
use crate::enif::{Immediate, Term};
use crate::event::Traced;
use crate::probes::TAPS;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{LazyLock, OnceLock};
use tracetap_core::host;
use tracetap_core::probe::{Family, Place, Probe};
use tracetap_erlang_notation::write_atom;

const BUCKET_BITS: u32 = 14;

type Link = OnceLock<&'static Function>;

pub static BUCKETS: LazyLock<Box<[Link]>> =
    LazyLock::new(|| (0..1 << BUCKET_BITS).map(|_| Link::new()).collect());

/// How a function is traced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    #[default]
    Off,
    Entries,
    Returns,
}

/// A function that the host must hear of, whether or not a tracer wants it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hook {
    /// It may end the VM without running the C library's exit handlers.
    Halt,
    /// `init:stop` or `init:restart` is about to kill every process and unload every module.
    Shutdown,
    /// It throws the process's stack away, pending returns and all.
    Hibernate,
}

pub const HOOKS: [(&str, &str, u32, Hook); 4] = [
    ("init", "kill_all_pids", 2, Hook::Shutdown),
    ("erlang", "halt", 2, Hook::Halt),
    ("erlang", "hibernate", 3, Hook::Hibernate),
    ("proc_lib", "hibernate", 3, Hook::Hibernate),
];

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mfa {
    pub module: Immediate,
    pub name: Immediate,
    pub arity: u32,
}

pub struct Function {
    pub mfa: Mfa,
    next: Link,
    pub probes: Family,
    pub hook: Option<Hook>,
    pub tap: Option<&'static Tap>,
    introduced: AtomicBool,
    /// The armer has been told that it is not armed as it should be.
    pub reported: AtomicBool,
    /// `lists:seq/2`.
    pub text: String,
}

/// tracetap's own modules have no probes.
pub fn is_own(module: &str) -> bool {
    module.strip_prefix("tracetap").is_some_and(|rest| rest.is_empty() || rest.starts_with('_'))
        || module.strip_prefix("Elixir.Tracetap").is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

impl Mfa {
    #[inline]
    fn bucket(self) -> &'static Link {
        let mixed = (self.module.bits() << 24 ^ self.name.bits() ^ u64::from(self.arity) << 48)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15);
        &BUCKETS[(mixed >> (64 - BUCKET_BITS)) as usize]
    }

    #[inline]
    pub fn find(self) -> Option<&'static Function> {
        std::iter::successors(self.bucket().get().copied(), |function| function.next.get().copied())
            .find(|function| function.mfa == self)
    }
}

impl Function {
    /// The function of these atoms, with its probes known to every tracer.
    #[inline]
    pub fn of(module: Term, name: Term, arity: u32) -> &'static Self {
        let known =
            Mfa { module: module.promised_immediate(), name: name.promised_immediate(), arity }.find();
        known
            .filter(|function| function.introduced.load(Acquire))
            .unwrap_or_else(|| Self::meet(module, name, arity))
    }

    /// The first call of a function that was loaded after the tracers were attached.
    #[cold]
    fn meet(module: Term, name: Term, arity: u32) -> &'static Self {
        let function = Self::record(module, name, arity);
        introduce(&[function]);
        function
    }

    /// The function of these atoms. If it is new, it has yet to be [introduced](introduce).
    pub fn record(module: Term, name: Term, arity: u32) -> &'static Self {
        let mfa = Mfa { module: module.promised_immediate(), name: name.promised_immediate(), arity };
        let (mut link, mut new) = (mfa.bucket(), None);
        loop {
            let function = match link.get() {
                Some(function) => function,
                None => {
                    let new = *new.get_or_insert_with(|| Self::make(mfa, module, name));
                    link.get_or_init(|| new)
                }
            };
            if function.mfa == mfa {
                return function;
            }
            link = &function.next;
        }
    }

    fn make(mfa: Mfa, module: Term, name: Term) -> &'static Self {
        let [module, name] = [module, name].map(|atom| atom.to_text().unwrap_or_default());
        let place = Place {
            module: &module,
            function: &format!("{name}/{}", mfa.arity),
            function_alias: Some(&name),
        };
        let hook = HOOKS
            .iter()
            .find(|hook| (hook.0, hook.1, hook.2) == (&module, &name, mfa.arity))
            .map(|hook| hook.3);
        let mut text = String::new();
        let _ = write_mfa(&mut text, &module, &name, mfa.arity);
        let probes = Probe::family(place, &*CALL_SHAPES);
        Box::leak(Box::new(Self {
            mfa,
            next: Link::new(),
            probes,
            hook,
            tap: TAPS.iter().find(|tap| (tap.module, tap.name, tap.arity) == (&module, &name, mfa.arity)),
            introduced: false.into(),
            reported: false.into(),
            text,
        }))
    }

    /// What the tracers want of it.
    #[inline]
    pub fn wanted(&self) -> Mode {
        let own = match (
            self.probes[ENTRY].is_wanted(),
            self.probes[RETURN].is_wanted() || self.probes[EXCEPTION].is_wanted(),
        ) {
            (_, true) => Mode::Returns,
            (true, false) => Mode::Entries,
            (false, false) => Mode::Off,
        };
        self.tap.map_or(own, |tap| own.max((tap.wanted)()))
    }

    pub fn module_name(&self) -> &'static str {
        self.probes[ENTRY].place.module
    }

    pub fn all() -> impl Iterator<Item = &'static Self> {
        BUCKETS.iter().flat_map(|link| {
            std::iter::successors(link.get().copied(), |function| function.next.get().copied())
        })
    }
}

pub fn write_mfa(out: &mut impl std::fmt::Write, module: &str, name: &str, arity: u32) -> std::fmt::Result {
    write_atom(out, module)?;
    out.write_char(':')?;
    write_atom(out, name)?;
    write!(out, "/{arity}")
}

/// Offers the functions' probes to the tracers.
pub fn introduce(functions: &[&'static Function]) {
    let new: Vec<_> = functions.iter().filter(|function| !function.introduced.load(Acquire)).collect();
    host::introduce(
        &new.iter()
            .filter(|function| !is_own(function.module_name()))
            .map(|function| function.probes)
            .collect::<Vec<_>>(),
    );
    // Release: a thread that finds the function introduced finds its routes.
    new.iter().for_each(|function| function.introduced.store(true, Release));
}
