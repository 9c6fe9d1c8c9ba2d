//! Python's servers. Before 3.14 the attached run is of a program that was started dormant.

use crate::http::{first_worker, serve};
use crate::trial::{BOTH, Trial, Way, compare, quoted, without_numbers};
use std::fs;
use tracetap_tests::{built, installed, root};

const TRACERS: &[&str] = &[
    "python::: | counter by=task",
    "python:::function-* | sampler every=20 | file path={pid}.tap",
    "python:::function-return | sampler every=20 | counter by=args.value,caller",
];

/// The start of a command that can import `tests/python/real`, and can be attached to if it is to be.
fn environment(trial: &Trial, minor: u8) -> String {
    let dormant = (trial.way == Way::Attached && minor < 14).then(|| built("lib/python/boot"));
    let folders = dormant.into_iter().chain([root().join("tests/python/real")]).map(quoted);
    let folders = folders.collect::<Vec<_>>().join(":");
    format!("exec env PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=${{PYTHONPATH:+$PYTHONPATH:}}{folders}")
}

fn python(trial: &Trial, minor: u8) -> String {
    format!("{} {}", environment(trial, minor), quoted(installed(&format!("python-3.{minor}/bin/python"))))
}

#[test]
#[ignore = "make test-real"]
fn gunicorn_serves_the_same_with_each_kind_of_worker() {
    for minor in 11..=14 {
        for workers in ["-k sync --preload", "-k gthread --threads 4", "-k gevent"] {
            println!("3.{minor}: {workers}");
            compare(BOTH, TRACERS, without_numbers, |trial| {
                // An idle worker wakes twice in each timeout, and 3.14 can be attached to only then.
                let arguments = format!("-m gunicorn -b 127.0.0.1:PORT --timeout 6 {workers} wsgi_shop:app");
                serve(trial, &format!("{} {arguments}", python(trial, minor)), first_worker)
            });
        }
    }
}

#[test]
#[ignore = "make test-real"]
fn uvicorn_serves_the_same_on_each_event_loop() {
    for minor in 11..=14 {
        for event_loop in ["asyncio", "uvloop"] {
            println!("3.{minor}: {event_loop}");
            compare(BOTH, TRACERS, without_numbers, |trial| {
                let arguments = format!("-m uvicorn --port PORT --loop {event_loop} asgi_shop:app");
                serve(trial, &format!("{} {arguments}", python(trial, minor)), |server| server)
            });
        }
    }
}

/// Its master forks in C, and a worker can be attached to only if it tells Python of that. Debian's build has the system's Python within it.
#[test]
#[ignore = "make test-real"]
fn uwsgi_serves_the_same_with_and_without_threads() {
    for (workers, ways) in [
        ("--lazy-apps", &[Way::Started][..]),
        ("--py-call-fork-hooks", BOTH),
        ("--py-call-fork-hooks --threads 4", BOTH),
    ] {
        println!("{workers}");
        compare(ways, TRACERS, without_numbers, |trial| {
            let uwsgi = format!(
                "uwsgi --plugin python3 --master --die-on-term --disable-logging --http-socket 127.0.0.1:PORT \
                 --virtualenv {} --module wsgi_shop:app {workers}",
                quoted(installed("python-3.11"))
            );
            serve(trial, &format!("{} {uwsgi}", environment(trial, 11)), first_worker)
        });
    }
}

#[test]
#[ignore = "make test-real"]
fn a_daemon_s_files_are_the_same() {
    for minor in 11..=14 {
        println!("3.{minor}");
        compare(BOTH, TRACERS, str::to_owned, |trial| {
            let pid_file = trial.ours.path("daemon");
            trial.start(&format!("{} -m clerk {}", python(trial, minor), quoted(&pid_file)));
            let pid = || fs::read_to_string(&pid_file).ok()?.strip_suffix('\n')?.parse::<u32>().ok();
            tracetap_tests::wait_until("the daemon runs", || pid().is_some());
            let pid = pid().unwrap();
            trial.attach(&["-p", &pid.to_string()]);
            trial.theirs.write("begin", "");
            tracetap_tests::wait_until("it has done its work", || trial.theirs.path("done").exists());
            trial.measure(pid);
            trial.detach();
            trial.terminate(pid);
            tracetap_tests::wait_until("it has ended", || !pid_file.exists());
            String::new()
        });
    }
}

/// tracetap runs in the sandbox too, and so does the load, since the sandbox has a network of its own.
#[test]
#[ignore = "make test-real"]
fn gunicorn_serves_the_same_under_gvisor() {
    compare(&[Way::Started], TRACERS, without_numbers, |trial| {
        trial.sandbox = &["runsc", "--rootless", "--network=none", "do", "--force-overlay=false"];
        let memory = trial.ours.path("memory");
        trial.start(&format!("{} -m sandboxed_shop {}", python(trial, 13), quoted(&memory)));
        let kilobytes = || fs::read_to_string(&memory).ok()?.strip_suffix('\n')?.parse().ok();
        trial.wait_until("the load is over", || kilobytes().is_some());
        trial.note_memory(kilobytes().unwrap());
        String::new()
    });
}
