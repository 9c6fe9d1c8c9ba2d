//! Python's servers.

use crate::http::{first_worker, serve};
use crate::trial::{BOTH, Way, compare, quoted, without_numbers};
use std::fs;
use tracetap_tests::{installed, root};

const VERSIONS: [&str; 6] = ["11", "12", "13", "14", "14t", "15"];
const TRACERS: &[&str] = &[
    "python::: | counter by=task",
    "python:::function-* | sampler every=20 | file path={pid}.tap",
    "python:::function-return | sampler every=20 | counter by=args.value,caller",
];

/// The start of a command that can import `tests/python/real`.
fn environment() -> String {
    let folder = quoted(root().join("tests/python/real"));
    format!("exec env PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=${{PYTHONPATH:+$PYTHONPATH:}}{folder}")
}

fn python(minor: &str) -> String {
    format!("{} {}", environment(), quoted(installed(&format!("python-3.{minor}/bin/python"))))
}

#[test]
#[ignore = "make test-real"]
fn gunicorn_serves_the_same_with_each_kind_of_worker() {
    for minor in VERSIONS {
        for workers in ["-k sync --preload", "-k gthread --threads 4", "-k gevent"] {
            println!("3.{minor}: {workers}");
            compare(BOTH, TRACERS, without_numbers, |trial| {
                let arguments = format!("-m gunicorn -b 127.0.0.1:PORT {workers} wsgi_shop:app");
                serve(trial, &format!("{} {arguments}", python(minor)), first_worker)
            });
        }
    }
}

#[test]
#[ignore = "make test-real"]
fn uvicorn_serves_the_same_on_each_event_loop() {
    for minor in VERSIONS {
        for event_loop in ["asyncio", "uvloop"] {
            println!("3.{minor}: {event_loop}");
            compare(BOTH, TRACERS, without_numbers, |trial| {
                let arguments = format!("-m uvicorn --port PORT --loop {event_loop} asgi_shop:app");
                serve(trial, &format!("{} {arguments}", python(minor)), |server| server)
            });
        }
    }
}

/// Its master forks in C. Debian's build has the system's Python within it.
#[test]
#[ignore = "make test-real"]
fn uwsgi_serves_the_same_with_and_without_threads() {
    for workers in ["--lazy-apps", "", "--py-call-osafterfork --threads 4"] {
        println!("{workers}");
        compare(BOTH, TRACERS, without_numbers, |trial| {
            let uwsgi = format!(
                "uwsgi --plugin python3 --master --die-on-term --disable-logging --http-socket 127.0.0.1:PORT \
                 --virtualenv {} --module wsgi_shop:app {workers}",
                quoted(installed("python-3.11"))
            );
            serve(trial, &format!("{} {uwsgi}", environment()), first_worker)
        });
    }
}

#[test]
#[ignore = "make test-real"]
fn a_daemon_s_files_are_the_same() {
    for minor in VERSIONS {
        println!("3.{minor}");
        compare(BOTH, TRACERS, str::to_owned, |trial| {
            let pid_file = trial.ours.path("daemon");
            trial.start(&format!("{} -m clerk {}", python(minor), quoted(&pid_file)));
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
        trial.start(&format!("{} -m sandboxed_shop {}", python("13"), quoted(&memory)));
        let kilobytes = || fs::read_to_string(&memory).ok()?.strip_suffix('\n')?.parse().ok();
        trial.wait_until("the load is over", || kilobytes().is_some());
        trial.note_memory(kilobytes().unwrap());
        String::new()
    });
}
