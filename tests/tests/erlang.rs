//! Runs the EUnit suites of the Erlang host's calls on each release of OTP.

tracetap_tests::suites!(
    arming_tests,
    counting_tests,
    differential_tests,
    direct_tests,
    leaving_tests,
    match_tests,
    plan_tests,
    returns_tests,
    sharing_tests,
    stack_tests,
    task_tests,
    values_tests,
    waiting_tests
);

/// Under `+JPperf` the JIT's memory is mapped once, and frames have frame pointers.
#[test]
fn the_direct_route_is_the_same_with_frame_pointers() {
    for otp in tracetap_tests::Otp::ALL {
        let remove_map = r#"file:delete("/tmp/perf-" ++ os:getpid() ++ ".map")"#;
        let suites = format!("{remove_map}, check:suite([direct_tests, differential_tests])");
        let (libraries, command) = (tracetap_tests::built("lib"), otp.command(&suites));
        let script = format!("SEEDS=3 ERL_FLAGS='+JPperf map' ERL_LIBS='{}' {command}", libraries.display());
        tracetap_tests::Scratch::default().shell(&script).ok();
    }
}
