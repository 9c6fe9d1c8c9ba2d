//! Probes: named places that can fire. Once made, a probe never changes and is never freed, so
//! backends and routes hold plain references to it.

#![allow(unsafe_code, reason = "a probe is lent to backends as a C struct")]

use super::description::escape;
use crate::sys::c::c_string;
use serde::Deserialize;
use serde::Serialize;
use std::ffi::CStr;
use std::ffi::CString;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_abi::ArgumentType;
use tracetap_abi::Role;
use tracetap_abi::raw::tt_argument;
use tracetap_abi::raw::tt_probe;

/// The most arguments of a probe: an offer has a bit for each.
pub const MAX_ARGUMENTS: usize = 64;
/// The argument that the core fills in itself, on the probes of a call.
const DEPTH: &CStr = c"depth";

/// A probe's number: small, and its own within the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProbeId(pub(crate) u32);

/// How true a probe is to its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fidelity {
    Exact,
    /// How it differs.
    Derived(&'static str),
    /// Why it cannot be had.
    Unavailable(&'static str),
}

/// What the probes of one name share: every function's `function-entry`, say.
pub struct Shape {
    pub provider: &'static str,
    pub name: &'static str,
    pub role: Role,
    pub fidelity: Fidelity,
    /// A glob in the name field does not match it.
    pub by_name_only: bool,
    pub arguments: Vec<(&'static CStr, ArgumentType)>,
    /// On the probes of a call, the places of `depth`, of an entry's `args`, and of a return's `raised`.
    pub(crate) depth_argument: Option<usize>,
    pub(crate) call_arguments: Option<usize>,
    pub(crate) raised_argument: Option<usize>,
    c_provider: CString,
    c_name: CString,
    c_arguments: &'static [*const tt_argument],
}

// SAFETY: its pointers lead to leaked data that never changes.
unsafe impl Send for Shape {}
// SAFETY: as above.
unsafe impl Sync for Shape {}

impl Shape {
    /// An exact probe with no part in a call.
    pub fn new(
        provider: &'static str,
        name: &'static str,
        arguments: &[(&'static CStr, ArgumentType)],
    ) -> Self {
        assert!(arguments.len() <= 64, "a probe has at most 64 arguments");
        let lend = |(name, holds): &(&CStr, ArgumentType)| -> *const tt_argument {
            let size = size_of::<tt_argument>() as u32;
            Box::leak(Box::new(tt_argument { size, holds: *holds as u32, name: name.as_ptr() }))
        };
        Self {
            provider,
            name,
            role: Role::Instant,
            fidelity: Fidelity::Exact,
            by_name_only: false,
            arguments: arguments.to_vec(),
            depth_argument: None,
            call_arguments: None,
            raised_argument: None,
            c_provider: c_string(provider),
            c_name: c_string(name),
            c_arguments: arguments.iter().map(lend).collect::<Vec<_>>().leak(),
        }
    }

    /// Gives it a part in a call. The core then answers for its argument `depth`.
    pub fn with_role(mut self, role: Role) -> Self {
        self.role = role;
        let place = |wanted: &CStr| self.arguments.iter().position(|(name, _)| *name == wanted);
        self.depth_argument = place(DEPTH).filter(|_| role != Role::Instant);
        self.call_arguments = place(c"args").filter(|_| role == Role::Entry);
        self.raised_argument = place(c"raised").filter(|_| role == Role::Return);
        self
    }

    #[inline]
    pub(crate) fn ends_a_call(&self) -> bool {
        matches!(self.role, Role::Return | Role::Exception)
    }

    pub fn leak(self) -> &'static Self {
        Box::leak(Box::new(self))
    }
}

/// Where in the program a probe is.
#[derive(Clone, Copy, Default)]
pub struct Location<'a> {
    pub module: &'a str,
    pub function: &'a str,
    /// A shorter name that the function also answers to: `seq` for `seq/2`.
    pub function_alias: Option<&'a str>,
    /// Its module also answers to its name without so many bytes at the start.
    pub module_prefix: usize,
}

impl<'a> Location<'a> {
    /// The name by which its language knows its module.
    pub fn short_module(self) -> &'a str {
        self.module.get(self.module_prefix..).unwrap_or(self.module)
    }
}

/// A probe. `raw` comes first, so a backend's pointer to that is a pointer to this.
#[repr(C)]
pub struct Probe {
    pub(crate) raw: tt_probe,
    pub shape: &'static Shape,
    pub place: Location<'static>,
    pub full_name: &'static str,
    wanted: &'static AtomicBool,
    unpaired: AtomicBool,
    only_counted: AtomicBool,
    /// Whether it begins requests, and whether it carries them.
    request_hints: [AtomicBool; 2],
}

// SAFETY: the pointers in `raw` lead to leaked data that never changes.
unsafe impl Send for Probe {}
// SAFETY: as above.
unsafe impl Sync for Probe {}

/// Probes that belong together: a function's entry, return and exception; or one on its own.
pub type Family = &'static [Probe];

impl Probe {
    /// Makes a probe of each shape at one place. No tracer sees them until they are introduced.
    pub fn family(place: Location, shapes: &[&'static Shape]) -> Family {
        let flags = shapes.iter().map(|_| AtomicBool::new(false)).collect::<Vec<_>>().leak();
        Self::flagged(place, shapes.iter().copied().zip(flags.iter()))
    }

    /// The same, with the host's own flag for each, which the core keeps true while it is wanted.
    pub fn flagged(
        place: Location,
        shapes: impl Iterator<Item = (&'static Shape, &'static AtomicBool)>,
    ) -> Family {
        static NEXT_ID: AtomicU32 = AtomicU32::new(0);
        let (module, function) = (leak(place.module), leak(place.function));
        let alias = place.function_alias.map(leak);
        let place = Location {
            module: module.1,
            function: function.1,
            function_alias: alias.map(|alias| alias.1),
            module_prefix: place.module_prefix,
        };
        let make = |(shape, wanted): (&'static Shape, _)| {
            let full_name =
                leak(&[shape.provider, place.module, place.function, shape.name].map(escape).join(":"));
            let raw = tt_probe {
                size: size_of::<tt_probe>() as u32,
                id: NEXT_ID.fetch_add(1, Relaxed),
                full_name: full_name.0.as_ptr(),
                full_name_length: full_name.1.len() as u32,
                role: shape.role as u32,
                provider: shape.c_provider.as_ptr(),
                module: module.0.as_ptr(),
                function: function.0.as_ptr(),
                name: shape.c_name.as_ptr(),
                arguments: shape.c_arguments.as_ptr(),
                argument_count: shape.c_arguments.len() as u32,
                by_name_only: shape.by_name_only,
                function_alias: alias.map_or(c"", |alias| alias.0).as_ptr(),
            };
            Probe {
                raw,
                shape,
                place,
                full_name: full_name.1,
                wanted,
                unpaired: false.into(),
                only_counted: false.into(),
                request_hints: Default::default(),
            }
        };
        shapes.map(make).collect::<Vec<_>>().leak()
    }

    #[inline]
    pub fn id(&self) -> ProbeId {
        ProbeId(self.raw.id)
    }

    /// Whether some tracer wants it. Only a hint for skipping work, so relaxed: the route decides.
    #[inline]
    pub fn is_wanted(&self) -> bool {
        self.wanted.load(Relaxed)
    }

    /// For the end of a call: whether some tracer wants it without having taken the entry. Any other says so at the entry,
    /// by `Source::want_end`.
    #[inline(always)]
    pub fn is_always_wanted(&self) -> bool {
        self.unpaired.load(Relaxed)
    }

    /// Whether every tracer that wants it either only counts it, or is a sampler that skips.
    #[inline(always)]
    pub(crate) fn may_be_only_counted(&self) -> bool {
        self.only_counted.load(Relaxed)
    }

    pub(crate) fn set_hints(&self, is_always_wanted: bool, may_be_only_counted: bool) {
        self.unpaired.store(is_always_wanted, Relaxed);
        self.only_counted.store(may_be_only_counted, Relaxed);
    }

    /// Whether it is of the function whose calls are requests.
    #[inline(always)]
    pub fn begins_requests(&self) -> bool {
        self.request_hints[0].load(Relaxed)
    }

    /// Whether it is one by which the host follows them.
    #[inline(always)]
    pub fn carries_requests(&self) -> bool {
        self.request_hints[1].load(Relaxed)
    }

    pub(crate) fn set_request_hints(&self, begins: bool, carries: bool) {
        self.request_hints.iter().zip([begins, carries]).for_each(|(hint, holds)| hint.store(holds, Relaxed));
    }

    pub(crate) fn set_wanted(&self, wanted: bool) {
        self.wanted.store(wanted, Relaxed);
    }

    pub fn listing(&self) -> Listing {
        let (fidelity, note) = match self.shape.fidelity {
            Fidelity::Exact => ("exact", None),
            Fidelity::Derived(how) => ("derived", Some(how.into())),
            Fidelity::Unavailable(why) => ("unavailable", Some(why.into())),
        };
        let argument =
            |(name, holds): &(&CStr, ArgumentType)| (name.to_string_lossy().into(), holds.name().into());
        let arguments = self.shape.arguments.iter().map(argument).collect();
        Listing { probe: self.full_name.into(), arguments, fidelity: fidelity.into(), note }
    }
}

/// A probe as `-l` shows it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Listing {
    pub probe: String,
    /// Each one's name and type.
    pub arguments: Vec<(String, String)>,
    pub fidelity: String,
    pub note: Option<String>,
}

fn leak(text: &str) -> (&'static CStr, &'static str) {
    let text = Box::leak(c_string(text).into_boxed_c_str());
    (text, text.to_str().unwrap_or_default())
}
