//! Programs that `-c` starts.

use crate::counts_by;
use crate::vm::{Python, quoted};
use std::fs;
use tracetap_tests::{Scratch, built, erl};

const FLOW: &str = "CPU FUNCTION
-> <module>
  -> outer
    -> leaf
    <- leaf
    -> fails
    <- fails
    -> leaf
    <- leaf
  <- outer
<- <module>";

#[test]
fn dtraces_flow_script_runs_as_it_stands() {
    for python in Python::ALL {
        let run = Scratch::default()
            .tracetap(&["-s", &Python::program("flow.d"), "-c", &python.command("@flow.py")])
            .ok();
        // Each line has the processor's number before it, and what was traced after it.
        let step = |line: &str| {
            let (arrow, traced) = line[4..].trim_end().rsplit_once(' ').unwrap();
            assert!(arrow.trim_end().ends_with(traced), "{line}");
            arrow.trim_end().strip_prefix(' ').unwrap_or(arrow).to_owned()
        };
        let steps: Vec<_> = run.stdout.lines().skip(1).filter(|line| !line.is_empty()).map(step).collect();
        assert!(
            run.stdout.starts_with("CPU FUNCTION") && steps.join("\n").contains(&FLOW[13..]),
            "{python:?}: {}",
            run.stdout
        );
        assert_eq!(run.stdout.matches("-> ").count(), run.stdout.matches("<- ").count());
    }
}

#[test]
fn a_module_is_traced_in_a_bare_virtual_environment_that_keeps_its_sitecustomize() {
    for python in [Python::OLDEST, Python::NEWEST] {
        let scratch = Scratch::default();
        scratch.shell(&python.command("-m venv --without-pip env")).ok();
        fs::create_dir(scratch.path("own")).unwrap();
        scratch.write("own/sitecustomize.py", "print('customized')");
        scratch.write("app.py", "import sys, sitecustomize\ndef main(): print(sitecustomize.__file__, sys.path, sys.argv)\nmain()");
        let untraced = scratch.shell("PYTHONPATH=own env/bin/python -m app 'a b'").ok().stdout;
        let traced = scratch.shell(r#"PYTHONPATH=own tracetap --json -c "env/bin/python -m app 'a b'" -t 'python:__main__:main:function-entry | counter'"#).ok();
        assert!(
            untraced.starts_with("customized\n") && traced.stdout.starts_with(&untraced),
            "{untraced}{traced:?}"
        );
        assert_eq!(traced.counts(1), [1]);
    }
}

#[test]
fn the_program_finds_the_modules_that_it_would_untraced() {
    let command = Python::NEWEST.command(r#"-c "import sys; print(*sys.modules)""#);
    let scratch = Scratch::default();
    let (untraced, traced) = (
        scratch.shell(&command).ok(),
        scratch.trace(&command, &["python:json::function-entry | counter"]).ok(),
    );
    let is_new = |name: &&str| {
        !untraced.stdout.split_whitespace().any(|known| known == *name) && !name.starts_with("tracetap")
    };
    assert_eq!(traced.stdout.lines().next().unwrap().split(' ').filter(is_new).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn every_kind_of_child_is_traced_to_its_last_call() {
    for python in Python::ALL {
        let run = Scratch::default()
            .trace(
                &python.command("@family.py"),
                &["python:__main__:work:function-return | counter by=args.value"],
            )
            .ok();
        let pools = ["fork", "forkserver", "spawn"].map(|kind| (kind.into(), 10));
        let others = ["subprocess", "before exec", "after exec", "parent"].map(|kind| (kind.into(), 1));
        assert_eq!(
            counts_by(&run, 1, "args.value"),
            pools.into_iter().chain(others).collect(),
            "{python:?}: {run:?}"
        );
        assert!(!run.stderr.contains("Warning"), "{run:?}");
    }
}

#[test]
fn the_last_calls_arrive_however_the_program_ends() {
    for (ending, status) in [
        ("os._exit(3)", "exit status: 3"),
        ("raise KeyboardInterrupt", "SIGINT"),
        ("os.kill(os.getpid(), 15); f()", "SIGTERM"),
        (
            "import threading; threading.Thread(target=lambda: [__import__('importlib').reload(os) for _ in iter(int, 1)], daemon=True).start(); 1 / 0",
            "exit status: 1",
        ),
    ] {
        let scratch = Scratch::default();
        scratch.write("end.py", format!("import os\ndef f(): pass\nf()\n{ending}"));
        for python in [Python::OLDEST, Python::NEWEST] {
            let pipelines = ["python:__main__:f:function-entry | counter", "python:::import-* | counter"];
            let run = scratch.trace(&python.command("end.py"), &pipelines).says(0, status);
            assert_eq!(
                (run.counts(1), &run.summary(1)["stopped"]),
                (vec![1], &"target-exit".into()),
                "{ending}"
            );
        }
    }
}

#[test]
fn a_hook_that_cannot_be_shared_is_reported() {
    let scratch = Scratch::default();
    for (python, arguments, probes, warning) in [
        (
            Python("11"),
            "-m cProfile -o out @flow.py",
            "function-entry",
            "calls are missing: another tool, such as cProfile",
        ),
        (
            Python("11"),
            "-m coverage run @flow.py",
            "python:__main__::line",
            "lines are missing: another tool, such as coverage.py",
        ),
        (Python("12"), "@flow.py", "instance-new-done", "no hook on the making of objects before 3.13"),
        (
            Python("13"),
            "-c 'import tracemalloc as t; t.start(); t.stop()'",
            "instance-new-done",
            "instances are missing",
        ),
    ] {
        scratch.trace(&python.command(arguments), &[&format!("{probes} | counter")]).says(0, warning);
    }
}

#[test]
fn a_slip_is_refused_before_the_program_runs_and_a_listing_needs_no_import() {
    let (scratch, command) = (Scratch::default(), Python::NEWEST.command("-c 'print(12345)'"));
    let refused = scratch.trace(&command, &["python:jsn::function-entry"]).says(1, "did you mean 'json'");
    let listed = scratch
        .tracetap(&["-l", "-c", &command, "-t", "python:json.decoder::function-entry, python:os*:makedirs:"])
        .ok();
    for probe in ["python:json.decoder:JSONDecoder.raw_decode:function-entry", "python:os:makedirs:line"] {
        assert!(listed.stdout.contains(probe), "{listed:?}");
    }
    assert!(!(refused.stdout + &listed.stdout).contains("12345"));
}

#[test]
fn a_report_writes_recorded_values_as_they_were_printed_live() {
    let scratch = Scratch::default();
    scratch.write("values.py", "def f(*a): return a[0]\nf('é', None, True, -1.5, b'\\xff\\'', [(1,), {'k\\n': ()}], 2**80, {1}, int)");
    let probes = "python:__main__:f:function-*";
    let live = scratch
        .trace(&Python::NEWEST.command("values.py"), &[probes, &format!("{probes} | file path=f.tap")])
        .ok();
    let recorded = scratch.tracetap(&["report", "--format", "json", "f.tap"]).ok();
    let [live, recorded] = [live, recorded].map(|run| {
        run.json("event", 1)
            .iter()
            .map(|event| (event["task"].clone(), event["args"].clone()))
            .collect::<Vec<_>>()
    });
    assert_eq!(
        live[0].1["args"],
        format!(
            r"{{'a': ('é', None, True, -1.5, b'\xff\'', [(1,), {{'k\n': ()}}], {}, {{1}}, <class 'int'>)}}",
            1u128 << 80
        )
    );
    assert_eq!(live, recorded);
}

#[test]
fn a_plugin_in_c_reads_pythons_values() {
    let scratch = Scratch::default();
    scratch.write("send.py", "import tracetap\nsend = tracetap.Probe('wire', 'send', message=object)\nsend.fire((b'x' * 10,))\nsend.fire(('body', (b'x' * 100_000,)))");
    let pipeline = format!("wire:::send | \"{}\"", built("big_binaries.so").display());
    let run = scratch.trace(&Python::NEWEST.command("send.py"), &[&pipeline]).ok();
    assert_eq!(run.json("histogram", 1)[0]["buckets"], serde_json::json!([{"value": 65536, "count": 1}]));
}

#[test]
fn profile_writes_pythons_stacks() {
    let scratch = Scratch::default();
    scratch.write(
        "spin.py",
        "import time\ndef spin():\n    while time.process_time() < 0.4: sum(range(999))\nspin()",
    );
    scratch
        .shell(&format!("tracetap profile -o out.folded -c {}", quoted(Python::NEWEST.command("spin.py"))))
        .ok();
    let folded = fs::read_to_string(scratch.path("out.folded")).unwrap();
    assert!(
        folded.lines().any(|line| line.contains("__main__:<module>") && line.contains(";__main__:spin")),
        "{folded}"
    );
}

/// The two take turns through a pair of pipes, so the order of their events is known.
#[test]
fn one_command_traces_erlang_and_python_on_one_clock() {
    let scratch = Scratch::default();
    scratch.shell("mkfifo ping pong").ok();
    scratch.write("turns.py", "def turn(n): pass\nping, pong = open('ping'), open('pong', 'w', buffering=1)\nfor n in range(20):\n    ping.readline(); turn(2 * n + 1); pong.write('\\n')");
    let erlang = erl(
        r#"{ok, Ping} = file:open("ping", [write, raw]), {ok, Pong} = file:open("pong", [read, raw]), [begin calendar:is_leap_year(2 * N), file:write(Ping, "\n"), file:read(Pong, 1) end || N <- lists:seq(0, 19)]"#,
    );
    let script = "erlang:calendar:is_leap_year:function-entry, python:__main__:turn:function-entry { printf(\"%d %d\\n\", timestamp, args.args[0]); }";
    let run = scratch
        .tracetap(&["-q", "-c", &erlang, "-c", &Python::NEWEST.command("turns.py"), "-n", script])
        .ok();
    let numbers = |line: &str| line.split(' ').map(|number| number.parse().unwrap()).collect::<Vec<u64>>();
    let mut events: Vec<_> = run.stdout.lines().filter(|line| !line.is_empty()).map(numbers).collect();
    events.sort();
    assert_eq!(events.iter().map(|event| event[1]).collect::<Vec<_>>(), (0..40).collect::<Vec<_>>());
}
