//! The Perl probes. Their names and the order of their arguments are those of perl's own DTrace
//! provider, so that its scripts fit; tracetap's further arguments come after.

use tracetap_abi::ArgumentType::{Any, Integer, Text};
use tracetap_abi::Role;
use tracetap_host::Lazy;
use tracetap_host::{Description, Family, Fidelity, Location, Probe, Shape};

pub const PROVIDER: &str = "perl";

/// The shapes of a sub's probes, at these places in its family.
pub const ENTRY: usize = 0;
pub const RETURN: usize = 1;

pub static SUB_SHAPES: Lazy<[&Shape; 2]> = Lazy::new(|| {
    let shape = |name, role, more: &[_]| {
        let common = [(c"sub", Text), (c"file", Text), (c"line", Integer), (c"package", Text)];
        Shape::new(PROVIDER, name, &[&common, more].concat()).with_role(role).leak()
    };
    [
        shape("sub-entry", Role::Entry, &[(c"args", Any)]),
        shape("sub-return", Role::Return, &[(c"value", Any), (c"raised", Integer)]),
    ]
});

/// A probe that is not a sub's. The first three are numbered as the shim numbers them.
#[derive(Clone, Copy)]
pub enum Global {
    OpEntry,
    LoadingFile,
    LoadedFile,
    PhaseChange,
}

impl Global {
    pub const ALL: [Self; 4] = [Self::OpEntry, Self::LoadingFile, Self::LoadedFile, Self::PhaseChange];

    fn shape(self) -> Shape {
        let (name, arguments): (_, &[_]) = match self {
            Self::OpEntry => ("op-entry", &[(c"op", Text)]),
            Self::LoadingFile => ("loading-file", &[(c"path", Text)]),
            Self::LoadedFile => ("loaded-file", &[(c"path", Text)]),
            Self::PhaseChange => ("phase-change", &[(c"new", Text), (c"old", Text)]),
        };
        let mut shape = Shape::new(PROVIDER, name, arguments);
        shape.fidelity = match self {
            Self::LoadedFile => {
                Fidelity::Derived("fires when the file has run, not when it has been compiled")
            }
            Self::PhaseChange => Fidelity::Derived("fires when Perl code next runs"),
            _ => Fidelity::Exact,
        };
        shape
    }

    #[inline]
    pub fn probe(self) -> &'static Probe {
        &GLOBALS[self as usize][0]
    }
}

pub static GLOBALS: Lazy<[Family; 4]> =
    Lazy::new(|| Global::ALL.map(|mark| Probe::family(Location::default(), &[mark.shape().leak()])));

/// Whether it matches the probes of some sub that there might be.
pub fn is_of_subs(description: &Description) -> bool {
    description.matches_provider(PROVIDER)
        && SUB_SHAPES.iter().any(|shape| description.name.matches(shape.name))
}

/// The name of every probe of the provider.
pub fn names() -> Vec<&'static str> {
    SUB_SHAPES
        .iter()
        .copied()
        .chain(GLOBALS.iter().map(|family| family[0].shape))
        .map(|shape| shape.name)
        .collect()
}
