//! Reads CPython's structs without its help: no function of CPython's is called, and its lock is not taken.
//!
//! The Python host's sampler does that within the process, and the command from outside, when a process cannot
//! answer.

mod budget;
pub mod layout;
pub mod lines;
mod memory;
mod stacks;
mod text;

pub use budget::Budget;
pub use memory::{Fields, Memory};
pub use stacks::{Reader, ThreadState};
pub use text::{Form, MAX_NAME, Text};

/// In place of a name that is not known, or for which there is no room.
pub const UNKNOWN: &str = "?";

/// The module that has this `__name__`. A worker of `multiprocessing` that is not a plain fork loads the
/// script again under another name, and its functions are the same ones to the user.
pub fn module_named(name: String) -> String {
    if name == "__mp_main__" { "__main__".into() } else { name }
}

/// Whether a module is tracetap's own, whose functions have no probes and are in no stack.
pub fn is_own(module: &str) -> bool {
    module.strip_prefix("tracetap").is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// Whether a function was generated for a class, as a dataclass's `__init__` is. Its code does not know the class,
/// so it goes by the function's own qualified name.
pub fn is_generated(file: &str, name: &str, own_name: &str) -> bool {
    let is_its = own_name.strip_suffix(name).is_some_and(|class| class.ends_with('.'));
    file.starts_with('<') && name.starts_with("__") && is_its
}
