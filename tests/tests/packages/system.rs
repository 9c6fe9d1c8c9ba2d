//! The archive and the Debian package.

use crate::user::{EACH_LANGUAGE, User};
use crate::{perl, python};
use std::sync::OnceLock;
use tracetap_tests::{Epmd, Otp, built, installed};

const EMBEDDED: &str = "shop:::sold count=3\n";

/// Someone who has the two files, packed from what `make build` has made.
fn with_both() -> User {
    static PACKED: OnceLock<()> = OnceLock::new();
    let user = User::with_the_build();
    let pack = r#"cd "$CHECKOUT"; rm -rf "$BUILD/tmp/packed"; install/pack.sh "$BUILD/release" x86_64 amd64 "$BUILD/release/tracetap" "$BUILD/tmp/packed""#;
    PACKED.get_or_init(|| user.build(pack));
    user.build(r#"ln -s "$BUILD"/tmp/packed/tracetap-* .; cp "$BUILD"/tmp/packed/*.deb ."#);
    user
}

/// It is left in `moved`.
fn install_the_archive_and_trace(user: &User) {
    user.follow("The archive", "HOME=$PWD");
    user.build("mv .local moved; mkdir links; ln -s ../moved/bin/tracetap links");
    let run = |script: &str| user.elsewhere(&format!("PATH=$PWD/links:$PATH\n{script}")).stdout;
    assert_eq!(run(&user.tracing("erlang python perl")), EACH_LANGUAGE);
    assert_eq!(run("tracetap self lib").trim_end(), user.home.path("moved/lib/tracetap").to_str().unwrap());

    let stock = run("tracetap backend list --json | jq -r .name | paste -sd ' '");
    assert_eq!(stock, "calls counter file forwarder lttng print process redact sampler script tail usdt\n");
    assert!(run("man -M moved/share/man tracetap-report").contains("--format"));
    let complete = "source moved/share/bash-completion/completions/tracetap
        COMP_WORDS=(tracetap prof) COMP_CWORD=1; _tracetap tracetap prof tracetap; echo $COMPREPLY";
    assert_eq!(run(complete), "profile\n");
    let licences = run("cat moved/share/doc/tracetap/THIRD-PARTY-LICENSES");
    for text in ["== inferno ", "COMMON DEVELOPMENT AND DISTRIBUTION LICENSE", "== ring ", "== libloading "] {
        assert!(licences.contains(text), "{text}");
    }
    // pkg-config quotes the space in the path.
    let flags = "$(PKG_CONFIG_PATH=$PWD/moved/lib/pkgconfig pkg-config --cflags --libs tracetap)";
    assert_eq!(run(&embedding(user, flags)), EMBEDDED);
}

/// A script that builds a C program with libtracetap, and has it load a stock backend with no command's help.
fn embedding(user: &User, flags: &str) -> String {
    user.build(r#"cp "$CHECKOUT"/tests/packages/counts.c ."#);
    format!(
        r#"eval "cc -Wall -Werror -o counts counts.c {flags}"
        TRACETAP_TRACER='shop:::sold | counter' ./counts 2>&1 | sed 's/.*probe=//'"#
    )
}

/// dpkg really installs it, on copies of the system's folders that end with the script.
fn install_the_package_and_trace(user: &User) {
    let copies = "mkdir layers; mount -t tmpfs none layers
        for top in etc usr var; do
            mkdir layers/$top layers/$top.work
            mount -t overlay -o lowerdir=/$top,upperdir=layers/$top,workdir=layers/$top.work none /$top
        done
        rm -f /var/lib/man-db/auto-update";
    let (install, trace) = (user.commands("The Debian package"), user.tracing("erlang python"));
    let embed = embedding(user, "$(pkg-config --cflags --libs tracetap)");
    let remove = "mkdir /usr/lib/tracetap/perl/shims; touch /usr/lib/tracetap/perl/shims/compiled.so
        dpkg --remove tracetap >&2; find layers/usr -name '*tracetap*'";
    let run = user.elsewhere(&format!("{copies}\n{{ {install} }} >&2\n{trace}\n{embed}\n{remove}"));
    assert_eq!(run.stdout, format!("3 3 4 4\n{EMBEDDED}"), "{run:#?}");
}

#[test]
fn the_archive_traces_each_language_wherever_it_is() {
    let user = with_both();
    install_the_archive_and_trace(&user);
    let copied = user.shell("cp moved/bin/tracetap copy; ./copy -n 'BEGIN { exit(0); }'");
    copied.says(1, "link to the command instead of copying it");

    user.build("rm -r moved/lib/tracetap/tracetap/ebin");
    crate::cargo::assert_only_erlang_is_missing(&user, "moved/bin");
}

#[test]
fn the_debian_package_installs_and_leaves_nothing_behind() {
    install_the_package_and_trace(&with_both());
}

/// The command, a Python and a node of the newest OTP all run on the old library.
fn trace_on_glibc_2_28(user: &mut User) {
    let epmd = Epmd::start(&user.home);
    let path = |path: std::path::PathBuf| path.display().to_string();
    user.environment.extend([
        ("OLD_GLIBC", path(installed("glibc-2.28"))),
        ("PYTHON", path(installed("python-3.14/bin/python"))),
        ("ERL", path(Otp::Release(29).program())),
        ("ERL_EPMD_PORT", epmd.port.to_string()),
        ("TRACETAP_COOKIE", "old".into()),
    ]);
    user.build(r#"cp "$CHECKOUT"/tests/packages/old-glibc.sh "$BUILD"/release/fixtures/served.beam ."#);
    let node = user.start_elsewhere(
        r#"./old-glibc.sh "$ERL" -noinput -sname old@localhost -setcookie old -start_epmd false \
            -kernel inet_dist_use_interface '{127,0,0,1}' -eval 'io:format("up~n"), served:watch()'"#,
    );
    node.await_output("up");
    let on_the_node = "--node old@localhost -t 'erlang:served:f:function-entry | counter'";
    let plain = user.shell(&format!("'{}' {on_the_node}", built("tracetap").display()));
    assert!(!plain.says(1, "its C library is older than glibc 2.").stderr.contains("TMPDIR"));

    let on_python = r#"-c "./old-glibc.sh $PYTHON -c 'import json; [json.dumps(n) for n in range(9)]'" \
        -t 'python:json:dumps:function-entry | counter'"#;
    for target in [on_the_node, on_python] {
        let run =
            user.elsewhere(&format!("./old-glibc.sh moved/bin/tracetap --json --max-events 7 {target}"));
        assert_eq!(run.counts(1), [7], "{run:#?}");
    }
}

#[test]
#[ignore = "make test-install"]
fn cold_make_dist_serves_glibc_2_28() {
    let mut user = User::cold();
    let clone = r#"git clone -q "$REPOSITORY" clone; cd clone; ln -s "$BUILD/install" target; unset CARGO_TARGET_DIR"#;
    user.follow("For servers", clone);
    user.build("mv clone/target/packages/* .; rm -rf clone");
    assert!(user.shell("dpkg-deb --field tracetap_*.deb Depends").ok().stdout.starts_with("libc6 (>= 2.28)"));
    install_the_archive_and_trace(&user);
    install_the_package_and_trace(&user);
    trace_on_glibc_2_28(&mut user);

    let wheel = format!("-py3-none-manylinux_2_28_{}.whl", std::env::consts::ARCH);
    assert!(user.home.files().iter().any(|name| name.ends_with(&wheel)), "{:?}", user.home.files());
    python::install_and_trace(&user, "From the wheel");
    perl::install_and_trace(&user, "From the tarball");
    trace_on_arm(&user);
}

/// The Arm archive traces each language under emulation, and this machine's archive, in `moved`, serves an Arm node.
fn trace_on_arm(user: &User) {
    assert_eq!(user.shell("dpkg-deb --field arm64/*.deb Architecture").ok().stdout, "arm64\n");
    user.build(r#"ls arm64/*manylinux_2_28_aarch64.whl; mkdir arm; tar -xf arm64/*.tar.gz -C arm --strip-components=1"#);
    let emulated = format!(r#""$CHECKOUT"/tests/packages/arm.sh '{}'"#, installed("arm64").display());
    let run = user
        .shell(&format!("PATH=$PWD/arm/bin:$PATH {emulated} {}", user.tracing("erlang python perl")))
        .ok();
    assert!(run.stdout == EACH_LANGUAGE && !run.stderr.contains("missing"), "{run:#?}");

    let epmd = Epmd::start(&user.home);
    let run = user.shell(&format!(
        r#"export ERL_EPMD_PORT={} TRACETAP_COOKIE=arm PATH=$PWD/moved/bin:$PATH
        {emulated} erl -sname app@localhost -setcookie arm -start_epmd false -noinput -kernel inet_dist_use_interface '{{127,0,0,1}}' \
            -eval 'timer:apply_interval(10, calendar, is_leap_year, [4]), file:write_file("up", erlang:system_info(system_architecture)), timer:sleep(infinity)' &
        until [ -s up ]; do sleep 0.2; done; cat up; echo
        tracetap --node app --max-overhead off --max-events 5 -qn 'erlang:calendar:is_leap_year:function-entry {{ @ = sum(args.args[0]); }}'
        tracetap dump --node app"#,
        epmd.port
    ));
    let words: Vec<_> = run.stdout.split_whitespace().collect();
    assert!(
        words[0].starts_with("aarch64") && words[1] == "20" && words.contains(&"(code_server)"),
        "{run:#?}"
    );
}
