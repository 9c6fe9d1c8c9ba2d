//! Whether one thread's event can hold up another's. One thread is frozen by a signal, wherever it happens to be, while a
//! second fires every event. That finds any kind of lock, whether or not it calls the system.

#![allow(unsafe_code, reason = "it signals one thread")]

use super::doing;
use super::trials::{Subject, detach, give, wanted};
use crate::made_up::{Pass, events};
use anyhow::{Result, ensure};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::thread;
use std::time::{Duration, Instant};

const FREEZES: u32 = 600;
const MAX_TIME: Duration = Duration::from_secs(2);
/// A frozen thread goes on after so many naps. They are counted and not timed, so a busy machine makes them longer.
const NAPS: u32 = 1500;
const NAP: Duration = Duration::from_micros(100);
/// A queue with no lock may make a thread wait for another once in a long while.
const ENOUGH: u32 = 3;

static IS_FROZEN: AtomicBool = AtomicBool::new(false);
/// How many times the frozen thread has given up waiting for the other.
static HOLD_UPS: AtomicU32 = AtomicU32::new(0);

fn freeze() {
    IS_FROZEN.store(true, SeqCst);
    let is_thawed = (0..NAPS).any(|_| !IS_FROZEN.load(SeqCst) || (thread::sleep(NAP), false).1);
    HOLD_UPS.fetch_add((!is_thawed && IS_FROZEN.swap(false, SeqCst)).into(), SeqCst);
}

pub fn run(subject: &Subject) -> Result<String> {
    let (events, mut attachment) = (events::prepare(&subject.lines)?, subject.attach()?);
    // SAFETY: the handler only sleeps, and uses atomics.
    unsafe { signal_hook::low_level::register(libc::SIGUSR2, freeze) }?;
    let (victim, laps, is_over) = (AtomicU64::new(0), AtomicU64::new(0), AtomicBool::new(false));
    let lap = |pass: &Pass| wanted(&events).for_each(|event| pass.fire(event, &()));
    give(&attachment, &events)?;
    doing("one thread was frozen, and another gave it events");
    let (start, mut freezes) = (Instant::now(), 0);
    thread::scope(|scope| {
        scope.spawn(|| {
            let pass = Pass::new(1, None);
            // SAFETY: it takes no pointer.
            victim.store(unsafe { libc::pthread_self() }, SeqCst);
            while !is_over.load(SeqCst) {
                lap(&pass);
                laps.fetch_add(1, SeqCst);
            }
        });
        let pass = Pass::new(0, None);
        while freezes < FREEZES && start.elapsed() < MAX_TIME && HOLD_UPS.load(SeqCst) < ENOUGH {
            // It is frozen at a new place each time, and never while it sets itself up.
            let (before, held_up) = (laps.load(SeqCst), HOLD_UPS.load(SeqCst));
            while laps.load(SeqCst) < before + 2 {
                thread::sleep(NAP / 10);
            }
            // SAFETY: the thread runs until this loop is over.
            unsafe { libc::pthread_kill(victim.load(SeqCst), libc::SIGUSR2) };
            while !IS_FROZEN.load(SeqCst) && HOLD_UPS.load(SeqCst) == held_up {
                thread::sleep(NAP / 10);
            }
            lap(&pass);
            IS_FROZEN.store(false, SeqCst);
            freezes += 1;
        }
        is_over.store(true, SeqCst);
    });
    detach(&mut attachment)?;
    ensure!(
        HOLD_UPS.load(SeqCst) < ENOUGH,
        "a thread that stops within it holds up the others, so it takes a lock; keep state for each thread or task, or use a table"
    );
    Ok("no thread waits for another".into())
}
