//! Tasks: the asyncio task that a thread is running, or else its greenlet, or else the thread itself.
//!
//! Every event needs its task, so each thread's last answer is kept with what would show it to be out of date. A thread's
//! number is the kernel's. Any other task has one of the [`numbers`].

#![allow(unsafe_code, reason = "it watches words of CPython's")]

pub mod asyncio;
pub mod greenlets;
pub mod names;
pub mod numbers;

use crate::python::{Gil, Quiet, Thread, is_finalizing};
use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Clone, Copy)]
pub struct Task {
    pub number: u64,
    /// Its calls are suspended and resumed, at any depth of the thread's stack.
    pub is_async: bool,
}

/// Words that change when the running task does.
type Watched = [*const usize; 2];

#[derive(Clone, Copy)]
struct Answer {
    task: Task,
    /// The thread's state, which it may give up for another, and the [`EPOCH`].
    thread: [u64; 2],
    /// Each step of an asyncio task changes it, and so does each switch of greenlets.
    context_version: u64,
    watched: Watched,
    held: [usize; 2],
}

static UNCHANGING: usize = 0;
const UNWATCHED: Watched = [&UNCHANGING; 2];
const NO_ANSWER: Answer = Answer {
    task: Task { number: 0, is_async: false },
    thread: [0; 2],
    context_version: 0,
    watched: UNWATCHED,
    held: [0; 2],
};

thread_local!(static LAST: Cell<Answer> = const { Cell::new(NO_ANSWER) });

/// It changes when every thread's answer is out of date.
static EPOCH: AtomicU64 = AtomicU64::new(0);

#[inline(always)]
fn read(watched: Watched) -> [usize; 2] {
    // SAFETY: each word is a static's, a kept dict's, or the current thread's.
    unsafe { [*watched[0], *watched[1]] }
}

/// The task that this thread, the current one, is running.
#[inline(always)]
pub fn current(thread: Thread) -> Task {
    let (last, now) = (LAST.get(), [thread.id(), EPOCH.load(Relaxed)]);
    let is_same = last.thread == now && last.context_version == thread.context_version();
    if is_same && read(last.watched) == last.held { last.task } else { work_out(thread, now) }
}

#[inline(never)]
fn work_out(thread: Thread, now: [u64; 2]) -> Task {
    let (gil, mut task, mut watched) = (thread.gil(), None, UNWATCHED);
    if !is_finalizing() {
        let _quiet = Quiet::begin(gil);
        if LAST.get().thread != now {
            thread.correct_native_id(tracetap_host::thread_id().into());
            names::note(thread);
        }
        task = asyncio::running(thread, &mut watched).map(|number| Task { number, is_async: true });
        task = task.or_else(|| Some(Task { number: greenlets::running(gil)?, is_async: false }));
    }
    let task = task.unwrap_or(Task { number: thread.native_id(), is_async: false });
    let (context_version, held) = (thread.context_version(), read(watched));
    LAST.set(Answer { task, thread: now, context_version, watched, held });
    task
}

/// Has each thread work out its task and its name anew, as that of the child of a `fork` must.
pub fn forget_current() {
    EPOCH.fetch_add(1, Relaxed);
}

/// The tracers have changed. The first thread may have a sample before it has an event, so its number is seen to now.
pub fn arm(gil: Gil) {
    let (pid, mut has_first) = (u64::from(std::process::id()), false);
    if let Some(mut all) = Thread::all(gil)
        && let Some(first) = all.by_ref().inspect(|thread| has_first |= thread.native_id() == pid).last()
        && !has_first
        && numbers::has_ended(first.native_id())
    {
        first.correct_native_id(pid);
    }
    forget_current();
    names::note_all(gil);
}

/// Lets go of the weak references to the program's tasks, once no tracer knows their numbers.
pub fn forget_all(gil: Gil) {
    numbers::end_all(gil);
    forget_current();
}

/// The task of a coroutine that no asyncio task is running, as under trio: the outermost coroutine that awaits it.
/// That has no number unless it is to be given one.
pub fn of_bare_coroutine(thread: Thread, gives_number: bool) -> Option<u64> {
    let awaiting = thread.frames().take_while(|frame| frame.can_be_suspended());
    let outermost = awaiting.filter(|frame| frame.code().can_await()).last()?.address();
    let give = || {
        numbers::give(thread.gil(), outermost, None, "coroutine", format_args!("coroutine at {outermost:#x}"))
    };
    numbers::find(thread.gil(), outermost).or_else(|| gives_number.then(give)?)
}
