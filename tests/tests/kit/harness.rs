//! The SDK's `testing` module, beyond what a new project's own test shows.

use std::env;
use std::process::Command;
use tracetap_abi::Verdict::{Keep, Pass};
use tracetap_abi::testing::feed;
use tracetap_tests::{Scratch, built, plugin};

/// The harness finds the command by the environment, so a test runs again in a process that has it set.
fn with_tracetap(test: &str, body: impl FnOnce()) {
    if env::var_os("TRACETAP").is_some_and(|command| command == built("tracetap")) {
        return body();
    }
    let mut again = Command::new(env::current_exe().unwrap());
    again.arg(test).env("TRACETAP", built("tracetap")).env("TRACETAP_BACKEND_PATH", built(""));
    let run = Scratch::default().spawn(&mut again).finish().ok();
    assert!(run.stdout.contains("1 passed"), "{run:?}");
}

#[test]
fn a_test_reads_verdicts_tables_output_warnings_and_failures() {
    with_tracetap("a_test_reads_verdicts", || {
        let send = |message| format!("0.5 <0.1.0> erlang:::message-send message={message}");
        let sends = ["{a,<<1,2,3>>}", "b", "{c,{<<\"teapot\">>}}", "<<1,2>>"].map(send);

        let sampled = feed("sampler every=2", &sends).unwrap();
        assert_eq!(sampled.verdicts, [Keep, Pass, Keep, Pass]);
        assert!(sampled.output.starts_with("  0.500000 <0.1.0> erlang:::message-send message=b weight=2\n"));

        let sizes = feed("big_binaries bytes=1", &sends).unwrap();
        let row = sizes.row("bytes", &["<0.1.0>"]);
        assert_eq!((row.count, row.value, &row.buckets[..]), (3, None, &[(2, 2), (4, 1)][..]));
        assert_eq!((sizes.verdicts, sizes.dropped, sizes.errors), (vec![Keep; 4], 0, 0));

        let divided = feed("script x=quiet text='::: { x = 1 / args.by }'", &["0 1 a:::b by=0"]).unwrap();
        assert!(divided.errors == 1 && divided.warnings[0].contains("zero"), "{divided:?}");

        let failure = |backends: String, event| feed(&backends, &[event]).unwrap_err().to_string();
        assert!(failure(plugin("faulty") + " fault=crash", send("{}")).contains("SIGSEGV"));
        assert!(failure(plugin("libprobing") + " does=panic-in-trace", send("a")).contains("panicked at"));
        assert!(failure("print".into(), send("{")).contains("line 1: expected a value"));
    });
}
