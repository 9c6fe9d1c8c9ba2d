//! A daemon closes every descriptor, and the numbers come round again.

use crate::{embedder, number, python, recorded, serve};
use std::fs;
use std::io::Read;
use std::net::TcpListener;
use std::process::Command;
use tracetap_tests::{Scratch, built, free_port, installed, plugin, root, wait_until};

const WORK: &str = "python:__main__:work:function-entry";

#[test]
fn a_daemon_s_descriptors_are_its_own_and_every_way_out_goes_on_working() {
    let (scratch, socket) = (Scratch::default(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (nats, tcp) = (free_port().to_string(), socket.local_addr().unwrap());
    let server = scratch.spawn(Command::new("nats-server").args([
        "-js",
        "-sd",
        "nats",
        "-a",
        "127.0.0.1",
        "-p",
        &nats,
    ]));
    server.await_message("Server is ready");
    let mut collector = Command::new(installed("python-3.11/bin/python"));
    let collector = scratch.spawn(collector.arg(root().join("tests/python/programs/collector.py")).arg("{}"));
    let otlp = collector.await_output("\n");
    let received = std::thread::spawn(move || {
        let mut bytes = Vec::new();
        socket.accept().unwrap().0.read_to_end(&mut bytes).map(|_| bytes).unwrap()
    });
    let forwarders = [
        format!("tcp://{tcp}"),
        format!("nats://127.0.0.1:{nats}/SHOP"),
        format!("otlp+http://127.0.0.1:{}", otlp.trim()),
    ];
    let pipelines = forwarders.map(|to| format!("{WORK} | forwarder to={to} linger=8s"));
    let others =
        [format!("{WORK} | file path=a.tap"), format!("{WORK} | counter"), "profile-997 | counter".into()];
    let pipelines: Vec<_> = pipelines.iter().chain(&others).map(String::as_str).collect();

    let run = scratch.trace(&python("3.13", "closer.py", "150"), &pipelines).ok();
    assert!(run.stdout.contains("intact"), "{run:#?}");
    assert_eq!(run.stderr.matches("forwarder: delivered 150 events").count(), 3, "{run:#?}");
    assert_eq!((recorded(&scratch, "a.tap"), run.counts(5)), (150, vec![150]));
    assert!(run.counts(6)[0] > 0 && run.summary(5)["stopped"] == "target-exit");
    scratch.write("sent.tap", received.join().unwrap());
    assert_eq!(recorded(&scratch, "sent.tap"), 150);
}

#[test]
fn a_daemon_can_be_attached_to_after_it_has_closed_its_descriptors() {
    let scratch = Scratch::default();
    // The C library's loader opens a backend's file for a moment. That is done here before the daemon begins.
    let counter = format!("{WORK} | counter by=task");
    let (mut daemon, pid) =
        serve(&scratch, &format!("env TRACETAP_TRACER='{counter}' {}", python("3.11", "closer.py", "stop")));
    wait_until("it has closed them", || scratch.path("mine-7").exists());
    let run = scratch.tracetap(&["--json", "-p", &pid, "--max-events", "20", "-t", &counter]).ok();
    assert_eq!(run.counts(1), [20]);
    scratch.write("stop", "");
    assert!(daemon.finish().ok().stdout.contains("intact"));
}

#[test]
fn without_close_range_threads_are_isolated_all_the_same() {
    let scratch = Scratch::default();
    let command = embedder(
        "sandboxed",
        &format!("exec {} {}", libc::SYS_close_range, python("3.13", "closer.py", "50")),
    );
    let run = scratch.trace(&command, &[&format!("{WORK} | file path=a.tap")]).ok();
    assert!(run.stdout.contains("intact"), "{run:#?}");
    assert_eq!((recorded(&scratch, "a.tap"), number(&run.summary(1), "offered")), (50, 50));
}

#[test]
fn where_no_thread_can_be_isolated_nothing_is_written_to_a_number_that_has_been_reused() {
    let (scratch, refused) = (Scratch::default(), format!("{},{}", libc::SYS_close_range, libc::SYS_unshare));
    let program = "import os, time\nos.closerange(3, 1024)\nfiles = [open(f'mine-{n}', 'w') for n in range(12)]\n\
                   def work(): time.sleep(0.01)\nfor _ in range(100): work()\nprint('intact')";
    scratch.write("daemon.py", program);
    let python = installed("python-3.13/bin/python");
    let command = embedder("sandboxed", &format!("exec {refused} '{}' daemon.py", python.display()));
    let run = scratch.trace(&command, &[&format!("{WORK} | file path=a.tap")]);
    assert!(run.stdout.contains("intact"), "{run:#?}");
    assert!((0..12).all(|place| fs::read(scratch.path(&format!("mine-{place}"))).unwrap().is_empty()));
}

#[test]
fn a_plugin_can_open_a_file_on_the_keeper_and_write_to_it_on_the_program_s_threads() {
    let scratch = Scratch::default();
    let (_shop, pid) = serve(&scratch, &embedder("shop", "serve"));
    scratch
        .tracetap(&["-p", &pid, "--max-events", "5", "-t", &format!("shop:::sold | {}", plugin("journal"))])
        .ok();
    assert_eq!(fs::read_to_string(scratch.path("journal")).unwrap(), "event\n".repeat(5));
}

/// The C library's is not safe beside the program's `setenv`, and exporting ours would replace the program's.
#[test]
fn no_library_with_threads_of_its_own_imports_or_exports_getenv() {
    let stock =
        ["erlang", "file", "forwarder", "script"].map(|name| format!("tracetap/priv/libtracetap_{name}.so"));
    let hosts =
        ["libtracetap.so.1", "perl/libtracetap_perl.so", "python/tracetap/_native.so"].map(String::from);
    for library in stock.into_iter().chain(hosts) {
        let symbols = Scratch::default()
            .spawn(Command::new("nm").arg("-D").arg(built("lib").join(&library)))
            .finish()
            .ok();
        assert!(symbols.stdout.contains(" malloc") && !symbols.stdout.contains(" getenv"), "{library}");
    }
}
