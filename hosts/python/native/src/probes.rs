//! The Python probes. Their names and the order of their arguments are those of CPython's own DTrace
//! provider, so that its scripts fit; tracetap's further arguments come after.

use crate::python::layout::layout;
use std::ffi::CStr;
use std::sync::LazyLock;
use tracetap_abi::ArgumentType::{Any, Integer, Text};
use tracetap_abi::{ArgumentType, Role};
use tracetap_host::{Description, Family, Fidelity, Location, Probe, Shape};

pub const PROVIDER: &str = "python";

/// The shapes of a function's probes, at these places in its family.
pub const ENTRY: usize = 0;
pub const RETURN: usize = 1;
pub const LINE: usize = 2;

pub static CALL_SHAPES: LazyLock<[&Shape; 3]> = LazyLock::new(|| {
    let shape = |name, role, more: &[(&'static CStr, ArgumentType)], note| {
        let place = [(c"file", Text), (c"function", Text), (c"line", Integer), (c"qualname", Text)];
        let mut shape = Shape::new(PROVIDER, name, &[&place, more].concat()).with_role(role);
        if layout().minor == 11 {
            shape.fidelity = Fidelity::Derived(note);
        }
        shape.leak()
    };
    let shared = "on 3.11 a thread is not seen while cProfile has its hook, nor at once if C code started it";
    [
        shape("function-entry", Role::Entry, &[(c"args", Any)], shared),
        shape("function-return", Role::Return, &[(c"value", Any), (c"raised", Integer)], shared),
        shape(
            "line",
            Role::Instant,
            &[],
            "on 3.11 a thread is not seen while pdb or coverage.py has its hook, nor at once if C code started it",
        ),
    ]
});

/// Whether a description can match the probes of this shape, in some function.
pub fn names_shape(description: &Description, shape: usize) -> bool {
    description.name.matches(CALL_SHAPES[shape].name) && description.matches_provider(PROVIDER)
}

pub fn names_calls(description: &Description) -> bool {
    [ENTRY, RETURN, LINE].into_iter().any(|shape| names_shape(description, shape))
}

/// A probe that belongs to no function.
#[derive(Clone, Copy)]
pub enum Global {
    GcStart,
    GcDone,
    ImportStart,
    ImportDone,
    Audit,
    NewStart,
    NewDone,
    DeleteStart,
    DeleteDone,
}

pub const INSTANCE_PROBES: [Global; 4] =
    [Global::NewStart, Global::NewDone, Global::DeleteStart, Global::DeleteDone];

impl Global {
    #[inline]
    pub fn probe(self) -> &'static Probe {
        &GLOBAL[self as usize][0]
    }

    pub fn is_wanted(self) -> bool {
        self.probe().is_wanted()
    }
}

/// In the order of [`Global`].
pub static GLOBAL: LazyLock<[Family; 9]> = LazyLock::new(|| {
    let instance = |name| {
        let mut shape = Shape::new(PROVIDER, name, &[(c"class", Text), (c"file", Text)]);
        shape.fidelity = if layout().minor < 13 {
            Fidelity::Unavailable("Python has no hook on the making of objects before 3.13")
        } else {
            Fidelity::Derived(
                "-start and -done fire together, and not for built-in types such as int and list",
            )
        };
        shape
    };
    let shapes = [
        Shape::new(PROVIDER, "gc-start", &[(c"generation", Integer)]),
        Shape::new(PROVIDER, "gc-done", &[(c"collected", Integer)]),
        Shape::new(PROVIDER, "import-find-load-start", &[(c"module", Text)]),
        Shape::new(PROVIDER, "import-find-load-done", &[(c"module", Text), (c"found", Integer)]),
        Shape::new(PROVIDER, "audit", &[(c"event", Text), (c"arguments", Any)]),
        instance("instance-new-start"),
        instance("instance-new-done"),
        instance("instance-delete-start"),
        instance("instance-delete-done"),
    ];
    shapes.map(|shape| Probe::family(Location::default(), &[shape.leak()]))
});

/// Warns each tracer that has such a description.
pub fn warn(concerns: impl Fn(&Description) -> bool, warning: &str) {
    tracetap_host::tracers_with(concerns).for_each(|tracer| tracer.warn(warning));
}

pub fn warn_of_calls(shapes: &[usize], warning: &str) {
    warn(|description| shapes.iter().any(|shape| names_shape(description, *shape)), warning);
}
