//! No Erlang term kills, hangs or swells the node that it is read in.

use std::io::Read;
use std::os::unix::net::UnixListener;
use tracetap_tests::{Otp, Run, Scratch, suites};

suites!(reading_tests);

/// Seconds of CPU time and kilobytes of memory, which only a runaway reaches; and the least stacks.
const CAPS: &str =
    "ulimit -t 120 -d 3000000; export ERL_FLAGS='+sss 20 +sssdcpu 20 +sssdio 20' ERL_CRASH_DUMP_SECONDS=0";
/// How many more megabytes than an untraced node a traced one may have had.
const MAX_GROWTH: u64 = 400;

const PROBES: &str = "erlang:any_term:returns:, erlang:any_term:raises:, erlang:::message-send, erlang:::message-receive, \
                      erlang:::process-spawn, erlang:::process-exit, erlang:::module-load";
const USER_PROBE: &str = "any_term:::passed";
const SCRIPT: &str = r#"
    erlang:any_term:returns:function-return, any_term:::passed {
        this->v = args.value;
        @[kindof(this->v), length(this->v), this->v[1], this->v.x, this->v[this->v], stringof(this->v)] = count();
    }
    any_term:::passed { @sizes = max(memsize(args.value) + memsize(args.text)); }"#;

/// The line in which the program says what came of passing the terms, and its peak of memory.
fn outcome(run: &Run) -> (&str, u64) {
    let after = |start: &str| {
        let found = run.stdout.lines().find_map(|line| line.strip_prefix(start));
        found.unwrap_or_else(|| panic!("the program did not finish: {} {}", run.status, run.stderr))
    };
    (after("passed "), after("peak ").parse().unwrap())
}

/// Runs `tracetap` with these arguments, under the caps.
fn capped(scratch: &Scratch, arguments: &[&str]) -> tracetap_tests::Running {
    let script = format!("{CAPS}; exec \"$@\"");
    scratch.spawn(std::process::Command::new("bash").args(["-c", &script, "bash"]).args(arguments))
}

fn every_term_through_every_backend(otp: Otp, seed: u32) {
    let seed = std::env::var("SEED").map_or(seed, |seed| seed.parse().unwrap());
    let (scratch, program) = (Scratch::default(), otp.command(&format!("any_term:run({seed})")));
    let libraries = format!("ERL_LIBS={}", tracetap_tests::built("lib").display());
    let run = |arguments: &[&str]| capped(&scratch, &[&["env", &libraries], arguments].concat());
    scratch.write("end", "");
    let untraced = run(&["bash", "-c", &program]).finish().ok();
    let (expected, usual_peak) = outcome(&untraced);
    assert!(expected.ends_with("terms: [[true,true,true,true]]"), "{expected}");
    let count: u64 = expected.split(' ').next().unwrap().parse().unwrap();
    let check = |run: Run| {
        let (results, peak) = outcome(&run);
        assert_eq!(results, expected, "seed {seed}");
        assert!(peak < usual_peak + MAX_GROWTH, "seed {seed}: {peak} MB, and {usual_peak} MB untraced");
        run.ok()
    };

    let listener = UnixListener::bind(scratch.path("far.sock")).unwrap();
    let receiver = std::thread::spawn(move || {
        let mut bytes = Vec::new();
        listener.accept().unwrap().0.read_to_end(&mut bytes).map(|_| bytes).unwrap()
    });
    let calls = "erlang:any_term:returns:function-return";
    let pipelines = [
        format!("{calls}, {USER_PROBE} | counter by=args.value,args.value.x,args.value.0,task"),
        format!("{PROBES}, {USER_PROBE} | print"),
        format!("{calls} | print width=65536"),
        format!("{PROBES}, {USER_PROBE} | file path=terms.tap depth=64"),
        format!("{calls}, {USER_PROBE} | sampler every=1 stack=true | forwarder to=unix://far.sock"),
        // `init` takes each message, and ignores it.
        "erlang:any_term:returns:function-entry, erlang:::process-exit | process to=init".into(),
    ];
    let tracers = pipelines.iter().flat_map(|pipeline| ["-t", pipeline]);
    let arguments =
        ["tracetap", "--json", "-Z", "-x", "bufsize=64m", "-c", &program].into_iter().chain(tracers);
    let traced = check(run(&arguments.chain(["-n", SCRIPT]).collect::<Vec<_>>()).finish());
    assert_eq!(traced.counts(1).iter().sum::<u64>(), 2 * count);
    assert_eq!(traced.json("event", 3).len() as u64, count);
    scratch.write("forwarded.tap", receiver.join().unwrap());
    for trace in ["terms.tap", "forwarded.tap"] {
        let report = scratch.tracetap(&["report", "--format=text", trace]).ok();
        assert_eq!(report.stdout.matches("any_term:::passed").count() as u64, count, "{trace}");
    }

    for pattern in ["any_term:returns(_) -> return", ":any_term.returns"] {
        let shown = check(
            run(&[
                "tracetap",
                "calls",
                "--max-events=9999",
                "--duration=1h",
                "--depth=64",
                "-c",
                &program,
                pattern,
            ])
            .finish(),
        );
        assert_eq!(shown.stdout.matches("returns(").count() as u64, count, "{pattern}");
    }

    // The program waits until `top` has named one of the processes that keep terms.
    std::fs::remove_file(scratch.path("end")).unwrap();
    let mut top = run(&["tracetap", "top", "--interval=1s", "-c", &program]);
    top.await_output("watched");
    scratch.write("end", "");
    check(top.finish());
}

#[test]
fn every_term_goes_through_every_backend_on_the_system_s_otp() {
    every_term_through_every_backend(Otp::System, 25);
}

#[test]
fn every_term_goes_through_every_backend_on_otp_26() {
    every_term_through_every_backend(Otp::Release(26), 26);
}

#[test]
fn every_term_goes_through_every_backend_on_otp_27() {
    every_term_through_every_backend(Otp::Release(27), 27);
}

#[test]
fn every_term_goes_through_every_backend_on_otp_29() {
    every_term_through_every_backend(Otp::Release(29), 29);
}

#[test]
fn native_records_are_read_printed_and_matched() {
    Otp::Release(29).suite("native_record_tests");
}

#[test]
fn a_native_record_is_recorded_and_a_replay_says_that_its_fields_were_not() {
    let scratch = Scratch::default();
    let program = Otp::Release(29).command("work:f(any_term:record([{y, 1}, {x, [a]}]))");
    scratch.trace(&program, &["erlang:work:f:function-return | file path=a.tap"]).ok();
    assert!(
        scratch
            .tracetap(&["report", "--format=text", "a.tap"])
            .ok()
            .stdout
            .contains("#any_term:point{y = 1,x = [a]}")
    );
    let replay = scratch.tracetap(&[
        "report",
        "a.tap",
        "-t",
        "erlang:work:f:function-return | counter by=args.value.y",
    ]);
    replay.says(0, "of which a trace holds only the text");
}
