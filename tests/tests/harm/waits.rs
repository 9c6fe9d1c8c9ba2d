//! A backend, or the command, stands still. Whoever waits for it stops waiting, and names it.

use crate::{at_once, embedder, serve};
use std::process::Command;
use tracetap_core::{Stopped, attach, fire, provider};
use tracetap_tests::{Scratch, built, installed, plugin, wait_until};

fn stuck(function: &str) -> String {
    format!("{} in='{function}'", plugin("stuck"))
}

#[test]
fn a_backend_that_never_returns_is_named_and_the_program_can_be_traced_again() {
    let cases = [
        ("create", 1, "stuck: its create has not returned in 10 seconds"),
        ("probe", 1, "stuck: its probe has not returned"),
        ("timer", 1, "stuck: its trace has not returned"),
        ("collect", 1, "stuck: its collect has not returned"),
        ("finish", 1, "stuck: its finish has not returned"),
        ("presenter", 1, "stuck: its presenter has not returned"),
        ("destroy", 0, "events"),
        ("nothing, but slow", 0, "events"),
    ];
    at_once(cases, |(function, status, message)| {
        let scratch = Scratch::default();
        let (_shop, pid) = serve(&scratch, &embedder("shop", "serve"));
        let pipeline = format!("shop:::sold | {}", stuck(function));
        scratch.tracetap(&["-p", &pid, "--duration", "1s", "-t", &pipeline]).says(status, message);
        wait_until("nothing is left", || {
            scratch.tracetap(&["status", "-p", &pid]).stderr.contains("no tracers")
        });
        let again =
            scratch.tracetap(&["--json", "-p", &pid, "--max-events", "3", "-t", "shop:::sold | counter"]);
        assert_eq!(again.ok().counts(1), [3], "{function}");
    });
}

provider! {
    mod till {
        fn rung();
    }
}

#[test]
fn an_exit_a_detach_a_load_and_an_event_do_not_wait_for_ever_either() {
    let on_exit = || {
        let run = Scratch::default()
            .trace(&embedder("shop", ""), &[&format!("shop:::opened | {}", stuck("finish"))]);
        assert!(run.says(1, "stuck: its finish has not returned").stdout.contains("done"));
    };
    let on_load = || {
        let mut command = Command::new(built("tracetap"));
        command.args(["-t", &format!("BEGIN | {}", stuck("load"))]).env("STUCK_IN", "load");
        Scratch::default()
            .spawn(&mut command)
            .finish()
            .says(1, "stuck.so: its start-up code has not returned");
    };
    let in_an_event = || {
        let scratch = Scratch::default();
        let (_shop, pid) = serve(&scratch, &embedder("shop", "serve"));
        let pipeline = format!("shop:::sold | sampler every=2 | {}", stuck("trace"));
        let message = format!("sampler | stuck: thread {pid} has been in one event for 5 seconds");
        scratch.tracetap(&["-p", &pid, "--max-overhead", "off", "-t", &pipeline]).says(1, &message);
    };
    let from_within = |function: &str| {
        let mut tracer = attach(&format!("till:::rung | {}", stuck(function))).unwrap();
        fire!(till::rung());
        let Some(Stopped::Failed(why)) = tracer.detach().stopped else { panic!("{function} has not failed") };
        assert!(why.contains(&format!("its {function} has not returned")), "{why}");
    };
    let cases: [&(dyn Fn() + Sync); 5] =
        [&on_exit, &on_load, &in_an_event, &|| from_within("finish"), &|| from_within("presenter")];
    at_once(cases, |case| case());
}

#[test]
fn a_forked_worker_does_not_wait_for_ever_for_a_command_that_is_suspended() {
    let scratch = Scratch::default();
    let program = "import os, signal, time\ndef f(): pass\ncommand = os.getppid()\nos.kill(command, signal.SIGSTOP)\n\
                   if os.fork() == 0:\n  print(\"the worker runs\", flush=True)\n  os.kill(command, signal.SIGCONT)\n  \
                   while not os.path.exists(\"stop\"): f(); time.sleep(0.01)\nelse: os.wait()";
    let command = format!("'{}' -c '{program}'", installed("python-3.13/bin/python").display());
    let mut running = scratch.start(&["-c", &command, "-t", "python:__main__:f:function-entry"]);
    running.await_output("the worker runs");
    running.await_message("waited 10 seconds for this command, and then ran untraced");
    running.await_output("function-entry");
    scratch.write("stop", "");
    running.finish().ok();
}
