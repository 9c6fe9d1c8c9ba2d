//! The probes that each function has.

use crate::functions::Mode;
use std::ffi::CStr;
use std::sync::LazyLock;
use tracetap_abi::ArgumentType::{Any, Integer, Text};
use tracetap_abi::{ArgumentType, Role};
use tracetap_host::{Description, Fidelity, Shape, TracerState};

pub const PROVIDER: &str = "erlang";
/// Arguments that many probes have.
pub const TASK: (&CStr, ArgumentType) = (c"task", Text);
pub const MFA: (&CStr, ArgumentType) = (c"mfa", Text);

/// The places of a function's probes in its family. A BIF or a NIF has a second family, of the first two.
pub const ENTRY: usize = 0;
pub const RETURN: usize = 1;
pub const EXCEPTION: usize = 2;
/// `local-function-entry` or `global-function-entry`.
pub const ALIAS: usize = 3;

pub struct Shapes {
    calls: [&'static Shape; 3],
    local: &'static Shape,
    global: &'static Shape,
    pub bif: [&'static Shape; 2],
    pub nif: [&'static Shape; 2],
}

pub static SHAPES: LazyLock<Shapes> = LazyLock::new(|| {
    let call = |name, role, more: &[_]| {
        Shape::new(PROVIDER, name, &[&[TASK, MFA, (c"depth", Integer)], more].concat()).with_role(role)
    };
    let entry = |name| call(name, Role::Entry, &[(c"args", Any)]);
    let derived = |mut shape: Shape, how, by_name_only| {
        (shape.fidelity, shape.by_name_only) = (Fidelity::Derived(how), by_name_only);
        shape.leak()
    };
    let native =
        |names: [_; 2], how| names.map(|name| derived(Shape::new(PROVIDER, name, &[TASK, MFA]), how, false));
    Shapes {
        calls: [
            entry("function-entry").leak(),
            call("function-return", Role::Return, &[(c"value", Any)]).leak(),
            call("function-exception", Role::Exception, &[(c"class", Text), (c"reason", Any)]).leak(),
        ],
        local: derived(entry("local-function-entry"), "any call of a function that is not exported", true),
        global: derived(
            entry("global-function-entry"),
            "any call of an exported function, even a local one",
            true,
        ),
        bif: native(
            ["bif-entry", "bif-return"],
            "BIFs that are inlined, such as length, element and self, never fire",
        ),
        nif: native(["nif-entry", "nif-return"], "a library loaded after the attach is seen a moment late"),
    }
});

impl Shapes {
    pub fn family(&self, is_exported: bool) -> [&'static Shape; 4] {
        let [entry, leave, raise] = self.calls;
        [entry, leave, raise, if is_exported { self.global } else { self.local }]
    }

    fn all(&self) -> impl Iterator<Item = &'static Shape> + use<> {
        self.calls.into_iter().chain([self.local, self.global]).chain(self.bif).chain(self.nif)
    }

    /// Those that a description may match.
    pub fn of<'a>(&self, description: &'a Description) -> impl Iterator<Item = &'static Shape> + use<'a> {
        let is_named = |shape: &Shape| !shape.by_name_only || description.name.literal().is_some();
        self.all().filter(move |shape| {
            is_named(shape) && description.name.matches(shape.name) && description.matches_provider(PROVIDER)
        })
    }
}

/// The most that a description may want of a function.
pub fn mode_of(description: &Description) -> Mode {
    let mode = |shape: &Shape| if shape.name.ends_with("-entry") { Mode::Entries } else { Mode::Returns };
    SHAPES.of(description).map(mode).max().unwrap_or_default()
}

pub fn has_exceptions(description: &Description) -> bool {
    SHAPES.of(description).any(|shape| shape.role == Role::Exception)
}

/// The most that a tracer may want of any function.
pub fn tracer_mode(tracer: &TracerState) -> Mode {
    tracer.descriptions().map(mode_of).max().unwrap_or_default()
}
