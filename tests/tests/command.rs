//! The command, on real VMs: its output, its limits, and the ways in which a run ends.

use serde_json::json;
use tracetap_tests::{Otp, Scratch, built, erl, plugin, wait_until};

const COUNT: &str = "erlang:work:f:function-entry | counter";

#[test]
fn results_arrive_however_the_vm_ends() {
    for otp in Otp::ALL {
        for ending in [
            "halt()",
            "halt(3)",
            "erlang:halt(0, [{flush, false}])",
            "init:stop(), timer:sleep(infinity)",
            "init:stop(3), timer:sleep(infinity)",
            "halt(\"slogan\")",
        ] {
            let scratch = Scratch::default();
            let run = scratch
                .trace(
                    &otp.command(&format!("work:calls(4, 2500), {ending}")),
                    &[COUNT, "erlang:work:f:function-entry | file path=f.tap"],
                )
                .ok();
            let row = json!({"type": "count", "tracer": 1, "key": {"probe": "erlang:work:f/1:function-entry"}, "count": 10000});
            assert_eq!(run.json("count", 1), [row], "{otp:?} {ending}");
            assert_eq!(
                run.summary(1),
                json!({"type": "summary", "tracer": 1, "offered": 10000, "dropped": 0, "errors": 0, "stopped": "target-exit"})
            );
            let recorded = scratch.tracetap(&["report", "--json", "f.tap"]).ok().summary(1);
            assert_eq!((&recorded["offered"], &recorded["stopped"]), (&json!(10000), &json!("closed")));
        }
    }
}

#[test]
fn tracing_goes_on_after_the_vm_restarts() {
    for otp in Otp::ALL {
        let once = "filelib:is_file(\"again\") orelse begin file:write_file(\"again\", \"\"), init:restart(), timer:sleep(infinity) end";
        let run =
            Scratch::default().trace(&otp.command(&format!("work:calls(1, 10), {once}")), &[COUNT]).ok();
        assert_eq!(run.counts(1), [20], "{otp:?}");
    }
}

#[test]
fn lines_end_properly_on_a_terminal_that_the_program_has_made_raw() {
    let scratch = Scratch::default();
    scratch.write("program", format!("stty raw; {}", erl("work:calls(1, 3)")));
    let run = scratch
        .shell(r#"script -qec "tracetap -c 'sh program' -t erlang:work:f:function-entry" /dev/null"#)
        .ok();
    assert_eq!((run.stdout.matches("\r\n").count(), run.stdout.matches('\n').count()), (5, 5), "{run:?}");
}

#[test]
fn an_event_has_its_time_node_task_and_arguments() {
    let run = Scratch::default().trace(&erl("work:f({a, \"b\"})"), &["erlang:work:f:function-entry"]).ok();
    let [event] = &run.json("event", 1)[..] else { panic!("{run:?}") };
    assert_eq!(
        event["args"],
        json!({"task": event["task"], "mfa": "work:f/1", "depth": null, "args": "[{a,\"b\"}]"})
    );
    assert_eq!(event["node"], "nonode@nohost");
    assert_eq!(event["time"].as_str().unwrap().len(), "2026-01-01T00:00:00.123456789Z".len());
    assert!(event["elapsed"].as_u64().unwrap() > 0);
}

#[test]
fn events_come_in_the_order_in_which_a_task_fired_them() {
    let run = Scratch::default().trace(&erl("work:calls(8, 1000)"), &["erlang:work:f:function-return"]).ok();
    let events = run.json("event", 1);
    assert_eq!(events.len(), 8000);
    let of_one = events.iter().filter(|event| event["task"] == events[0]["task"]);
    assert!(of_one.map(|event| event["args"]["value"].as_u64().unwrap()).eq((1..=1000).rev()));
}

#[test]
fn a_flood_is_either_printed_or_counted_as_dropped() {
    let arguments = [
        "--json",
        "-x",
        "bufsize=64k",
        "-c",
        &erl("work:calls(4, 100000)"),
        "-t",
        "erlang:work:f:function-entry",
        "-t",
        COUNT,
    ];
    let run = Scratch::default().tracetap(&arguments).says(0, "output came faster than it was read");
    assert_eq!(run.json("event", 1).len() as u64 + run.summary(1)["dropped"].as_u64().unwrap(), 400_000);
    assert_eq!(run.counts(2), [400_000]);
}

#[test]
fn a_limit_stops_the_tracer_and_not_the_program() {
    let scratch = Scratch::default();
    let command = erl("work:calls(1, 1000), timer:sleep(300), file:write_file(\"finished\", \"\")");
    let mut running = scratch.start(&[
        "--json",
        "--max-events",
        "5",
        "-c",
        &command,
        "-t",
        COUNT,
        "-t",
        "erlang:work:f:function-entry | sampler every=10",
    ]);
    let run = running.finish().ok();
    assert_eq!((run.counts(1), run.json("event", 2).len()), (vec![5], 5));
    assert_eq!(run.summary(2)["stopped"], "max-events");
    wait_until("the program finishes", || scratch.path("finished").exists());

    let run = scratch
        .tracetap(&["--json", "--duration", "200ms", "-c", &erl("work:forever()"), "-t", COUNT])
        .says(0, "runs on, untraced");
    assert_eq!(run.summary(1)["stopped"], "duration");
}

#[test]
fn control_c_prints_the_results_and_ends_the_program_quietly() {
    for otp in Otp::ALL {
        let scratch = Scratch::default();
        let mut running = scratch.start(&["--json", "-c", &otp.command("work:idle()"), "-t", COUNT]);
        let pid = running.await_output("ready").split_whitespace().nth(1).unwrap().to_owned();
        running.signal(libc::SIGINT);
        let run = running.finish().ok();
        assert_eq!((run.counts(1), &run.summary(1)["stopped"]), (vec![100], &json!("interrupted")));
        assert_eq!(run.stdout.lines().count(), 4, "{}", run.stdout);
        assert!(!std::path::Path::new("/proc").join(pid).exists());
    }
}

#[test]
fn a_vm_that_is_killed_is_reported_and_what_it_sent_is_kept() {
    let run = Scratch::default()
        .trace(&erl("work:calls(1, 10), timer:sleep(2000), os:cmd(\"kill -9 \" ++ os:getpid())"), &[COUNT]);
    let run = run.says(1, "the target ended abruptly");
    assert_eq!((run.counts(1), &run.summary(1)["stopped"]), (vec![10], &json!("lost")));
}

#[test]
fn the_program_outlives_a_command_that_is_killed() {
    let scratch = Scratch::default();
    let program = erl(
        "file:write_file(\"started\", \"\"), check:eventually(fun() -> check:leftovers() =:= [] end), file:write_file(\"disarmed\", \"\")",
    );
    scratch.write("program", program);
    let script = "tracetap -c 'sh program' -t 'erlang:work::, erlang:::message-send | counter' & until [ -e started ]; do sleep 0.01; done; kill -9 $!; until [ -e disarmed ]; do sleep 0.01; done";
    scratch.shell(script).ok();
}

#[test]
fn the_program_keeps_its_input_its_flags_and_its_code_path() {
    let scratch = Scratch::default();
    scratch.write("echo.escript", "#!/usr/bin/env escript\nmain(Words) -> lists:seq(1, 3), io:format(\"~s~p ~p ~p~n\", [io:get_line(\"\"), Words, os:getenv(\"ERL_AFLAGS\"), code:get_path()]).\n");
    let script = |prefix| {
        format!("export ERL_AFLAGS='-my flag'; echo typed | {prefix} 'escript echo.escript \"two words\"'")
    };
    let traced =
        scratch.shell(&script("tracetap -o counts -t 'erlang:lists:seq/2:function-entry | counter' -c")).ok();
    assert_eq!(traced.stdout, scratch.shell(&script("sh -c")).ok().stdout);
    assert!(
        std::fs::read_to_string(scratch.path("counts"))
            .unwrap()
            .contains("erlang:lists:seq/2:function-entry")
    );
}

#[test]
fn the_vms_of_several_commands_or_of_a_script_are_merged() {
    let scratch = Scratch::default();
    scratch.write("twice", format!("{}\n{}\n", erl("work:calls(1, 10)"), erl("work:calls(1, 20)")));
    let run = scratch
        .tracetap(&[
            "--json",
            "-c",
            "sh twice",
            "-c",
            &Otp::Release(29).command("work:calls(1, 100)"),
            "-t",
            COUNT,
        ])
        .ok();
    assert_eq!(run.counts(1), [130]);

    scratch.write("thrice", "sh twice && echo all ran");
    let run = scratch.trace("sh thrice", &[COUNT, "erlang:work:f: | file path=one.tap"]).ok();
    assert_eq!((run.counts(1), run.stdout.starts_with("all ran")), (vec![30], true));
    assert_eq!(scratch.shell("ls one.tap one-[0-9]*.tap | wc -l").ok().stdout, "2\n");
    let run = scratch.trace("sh thrice", &[COUNT, "erlang:work:f: | file path={node}.tap"]);
    let run = run.says(1, "one VM runs untraced");
    assert_eq!((run.counts(1), run.stdout.starts_with("all ran")), (vec![10], true));
}

#[test]
fn whatever_is_listed_can_be_pasted_back() {
    let scratch = Scratch::default();
    let listing = scratch
        .tracetap(&[
            "-l",
            "--json",
            "-c",
            &erl("file:write_file(\"ran\", \"\")"),
            "-t",
            "erlang:work::function-entry",
        ])
        .ok();
    assert_eq!(scratch.files(), [""; 0]);
    let probes = listing.stdout.lines().map(|line| {
        serde_json::from_str::<serde_json::Value>(line).unwrap()["probe"].as_str().unwrap().to_owned()
    });
    let odd: Vec<_> = probes.filter(|probe| probe.contains("odd") || probe.contains("привет")).collect();
    assert_eq!(
        odd,
        [r"erlang:work:odd\:\ a\,b\|c\*\?\[/0:function-entry", "erlang:work:привет/0:function-entry"]
    );
    let command = erl(
        "[work:Name() || {Name, 0} <- work:module_info(exports), not lists:member(Name, [forever, idle])]",
    );
    let run = scratch.trace(&command, &[&format!("{} | counter", odd.join(","))]).ok();
    assert!(run.json("count", 1).iter().map(|row| row["key"]["probe"].as_str().unwrap()).eq(&odd));
}

#[test]
fn bad_input_gets_one_message_and_the_program_never_runs() {
    let scratch = Scratch::default();
    scratch.write("text.so", "not a library");
    scratch.write("short.so", &std::fs::read(built("libtracetap_counter.so")).unwrap()[..20_000]);
    let before = scratch.files();
    let send = |rest: &str| format!("erlang:::message-send | {rest}");
    let cases = [
        (send("./missing.so"), "No such file"),
        (send("./text.so"), "not a shared library"),
        (send("./short.so"), "cut short"),
        (send("text.so"), "write './text.so'"),
        (send(&plugin("no_backend")), "does not export tracetap_backend()"),
        (send(&plugin("future")), "ABI version 99, and this tracetap has version 1"),
        (send(&plugin("half_presenter")), "its presenter lacks"),
        (send("countr"), "did you mean 'counter'?"),
        (send("counter bye=task"), "did you mean 'by'?"),
        (send("counter by=tsk"), "by=tsk: expected"),
        (send("counter by=task by=node"), "given twice"),
        (send("counter task"), "write key=value"),
        (send("counter | print"), "passes no events on"),
        (send("sampler"), "give one of"),
        (send("sampler every=0"), "above 0"),
        (send("sampler probability=NaN"), "at most 1"),
        (send("file"), "give path="),
        (send("file path=no/where.tap"), "cannot write 'no/where.tap'"),
        (send("file path=\"open"), "never closed"),
        (send(""), "no backend after it"),
        (send(&format!("{} does=panic-in-create", plugin("libprobing"))), "panicked at"),
        ("erlang:::message-send counter".into(), "put '|' before a backend"),
        ("| file path=none.tap".into(), "names no probes"),
        ("erlang:::message-sent".into(), "did you mean 'message-send'?"),
        ("erlang:lists:seq:function-enter".into(), "did you mean 'function-entry'?"),
        ("erlang:lists:seq:entry".into(), "did you mean 'function-entry'?"),
        ("x:seq".into(), "a probe is provider:module:function:name"),
        ("erlang:lists:seq/9:function-entry".into(), "no function 'seq/9'"),
        ("erlang:list::function-entry".into(), "did you mean 'lists'?"),
        ("erlnag:::message-send".into(), "did you mean 'erlang'?"),
        ("erlang:lists:[a:".into(), "'[' with no ']'"),
        ("a:b:c:d:e".into(), "5 fields"),
    ];
    for (pipeline, message) in cases {
        let run = scratch
            .trace(
                &erl("file:write_file(\"ran\", \"\")"),
                &["erlang:::process-exit | file path=good.tap", &pipeline],
            )
            .says(1, message);
        assert!(
            run.stderr.starts_with("tracetap: tracer 2: ")
                && run.stderr.lines().count() == 1
                && run.stdout.is_empty(),
            "{run:?}"
        );
        assert_eq!(scratch.files(), before, "{pipeline}");
    }
}

#[test]
fn a_bad_command_line_or_command_is_named() {
    let scratch = Scratch::default();
    scratch.tracetap(&["-c", "erl"]).says(2, "there is no tracer");
    scratch.tracetap(&["-t", COUNT, "--duration", "10"]).says(2, "such as 10s");
    scratch.tracetap(&["-t", COUNT, "-c", "erl 'open"]).says(2, "quote");
    scratch.tracetap(&["-t", COUNT, "-x", "agsize=1m"]).says(1, "did you mean 'aggsize'?");
    scratch.tracetap(&["-t", COUNT]).says(1, "there is no target");
    scratch.tracetap(&["-s", "/dev/zero"]).says(1, "longer than 4 MB");
    scratch.trace("no-such-program", &[COUNT]).says(1, "cannot start no-such-program");
    scratch.trace("true", &[COUNT]).says(1, "without starting a program that tracetap can trace");
}

#[test]
fn a_panicking_backend_stops_alone() {
    for place in ["trace", "finish"] {
        let panicking =
            format!("erlang:work:f:function-entry | {} does=panic-in-{place}", plugin("libprobing"));
        let run = Scratch::default()
            .trace(&erl("work:calls(4, 1000), io:format(\"survived~n\")"), &[&panicking, COUNT]);
        let run = run.says(1, "tracer 1: stopped: probing: panicked at");
        assert_eq!(run.stderr.matches("panicked").count(), 1);
        assert_eq!((&run.summary(1)["stopped"], run.counts(2)), (&json!("failed"), vec![4000]));
        assert!(run.stdout.contains("survived"));
    }
}

#[test]
fn the_examples_filter_on_a_message_s_contents() {
    let scratch = Scratch::default();
    std::fs::copy(built("big_binaries.so"), scratch.path("bïg binaries.so")).unwrap();
    std::fs::copy(built("libtagged.so"), scratch.path("tagged.so")).unwrap();
    let pipelines = [
        "erlang:::message-send | ./tagged.so tag=order | counter by=args.size",
        "erlang:::message-send | './bïg binaries.so' bytes=400000",
    ];
    let run = scratch.trace(&erl("work:sends(), work:sends()"), &pipelines).ok();
    let rows: Vec<_> = run
        .json("count", 1)
        .iter()
        .map(|row| (row["key"]["args.size"].as_u64(), row["count"].as_u64().unwrap()))
        .collect();
    assert_eq!(rows, [(None, 4), (Some(0), 2), (Some(204), 2)]);
    assert_eq!(run.json("histogram", 2)[0]["buckets"], json!([{"value": 262_144, "count": 2}]));
}

#[test]
fn a_short_table_is_read_no_further_and_its_text_stays_text() {
    let run = Scratch::default()
        .tracetap(&["--duration", "1ms", "-t", &format!("BEGIN | {}", plugin("least"))])
        .ok();
    assert_eq!(run.stdout, "version A\\u{1b}[2J\n");
}
