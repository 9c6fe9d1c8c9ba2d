//! `cargo install`.

use crate::user::{EACH_LANGUAGE, User};
use tracetap_tests::installed;

/// The folders that the command leaves its parts in, and that cargo has kept its source in, start empty.
const BARE: &str = r#"unset XDG_CACHE_HOME; mount -t tmpfs -o mode=755 none /var/cache
    [ ! -d "${CARGO_HOME:-$HOME/.cargo}/git" ] || mount -t tmpfs none "${CARGO_HOME:-$HOME/.cargo}/git""#;

fn install(user: &User, root: &str, first: &str) {
    let places = format!("export CARGO_TARGET_DIR=$BUILD/install CARGO_INSTALL_ROOT=$PWD/{root}");
    // `cargo test` passes on what make sets.
    user.follow("With cargo", &format!("{places}; unset TRACETAP_BUNDLE\n{first}"));
}

pub fn assert_only_erlang_is_missing(user: &User, bin: &str) {
    let script = |script: &str| format!("{BARE}\nPATH=$PWD/{bin}:$PATH\n{script}");
    assert_eq!(user.elsewhere(&script(&user.tracing("python"))).stdout, "4 4\n");
    for asked in ["-c 'erl -noshell' -t :::function-entry", "-c true -t erlang:::message-send"] {
        let run = user.start_elsewhere(&script(&format!("tracetap {asked}"))).finish();
        run.says(1, "built where there was no Erlang");
    }
}

/// The system's Elixir does not run on it, and must not fail the build.
#[test]
#[ignore = "make test-install"]
fn cold_the_parts_build_on_the_newest_otp() {
    let (user, parts) = (User::cold(), tempfile::tempdir().unwrap());
    let (otp, parts) = (installed("otp-29/bin"), parts.path().display());
    user.build(&format!(
        r#"PATH='{}':$PATH; make -C "${{REPOSITORY#file://}}" parts LIB={parts}
        ERL_LIBS={parts} erl -noshell -eval '{{ok, _}} = tracetap:attach("erlang:::message-send | counter"), halt().'"#,
        otp.display()
    ));
}

#[test]
#[ignore = "make test-install"]
fn cold_cargo_installs_one_file_that_is_the_whole_tool() {
    let mut user = User::cold();
    // Cargo would take what it has built from an earlier commit for this one.
    user.build(r#"rm -rf "$BUILD"/install/release/.fingerprint/tracetap-*"#);
    let without_erlang = r#"mkdir programs; ln -s /usr/bin/* programs; rm programs/{erl*,escript,elixir*}
        PATH=$(dirname "$(command -v cargo)"):$PWD/programs"#;
    install(&user, "lesser", without_erlang);
    assert_only_erlang_is_missing(&user, "lesser/bin");

    install(&user, "whole", "");
    user.environment.push(("PYTHON", installed("python-3.14").display().to_string()));
    user.build(r#"cp "$CHECKOUT"/tests/python/programs/server.py ."#);
    let run = |script: &str| user.elsewhere(&format!("{BARE}\nPATH=$PWD/whole/bin:$PATH\n{script}"));
    assert_eq!(run(&user.tracing("erlang python perl")).stdout, EACH_LANGUAGE);
    run("tracetap backend new mine --lang c; make -C mine test; tracetap -e -s latency 'lists:*'");
    run("ERL_LIBS=$(tracetap self lib) elixir -e '{:module, _} = Code.ensure_loaded(Tracetap)'");

    let of_another_user = run(r#"mount --bind "$PYTHON" /mnt
        read -r _ pid < <(setpriv --reuid 65534 --regid 65534 --clear-groups /mnt/bin/python -I - main <server.py)
        umask 077; tracetap --json -p $pid --max-events 7 -t 'python:__main__:serve:function-entry | counter'"#);
    assert_eq!(of_another_user.counts(1), [7]);

    let noexec = format!("{BARE}\nmount -o remount,noexec /var/cache; whole/bin/tracetap self lib");
    user.start_elsewhere(&noexec).finish().says(1, "/var/cache is mounted noexec");
}
