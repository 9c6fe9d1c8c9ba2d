//! Which of the program's threads are running, and how much processor time each has used.

#![allow(unsafe_code, reason = "the boundary with the C library")]

use crate::python::layout::{THREAD_NEXT, layout};
use crate::python::memory::{self, Fields};
use crate::python::sys;
use std::time::{Duration, Instant};
use std::{fs, io, iter, mem};
use tracetap_core::host::Isolated;

/// How often the list is read, when no thread has been seen to start.
const REFRESH: Duration = Duration::from_millis(50);
const MOST_THREADS: usize = 100_000;

pub struct Thread {
    /// The address of its state.
    pub state: usize,
    pub native_id: u64,
    used: u64,
    /// The nanoseconds that it has used and not yet been sampled for.
    pub credit: u64,
}

pub struct Threads {
    all: Vec<Thread>,
    first: usize,
    listed: Option<Instant>,
    /// Where files are read. The sampler itself calls backends, so it shares the program's descriptors.
    files: Isolated<()>,
}

/// Nanoseconds; `None` if the thread has ended.
fn processor_time(native_id: u64) -> Option<u64> {
    // How Linux numbers the clock of a thread's time on a processor.
    let clock = !(native_id as libc::clockid_t) << 3 | 6;
    // SAFETY: a zeroed time is valid, and outlives the call.
    unsafe {
        let mut time: libc::timespec = mem::zeroed();
        (libc::clock_gettime(clock, &mut time) == 0)
            .then(|| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
    }
}

impl Thread {
    /// Adds to its credit. False if it has not run since the last time.
    fn earn(&mut self) -> bool {
        let used = processor_time(self.native_id).unwrap_or(0).max(self.used);
        self.credit += used - self.used;
        mem::replace(&mut self.used, used) < used
    }

    /// It may be off its processor only because the sampler is on it.
    fn is_runnable(&self, files: &Isolated<()>) -> bool {
        let path = format!("/proc/self/task/{}/stat", self.native_id);
        let status = files.with(|()| fs::read(path)).unwrap_or_default();
        status.rsplit(|byte| *byte == b')').next().is_some_and(|rest| rest.starts_with(b" R"))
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
            iter::successors(read(first), |(_, fields)| read(fields.word(THREAD_NEXT))).take(MOST_THREADS);
        let (mut known, mut is_whole) = (mem::take(&mut self.all), true);
        for (state, fields) in states {
            let native_id = fields.word(layout().thread_native_id) as u64;
            match known.iter().position(|thread| thread.native_id == native_id) {
                Some(place) => self.all.push(Thread { state, ..known.swap_remove(place) }),
                None if native_id == 0 => is_whole = false,
                None if self.all.iter().any(|thread| thread.native_id == native_id) => is_whole = false,
                None => self.all.extend(processor_time(native_id).map(|used| Thread {
                    state,
                    native_id,
                    used,
                    credit: 0,
                })),
            }
        }
        (self.first, self.listed) = (first, is_whole.then(Instant::now));
    }

    /// Those that are running now, and have at least this much credit.
    pub fn running(&mut self, credit: u64) -> impl Iterator<Item = &mut Thread> {
        self.refresh();
        let files = &self.files;
        self.all.iter_mut().filter_map(move |thread| {
            (thread.earn() && thread.credit >= credit && (thread.earn() || thread.is_runnable(files)))
                .then_some(thread)
        })
    }
}
