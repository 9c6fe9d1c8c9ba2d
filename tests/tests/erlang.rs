//! Runs the EUnit suites of the Erlang host's calls on each release of OTP.

tracetap_tests::suites!(
    arming_tests,
    counting_tests,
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
