//! Tracers that are run over a recording.

use crate::made::Made;
use crate::{numbers, report, two_nodes};
use serde_json::Value;
use tracetap_tests::{Otp, Run, Scratch, erl, installed, root};

fn fixture(path: &str) -> String {
    root().join("tests").join(path).display().to_string()
}

/// All that a tracer has shown, but for what depends on the moment of its own attach or on a living task.
fn results(run: &Run, tracer: u64) -> Vec<String> {
    let objects = run.stdout.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let show = |mut object: Value| {
        let varying = ["time", "elapsed", "task_name", "names", "stopped"];
        object.as_object_mut().unwrap().retain(|name, _| !varying.contains(&name.as_str()));
        object.to_string()
    };
    let mut all: Vec<_> = objects.filter(|object| object["tracer"] == tracer).map(show).collect();
    all.sort();
    all
}

/// Runs the pipelines and the script live, beside a recording of the same run, and then over that.
fn replays_as_it_ran(command: &str, recorded: &str, pipelines: &[&str], script: &str) {
    let (scratch, script, recorder) =
        (Scratch::default(), fixture(script), format!("{recorded} | file path=run.tap"));
    let tracers: Vec<_> =
        pipelines.iter().flat_map(|pipeline| ["-t", pipeline]).chain(["-s", &script]).collect();
    let live =
        scratch.tracetap(&[&["--json", "-c", command], &tracers[..], &["-t", &recorder]].concat()).ok();
    let replayed = report(&scratch, &[&["run.tap"], &tracers[..]].concat()).ok();
    for tracer in 1..=pipelines.len() as u64 + 1 {
        assert!(
            results(&live, tracer).len() > 1 && live.summary(tracer)["errors"] == 0,
            "{tracer}: {live:?}"
        );
        assert_eq!(results(&replayed, tracer), results(&live, tracer), "tracer {tracer}");
    }
    assert!(!replayed.stderr.contains("may differ"), "{}", replayed.stderr);
}

#[test]
fn erlang_replays_as_it_ran() {
    let work = "work:calls(4, 500), work:in_parallel(3, fun() -> work:down(20) end), work:catches(), \
        work:applies(fun() -> 1 end), work:chain({order, #{price => 3}, \"tea\", <<\"now\">>}), [work:f(T) || T <- work:terms()]";
    let pipelines = [
        "erlang:work:: | counter by=probe,task,node",
        "erlang:work:f: | sampler every=7 stride=fixed | counter by=probe,task every=1",
        "erlang:work:down:, erlang:work:link*: | sampler every=3 per=task",
        "erlang:work::local-function-entry | counter",
        "erlang:::process-exit | counter by=args.reason",
    ];
    let recorded = "erlang:work::, erlang:work::local-function-entry, erlang:::process-exit";
    for otp in [Otp::System, Otp::Release(29)] {
        replays_as_it_ran(&otp.command(work), recorded, &pipelines, "report/erlang.d");
    }
}

#[test]
fn python_replays_as_it_ran() {
    let python = installed("python-3.14/bin/python");
    let pipelines = [
        "python:__main__:: | counter by=probe,task",
        "python:__main__:: | sampler every=4",
        "python:__main__:Shop.order: | counter by=args.args,args.value",
    ];
    let command = format!("'{}' '{}'", python.display(), fixture("python/programs/replayed.py"));
    replays_as_it_ran(&command, "python:__main__::", &pipelines, "report/python.d");
}

#[test]
fn perl_replays_as_it_ran() {
    let pipelines =
        ["perl:main:: | counter by=probe,task", "perl:main:: | sampler every=5", "perl:main:order:"];
    let command = format!("perl '{}'", fixture("perl/replayed.pl"));
    replays_as_it_ran(&command, "perl:main::", &pipelines, "report/perl.d");
}

#[test]
fn weights_fields_and_stacks_come_through_and_returns_need_no_entries() {
    let scratch = Scratch::default();
    let sampled = "erlang:work:f:function-entry | sampler every=10 per=task stack=true";
    let counted = "counter by=stack";
    let tracers = [
        &format!("{sampled} | {counted}"),
        &format!("{sampled} | counter every=5 | file path=s.tap"),
        &format!("{sampled} | file path=all.tap"),
        "erlang:work:down:function-return | file path=r.tap",
    ];
    let live = scratch.trace(&erl("work:calls(2, 100), work:down(8)"), &tracers).ok();
    let replayed = report(&scratch, &["all.tap", "-t", &format!("function-entry | {counted}")]).ok();
    assert_eq!(replayed.json("count", 1), live.json("count", 1));
    assert_eq!(replayed.json("count", 1)[0]["estimate"], 200);
    let run = scratch.tracetap(&["report", "s.tap", "-qn", "function-entry { printf(\"%d \", args.count) }"]);
    assert_eq!(run.ok().stdout.trim(), "5 10 15 20");
    let run = report(&scratch, &["r.tap", "-t", "function-return | sampler every=3"]).ok();
    assert_eq!(
        run.json("event", 1).iter().map(|event| &event["args"]["depth"]).collect::<Vec<_>>(),
        [7, 4, 1]
    );
}

#[test]
fn timers_go_by_recorded_time_on_each_node() {
    let scratch = Scratch::default();
    two_nodes(&scratch);
    let script = r#"
        BEGIN { start = timestamp; printf("%s begins at %d\n", node, timestamp) }
        sale { sales++; @[node] = sum(args.n) }
        tick-150ms { printf("%s has %d at %d\n", node, sales, (timestamp - start) / 1000000); printa("%s %@d\n", @) }
        END { printf("%s ends at %d\n", node, walltimestamp / 1000000 % 1000) }"#;
    let run = scratch.tracetap(&["report", "a.tap", "b.tap", "-qn", script]).ok();
    assert_eq!(
        run.stdout.split_whitespace().collect::<Vec<_>>().join(" "),
        "a begins at 5000000000 a has 75 at 150 a 5550 b 5625 a has 150 at 300 a 22350 b 22500 a ends at 400"
    );
    let printed = |more: &[&str]| report(&scratch, &[&["a.tap", "b.tap"], more].concat());
    assert!(numbers(&printed(&["-t", "sale"])).into_iter().eq(0..400));
    assert_eq!(numbers(&printed(&["-t", "sale", "--duration", "3ms"])), [0, 1, 2]);
    assert_eq!(numbers(&printed(&["-t", "sale", "--max-events", "2"])), [0, 1, 2, 3]);
    assert_eq!(numbers(&printed(&["-t", "sale tasks=2", "--from", "395ms"])), [395, 398, 399]);
    let run = printed(&["-t", "sale", "-n", "sale /args.n == $1/ { exit(3) }", "--arg", "2"]);
    assert_eq!((run.status, numbers(&run)), (3, vec![0, 1, 2]));
    printed(&["-t", "sale | nothing"]).says(1, "nothing");
    printed(&["-t", "sale | counter by=nonsense"]).says(1, "nonsense");
    printed(&["--duration", "1s"]).says(1, "are for tracers");
    scratch.tracetap(&["report", "a.tap", "-t", "sale", "-o", "a.svg"]).says(1, "only text or JSON");
}

#[test]
fn nothing_is_dropped_for_being_faster_than_real_time() {
    let (scratch, mut made) = (Scratch::default(), Made::new("a", 0));
    (0..200_000).step_by(1000).for_each(|start| _ = made.events(1, start..start + 1000));
    scratch.write("a.tap", made.end(200_000, false));
    let run = scratch.shell("tracetap report a.tap --to 30s -x bufsize=1k -t sale | wc -l");
    assert_eq!(run.says(0, "30000 events, 0 dropped").stdout, "30000\n");
    // The copy is four times the size of the buffer, and its reader takes it a few bytes at a time.
    let script =
        "mkfifo slow; dd if=slow of=b.tap bs=32 & tracetap report a.tap -t 'sale | file path=slow buffer=1m'
        wait; tracetap report b.tap -o summary";
    scratch.shell(script).says(0, "b.tap: 200000 events, 0 dropped");
}

#[test]
fn reading_what_was_not_recorded_is_warned_of() {
    let scratch = Scratch::default();
    let tracers =
        ["erlang:work:f: | file path=cut.tap size=64", "erlang:work:f: | file path=bare.tap args=none"];
    scratch.trace(&erl("work:f(lists:seq(1, 500))"), &tracers).ok();
    let replay = |file, action: &str| {
        scratch.tracetap(&["report", file, "-n", &format!("erlang:work:f:function-return {{ {action} }}")])
    };
    for (file, action, warning) in [
        ("cut.tap", "trace(args.value[400])", "a value that was cut"),
        ("cut.tap", "trace(length(args.value))", "a value that was cut"),
        ("cut.tap", "@[args.value] = count()", "a value that was cut"),
        ("cut.tap", "ustack()", "a stack, which was not recorded"),
        ("cut.tap", "trace(caller)", "the caller"),
        ("cut.tap", "trace(memsize(args.value))", "the memory"),
        ("bare.tap", "trace(args.value)", "without args=none"),
    ] {
        replay(file, action).says(0, warning);
    }
    for (file, action) in [("cut.tap", "trace(args.value[3])"), ("bare.tap", "@ = sum(args.depth)")] {
        let run = replay(file, action).says(0, "1 event, 0 dropped, 0 errors");
        assert!(!run.stderr.contains("may differ") && !run.stderr.contains("only"), "{run:?}");
    }
    let run = report(&scratch, &["cut.tap", "-t", "erlang:work::function-entry, message-send | counter"]);
    run.says(0, "'message-send' never matched")
        .says(0, "'erlang:work::function-entry' gets only what was recorded");
}
