//! How much of a thread's stack a backend takes.

#![allow(unsafe_code, reason = "it reads the part of the stack that calls have left")]

use super::trials::{Subject, attach, detach, give, giving, wanted};
use crate::made_up::{Pass, events};
use anyhow::{Result, ensure};
use std::hint::black_box;
use std::thread;

/// How far down the stack is watched. A backend that goes further crashes.
const WATCHED: usize = 16 << 20;
const PAINT: u64 = 0x5aa5_5aa5_5aa5_5aa5;
/// The part of a tracer's budget that is for the frame of a signal.
const SIGNAL: usize = 4 << 10;
/// Room for the frames of the functions that paint and look.
const MARGIN: usize = 1 << 10;

/// The bytes below the caller that the work has written to.
#[inline(never)]
fn bytes_taken(work: &dyn Fn()) -> usize {
    let mark = 0u64;
    let top = black_box(&raw const mark).expose_provenance();
    let words = || (top - WATCHED..top - MARGIN).step_by(8).map(std::ptr::with_exposed_provenance_mut::<u64>);
    // SAFETY: the thread's stack is larger than that, and no live frame is so far down.
    words().for_each(|word| unsafe { word.write_volatile(PAINT) });
    black_box(work)();
    // SAFETY: as above.
    words().find(|word| unsafe { word.read_volatile() } != PAINT).map_or(0, |deepest| top - deepest.addr())
}

pub fn run(subject: &Subject) -> Result<String> {
    // Room for a backtrace would hide what the backend takes itself.
    let mut options = subject.options.clone();
    options.settings.retain(|(name, _)| name != "backtrace");
    let (events, mut attachment) = (events::prepare(&subject.lines)?, attach(&subject.stage(), &options)?);
    let measure = || -> Result<usize> {
        // The thread's own state is made first, since that is done on a stack with room for it.
        give(&attachment, &events)?;
        let pass = Pass::new(0, Some(attachment.attached.start_time));
        wanted(&events).last().into_iter().for_each(giving);
        Ok(bytes_taken(&|| wanted(&events).for_each(|event| pass.fire(event, &()))))
    };
    let taken = thread::scope(|scope| {
        let thread = thread::Builder::new().stack_size(WATCHED + (1 << 20)).spawn_scoped(scope, measure)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })?;
    let allowed = attachment.tracer.live().stack_needed() as usize - SIGNAL;
    detach(&mut attachment)?;
    let [taken_kb, allowed_kb] = [taken.div_ceil(1024), allowed / 1024];
    ensure!(
        taken <= allowed,
        "an event took {taken_kb} KB of stack, and a thread may have only {allowed_kb} KB left; keep large buffers in \
         its state for the thread, or set extra_stack"
    );
    Ok(format!("{taken_kb} KB of {allowed_kb} KB"))
}
