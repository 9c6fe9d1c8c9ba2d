//! The probes that each function has.

use crate::probes::{MFA, PROVIDER, TASK};
use std::sync::LazyLock;
use tracetap_abi::ArgumentType::{Any, Integer, Text};
use tracetap_abi::Role;
use tracetap_core::probe::Shape;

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
