//! The perls that the tests run on: the system's, and the oldest and the newest from conda-forge.

use crate::{built, installed, root};

/// A perl that `scripts/need` has installed, quoted for a shell.
pub fn conda(version: &str) -> String {
    format!("'{}'", installed(&format!("perl-{version}/bin/perl")).display())
}

/// A file of `tests/perl`, quoted for a shell.
pub fn fixture(name: &str) -> String {
    format!("'{}'", root().join("tests/perl").join(name).display())
}

/// A command that runs this perl with the module at hand.
pub fn with_module(perl: &str) -> String {
    format!("{perl} -I'{}'", built("lib/perl").display())
}

/// Makes a test of each of these functions on each perl.
#[macro_export]
macro_rules! on_each_perl {
    ($($test:ident),*) => {$(
        mod $test {
            #[test]
            fn on_the_system_s_perl() {
                super::$test("perl");
            }

            #[test]
            fn on_perl_5_26() {
                super::$test(&$crate::perl::conda("5.26"));
            }

            #[test]
            fn on_perl_5_44() {
                super::$test(&$crate::perl::conda("5.44"));
            }
        }
    )*};
}
