//! What is left behind by a tracer that has come and gone: memory from `malloc`, open files and threads.

#![allow(unsafe_code, reason = "the boundary with the C library")]

use super::trials::Subject;
use super::trials::detach;
use super::trials::give;
use crate::made_up::events;
use anyhow::Result;
use anyhow::bail;
use std::fs;
use std::thread;

/// The attaches in each round. The first is for what is set up once. They double, so that a list which
/// doubles as it fills grows in each.
const ROUNDS: [usize; 4] = [4, 4, 8, 16];
/// What is counted, and the growth for each attach that is a leak. The heap's total wanders a little, since a
/// block may be larger than was asked; but none is under 32 bytes.
const THINGS: [(&str, i64); 3] = [("threads", 1), ("open files", 1), ("bytes", 16)];

fn in_use() -> Result<[i64; THINGS.len()]> {
    let entries = |folder| fs::read_dir(folder).map(|entries| entries.count() as i64);
    let (threads, files) = (entries("/proc/self/task")?, entries("/proc/self/fd")?);
    // SAFETY: it takes no pointer.
    let heap = unsafe { libc::mallinfo() };
    Ok([threads, files, i64::from(heap.uordblks) + i64::from(heap.hblkhd)])
}

pub fn run(subject: &Subject) -> Result<String> {
    let events = events::prepare(&subject.lines)?;
    let come_and_go = || -> Result<u64> {
        let mut attachment = subject.attach()?;
        // On a thread that ends, so that what the backend keeps for it must be freed too.
        let given = thread::scope(|scope| scope.spawn(|| give(&attachment, &events)).join());
        given.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        Ok(detach(&mut attachment)?.offered)
    };
    let (mut readings, mut given) = ([[0; THINGS.len()]; ROUNDS.len()], 0);
    for (reading, attaches) in readings.iter_mut().zip(ROUNDS) {
        for _ in 0..attaches {
            given = come_and_go()?;
        }
        *reading = in_use()?;
    }
    let attaches: usize = ROUNDS[1..].iter().sum();
    for (index, (thing, least)) in THINGS.into_iter().enumerate() {
        let growth = readings[readings.len() - 1][index] - readings[0][index];
        if growth >= least * attaches as i64
            && readings.is_sorted_by(|before, after| before[index] < after[index])
        {
            bail!("it leaked {growth} {thing} in {attaches} attaches, of {given} events each");
        }
    }
    Ok(format!("no memory, files or threads in {attaches} attaches"))
}
