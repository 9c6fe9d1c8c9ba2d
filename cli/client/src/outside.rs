//! Profiles or dumps a Python from outside, when it cannot answer because one call to C code is keeping its lock.

use crate::flags::Target;
use crate::process::python::Python;
use crate::process::{self, Stat, Tree};
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{fs, thread};

/// A thread that runs for so many looks at one instruction is taken to be stuck there.
const LOOKS: usize = 5;
const BETWEEN_LOOKS: Duration = Duration::from_millis(20);
/// Each look takes several system calls for each thread, and loses nothing by being late.
const MIN_PERIOD: Duration = Duration::from_millis(4);

pub struct Stuck(Python);

fn is_running(pid: i32, thread: i32) -> bool {
    Stat::of(pid, thread).is_some_and(|stat| stat.state == 'R')
}

fn cpu_time(pid: i32, thread: i32) -> Option<u64> {
    fs::read_to_string(format!("/proc/{pid}/task/{thread}/schedstat")).ok()?.split(' ').next()?.parse().ok()
}

/// A target's Pythons that can be read, but for some.
pub fn find_others(target: &Target, but: &[i32]) -> Vec<Stuck> {
    let children = if target.no_children { Vec::new() } else { Tree::default().descendants(&target.pids) };
    let pids =
        target.pids.iter().chain(&children).filter(|pid| !but.contains(&(process::own_number(**pid) as i32)));
    pids.filter_map(|pid| Python::find(*pid).ok()?.map(Stuck)).collect()
}

/// Those of a target's processes in which a thread is running, and no Python code is.
pub fn find_stuck(target: &Target) -> Vec<Stuck> {
    let mut suspects: Vec<_> =
        find_others(target, &[]).into_iter().map(|Stuck(python)| (python, None)).collect();
    for _ in 0..LOOKS {
        suspects.retain_mut(|(python, before)| {
            let threads = python.threads();
            let mut position =
                |address| python.reader.read(address).map(|()| python.reader.positions().to_vec());
            let now: Vec<_> = threads.iter().map(|(_, thread)| position(thread.address)).collect();
            let is_busy = threads.iter().zip(&now).any(|((id, _), stack)| {
                is_running(python.pid, *id) && stack.as_ref().is_some_and(|stack| !stack.is_empty())
            });
            is_busy && *before.get_or_insert(now.clone()) == now
        });
        thread::sleep(if suspects.is_empty() { Duration::ZERO } else { BETWEEN_LOOKS });
    }
    suspects.into_iter().map(|(python, _)| Stuck(python)).collect()
}

impl Stuck {
    pub fn pid(&self) -> i32 {
        self.0.pid
    }

    /// Samples until the time is up, `stop` is set, or the process ends. Returns the nanoseconds, by the clock or of processor time, for
    /// each stack, which is as a [recording](tracetap_format::stack) has it.
    pub fn profile(
        mut self,
        period: Duration,
        is_wall: bool,
        duration: Option<Duration>,
        stop: &AtomicBool,
    ) -> HashMap<String, u64> {
        let (pid, start, mut counted, mut stacks) =
            (self.pid(), Instant::now(), HashMap::new(), HashMap::new());
        while !stop.load(Relaxed)
            && duration.is_none_or(|duration| start.elapsed() < duration)
            && !process::has_ended(pid)
        {
            for (id, thread) in self.0.threads() {
                let Some(used) =
                    (if is_wall { Some(start.elapsed().as_nanos() as u64) } else { cpu_time(pid, id) })
                else {
                    continue;
                };
                let counted = counted.entry(id).or_insert(used);
                if used > *counted
                    && (is_wall || is_running(pid, id))
                    && self.0.reader.read(thread.address).is_some()
                {
                    *stacks.entry(self.stack()).or_default() += used - std::mem::replace(counted, used);
                }
            }
            thread::sleep(period.max(MIN_PERIOD));
        }
        stacks
    }

    /// Each thread that is running Python code: its number, its state, and its stack as a host writes that.
    pub fn threads(&mut self) -> Vec<(u64, &'static str, String)> {
        let mut found = Vec::new();
        for (id, thread) in self.0.threads() {
            let mut text = String::new();
            if (0..LOOKS).any(|_| self.0.reader.read(thread.address).is_some()) {
                let _ = tracetap_format::stack::write_text(&mut text, &self.stack());
            }
            found.extend((!text.is_empty()).then(|| {
                (thread.native_id, if is_running(self.pid(), id) { "running" } else { "waiting" }, text)
            }));
        }
        found
    }

    fn stack(&self) -> String {
        tracetap_format::stack::of_frames(
            self.0.reader.frames().map(|frame| frame.at(frame.file_name(), frame.line)),
            self.0.reader.is_cut(),
        )
    }
}
