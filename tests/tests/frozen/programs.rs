//! A program in each language, written against the first release.

#[path = "../../frozen/programs/shop.rs"]
mod rust;

use crate::{compile, frozen};
use tracetap_tests::{Scratch, built};

const EXPECTED: &str = "count args.item=tea 2\n2 offered, 0 dropped, 0 errors, detached\n";

/// In the script, `$LIB` has the hosts and `$SHOP` is the program without its ending.
#[track_caller]
fn check(scratch: &Scratch, script: &str) {
    let (lib, shop) = (built("lib"), frozen("programs/shop"));
    let run = scratch.shell(&format!("LIB='{}' SHOP='{}'; {script}", lib.display(), shop.display()));
    assert_eq!(run.ok().stdout, EXPECTED);
}

#[test]
fn in_c() {
    let scratch = Scratch::default();
    compile(&scratch, "programs/shop.c", &[built("lib/libtracetap.so.1").to_str().unwrap()]);
    check(&scratch, r#"LD_LIBRARY_PATH="$LIB" ./a.out"#);
}

#[test]
fn in_erlang() {
    check(
        &Scratch::default(),
        r#"erlc -Werror "$SHOP.erl"; ERL_LIBS="$LIB" erl +sbwt none -noshell -s shop main"#,
    );
}

#[test]
fn in_elixir() {
    check(&Scratch::default(), r#"ERL_LIBS="$LIB" elixir --erl '+sbwt none' "$SHOP.exs""#);
}

#[test]
fn in_python() {
    check(&Scratch::default(), r#"PYTHONPATH="$LIB/python" python3 -B "$SHOP.py""#);
}

#[test]
fn in_perl() {
    check(&Scratch::default(), r#"PERL5LIB="$LIB/perl" perl "$SHOP.pl""#);
}

#[test]
fn in_rust() {
    assert_eq!(rust::main(built("lib/tracetap/priv")).unwrap(), EXPECTED);
}
