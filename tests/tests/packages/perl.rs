//! Devel::Tracetap, installed into a prefix.

use crate::user::User;

/// MakeMaker's rules are not fit for a prefix that has a space.
pub fn install_and_trace(user: &User, heading: &str) {
    let home = tempfile::tempdir().unwrap();
    let home = home.path().display();
    let rust = "export CARGO_HOME=${CARGO_HOME:-~/.cargo} RUSTUP_HOME=${RUSTUP_HOME:-~/.rustup}";
    user.follow(heading, &format!("{rust} PERL_MM_OPT=OPTIMIZE=-O0; HOME={home}"));
    user.shell(r#"rm -rf tracetap Devel-Tracetap-*; cp "$CHECKOUT"/hosts/perl/Devel-Tracetap/t/basic.t ."#)
        .ok();
    let run = user.elsewhere(&format!("perl -I {home}/perl5/lib/perl5 basic.t"));
    assert!(run.stdout.starts_with("ok 1 "), "{run:?}");
}

#[test]
fn the_perl_distribution_is_installed_from_a_checkout() {
    install_and_trace(&User::with_the_build(), "From a checkout");
}

#[test]
#[ignore = "make test-install"]
fn cold_the_perl_distribution_builds_the_libraries() {
    install_and_trace(&User::cold(), "From a checkout");
}
