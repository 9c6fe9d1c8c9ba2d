//! What the first release promised, as it is kept in `tests/frozen`. Nothing there is ever edited to make
//! one of these tests pass; see `docs/compatibility.md`.

mod backends;
mod control;
mod layouts;
mod programs;
mod questions;
mod traces;

use std::path::PathBuf;
use std::process::Command;
use tracetap_tests::{Scratch, root};

fn frozen(name: &str) -> PathBuf {
    root().join("tests/frozen").join(name)
}

/// Compiles a frozen source. Unless the arguments name other headers, it gets the frozen ones.
fn compile(scratch: &Scratch, source: &str, arguments: &[&str]) {
    let mut cc = Command::new("cc");
    cc.args(["-Wall", "-Wextra", "-Werror"])
        .arg(frozen(source))
        .args(arguments)
        .arg("-I")
        .arg(frozen("include"));
    scratch.spawn(&mut cc).finish().ok();
}
