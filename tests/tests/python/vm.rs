//! The real Pythons that the tests run on: Debian's 3.11 in a virtual environment, and conda-forge's.

use std::fmt::Display;
use tracetap_tests::{installed, root};

/// A version of CPython, by its minor number, and a `t` if it is free-threaded. A missing one fails the test.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Python(pub &'static str);

/// One word of a command.
pub fn quoted(word: impl Display) -> String {
    format!("'{}'", word.to_string().replace('\'', r"'\''"))
}

impl Python {
    pub const ALL: [Self; 6] = [Self("11"), Self("12"), Self("13"), Self("14"), Self("14t"), Self("15")];
    pub const OLDEST: Self = Self("11");
    pub const NEWEST: Self = Self("15");
    pub const FREE_THREADED: Self = Self("14t");

    /// A command, in which `@NAME` is a file of `python/programs`.
    pub fn command(self, arguments: &str) -> String {
        let program = installed(&format!("python-3.{}/bin/python", self.0));
        let word =
            |word: &str| word.strip_prefix('@').map_or(word.into(), |name| quoted(Self::program(name)));
        format!(
            "{} {}",
            quoted(program.display()),
            arguments.split(' ').map(word).collect::<Vec<_>>().join(" ")
        )
    }

    /// The path of a file of `python/programs`.
    pub fn program(name: &str) -> String {
        root().join("tests/python/programs").join(name).display().to_string()
    }
}
