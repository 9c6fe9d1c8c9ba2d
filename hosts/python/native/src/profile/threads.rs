//! Which of the program's threads are running, and how much processor time each has used.

#![allow(unsafe_code, reason = "the boundary with CPython")]

use super::ended::{self, Ended};
use crate::python::sys;
use std::time::{Duration, Instant};
use std::{fs, io, mem};
use tracetap_cpython::{Reader, ThreadState};
use tracetap_host::sampling::Account;
use tracetap_host::{Isolated, Probe, cpu_time, is_runnable};

/// How often the list is read, when no thread has been seen to start.
const REFRESH: Duration = Duration::from_millis(50);
/// What a thread uses after the last look at it is never seen, and a short one may not be seen at all. So until a new
/// thread has used this many periods, it earns the time since the last tick whenever it is found running.
const YOUTH: u64 = 50;
/// How many periods a young thread may earn beyond what it has used. One late tick could otherwise give it dozens.
const MAX_ADVANCE: u64 = 10;

pub struct Thread {
    /// The address of its state.
    pub state: usize,
    pub native_id: u64,
    used: u64,
    /// What its account has been given. While it is young, that may be more or less than it has used.
    earned: u64,
    /// It has joined the list since the first look.
    is_new: bool,
    pub account: Account,
}

pub struct Threads {
    all: Vec<Thread>,
    /// The first thread's state, and its number.
    first: Option<(usize, u64)>,
    last_tick: Option<Instant>,
    listed: Option<Instant>,
    ended: Ended,
    /// When that was last brought up to date.
    checked: Option<Instant>,
    /// Where files are read. The sampler itself calls backends, so it shares the program's descriptors.
    files: Isolated<()>,
}

/// The address of the newest thread's state.
pub fn first() -> usize {
    // SAFETY: it only reads a word of the main interpreter, which is a static.
    unsafe {
        sys::PyInterpreterState_Main()
            .as_mut()
            .map_or(0, |main| sys::PyInterpreterState_ThreadHead(main).addr())
    }
}

impl Thread {
    /// The nanoseconds that it has used since the last time.
    fn newly_used(&mut self) -> u64 {
        let used = cpu_time(self.native_id).unwrap_or(0).max(self.used);
        used - mem::replace(&mut self.used, used)
    }

    /// Adds to its account. False if it has not run since the last time.
    fn charge_cpu(&mut self) -> bool {
        let has_run = self.newly_used() > 0;
        self.earn_up_to(self.used);
        has_run
    }

    fn earn_up_to(&mut self, total: u64) {
        self.account.add(total.saturating_sub(self.earned));
        self.earned = self.earned.max(total);
    }
}

impl Threads {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            all: Vec::new(),
            first: None,
            last_tick: None,
            listed: None,
            ended: Ended::default(),
            checked: None,
            files: Isolated::new("tracetap-io")?,
        })
    }

    /// A new thread goes to the front of the interpreter's list, and gets its number a little later.
    pub fn refresh(&mut self, reader: &Reader) {
        let mut states = reader.threads(first()).peekable();
        let first = states.peek().map(|first| (first.address, first.native_id));
        if first == self.first && self.listed.is_some_and(|listed| listed.elapsed() < REFRESH) {
            return;
        }
        let (mut known, mut is_whole) = (mem::take(&mut self.all), true);
        for ThreadState { address: state, native_id, .. } in states {
            if let Some(place) = known.iter().position(|thread| thread.native_id == native_id) {
                self.all.push(Thread { state, ..known.swap_remove(place) });
            } else if native_id == 0 {
                is_whole = false;
            } else if let Some(creator) = self.all.iter_mut().find(|thread| thread.native_id == native_id) {
                // Until then it may have its creator's, whose own state is the older.
                (creator.state, is_whole) = (state, false);
            } else if let Ok(used) = cpu_time(native_id) {
                // It may be an old one: C's threads come and go, and one that ends can cut a reading of the list short.
                let is_new = self.last_tick.is_some();
                let earned = if is_new { self.ended.counted(native_id) } else { used };
                let (used, account) = (used.min(earned), Account::default());
                self.all.push(Thread { state, native_id, used, earned, is_new, account });
            }
        }
        (self.first, self.listed) = (first, is_whole.then(Instant::now));
        known.iter().for_each(|thread| self.ended.count(thread.native_id, thread.earned));
        if self.checked.is_none_or(|checked| checked.elapsed() >= REFRESH) {
            self.all.iter().for_each(|thread| self.ended.count(thread.native_id, thread.earned));
            let all = self.files.with(|()| ended::list_threads());
            all.iter().for_each(|all| {
                self.ended.look(all, |id| self.all.iter().any(|thread| thread.native_id == id))
            });
            self.checked = Some(Instant::now());
        }
    }

    /// Those that are running now, and have earned a sample at one of these rates.
    pub fn owing_samples(
        &mut self,
        rates: &[(&'static Probe, Duration)],
    ) -> impl Iterator<Item = &mut Thread> {
        let tick =
            self.last_tick.replace(Instant::now()).map_or(0.0, |last| last.elapsed().as_nanos() as f64);
        let period = rates.iter().map(|(_, period)| period.as_nanos() as u64).max().unwrap_or(0);
        // A thread may be off its processor only because the sampler is on it.
        let (files, ended) = (&self.files, &mut self.ended);
        let is_waiting = move |id| files.with(move |()| is_runnable(id)).unwrap_or(false);
        self.all.iter_mut().filter_map(move |thread| {
            let id = thread.native_id;
            thread.account.set_rates(rates);
            if !thread.is_new || thread.used > YOUTH * period {
                let is_owing = thread.charge_cpu() && thread.account.periods() > 0;
                return (is_owing && (thread.charge_cpu() || is_waiting(id))).then_some(thread);
            }
            let share = match (thread.newly_used() > 0, thread.newly_used() > 0) {
                (_, true) => 1.0,
                (true, _) if is_waiting(id) => files.with(move |()| Ok(running_share(id))).unwrap_or(1.0),
                _ => return None,
            };
            let estimate = ((tick * share) as u64)
                .min((thread.used + MAX_ADVANCE * period).saturating_sub(thread.earned));
            thread.earned += estimate;
            thread.account.add(ended.correct(estimate));
            (thread.account.periods() > 0).then_some(thread)
        })
    }
}

/// Of the time that a thread has been ready to run, the part for which it has had a processor.
fn running_share(thread: u64) -> f64 {
    let counts = fs::read_to_string(format!("/proc/self/task/{thread}/schedstat")).unwrap_or_default();
    let waited = counts.split(' ').nth(1).and_then(|count| count.parse::<f64>().ok());
    waited
        .zip(cpu_time(thread).ok())
        .map_or(1.0, |(waited, used)| used as f64 / (used as f64 + waited).max(1.0))
}
