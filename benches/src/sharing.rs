//! Two threads that fire one probe: what they gain over one, and whether they write the same memory.

use crate::native::{firing, time};
use crate::table::{Goal, Table};
use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::thread;

const SUBJECT: &str = "A Rust probe on two threads";
const CASES: [&str; 4] = ["counter", "counter by=task", "sampler every=1000 | file", "file"];
const EVENTS: u64 = 2_000_000;
const ROUNDS: usize = 21;

const WATCHED_EVENTS: u64 = 2000;
/// A thread writes a few shared lines as it starts and ends, and as it hands over a full buffer.
const SELDOM: u64 = WATCHED_EVENTS / 50;
/// A processor fetches lines in pairs.
const LINE: u64 = 128;

/// How many cache lines both threads keep writing, by valgrind's log of every store.
fn shared_lines(backends: &str) -> usize {
    let mut valgrind = Command::new("valgrind");
    valgrind
        .args(["--tool=lackey", "--trace-mem=yes", "--trace-sched=yes"])
        .arg(crate::release().join("fire"));
    valgrind.args(firing(WATCHED_EVENTS, 2, backends, 1)).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut child = valgrind.spawn().unwrap();
    let (mut writes, mut thread) = (HashMap::<u32, HashMap<u64, u64>>::new(), 1);
    for line in BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap) {
        if let Some(store) = line.strip_prefix(" S ").or(line.strip_prefix(" M ")) {
            let address = u64::from_str_radix(store.split_once(',').unwrap().0, 16).unwrap();
            *writes.entry(thread).or_default().entry(address / LINE).or_default() += 1;
        } else if let Some((start, _)) = line.split_once("]:  acquired lock") {
            thread = start.rsplit_once('[').unwrap().1.parse().unwrap();
        }
    }
    assert!(child.wait().unwrap().success(), "{backends}");
    // The two that fire are started last.
    let mut threads: Vec<_> = writes.into_iter().collect();
    threads.sort_by_key(|(thread, _)| *thread);
    let [.., (_, one), (_, other)] = &threads[..] else { panic!("valgrind has named no threads") };
    assert!([one, other].iter().all(|lines| lines.values().any(|writes| *writes >= WATCHED_EVENTS)));
    one.iter().filter(|(line, writes)| other.get(line).is_some_and(|its| its.min(writes) > &SELDOM)).count()
}

pub fn speed(table: &mut Table) {
    assert!(shared_lines("counter every=1000000") > 0, "a count that is shared has not been seen to be");
    for backends in CASES {
        let time = |threads| time("fire", &firing(EVENTS, threads, backends, 1));
        // Two virtual cores may be one real one. Two processes, which share nothing else, show what it allows.
        let two_processes = || {
            thread::scope(|scope| {
                let other = scope.spawn(|| time(1));
                time(1).max(other.join().unwrap())
            })
        };
        let round = |_| {
            let (one, two, apart) = (time(1), time(2), two_processes());
            (2.0 * one / two, apart / two)
        };
        let (gains, shares): (Vec<_>, Vec<_>) = (0..ROUNDS).map(round).unzip();
        table.figure(SUBJECT, backends, "times one thread's throughput", &gains, Goal::AtLeast(1.8));
        table.figure(SUBJECT, backends, "times two processes' throughput", &shares, Goal::AtLeast(0.9));
        let shared = [shared_lines(backends) as f64];
        table.figure(SUBJECT, backends, "cache lines that both write", &shared, Goal::AtMost(0.0));
    }
}
