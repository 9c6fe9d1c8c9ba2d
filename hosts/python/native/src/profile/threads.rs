//! Which of the program's threads are running, and how much processor time each has used.

#![allow(unsafe_code, reason = "the boundary with CPython")]

use crate::python::layout::{THREAD_NEXT, layout};
use crate::python::memory::{self, Fields};
use crate::python::sys;
use std::time::{Duration, Instant};
use std::{io, iter, mem};
use tracetap_host::sampling::Account;
use tracetap_host::{Isolated, Probe, cpu_time, is_runnable};

/// How often the list is read, when no thread has been seen to start.
const REFRESH: Duration = Duration::from_millis(50);
const MAX_THREADS: usize = 100_000;

pub struct Thread {
    /// The address of its state.
    pub state: usize,
    pub native_id: u64,
    used: u64,
    pub account: Account,
}

pub struct Threads {
    all: Vec<Thread>,
    first: usize,
    listed: Option<Instant>,
    /// Where files are read. The sampler itself calls backends, so it shares the program's descriptors.
    files: Isolated<()>,
}

impl Thread {
    /// Adds to its account. False if it has not run since the last time.
    fn charge_cpu(&mut self) -> bool {
        let used = cpu_time(self.native_id).unwrap_or(0).max(self.used);
        self.account.add(used - self.used);
        mem::replace(&mut self.used, used) < used
    }
}

impl Threads {
    pub fn new() -> io::Result<Self> {
        Ok(Self { all: Vec::new(), first: 0, listed: None, files: Isolated::new("tracetap-io")? })
    }

    /// A new thread goes to the front of the interpreter's list, and gets its number a little later.
    fn refresh(&mut self) {
        // SAFETY: it only reads a word of the main interpreter, which is a static.
        let first = unsafe {
            sys::PyInterpreterState_Main()
                .as_mut()
                .map_or(0, |main| sys::PyInterpreterState_ThreadHead(main).addr())
        };
        if first == self.first && self.listed.is_some_and(|listed| listed.elapsed() < REFRESH) {
            return;
        }
        let read = |state| memory::read::<256>(state).map(|fields| (state, fields));
        let states =
            iter::successors(read(first), |(_, fields)| read(fields.word(THREAD_NEXT))).take(MAX_THREADS);
        let (mut known, mut is_whole) = (mem::take(&mut self.all), true);
        for (state, fields) in states {
            let native_id = fields.word(layout().thread_native_id) as u64;
            match known.iter().position(|thread| thread.native_id == native_id) {
                Some(place) => self.all.push(Thread { state, ..known.swap_remove(place) }),
                None if native_id == 0 => is_whole = false,
                None if self.all.iter().any(|thread| thread.native_id == native_id) => is_whole = false,
                None => self.all.extend(cpu_time(native_id).map(|used| Thread {
                    state,
                    native_id,
                    used,
                    account: Account::default(),
                })),
            }
        }
        (self.first, self.listed) = (first, is_whole.then(Instant::now));
    }

    /// Those that are running now, and have earned a sample at one of these rates.
    pub fn owing_samples(
        &mut self,
        rates: &[(&'static Probe, Duration)],
    ) -> impl Iterator<Item = &mut Thread> {
        self.refresh();
        // A thread may be off its processor only because the sampler is on it.
        let is_waiting = |id| self.files.with(move |()| is_runnable(id)).unwrap_or(false);
        self.all.iter_mut().filter_map(move |thread| {
            thread.account.set_rates(rates);
            (thread.charge_cpu()
                && thread.account.periods() > 0
                && (thread.charge_cpu() || is_waiting(thread.native_id)))
            .then_some(thread)
        })
    }
}
