//! `profile-N` on Erlang, its other routes, and `tracetap profile`.

use std::fs;
use tracetap_tests::{Otp, Run, Scratch, erl};

tracetap_tests::suites!(profile_tests);

/// What a tracer that is attached after `obstacle` says, and the estimated and the real samples of `spin`.
fn past(obstacle: &str, otp: Otp, setting: &str) -> (String, [f64; 2]) {
    let program = format!(
        r#"ok = {obstacle}, {{ok, T}} = tracetap:attach("profile-997 | counter by=stack"), profile_work:for(chain, 400),
           {{ok, #{{rows := Rows, warnings := Warnings}}}} = tracetap:detach(T),
           Spins = [Row || #{{key := #{{stack := S}}}} = Row <- Rows, re:run(S, "^profile_work:spin/1.*\nprofile_work:middle/0 [(].*:[0-9]+") =/= nomatch],
           io:format("~s~n~w ~w", [Warnings, lists:sum([maps:get(estimate, Row, N) || #{{count := N}} = Row <- Spins]), check:total(Spins)])"#
    );
    let libraries = tracetap_tests::built("lib");
    let script =
        format!("TRACETAP_PROFILER={setting} ERL_LIBS='{}' {}", libraries.display(), otp.command(&program));
    let run = Scratch::default().shell(&script).ok();
    let (warnings, numbers) = run.stdout.rsplit_once('\n').unwrap();
    let numbers: Vec<_> = numbers.split(' ').map(|number| number.parse().unwrap()).collect();
    (warnings.into(), numbers.try_into().unwrap())
}

#[test]
fn where_perf_is_forbidden_a_timer_samples_and_weights_keep_the_estimate() {
    let cases = [
        ("profile_native:punish_perf()", Otp::System, "", "seccomp"),
        (
            "profile_native:refuse_perf()",
            Otp::Release(27),
            "perf",
            "perf_event_open: Operation not permitted",
        ),
        ("ok", Otp::Release(29), "timer", "TRACETAP_PROFILER"),
    ];
    for (obstacle, otp, setting, why) in cases {
        let (warnings, [estimate, count]) = past(obstacle, otp, setting);
        assert!((200.0..500.0).contains(&estimate), "{estimate} for 400 ms on {otp:?}");
        // A kernel that ticks at 1000 Hz keeps the rate, and there is nothing to say.
        let is_told = warnings.contains("Hz and not at 997") && warnings.contains(why);
        assert!(is_told || warnings.is_empty() && count > estimate * 0.8, "{warnings}");
    }
}

#[test]
fn where_signals_cannot_sample_the_public_route_does_and_tells_of_its_bias() {
    let on_one_scheduler =
        "begin process_flag(scheduler, 3), erlang:yield(), profile_native:drop_signal_stack() end";
    let cases = [
        ("profile_native:take_sigurg()", Otp::System, "", "handles SIGURG"),
        ("profile_native:refuse_reading()", Otp::Release(27), "", "process_vm_readv"),
        (on_one_scheduler, Otp::Release(29), "", "no stack for signals"),
        ("ok", Otp::System, "public", "TRACETAP_PROFILER"),
    ];
    for (obstacle, otp, setting, why) in cases {
        let (warnings, [estimate, _]) = past(obstacle, otp, setting);
        assert!(warnings.contains("biased") && warnings.contains(why), "{warnings}");
        assert!(estimate > 100.0, "{estimate} for 400 ms on {otp:?}");
    }
}

#[test]
fn the_jit_s_other_modes_are_sampled_by_signals_too() {
    for flags in ["+JPperf fp", "+JMsingle true"] {
        let command = format!("{} {flags}", Otp::Release(27).command("profile_work:for(bif, 200)"));
        let run = Scratch::default().tracetap(&["profile", "-c", &command]).ok();
        assert!(!run.stderr.contains("biased"), "{}", run.stderr);
        assert!(
            samples(&run.stdout, "profile_work:round/1;profile_work:hash/2;erlang:phash2/1") > 50,
            "{}",
            run.stdout
        );
    }
}

#[test]
fn a_misspelt_route_is_refused() {
    let script = format!("TRACETAP_PROFILER=fast tracetap profile -c \"{}\"", "erl -noshell -s erlang halt");
    Scratch::default().shell(&script).says(1, "set it to perf, timer or public");
}

/// The samples of the folded stacks that end so.
fn samples(folded: &str, end: &str) -> u64 {
    let lines = folded.lines().map(|line| line.rsplit_once(' ').unwrap());
    lines.filter(|(stack, _)| stack.ends_with(end)).map(|(_, count)| count.parse::<u64>().unwrap()).sum()
}

const CHAIN: &str = "profile_work:round/1;profile_work:outer/0;profile_work:middle/0;profile_work:spin/1";

#[test]
fn the_command_writes_folded_stacks_over_an_earlier_profile() {
    let scratch = Scratch::default();
    scratch.write("my out.folded", "earlier 1\n".repeat(1000));
    scratch.tracetap(&["profile", "-c", "no-such-program", "-o", "my out.folded"]).says(1, "no-such-program");
    assert_eq!(samples(&fs::read_to_string(scratch.path("my out.folded")).unwrap(), "earlier"), 1000);

    let command = erl("profile_work:for(chain, 400)");
    let run = scratch.tracetap(&["profile", "-c", &command, "--hz", "499", "-o", "my out.folded"]).ok();
    let folded = fs::read_to_string(scratch.path("my out.folded")).unwrap();
    assert!((100..250).contains(&samples(&folded, CHAIN)), "{folded}");
    assert!(run.stdout.is_empty() && !folded.contains("earlier") && !folded.contains("tracetap"), "{folded}");
}

#[test]
fn the_command_refuses_what_it_cannot_do_before_it_starts_anything() {
    let scratch = Scratch::default();
    scratch.tracetap(&["profile"]).says(2, "profile needs a target");
    scratch.tracetap(&["profile", "-c", "touch ran", "--hz", "0"]).says(2, "1..=5000");
    scratch.tracetap(&["profile", "-c", "touch ran", "-o", "no/folder"]).says(1, "cannot write no/folder");
    assert!(scratch.files().is_empty());
}

fn script(program: &str, expressions: &str) -> Run {
    Scratch::default().tracetap(&["-q", "-c", &erl(expressions), "-n", program]).ok()
}

#[test]
fn a_d_script_aggregates_stacks_of_a_chosen_depth() {
    let run = script(r#"profile-997 { @[ustack(2)] = count(); }"#, "profile_work:for(chain, 100)");
    let lines: Vec<_> = run.stdout.lines().map(|line| line.trim().split(" (").next().unwrap()).collect();
    assert!(
        lines.windows(3).any(|lines| lines == ["profile_work:spin/1", "profile_work:middle/0", "..."]),
        "{}",
        run.stdout
    );
}

#[test]
fn the_samples_just_before_halt_are_kept() {
    let run = script(
        "profile-4999 { @[ustack(1)] = count(); }",
        "[profile_work:round(chain) || _ <- lists:seq(1, 20)]",
    );
    assert!(run.stdout.contains("profile_work:spin/1"), "{}", run.stdout);
}

#[test]
fn samples_that_are_not_read_in_time_are_counted_as_drops() {
    // Only the thread that reads the samples runs a backend, so one that dawdles holds up nothing else.
    let scratch = Scratch::default();
    let slow = format!("profile-4999 | {}", tracetap_tests::plugin("slow"));
    let summary = scratch.trace(&erl("profile_work:for(chain, 300)"), &[&slow]).ok().summary(1);
    assert!(summary["dropped"].as_u64() > Some(0) && summary["offered"].as_u64() > Some(700), "{summary}");
}

#[test]
fn a_sample_has_a_caller_and_its_task_has_a_name() {
    let command = erl("register(toiler, self()), profile_work:for(chain, 400)");
    let run =
        Scratch::default().tracetap(&["-c", &command, "-t", "profile-997 | counter by=task,caller"]).ok();
    let is_its = |line: &str| line.contains("toiler") && line.contains("profile_work:middle/0");
    assert!(run.stdout.lines().any(is_its), "{}", run.stdout);
}
