//! The hooks of 3.11. Each thread has one for calls and one for lines, and each of those has room for
//! one tool. Ours takes only a hook that is free, gives way to whoever else wants it, and says so.

use super::audit::{self, Need};
use super::{arenas, calls, hook};
use crate::event::CallEvent;
use crate::probes::{self, ENTRY, LINE, RESUME, RETURN, SUSPEND};
use crate::python::builtin::Diverted;
use crate::python::layout::{THREAD_PROFILE_HOOK, THREAD_TRACE_HOOK};
use crate::python::sys::{self, Raw};
use crate::python::unwinding::Unwinding;
use crate::python::{Frame, Gil, Object, Thread, is_finalizing};
use std::ffi::{CStr, c_int};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const CALL_EVENT: c_int = 0;
const LINE_EVENT: c_int = 2;
const RETURN_EVENT: c_int = 3;

type Callback = extern "C" fn(Raw, Raw, c_int, Raw) -> c_int;

struct Hook {
    offset: usize,
    callback: Callback,
    /// What is audited when a tool is about to set it.
    setting: &'static CStr,
    shapes: &'static [usize],
    warning: &'static str,
    is_wanted: AtomicBool,
}

static HOOKS: [Hook; 2] = [
    Hook {
        offset: THREAD_PROFILE_HOOK,
        callback: on_call,
        setting: c"sys.setprofile",
        shapes: &[ENTRY, RETURN, SUSPEND, RESUME],
        warning: "calls are missing: another tool, such as cProfile, has had a thread's profile hook, which Python 3.11 cannot share; 3.12 and later can",
        is_wanted: AtomicBool::new(false),
    },
    Hook {
        offset: THREAD_TRACE_HOOK,
        callback: on_line,
        setting: c"sys.settrace",
        shapes: &[LINE],
        warning: "lines are missing: another tool, such as coverage.py or pdb, has had a thread's trace hook, which Python 3.11 cannot share; 3.12 and later can",
        is_wanted: AtomicBool::new(false),
    },
];

static START_THREAD: [Diverted; 2] = [const { Diverted::new() }; 2];

extern "C" fn on_call(_: Raw, frame: Raw, event: c_int, value: Raw) -> c_int {
    // SAFETY: CPython holds the lock, and lends the frame, and the value unless an exception is raised.
    unsafe {
        match event {
            CALL_EVENT => hook(|gil| calls::on_run(Frame::of_object(gil, frame).code(), false)),
            RETURN_EVENT => hook(|gil| {
                let (left, value) = (Frame::of_object(gil, frame), Object::borrow(gil, value));
                let Some(value) = value else {
                    let unwinding = Unwinding { stack: (&raw const frame).expose_provenance(), frame };
                    return calls::on_event(left.code(), RETURN, || CallEvent::Unwind(unwinding));
                };
                match (left.code().can_await() && left.is_at_yield()).then(|| value.as_yielded()) {
                    Some(None) => calls::on_event(left.code(), SUSPEND, || CallEvent::Wait),
                    yielded => calls::on_event(left.code(), RETURN, || {
                        CallEvent::Return(yielded.unwrap_or(Some(value)))
                    }),
                }
            }),
            // The calls of functions in C have cost their frame and their call too.
            _ => hook(|_| (tracetap_host::charge(crate::event::hook_cost()), false).1),
        }
    };
    0
}

extern "C" fn on_line(_: Raw, frame: Raw, event: c_int, _: Raw) -> c_int {
    if event == LINE_EVENT {
        // SAFETY: CPython holds the lock, and lends the frame.
        unsafe { hook(|gil| calls::on_line(Frame::of_object(gil, frame).code())) };
    }
    0
}

/// The new thread's state exists when this returns, and it cannot have run, since the lock is ours. [`on_arena`] would
/// be late for one that begins in a generator, whose frame needs no arena.
extern "C-unwind" fn start_thread<const WHICH: usize>(a: Raw, b: *const Raw, c: usize, d: Raw) -> Raw {
    let result = START_THREAD[WHICH].original()(a, b, c, d);
    // SAFETY: CPython holds the lock.
    unsafe {
        hook(|gil| {
            HOOKS.iter().filter(|hook| hook.is_wanted.load(Relaxed)).for_each(|hook| _ = hook.apply(gil))
        })
    };
    result
}

/// Hooks the running thread, in case C code has started it.
fn on_arena(gil: Gil) {
    if let Some(thread) = Thread::running(gil).filter(|_| !is_finalizing()) {
        HOOKS.iter().filter(|hook| hook.is_wanted.load(Relaxed)).for_each(|hook| _ = hook.apply_to(thread));
    }
}

impl Hook {
    /// Sets it or clears it in every thread. `None` if the threads cannot be listed now.
    fn apply(&self, gil: Gil) -> Option<()> {
        for thread in Thread::all(gil)? {
            if !self.apply_to(thread) {
                probes::warn_of_calls(self.shapes, self.warning);
            }
        }
        Some(())
    }

    /// False if it is wanted, and another tool has it. It is written directly, since `PyEval_SetProfile` serves
    /// one thread only, and runs the program's audit hooks.
    fn apply_to(&self, thread: Thread) -> bool {
        let (ours, is_wanted) = (self.callback as usize, self.is_wanted.load(Relaxed));
        // SAFETY: the field is that, and leaving the tracing state makes a thread look at its hooks.
        unsafe {
            let place = thread.raw().byte_add(self.offset).cast::<usize>();
            match (*place, is_wanted) {
                (0, true) => *place = ours,
                (present, false) if present == ours => *place = 0,
                (present, _) => return !is_wanted || present == ours,
            }
            sys::PyThreadState_EnterTracing(thread.raw());
            sys::PyThreadState_LeaveTracing(thread.raw());
        }
        true
    }
}

/// True if it is to be repeated, for the hooks that come free.
pub fn arm(gil: Gil, calls: bool, lines: bool) -> bool {
    audit::arm(gil, Need::Threads, calls || lines);
    arenas::arm(gil, (calls || lines).then_some(on_arena));
    if calls || lines {
        let starter = |name: &[u8]| Object::module(gil, b"_thread")?.attribute(name);
        starter(b"start_new_thread").inspect(|function| START_THREAD[0].divert(*function, start_thread::<0>));
        starter(b"start_new").inspect(|function| START_THREAD[1].divert(*function, start_thread::<1>));
    }
    let mut is_done = true;
    for (hook, is_wanted) in HOOKS.iter().zip([calls, lines]) {
        hook.is_wanted.store(is_wanted, Relaxed);
        is_done &= hook.apply(gil).is_some();
    }
    calls || lines || !is_done
}

/// Hears of each audit event.
#[inline]
pub fn on_audit_event(event: &CStr) {
    for hook in HOOKS.iter().filter(|hook| hook.is_wanted.load(Relaxed) && hook.setting == event) {
        probes::warn_of_calls(hook.shapes, hook.warning);
    }
}
