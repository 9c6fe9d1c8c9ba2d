//! `tcp://` and `unix://`.

use crate::{account, forward, forward_from_within, number, own_address, report, upto, values};
use std::io::Read;
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use tracetap_format::reader::{Chunk, Chunks};
use tracetap_tests::Scratch;

/// Reads a connection until it has given this many events, or has ended.
fn receive(mut connection: impl Read, events: u32) -> Vec<u8> {
    let count = |chunk| if let Ok(Chunk::Events { count, .. }) = chunk { count } else { 0 };
    let (mut bytes, mut piece) = (Vec::new(), vec![0; 1 << 20]);
    while Chunks::new(&bytes[..]).map(count).sum::<u32>() < events
        && let length @ 1.. = connection.read(&mut piece).unwrap()
    {
        bytes.extend(&piece[..length]);
    }
    bytes
}

#[test]
fn a_consumer_that_starts_late_and_restarts_gets_each_event_once_and_each_connection_is_a_trace() {
    let (scratch, address) = (Scratch::default(), own_address());
    let mut running = forward(&scratch, "100 0 50 0", &format!("to=tcp://{address} compress=true linger=8s"));
    running.await_message("Connection refused");
    scratch.write("first.tap", receive(TcpListener::bind(address).unwrap().accept().unwrap().0, 100));
    scratch.write("go 1", "");
    running.await_message("the consumer closed the connection");
    ["go 2", "go 3"].iter().for_each(|name| scratch.write(name, ""));
    scratch.write("second.tap", receive(TcpListener::bind(address).unwrap().accept().unwrap().0, u32::MAX));
    assert_eq!(account(&running.finish().says(0, "is taking events again")), (150, 0));
    assert_eq!(values(&report(&scratch, &["second.tap"]).ok(), 1), upto(150)[100..]);
    assert_eq!(values(&report(&scratch, &["second.tap", "first.tap"]).ok(), 1), upto(150));
}

#[test]
fn a_consumer_that_reads_nothing_holds_up_neither_the_program_nor_its_exit() {
    let scratch = Scratch::default();
    let listener = UnixListener::bind(scratch.path("a b.sock")).unwrap();
    let mut running = forward(&scratch, "0 60000", "to='unix://a b.sock' buffer=1m linger=100ms");
    let (connection, _) = listener.accept().unwrap();
    scratch.write("go 1", "");
    let (delivered, dropped) = account(&running.finish().says(0, "gave up waiting for unix://a b.sock"));
    assert!(dropped > 0);
    scratch.write("got.tap", receive(connection, u32::MAX));
    assert_eq!(values(&report(&scratch, &["got.tap"]).ok(), 1).len() as u64, delivered);
}

#[test]
fn a_consumer_that_catches_up_is_reported_the_drops() {
    let scratch = Scratch::default();
    let listener = UnixListener::bind(scratch.path("s")).unwrap();
    let mut running = forward(&scratch, "60000 0", "to=unix://s buffer=1m linger=8s");
    running.await_output("done 1");
    scratch.write("go 1", "");
    scratch.write("got.tap", receive(listener.accept().unwrap().0, u32::MAX));
    let (delivered, dropped) = account(&running.finish().ok());
    let read = report(&scratch, &["got.tap"]).ok();
    assert!(dropped > 0 && read.summary(1)["stopped"] == "closed");
    assert_eq!((values(&read, 1).len() as u64, number(&read.summary(1)["dropped"])), (delivered, dropped));
}

#[test]
fn a_consumer_that_goes_in_the_middle_of_a_write_sends_no_signal() {
    let scratch = Scratch::default();
    let listener = UnixListener::bind(scratch.path("s")).unwrap();
    let mut running = forward(&scratch, "20000 0", "to=unix://s linger=0s");
    running.await_output("done 1");
    receive(listener.accept().unwrap().0, 1);
    drop(listener);
    running.await_message("cannot deliver to unix://s");
    scratch.write("go 1", "");
    let run = running.finish().ok();
    assert!(run.stdout.contains("done 2") && account(&run).1 > 0, "{run:?}");
}

#[test]
fn with_no_consumer_a_detach_leaves_no_thread_and_no_socket() {
    let run = forward_from_within(&Scratch::default(), &format!("tcp://{}", own_address()), "100ms");
    assert_eq!(run.stderr.matches("delivered 0 events").count(), 2, "{run:?}");
}
