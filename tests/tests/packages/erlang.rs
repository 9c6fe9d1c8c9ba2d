//! tracetap as a dependency of rebar3 and of Mix, inside a release.

use crate::user::User;
use tracetap_tests::{Epmd, Scratch, installed, root};

/// Builds the application `shop` as a section says, and keeps only its release.
fn release(user: &User, heading: &str) {
    user.follow(heading, r#"cp -r "$CHECKOUT"/tests/packages/shop/. ."#);
    user.shell("mv _build/*/rel/shop release && rm -rf _build deps src").ok();
    let libraries = |folder: &str| user.shell(&format!("ls {folder}/priv")).ok().stdout;
    assert_eq!(libraries("release/lib/tracetap-*"), libraries(r#""$BUILD"/release/lib/tracetap"#));
}

fn start_and_trace(mut user: User, start: &str) {
    let epmd = Epmd::start(&user.home);
    user.environment.extend([
        ("ERL_EPMD_PORT", epmd.port.to_string()),
        ("ERL_FLAGS", "-kernel inet_dist_use_interface '{127,0,0,1}' -start_epmd false +sbwt none".into()),
        ("RELEASE_COOKIE", "shop".into()),
    ]);
    let shop = user.start_elsewhere(&format!("release/bin/shop {start}"));
    let output = shop.await_output("]\n");
    let (pid, found) = output.lines().last().unwrap().split_once(' ').unwrap();
    assert_eq!(found, "embedded counted [3,3]");
    for target in ["--node shop --cookie shop".into(), format!("-p {pid}")] {
        let run = user.shell(&format!("tracetap {target} --json --max-events 3 -t 'shop:::sold | counter'"));
        assert_eq!(run.ok().counts(1), [3]);
    }
}

fn with_rebar3(user: User) {
    release(&user, "rebar3");
    start_and_trace(user, "foreground");
}

fn with_mix(user: User) {
    release(&user, "Mix");
    let count = r#"{:ok, tracer} = Tracetap.attach("erlang:shop:price:function-entry | counter")
        :shop.price(1); {:ok, [%{count: 1}]} = Tracetap.read(tracer)"#;
    user.elsewhere(&format!("release/bin/shop eval '{count}'"));
    start_and_trace(user, "start");
}

#[test]
fn a_rebar3_release_traces_itself_and_is_attached_to() {
    with_rebar3(User::with_the_build());
}

#[test]
fn a_mix_release_traces_itself_and_is_attached_to() {
    with_mix(User::with_the_build());
}

/// A dependency is compiled by its user's release of OTP.
#[test]
fn the_newest_compiler_has_no_warning() {
    let (erlc, host) = (installed("otp-29/bin/erlc"), root().join("hosts/erlang"));
    let (erlc, host) = (erlc.display(), host.display());
    Scratch::default().shell(&format!("'{erlc}' -Werror -I '{host}'/include '{host}'/src/*.erl")).ok();
}

#[test]
#[ignore = "make test-install"]
fn cold_rebar3_builds_the_libraries() {
    with_rebar3(User::cold());
}

#[test]
#[ignore = "make test-install"]
fn cold_mix_builds_the_libraries() {
    with_mix(User::cold());
}
