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

#[test]
fn processes_that_start_the_host_at_once_load_each_module_once() {
    let script = r#"
        Start = fun(N) when N < 8 -> ok = tracetap:listen(); (N) -> timer:sleep(N), code:ensure_loaded(tracetap_nif) end,
        Monitors = [element(2, spawn_monitor(fun() -> Start(N) end)) || N <- lists:seq(0, 60)],
        [normal = receive {_, Monitor, _, _, Reason} -> Reason end || Monitor <- Monitors],
        io:write([Module || {Module, _} <- code:all_loaded(), erlang:check_old_code(Module)])"#;
    for otp in tracetap_tests::Otp::ALL {
        let (libraries, command) = (tracetap_tests::built("lib"), otp.command(script));
        let run = tracetap_tests::Scratch::default()
            .shell(&format!("ERL_LIBS='{}' {command}", libraries.display()));
        assert_eq!(run.ok().stdout, "[]");
    }
}
