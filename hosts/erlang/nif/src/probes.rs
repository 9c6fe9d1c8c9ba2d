//! The Erlang probes. Their names and the order of their arguments are those of OTP's own DTrace
//! provider, so that its scripts fit; tracetap's further arguments come after.

use std::ffi::CStr;
use std::sync::LazyLock;
use tracetap_abi::ArgumentType::{self, Any, Integer, Text};
use tracetap_abi::Role;
use tracetap_core::probe::{Family, Place, Probe, Shape};

pub const PROVIDER: &str = "erlang";
const TASK: (&CStr, ArgumentType) = (c"task", Text);
const MFA: (&CStr, ArgumentType) = (c"mfa", Text);

/// The shapes of a function's probes, at these places in its family.
pub const ENTRY: usize = 0;
pub const RETURN: usize = 1;
pub const EXCEPTION: usize = 2;

pub static CALL_SHAPES: LazyLock<[&Shape; 3]> = LazyLock::new(|| {
    let shape = |name, role, more: &[_]| {
        Shape::new(PROVIDER, name, &[&[TASK, MFA, (c"depth", Integer)], more].concat()).with_role(role).leak()
    };
    [
        shape("function-entry", Role::Entry, &[(c"args", Any)]),
        shape("function-return", Role::Return, &[(c"value", Any)]),
        shape("function-exception", Role::Exception, &[(c"class", Text), (c"reason", Any)]),
    ]
});

/// A probe that a flag on the process turns on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flagged {
    Send,
    Spawn,
    Exit,
    MinorStart,
    MinorEnd,
    MajorStart,
    MajorEnd,
}

/// The arguments of `message-send` that come from the sequential trace token.
pub const TOKEN_ARGUMENTS: u64 = 0b11_1000;

impl Flagged {
    pub const ALL: [Self; 7] = [
        Self::Send,
        Self::Spawn,
        Self::Exit,
        Self::MinorStart,
        Self::MinorEnd,
        Self::MajorStart,
        Self::MajorEnd,
    ];

    fn shape(self) -> Shape {
        let (start, end) = (&[TASK, (c"need", Integer)], &[TASK, (c"reclaimed", Integer)]);
        let (name, arguments): (_, &[_]) = match self {
            Self::Send => (
                "message-send",
                &[
                    (c"sender", Text),
                    (c"receiver", Text),
                    (c"size", Integer),
                    (c"token_label", Integer),
                    (c"token_previous", Integer),
                    (c"token_current", Integer),
                    (c"message", Any),
                ],
            ),
            Self::Spawn => ("process-spawn", &[TASK, MFA, (c"parent", Text)]),
            Self::Exit => ("process-exit", &[TASK, (c"reason", Any)]),
            Self::MinorStart => ("gc_minor-start", start),
            Self::MinorEnd => ("gc_minor-end", end),
            Self::MajorStart => ("gc_major-start", start),
            Self::MajorEnd => ("gc_major-end", end),
        };
        Shape::new(PROVIDER, name, arguments)
    }

    /// The trace flag that it needs.
    pub fn flag(self) -> &'static str {
        match self {
            Self::Send => "send",
            Self::Spawn | Self::Exit => "procs",
            _ => "garbage_collection",
        }
    }

    #[inline]
    pub fn probe(self) -> &'static Probe {
        &FLAGGED[self as usize][0]
    }
}

pub static FLAGGED: LazyLock<[Family; 7]> =
    LazyLock::new(|| Flagged::ALL.map(|flagged| Probe::family(Place::default(), &[flagged.shape().leak()])));
