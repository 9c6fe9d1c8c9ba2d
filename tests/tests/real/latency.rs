//! Python's servers, started with no preparation and recycling their workers: `-s latency` on the master agrees with
//! what their clients measure.

use crate::http::get;
use crate::trial::quoted;
use std::time::Instant;
use std::{fs, thread};
use tracetap_tests::{Scratch, free_port, installed, root, wait_until};

const REQUESTS: usize = 60;

/// The mean is compared with the clients' median, since some of their requests wait for a worker to start.
fn agrees(server: &str, clients: usize, function: &str) {
    let (scratch, port) = (Scratch::default(), free_port());
    let folder = quoted(root().join("tests/python/real"));
    let command = server.replace("PORT", &port.to_string());
    let running = scratch
        .start_shell(&format!("echo $$; PYTHONDONTWRITEBYTECODE=1 PYTHONPATH={folder} exec {command} 2>log"));
    wait_until("it answers", || get(port, "/quote").is_some());
    let pid = running.await_output("\n").lines().next().unwrap().to_owned();
    let mut tracing = scratch.start(&[
        "--json",
        "-p",
        &pid,
        "-t",
        "BEGIN",
        "-s",
        "latency",
        &format!("timed_shop:{function}"),
    ]);
    tracing.await_output("BEGIN");
    thread::sleep(std::time::Duration::from_secs(1));

    let request = |_| {
        // A uvicorn worker that retires closes the connections whose requests it has yet to read, traced or not.
        let tries = if server.contains("-m uvicorn") { 2 } else { 1 };
        let (start, answer) = (Instant::now(), (0..tries).find_map(|_| get(port, "/quote")));
        assert!(
            answer.as_ref().is_some_and(|it| it.contains(" 200 ")),
            "{answer:?}\n{}",
            fs::read_to_string(scratch.path("log")).unwrap()
        );
        start.elapsed().as_secs_f64() * 1e3
    };
    let mut times: Vec<f64> = thread::scope(|scope| {
        let all: Vec<_> =
            (0..clients).map(|_| scope.spawn(|| (0..REQUESTS).map(request).collect::<Vec<_>>())).collect();
        all.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });
    tracing.signal(libc::SIGINT);
    let run = tracing.finish().ok();
    let mean = run.json("avg", 2).pop().unwrap_or_else(|| panic!("{run:?}"));
    times.sort_by(f64::total_cmp);
    let (ours, theirs, processes) =
        (mean["avg"].as_f64().unwrap() / 1e3, times[times.len() / 2], run.json("event", 1).len());
    println!(
        "{} of {} calls in {processes} processes; {ours:.1} ms, and {theirs:.1} by the clients: {server}",
        mean["count"],
        times.len()
    );
    assert!(mean["count"] == times.len() && (ours / theirs - 1.0).abs() < 0.05 && processes > 3, "{run:?}");
}

fn python(minor: u8) -> String {
    quoted(installed(&format!("python-3.{minor}/bin/python")))
}

#[test]
#[ignore = "make test-real"]
fn uvicorn_s_latency_is_what_its_clients_measure() {
    for (minor, event_loop) in [(11, "asyncio"), (12, "uvloop"), (14, "uvloop"), (15, "asyncio")] {
        let options =
            format!("--port PORT --loop {event_loop} --workers 2 --limit-max-requests 100 --no-access-log");
        agrees(&format!("{} -m uvicorn {options} timed_shop:asgi", python(minor)), 8, "async_quote");
    }
}

#[test]
#[ignore = "make test-real"]
fn gunicorn_s_latency_is_what_its_clients_measure() {
    for (minor, kind, clients) in
        [(11, "sync", 2), (13, "sync --preload", 2), (11, "gevent", 8), (15, "gevent", 8)]
    {
        let options = format!(
            "-b 127.0.0.1:PORT -w 3 -k {kind} --max-requests {} --max-requests-jitter 10",
            8 * clients
        );
        agrees(&format!("{} -m gunicorn {options} timed_shop:wsgi", python(minor)), clients, "quote");
    }
}

#[test]
#[ignore = "make test-real"]
fn uwsgi_s_latency_is_what_its_clients_measure() {
    for more in ["", "--lazy-apps", "--threads 2"] {
        let options = "--plugin python3 --master --processes 3 --max-requests 20 --min-worker-lifetime 1 --disable-logging --http-socket 127.0.0.1:PORT";
        agrees(
            &format!(
                "uwsgi {options} --virtualenv {} --module timed_shop:wsgi {more}",
                quoted(installed("python-3.11"))
            ),
            2,
            "quote",
        );
    }
}
