//! `loop-blocked`: finds the event loops that are held up in one callback.
//!
//! asyncio and uvloop run each callback, and each step of a task, in a `contextvars` context. So a thread whose
//! context has not changed since the last look is still in the same callback, or else in none.

use super::{Sample, read, threads};
use crate::probes::Global;
use std::collections::HashMap;
use std::time::{Duration, Instant};
use tracetap_cpython::Reader;

pub const PERIOD: Duration = Duration::from_millis(5);
/// A shorter callback holds up nothing.
const LONG: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
struct Step {
    context_version: u64,
    first_seen: Instant,
    /// Until when it has been reported.
    reported: Instant,
    /// It has turned out to be no callback.
    is_idle: bool,
}

/// What each thread was last doing, by its number.
#[derive(Default)]
pub struct Loops(HashMap<u64, Step>);

/// uvloop has no frames, so its callbacks are right above the frame that has started it.
fn is_in_callback(reader: &Reader) -> bool {
    let frames: Vec<_> = reader.frames().map(|frame| (frame.module, frame.function)).collect();
    let is_called_by_loop = |pair: &[(&str, &str)]| match pair[1] {
        ("asyncio.events", "Handle._run") => true,
        ("asyncio.runners", "Runner.run") => !pair[0].0.starts_with("asyncio."),
        _ => false,
    };
    reader.has_coroutine() || frames.windows(2).any(is_called_by_loop)
}

impl Loops {
    pub fn look(&mut self, reader: &mut Reader) {
        let (now, known) = (Instant::now(), std::mem::take(&mut self.0));
        for thread in reader.threads(threads::first()).collect::<Vec<_>>() {
            let new = Step {
                context_version: thread.context_version,
                first_seen: now,
                reported: now,
                is_idle: false,
            };
            let same =
                known.get(&thread.native_id).filter(|step| step.context_version == new.context_version);
            let step = self.0.entry(thread.native_id).or_insert(*same.unwrap_or(&new));
            if step.is_idle || now - step.first_seen < LONG || !read(reader, thread.address) {
                continue;
            }
            step.is_idle = !is_in_callback(reader);
            let is_same = reader
                .threads(thread.address)
                .next()
                .is_some_and(|after| after.context_version == new.context_version);
            if is_same && !step.is_idle {
                let arguments =
                    &[step.first_seen, step.reported].map(|since| (now - since).as_nanos() as u64);
                Sample::with(reader, thread.native_id, |sample| {
                    Sample { arguments, ..sample }.fire(Global::LoopBlocked.probe())
                });
                step.reported = now;
            }
        }
    }
}
