//! Keeps each task's pending returns within a bound.
//!
//! To trace a return the VM pushes a frame, even for a tail call, so a loop's stack would grow for
//! ever. A match spec cannot count, so the count is kept here. At the limit a task's returns are
//! given up, and the armer has the function's match spec withhold them from that task. Until it has,
//! the task yields at each call, which keeps the overshoot small; and if even that goes far, the
//! task's calls are skipped.
//!
//! The counts outlive the tracers, as the frames do.

use super::source::Event;
use crate::enif::{Immediate, Term, atoms};
use crate::event::faults::{self, Fault};
use crate::functions::shapes::{EXCEPTION, RETURN, tracer_mode};
use crate::functions::{Function, Mode};
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use tracetap_host::{self as host, Loss, Source, Tasks};

/// The frames past the limit at which a task's calls are skipped.
const OVERRUN: usize = 100_000;

/// The bound on pending returns, and the state of each task against it.
pub struct Returns {
    pub limit: AtomicU32,
    /// For each frame, whether its return is to be fired; and one word, for how many are.
    pending: LazyLock<Tasks<bool>>,
    /// The tasks whose calls are being skipped. It orders no other memory.
    overruns: [AtomicU64; 64],
    any_overrun: AtomicBool,
    skipped: AtomicU64,
}

pub static RETURNS: Returns = Returns {
    limit: AtomicU32::new(0),
    pending: LazyLock::new(|| Tasks::new(1, 32 << 20)),
    overruns: [const { AtomicU64::new(0) }; 64],
    any_overrun: AtomicBool::new(false),
    skipped: AtomicU64::new(0),
};

/// Notes the frame of a call, if the VM is pushing one. Returns its level, if its return will fire.
pub fn push(function: &'static Function, wanted: Mode, event: &Event) -> Option<u32> {
    let (task, verdict) = (event.traced.task.promised_immediate(), event.spec_result.verdict());
    let (level, fault) = match verdict {
        Some(verdict) if verdict.is(atoms::returns()) => push_frame(task, wanted),
        Some(verdict) if verdict.is(atoms::held()) => {
            let pending = RETURNS.pending.hold(task.bits(), false).map_or(0, |held| held.words()[0].get());
            (None, (pending <= u64::from(RETURNS.limit.load(Relaxed) / 2)).then_some(Fault::Relief(task)))
        }
        _ => (None, None),
    };
    if let Some(fault) = fault {
        faults::report(function, fault);
        event.traced.task.env.end_timeslice();
    }
    if level.is_none() && wanted == Mode::Returns {
        let native = function.native.get().map_or(&function.probes[RETURN], |native| &native[RETURN]);
        host::count_drop_where(
            &[&function.probes[RETURN], &function.probes[EXCEPTION], native],
            Loss::Return,
            |filter| event.passes(filter),
        );
    }
    level
}

fn push_frame(task: Immediate, wanted: Mode) -> (Option<u32>, Option<Fault>) {
    let limit = RETURNS.limit.load(Relaxed);
    let Some(mut held) = RETURNS.pending.hold(task.bits(), true) else {
        return (None, Some(Fault::Overflow(task)));
    };
    let (level, pending) = (held.notes().len(), held.words()[0].get());
    let fault = match wanted {
        Mode::Returns => (pending >= limit.into()).then_some(Fault::Overflow(task)),
        _ => Some(Fault::Stray),
    };
    if !RETURNS.pending.push(&mut held, fault.is_none()) {
        // With a frame missing from the list, no return could be matched to its call.
        held.clear();
        return (None, Some(Fault::Overflow(task)));
    }
    if fault.is_some() && level >= limit as usize + OVERRUN {
        RETURNS.overruns.iter().any(|slot| slot.compare_exchange(0, task.bits(), Relaxed, Relaxed).is_ok());
        RETURNS.any_overrun.store(true, Relaxed);
    }
    held.words()[0].set(pending + u64::from(fault.is_none()));
    (fault.is_none().then_some(level as u32), fault)
}

/// Takes off the frame of a call that has ended. Returns its level, if its return is to be fired.
pub fn pop(task: Term) -> Option<u32> {
    let mut held = RETURNS.pending.hold(task.promised_immediate().bits(), false)?;
    let fires = held.notes().pop()?;
    held.words()[0].update(|pending| pending - u64::from(fires));
    fires.then(|| held.notes().len() as u32)
}

/// The task's stack is gone.
pub fn forget(task: Term) {
    RETURNS.pending.hold(task.promised_immediate().bits(), false).iter_mut().for_each(|held| held.clear());
}

/// Whether this is a call that must be skipped.
#[inline]
pub fn is_overrun(task: Immediate) -> bool {
    RETURNS.any_overrun.load(Relaxed) && skips(task)
}

#[cold]
fn skips(task: Immediate) -> bool {
    let is_overrun = RETURNS.overruns.iter().any(|slot| slot.load(Relaxed) == task.bits());
    RETURNS.skipped.fetch_add(is_overrun.into(), Relaxed);
    is_overrun
}

/// The armer has dealt with all that had been reported.
pub fn end_overruns() {
    RETURNS.any_overrun.store(false, Relaxed);
    RETURNS.overruns.iter().for_each(|slot| slot.store(0, Relaxed));
    report_skipped_calls();
}

/// The VM does not say which function a skipped call was of, so any tracer of calls may have lost it.
pub fn report_skipped_calls() {
    if let skipped @ 1.. = RETURNS.skipped.swap(0, Relaxed) {
        let of_calls = host::tracers().into_iter().filter(|tracer| tracer_mode(tracer) != Mode::Off);
        of_calls.for_each(|tracer| tracer.miss(Loss::Overrun, skipped));
    }
}

/// The tasks that have made traced calls, and have ended.
pub struct Ended(Vec<u64>);

impl Ended {
    pub fn list() -> Self {
        Self(
            RETURNS
                .pending
                .tasks()
                .into_iter()
                .filter(|task| !Immediate::of_task(*task).is_alive())
                .collect(),
        )
    }

    pub fn has_one_within_a_call(&self) -> bool {
        self.0
            .iter()
            .any(|task| RETURNS.pending.hold(*task, false).is_some_and(|held| held.words()[0].get() > 0))
    }

    pub fn forget(self) {
        self.0
            .into_iter()
            .filter_map(|task| RETURNS.pending.hold(task, false))
            .for_each(|mut held| held.clear());
        RETURNS.pending.trim();
    }
}
