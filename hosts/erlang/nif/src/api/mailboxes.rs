//! The extension `tracetap.mailboxes`: sends the VM's event in hand to a process, as OTP's own `erl_tracer`
//! would.
//!
//! The message is a copy, so one that is too large is refused, as are large ones while too many bytes
//! [wait](super::backlogs). It is sent only when the event is over, since copying a binary that the program
//! is appending to moves bytes that a backend may have been lent.

#![allow(unsafe_code, reason = "the boundary with backends, and with the VM")]

use super::{backlogs, erl_tracer};
use crate::enif::extent::MAX_PARTS;
use crate::enif::owned::with_env;
use crate::enif::{Immediate, Term, atoms, sys};
use crate::vm::erlang;
use crate::vm::terms::Binary;
use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_void};
use std::panic::catch_unwind;
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_abi::raw::{tt_bytes, tt_event, tt_mailboxes};

const NANOSECOND: c_int = 3;
const MONOTONIC: c_int = 2;

static MAILBOXES: tt_mailboxes =
    tt_mailboxes { size: size_of::<tt_mailboxes>() as u32, find, backlog, deliver };

/// Until a backend has asked, no event pays for being kept in hand.
static IS_USED: AtomicBool = AtomicBool::new(false);

/// Makes the arguments that `trace/5` has for an event.
type MakeEvent<'e> = dyn Fn() -> [Term<'e>; 5] + 'e;

thread_local! {
    /// Gives the event that this thread is in.
static IN_HAND: Cell<Option<*const MakeEvent<'static>>> = const { Cell::new(None) };
/// The processes to which that event is to be sent.
    static RECEIVERS: RefCell<Vec<Immediate>> = const { RefCell::new(Vec::new()) };
}

unsafe extern "C" {
    fn enif_monotonic_time(unit: c_int) -> i64;
    fn enif_make_unique_integer(env: *mut sys::Env, properties: c_int) -> sys::Term;
    fn enif_now_time(env: *mut sys::Env) -> sys::Term;
    fn enif_cpu_time(env: *mut sys::Env) -> sys::Term;
}

/// See `Host::extension`.
pub fn extension(name: &str) -> *const c_void {
    if name != "tracetap.mailboxes" {
        return ptr::null();
    }
    IS_USED.store(true, Relaxed);
    ptr::from_ref(&MAILBOXES).cast()
}

#[inline(always)]
pub fn is_used() -> bool {
    IS_USED.load(Relaxed)
}

/// Fires an event, which can be delivered meanwhile. `send` sends each message afterwards.
#[inline(always)]
pub fn with_event<'e>(event: &MakeEvent<'e>, send: fn(Immediate, Term), fire: impl FnOnce()) {
    let is_used = is_used();
    let _held = is_used.then(|| InHand::new(event));
    fire();
    if is_used {
        send_all(event, send);
    }
}

struct InHand;

impl InHand {
    #[inline(never)]
    fn new<'e>(event: &MakeEvent<'e>) -> Self {
        // SAFETY: only the lifetime changes, and the pointer is taken back before the borrow ends.
        IN_HAND.set(Some(unsafe {
            std::mem::transmute::<*const MakeEvent<'e>, *const MakeEvent<'static>>(event)
        }));
        Self
    }
}

impl Drop for InHand {
    fn drop(&mut self) {
        IN_HAND.set(None);
    }
}

#[inline(never)]
fn send_all(event: &MakeEvent, send: fn(Immediate, Term)) {
    RECEIVERS.with_borrow_mut(|all| all.drain(..).for_each(|to| send(to, message(event()))));
}

unsafe extern "C" fn find(name: tt_bytes) -> u64 {
    // SAFETY: the backend lends the name.
    let name = unsafe { name.get() }.unwrap_or_default();
    let found = catch_unwind(|| {
        let pid = erlang::find_mailbox(Binary(name.into())).ok()?;
        with_env(|env| env.lend(pid).as_local_task()).inspect(|pid| backlogs::open(*pid)).map(Immediate::bits)
    });
    found.ok().flatten().unwrap_or(0)
}

/// If the server cannot say, as when the VM is ending, the queue is taken to be full.
unsafe extern "C" fn backlog(task: u64) -> i64 {
    let pid = Immediate::of_task(task);
    let length = catch_unwind(|| backlogs::measure(pid, || erlang::queue_length(pid).ok()));
    length.ok().flatten().unwrap_or(i64::MAX)
}

unsafe extern "C" fn deliver(_: *const tt_event, task: u64) -> bool {
    // `erl_tracer` forbids a message to the tracee, whose receiving it could be traced in turn, for ever.
    // SAFETY: the event is in hand, and its terms are used only within this call.
    let in_hand = IN_HAND.get().map(|event| unsafe { (*event)() });
    let Some([.., subject, options]) = in_hand.filter(|[_, _, tracee, ..]| tracee.raw() as u64 != task)
    else {
        return false;
    };
    let to = Immediate::of_task(task);
    catch_unwind(|| {
        let extents = [subject, options].map(|term| term.extent(MAX_PARTS));
        let [Some(subject), Some(options)] = extents else { return false };
        let is_taken = to.is_alive() && backlogs::admit(to, [subject, options]);
        RECEIVERS.with_borrow_mut(|all| all.extend(is_taken.then_some(to)));
        is_taken
    })
    .unwrap_or(false)
}

/// What tracetap's own match specs return is no part of the message.
fn message([tag, state, task, subject, options]: [Term; 5]) -> Term {
    let (env, is_fed) = (tag.env, erl_tracer::number(state).is_some());
    let asked = |name| is_fed.then(|| options.get(env.name(name))).flatten();
    let time = asked("timestamp").map(timestamp);
    let kind = if time.is_some() { env.name("trace_ts") } else { env.lend(atoms::trace()) };
    let more =
        [options.get(env.lend(atoms::extra())), asked("match_spec_result"), asked("scheduler_id"), time];
    let (mut elements, mut count) = ([kind, task, tag, subject, tag, tag, tag, tag].map(Term::raw), 4);
    for element in more.into_iter().flatten() {
        elements[count] = element.raw();
        count += 1;
    }
    // SAFETY: the elements are of this environment, and there are as many as stated.
    unsafe { env.adopt(sys::enif_make_tuple_from_array(env.raw(), elements.as_ptr(), count as u32)) }
}

fn timestamp(kind: Term) -> Term {
    let (env, is) = (kind.env, |name| kind.is(kind.env.atom(name)));
    // SAFETY: this is a scheduler, within a NIF call, and the terms are made in its environment.
    unsafe {
        let monotonic = || env.integer(enif_monotonic_time(NANOSECOND));
        if is("monotonic") {
            monotonic()
        } else if is("strict_monotonic") {
            env.tuple([monotonic(), env.adopt(enif_make_unique_integer(env.raw(), MONOTONIC))])
        } else if is("cpu_timestamp") {
            env.adopt(enif_cpu_time(env.raw()))
        } else {
            env.adopt(enif_now_time(env.raw()))
        }
    }
}
