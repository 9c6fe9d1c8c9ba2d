//! The Python probes. Their names and the order of their arguments are those of CPython's own DTrace
//! provider, so that its scripts fit; tracetap's further arguments come after.

use crate::python::layout::{is_free_threaded, layout};
use std::ffi::CStr;
use tracetap_abi::ArgumentType::{Any, Integer, Text};
use tracetap_abi::{ArgumentType, Role};
use tracetap_host::Lazy;
use tracetap_host::{Description, Family, Fidelity, Location, Probe, Shape};

pub const PROVIDER: &str = "python";

/// The shapes of a function's probes, by their places in [`CALL_SHAPES`]. Only an `async def` has the last two.
pub const ENTRY: usize = 0;
pub const RETURN: usize = 1;
pub const LINE: usize = 2;
pub const SUSPEND: usize = 3;
pub const RESUME: usize = 4;

const SHARED: &str =
    "on 3.11 a thread is not seen while cProfile has its hook, nor at once if C code started it";
const SHARED_LINES: &str =
    "on 3.11 a thread is not seen while pdb or coverage.py has its hook, nor at once if C code started it";

const NO_WAITING: &str =
    "in a free-threaded Python, the hook runs where it is not safe to wait for another thread";

fn call_shape(
    name: &'static str,
    role: Role,
    more: &[(&'static CStr, ArgumentType)],
    on_3_11: &'static str,
) -> Shape {
    let place = [(c"file", Text), (c"function", Text), (c"line", Integer), (c"qualname", Text)];
    let mut shape = Shape::new(PROVIDER, name, &[&place, more].concat()).with_role(role);
    if layout().minor == 11 {
        shape.fidelity = Fidelity::Derived(on_3_11);
    }
    shape
}

fn entry_and_return() -> [Shape; 2] {
    [
        call_shape("function-entry", Role::Entry, &[(c"args", Any)], SHARED),
        call_shape("function-return", Role::Return, &[(c"value", Any), (c"raised", Integer)], SHARED),
    ]
}

/// That of `line`, or of a probe on one line.
pub fn line_shape(name: &'static str) -> Shape {
    call_shape(name, Role::Instant, &[(c"locals", Any)], SHARED_LINES)
}

pub static CALL_SHAPES: Lazy<[&Shape; 5]> = Lazy::new(|| {
    let [entry, exit] = entry_and_return();
    let [suspend, resume] =
        ["coroutine-suspend", "coroutine-resume"].map(|name| call_shape(name, Role::Instant, &[], SHARED));
    [entry, exit, line_shape("line"), suspend, resume].map(Shape::leak)
});

/// Those of a function in C.
pub static C_SHAPES: Lazy<[&Shape; 2]> = Lazy::new(|| {
    entry_and_return().map(|mut shape| {
        shape.fidelity = Fidelity::Derived(
            "a function in C shows only its first argument and no value, and only when Python code calls it",
        );
        shape.leak()
    })
});

/// Whether a description can match the probes of this shape, in some function.
pub fn names_shape(description: &Description, shape: usize) -> bool {
    description.name.matches(CALL_SHAPES[shape].name) && description.matches_provider(PROVIDER)
}

pub fn names_calls(description: &Description) -> bool {
    (0..CALL_SHAPES.len()).any(|shape| names_shape(description, shape))
}

/// The one line that a description names, as `line-12` does.
pub fn line_of(description: &Description) -> Option<u32> {
    let number = description
        .name
        .literal()?
        .strip_prefix("line-")
        .filter(|_| description.matches_provider(PROVIDER))?;
    number.parse().ok().filter(|line: &u32| line.to_string() == number)
}

/// What the interpreter must tell us of, for the tracers that there are.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Needs {
    pub entries: bool,
    pub returns: bool,
    pub lines: bool,
    pub suspends: bool,
    pub resumes: bool,
    pub c_calls: bool,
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
    LoopBlocked,
    Allocate,
    Free,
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
pub static GLOBAL: Lazy<[Family; 12]> = Lazy::new(|| {
    let instance = |name| {
        let mut shape = Shape::new(PROVIDER, name, &[(c"class", Text), (c"file", Text)]);
        shape.fidelity = if layout().minor < 13 {
            Fidelity::Unavailable("Python has no hook on the making of objects before 3.13")
        } else if is_free_threaded() {
            Fidelity::Unavailable(NO_WAITING)
        } else {
            Fidelity::Derived(
                "-start and -done fire together, and not for built-in types such as int and list",
            )
        };
        shape
    };
    let mut blocked = Shape::new(PROVIDER, "loop-blocked", &[(c"duration", Integer), (c"added", Integer)]);
    blocked.fidelity = Fidelity::Derived("a sampler looks every 5 ms, so the times are up to 10 ms short");
    blocked.by_name_only = true;
    let memory = |name| {
        let mut shape = Shape::new(PROVIDER, name, &[(c"size", Integer)]);
        shape.fidelity = match is_free_threaded() {
            true => Fidelity::Unavailable(NO_WAITING),
            false => Fidelity::Derived(
                "a sample of Python's own allocators, one for each 256 KB, with the stack that made the block",
            ),
        };
        shape.by_name_only = true;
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
        blocked,
        memory("memory-allocate"),
        memory("memory-free"),
    ];
    shapes.map(|shape| Probe::family(Location::default(), &[shape.leak()]))
});

/// Warns each tracer that has such a description.
pub fn warn(concerns: impl Fn(&Description) -> bool, warning: &str) {
    tracetap_host::tracers_with(concerns).for_each(|tracer| tracer.warn(warning));
}

pub fn warn_of_calls(shapes: &[usize], warning: &str) {
    let names = |description: &Description, shape| {
        names_shape(description, shape) || shape == LINE && line_of(description).is_some()
    };
    warn(|description| shapes.iter().any(|shape| names(description, *shape)), warning);
}
