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
fn a_stock_python_is_attached_to_whichever_thread_runs_and_though_none_does() {
    let scratch = Scratch::default();
    for python in Python::ALL {
        for way in ["main", "thread"] {
            let (_running, pid) = server(&scratch, "", python, way);
            assert_attaches(&scratch, &pid);
        }
        let (_running, pid) = server(&scratch, "", python, "idle");
        let listed = scratch.tracetap(&["-l", "-p", &pid, "-t", "python:__main__::function-entry"]).ok();
        assert!(listed.stdout.contains("python:__main__:idle:function-entry"), "{listed:?}");
    }
}

#[test]
fn what_cannot_serve_a_stock_python_loads_nothing_into_it() {
    let scratch = Scratch::default();
    let (_running, pid) = server(&scratch, "", Python("14"), "main");
    scratch.tracetap(&["status", "-p", &pid]).says(0, "there are no tracers");
    assert!(!std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap().contains("memfd:tracetap"));
}

#[test]
fn a_background_tracer_is_there_as_soon_as_its_number_is_and_a_count_has_its_rate() {
    let scratch = Scratch::default();
    let (_running, pid) = server(&scratch, "", Python("14"), "main");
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
fn a_python_in_a_container_of_its_own_needs_none_of_our_files() {
    let scratch = Scratch::default();
    let hidden = format!("mount -t tmpfs none {}", quoted(built("lib").display()));
    let within = format!("{hidden}; exec {}", Python::NEWEST.command("@server.py thread"));
    let running = scratch.start_shell(&format!(
        "echo $$; exec unshare --mount --net --pid --fork --mount-proc sh -c {}",
        quoted(within)
    ));
    let wrapper = running.await_output("pid 1").lines().next().unwrap().to_owned();
    assert_attaches(&scratch, &wrapper);
}

#[test]
fn a_program_that_imports_the_package_later_has_one_host() {
    let scratch = Scratch::default();
    let program = "import os, time\nprint(os.getpid(), flush=True)\nwhile not os.path.exists('go'): time.sleep(0.005)\n\
        import tracetap\ntracetap.Probe('shop', 'sold').fire()\ntracetap.attach('BEGIN | counter').detach()";
    scratch.write("late.py", program);
    let library = quoted(built("lib/python").display());
    let mut running =
        scratch.start_shell(&format!("PYTHONPATH={library} exec {}", Python::OLDEST.command("late.py")));
    let mut tracing = scratch.start(&[
        "--json",
        "-Z",
        "-p",
        running.await_output("\n").trim(),
        "-t",
        "shop:::sold | counter",
    ]);
    tracing.await_message("matched");
    scratch.write("go", "");
    assert_eq!((tracing.finish().ok().counts(1), running.finish().status), (vec![1], 0));
}

#[test]
fn what_is_lacking_to_attach_is_named() {
    let scratch = Scratch::default();
    let (running, pid) = server(&scratch, "", Python::OLDEST, "main");
    let attach_as = |way: &str| scratch.shell(&format!("{way} tracetap -p {pid} -t python:::gc-start"));
    attach_as("setpriv --bounding-set=-all --inh-caps=-all").says(1, "CAP_SYS_PTRACE");
    running.signal(libc::SIGSTOP);
    attach_as("").says(1, "kill -CONT");
    running.signal(libc::SIGCONT);
    let debugger = format!(
        "import ctypes, time; ctypes.CDLL(None).ptrace(0x4206, {pid}, 0, 0); print(flush=True); time.sleep(999)"
    );
    let debugger = scratch.spawn(Command::new("python3").args(["-c", &debugger]));
    debugger.await_output("\n");
    attach_as("").says(1, "is debugging it");
    drop(debugger);
    assert_attaches(&scratch, &pid);
}

#[test]
fn a_python_that_holds_its_lock_is_profiled_from_outside_and_keeps_no_other_back() {
    let scratch = Scratch::default();
    let program = "import os, re\ndef validate(): re.match('(a+)+$', 'a' * 99 + 'b')\nprint(os.getpid(), flush=True)\nvalidate()";
    scratch.write("stuck.py", program);
    let start = |python: Python| {
        let running = scratch.start_shell(&format!("exec {}", python.command("stuck.py")));
        (running.await_output("\n").trim().to_owned(), running)
    };
    for python in Python::ALL {
        let (pid, _running) = start(python);
        let run = scratch.tracetap(&["profile", "-p", &pid, "--duration", "200ms"]).says(0, "from outside");
        assert!(run.stdout.contains("__main__:<module>;__main__:validate;re:"), "{run:?}");
        assert!(
            !std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap().contains("tracetap (deleted)")
        );
    }
    let ((stuck, _stuck), (_serving, pid)) =
        (start(Python::NEWEST), server(&scratch, "", Python::NEWEST, "main"));
    let pipeline = "python:__main__:serve:function-entry | counter";
    let run = scratch.tracetap(&["--json", "-p", &stuck, "-p", &pid, "--duration", "1s", "-t", pipeline]);
    assert_eq!(run.says(1, &format!("process {stuck}")).counts(1).len(), 1);
    scratch.tracetap(&["-p", &stuck, "-t", pipeline]).says(1, "has held the interpreter lock");
}

/// Each call keeps the lock for a second, and lets one client in, so the last has a longer wait than any one may be.
#[test]
fn clients_that_queue_for_a_slow_python_are_all_served() {
    let scratch = Scratch::default();
    let program = "import ctypes, os, time\ndef serve(): time.sleep(0.01)\nprint(os.getpid(), flush=True)\n\
                   for _ in range(8): ctypes.PyDLL(None).sleep(1)\nwhile True: serve()";
    scratch.write("slow.py", program);
    let (boot, python) = (quoted(built("lib/python/boot").display()), Python::OLDEST.command("slow.py"));
    let running = scratch.start_shell(&format!("exec env PYTHONPATH={boot} {python}"));
    let (pid, pipeline) = (running.await_output("\n"), "python:__main__:serve:function-entry | counter");
    let attach = |_| scratch.start(&["--json", "-p", pid.trim(), "--max-events", "5", "-t", pipeline]);
    for mut client in (0..10).map(attach).collect::<Vec<_>>() {
        assert_eq!(client.finish().ok().counts(1), [5]);
    }
}
