//! Programs that are already running.

use crate::counts_by;
use crate::vm::{Python, quoted};
use std::process::Command;
use tracetap_tests::{Run, Running, Scratch, built};

/// Starts `server.py`, and returns it and the number of the process that serves.
fn server(scratch: &Scratch, environment: &str, python: Python, way: &str) -> (Running, String) {
    let script = format!("exec env {environment} {}", python.command(&format!("@server.py {way}")));
    let running = scratch.spawn(Command::new("bash").args(["-c", &script]));
    let pid = running.await_output("\n").trim().strip_prefix("pid ").unwrap().to_owned();
    (running, pid)
}

fn attach(scratch: &Scratch, pid: &str) -> Run {
    let pipeline = "python:__main__:serve:function-return | counter by=args.value";
    scratch.tracetap(&["--json", "-p", pid, "--max-events", "20", "-t", pipeline])
}

/// Twice, since the first must leave the program running and able to be traced.
fn assert_attaches(scratch: &Scratch, pid: &str) {
    for _ in 0..2 {
        assert_eq!(counts_by(&attach(scratch, pid).ok(), 1, "args.value"), [("tea".into(), 20)].into());
    }
}

#[test]
fn a_dormant_python_is_attached_to_even_in_a_forked_child_or_with_its_main_thread_blocked() {
    let (scratch, dormant) =
        (Scratch::default(), format!("PYTHONPATH={}", quoted(built("lib/python/boot").display())));
    for python in Python::ALL {
        for way in ["thread", "forked"] {
            let (_running, pid) = server(&scratch, &dormant, python, way);
            assert_attaches(&scratch, &pid);
        }
    }
}

#[test]
fn a_stock_3_14_is_attached_to_by_whichever_thread_runs() {
    let scratch = Scratch::default();
    for way in ["main", "thread"] {
        let (_running, pid) = server(&scratch, "", Python(14), way);
        assert_attaches(&scratch, &pid);
    }
    let (_running, pid) = server(&scratch, "", Python(14), "idle");
    let listed = scratch.tracetap(&["-l", "-p", &pid, "-t", "python:__main__::function-entry"]).ok();
    assert!(listed.stdout.contains("python:__main__:idle:function-entry"), "{listed:?}");
}

#[test]
fn what_cannot_serve_a_stock_3_14_loads_nothing_into_it() {
    let scratch = Scratch::default();
    let (_running, pid) = server(&scratch, "", Python(14), "main");
    scratch.tracetap(&["status", "-p", &pid]).says(0, "there are no tracers");
    scratch.tracetap(&["top", "-p", &pid]).says(1, "this needs an Erlang node");
    scratch.tracetap(&["calls", "-p", &pid, "json.loads"]).says(1, "this needs an Erlang node");
    assert!(!std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap().contains("_native.so"));
}

#[test]
fn a_background_tracer_is_there_as_soon_as_its_number_is_and_a_count_has_its_rate() {
    let scratch = Scratch::default();
    let (_running, pid) = server(&scratch, "", Python(14), "main");
    let pipeline = "python:__main__:serve:function-entry | counter";
    for _ in 0..10 {
        let id =
            scratch.tracetap(&["-p", &pid, "--background", "--duration", "1h", "-t", pipeline]).ok().stdout;
        scratch.tracetap(&["stop", "-p", &pid, id.trim()]).ok();
    }
    scratch.tracetap(&["-p", &pid, "--background", "--duration", "1h", "-t", pipeline]).ok();
    tracetap_tests::wait_until("it has a rate", || {
        let line = scratch.tracetap(&["status", "--json", "-p", &pid]).ok().stdout;
        serde_json::from_str::<serde_json::Value>(&line).unwrap()["rate"].as_f64() > Some(0.0)
    });
}

#[test]
fn a_script_s_own_name_and_a_description_that_lacks_a_field_are_refused_with_what_was_meant() {
    let scratch = Scratch::default();
    scratch.write("shop.py", "def bill(): pass\nbill()\n");
    for python in Python::ALL {
        for arguments in ["shop.py", "-m shop"] {
            let run = scratch.tracetap(&[
                "-c",
                &python.command(arguments),
                "-t",
                "python:shop:bill:function-entry",
            ]);
            run.says(1, "its module is __main__");
        }
    }
    for short in ["python:__main__:bill", "__main__:bill"] {
        let run = scratch.tracetap(&["-c", "python3 shop.py", "-t", short]);
        run.says(1, "did you mean 'python:__main__:bill:function-entry'?");
    }
    let listed = scratch.tracetap(&["-l", "-t", "python:::gc-start"]).says(0, "an idle Python");
    assert!(listed.stdout.contains("generation"), "{listed:?}");
}

#[test]
fn a_python_that_cannot_be_reached_is_reported_with_what_to_do() {
    let scratch = Scratch::default();
    for python in Python::ALL {
        let (_running, pid) = server(&scratch, "PYTHON_DISABLE_REMOTE_DEBUG=1", python, "main");
        let why = if python < Python(14) { "before 3.14" } else { "has remote debugging turned off" };
        attach(&scratch, &pid).says(1, why).says(1, "restart it with PYTHONPATH=");
    }
}
