//! A lane: all that one thread writes for one tracer.

use super::aggregate::RowCache;
use super::counts::Counts;
use super::names::ShownTasks;
use super::rows::Rows;
use super::state::TracerState;
use super::thread::Thread;
use crate::model::pipeline::MAX_STAGES;
use crate::model::record::Records;
use crate::model::summary::Loss;
use crate::model::summary::Tally;
use crate::sys::stack::with_ample_stack;
use std::cell::UnsafeCell;
use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::Ordering::Release;

#[repr(align(128))]
pub struct Lane {
    halves: [UnsafeCell<Half>; 2],
    pub counts: Counts,
}

/// What a thread has written since the gate last turned to this side.
pub struct Half {
    /// Each stage's state for the thread. The halves share it, unless the backend collects.
    pub states: [*mut c_void; MAX_STAGES],
    pub tally: Tally,
    pub row_cache: RowCache,
    pub tables: Box<[Rows]>,
    pub records: Records,
    pub shown_tasks: ShownTasks,
}

impl Lane {
    /// The half that a thread is to write, made if need be. `None` if a backend has failed.
    ///
    /// # Safety
    /// Only the record's own thread may call it: under a guard, or as the tracer's keeper.
    #[inline]
    pub unsafe fn half(thread: &Thread, slot: u8, tracer: &TracerState, side: usize) -> Option<*mut Half> {
        // SAFETY: the caller's promise.
        Some(unsafe { Self::of(thread, slot) }.or_else(|| Self::open(thread, tracer))?.side(side))
    }

    /// The thread's lane, if it has one yet.
    ///
    /// # Safety
    /// Only the record's own thread may call it, under a guard; or the tracer's keeper.
    #[inline(always)]
    pub unsafe fn of<'a>(thread: &Thread, slot: u8) -> Option<&'a Self> {
        // SAFETY: a lane is freed only by its keeper, after its tracer's last grace period.
        unsafe { thread.lanes[usize::from(slot)].load(Acquire).as_ref() }
    }

    #[inline(always)]
    pub fn side(&self, side: usize) -> *mut Half {
        self.halves[side & 1].get()
    }

    /// A backend may well build a large state on the stack before it boxes it.
    #[cold]
    fn open<'a>(thread: &Thread, tracer: &TracerState) -> Option<&'a Self> {
        with_ample_stack(|| Self::make(thread, tracer)).unwrap_or_else(|| {
            tracer.miss(Loss::Stack, 1);
            None
        })
    }

    fn make<'a>(thread: &Thread, tracer: &TracerState) -> Option<&'a Self> {
        let mut states = [[ptr::null_mut(); MAX_STAGES]; 2];
        for (index, stage) in tracer.stages.iter().enumerate() {
            let Some(pair) = stage.thread_states() else {
                tracer.fail(index, "it could not make its state for a thread");
                return None;
            };
            [states[0][index], states[1][index]] = pair;
        }
        let half = |states| {
            let tables = tracer.tables.iter().map(|_| Rows::default()).collect();
            UnsafeCell::new(Half {
                states,
                tally: Tally::default(),
                row_cache: RowCache::NONE,
                tables,
                records: Records::default(),
                shown_tasks: ShownTasks::default(),
            })
        };
        let lane = Box::into_raw(Box::new(Self { halves: states.map(half), counts: Counts::new() }));

        // Release: the keeper sees the lane whole.
        thread.lanes[usize::from(tracer.slot.0)].store(lane, Release);
        // SAFETY: just made.
        unsafe { lane.as_ref() }
    }

    /// A half for the keeper to read, if the thread has a lane.
    ///
    /// # Safety
    /// Only the tracer's keeper may call it, when a grace period has passed since the gate closed or
    /// turned away from this side.
    pub unsafe fn idle_half<'a>(thread: &Thread, tracer: &TracerState, side: usize) -> Option<&'a mut Half> {
        // SAFETY: the caller's promise.
        unsafe { Self::of(thread, tracer.slot.0).map(|lane| &mut *lane.side(side)) }
    }

    /// Frees a thread's lane.
    ///
    /// # Safety
    /// Only the tracer's keeper may call it, when a grace period has passed since the gate closed.
    pub unsafe fn close(thread: &Thread, tracer: &TracerState) {
        let lane = thread.lanes[usize::from(tracer.slot.0)].swap(ptr::null_mut(), Acquire);
        if !lane.is_null() {
            // SAFETY: `open` boxed it, and no thread gets past a closed gate.
            let [first, second] = unsafe { Box::from_raw(lane) }.halves.map(|half| half.into_inner().states);
            for (index, stage) in tracer.stages.iter().enumerate() {
                // SAFETY: they are this stage's, and nothing else refers to them now.
                unsafe { stage.destroy_thread_states([first[index], second[index]]) };
            }
        }
    }
}
