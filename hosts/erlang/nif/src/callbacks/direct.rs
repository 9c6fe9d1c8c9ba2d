//! The hooks of the direct route, which the JIT calls in place of the VM's own functions for tracing.
//!
//! A function is armed with a meta trace whose match spec only pushes a frame for the return. While no other tool
//! has the function, the VM's own function is called only to push a frame that [we cannot](Process::push_frame).
//! Whenever it is called, it asks `enabled/3`, which says whether a frame is wanted.

#![allow(unsafe_code, reason = "the VM calls these")]

use super::calls;
use crate::api::mailboxes;
use crate::arm::direct::{Hooks, PROVEN};
use crate::arm::proof::{Enter, Leave, Proven};
use crate::enif::owned::Scratch;
use crate::enif::{Env, Immediate, Term, Traced, atoms, sys};
use crate::event::costs;
use crate::event::returns::{self, Candidate};
use crate::event::source::{Callers, Event, EventKind};
use crate::functions::shapes::{ENTRY, RETURN};
use crate::functions::{Function, Mode};
use crate::jit::breakpoint::{Head, Owner};
use crate::jit::match_context::{self, SubBinary};
use crate::jit::process::{self, Process, Record};
use crate::vm::{Mfa, server};
use std::cell::{Cell, OnceCell, UnsafeCell};
use std::mem::{MaybeUninit, transmute};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;
use tracetap_host as host;

/// Room for the frames that other tools may push for one call.
const OTHERS_WORDS: usize = 32;

/// The VM's function that raises an exception. It answers null if the process has begun to exit.
type Raise = unsafe extern "C" fn(*mut usize, usize, usize, usize) -> usize;
/// `erts_tracer_update`, which puts a copy of a tracer in a place, and frees the one that was there.
type SetTracer = unsafe extern "C" fn(*mut usize, usize);

// SAFETY: that is its type in OTP 25 and 26, where alone it is called.
static SET_TRACER: LazyLock<Option<SetTracer>> =
    LazyLock::new(|| unsafe { sys::exported(c"erts_tracer_update") });

/// What each scheduler has. A scheduler never ends, so it is never freed.
struct Local {
    /// The environment in which the process's terms are read.
    scratch: Scratch,
    /// The cells of the list of a call's arguments.
    cells: UnsafeCell<[MaybeUninit<[usize; 2]>; 256]>,
    /// For each argument, room for a binary that stands in for it.
    binaries: UnsafeCell<[MaybeUninit<SubBinary>; 256]>,
}

thread_local! {
    static LOCAL: OnceCell<&'static Local> = const { OnceCell::new() };
    /// While a hook is in the VM's function for a breakpoint: whether that is to push a frame for us.
    static IS_FRAME_WANTED: Cell<Option<bool>> = const { Cell::new(None) };
    /// While a hook is in the VM's function for an exception: where it has given the process a tracer.
    static LENT_TRACER: Cell<Option<*mut usize>> = const { Cell::new(None) };
    /// Likewise: the process has been ended by a signal, which is no exception.
    static IS_KILLED: Cell<bool> = const { Cell::new(false) };
}

pub fn hooks() -> Hooks {
    Hooks {
        enter: enter as Enter as usize,
        leave: leave as Leave as usize,
        raise: SET_TRACER.map(|_| raise as Raise as usize),
    }
}

/// `None` if the call that the VM is asking about has passed no hook.
pub fn is_frame_wanted() -> Option<bool> {
    IS_FRAME_WANTED.get()
}

/// Does a hook's work. A panic stops the tracers, and is nothing to the program.
#[inline(always)]
fn guarded<T: Default>(work: impl FnOnce(Env, &Local) -> T) -> T {
    #[cold]
    #[inline(never)]
    fn new() -> &'static Local {
        Box::leak(Box::new(Local {
            scratch: Scratch::new(),
            cells: UnsafeCell::new([MaybeUninit::uninit(); 256]),
            binaries: UnsafeCell::new([MaybeUninit::uninit(); 256]),
        }))
    }
    let work = || {
        let local = LOCAL.with(|local| *local.get_or_init(new));
        local.scratch.with(|env| work(env, local))
    };
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        host::fail_all("tracetap's Erlang host has panicked");
        T::default()
    })
}

#[inline(always)]
fn proven() -> &'static Proven {
    // SAFETY: it is set before any hook is in place.
    unsafe { PROVEN.get().unwrap_unchecked() }
}

impl Local {
    /// # Safety
    /// There must be so many terms, which are valid in the environment; and no earlier list may be in use.
    #[inline(always)]
    unsafe fn list<'e>(&self, env: Env<'e>, terms: *const usize, length: u8) -> Term<'e> {
        let (cells, mut list) = (self.cells.get().cast::<[usize; 2]>(), atoms::empty_list().bits() as usize);
        // SAFETY: the caller's promise. A list's word is the address of its first cell, plus 1.
        unsafe {
            for place in (0..usize::from(length)).rev() {
                let term = match_context::as_term(
                    terms.add(place).read(),
                    self.binaries.get().cast::<SubBinary>().add(place),
                );
                cells.add(place).write([term, list]);
                list = cells.add(place).expose_provenance() + 1;
            }
            env.adopt(list)
        }
    }
}

#[inline(always)]
fn traced<'e>(process: Process, message: Term<'e>) -> Traced<'e> {
    Traced { task: message.env.lend(process.pid()), message, options: message.env.lend(atoms::empty_list()) }
}

unsafe extern "C" fn enter(words: *mut usize, head: &Head, arguments: *const usize) -> usize {
    // SAFETY: the JIT is calling for this head's breakpoint, as it was when the layouts were proven.
    unsafe {
        let process = Process::new(words, &proven().process);
        if !head.has_breakpoint() {
            return enter_early(process, head, arguments);
        }
        let owner = proven().breakpoint.owner(head);
        let unpushed = if owner != Owner::Others && is_seen(process) {
            see_entry(process, head, owner, arguments)
        } else {
            None
        };
        match unpushed {
            None if owner == Owner::OnlyUs => head.original_instruction(),
            _ => enter_in_the_vm(words, head, arguments, unpushed),
        }
    }
}

#[inline(always)]
fn is_seen(process: Process) -> bool {
    !process.is_sensitive() && server::pid().is_some() && !server::is_own(process.pid())
}

/// For a function that has been [armed early](crate::jit::on_load). The VM cannot push a frame for it.
///
/// # Safety
/// The arguments must be those with which the JIT has called.
#[cold]
#[inline(never)]
unsafe fn enter_early(process: Process, head: &Head, arguments: *const usize) -> usize {
    let fire = |env: Env, local: &Local| {
        let [module, name] = [head.module, head.name].map(|atom| env.lend(Immediate::of_task(atom as u64)));
        let function =
            Some(Function::of(module, name, head.arity.into())).filter(|its| its.wanted() != Mode::Off)?;
        // SAFETY: the caller's promise.
        let arguments = unsafe { local.list(env, arguments, head.arity) };
        fire_any_entry(process, function, Owner::OnlyUs, arguments)?;
        calls::give_up_end(function, &entry(process, function, arguments));
        Some(())
    };
    if is_seen(process) {
        guarded(fire);
    }
    proven().breakpoint.instruction
}

/// Counts a call's entry or fires it. Returns the call if it is to be pending, and the VM must be called first.
///
/// # Safety
/// The arguments must be those with which the JIT has called.
#[inline(always)]
unsafe fn see_entry(
    process: Process,
    head: &Head,
    owner: Owner,
    arguments: *const usize,
) -> Option<Candidate> {
    let [module, name] = [head.module, head.name].map(|atom| Immediate::of_task(atom as u64));
    let known = Function::introduced(Mfa { module, name, arity: head.arity.into() });
    let plain = known.filter(|function| function.wants_only_entry());
    if plain.is_some_and(|function| host::try_count(&function.probes[ENTRY], costs::COUNTED)) {
        return None;
    }
    // SAFETY: the caller's promise, and a hook does not run within another.
    unsafe {
        match plain.filter(|_| !mailboxes::is_used()) {
            Some(function) => {
                fire_plain_entry(process, function, arguments);
                None
            }
            None => guarded(|env, local| {
                let function = known
                    .unwrap_or_else(|| Function::of(env.lend(module), env.lend(name), head.arity.into()));
                fire_any_entry(process, function, owner, local.list(env, arguments, head.arity))
            }),
        }
    }
}

/// # Safety
/// As for [`see_entry`].
#[inline(never)]
unsafe fn fire_plain_entry(process: Process, function: &'static Function, arguments: *const usize) {
    guarded(|env, local| {
        // SAFETY: the caller's promise.
        let arguments = unsafe { local.list(env, arguments, function.mfa.arity as u8) };
        host::fire(&function.probes[ENTRY], &entry(process, function, arguments));
    });
}

#[inline(always)]
fn entry<'e>(process: Process<'e>, function: &'static Function, arguments: Term<'e>) -> Event<'e> {
    let event = Event::new(traced(process, arguments), EventKind::Call(function, ENTRY));
    Event { callers: Callers::Stack(process.stack()), cost: costs::FIRED, ..event }
}

#[inline(never)]
fn fire_any_entry(
    process: Process,
    function: &'static Function,
    owner: Owner,
    arguments: Term,
) -> Option<Candidate> {
    let call = function.may_want_end().then(|| Candidate::direct(function, process)).flatten();
    let event = Event { level: call.map(|call| call.level), ..entry(process, function, arguments) };
    if calls::enter(function, &event) { make_pending(process, owner, call, function, &event) } else { None }
}

/// Another tool's frames must be pushed first.
#[inline(always)]
fn make_pending(
    process: Process,
    owner: Owner,
    call: Option<Candidate>,
    function: &'static Function,
    event: &Event,
) -> Option<Candidate> {
    let is_pending = match call {
        Some(call) if call.needs_frame && (owner != Owner::OnlyUs || !process.can_push_frame(0)) => {
            return Some(call);
        }
        Some(call) => call.push(process.pid()),
        None => false,
    };
    if !is_pending {
        calls::give_up_end(function, event);
    } else if call.is_some_and(|call| call.needs_frame) {
        process.push_frame();
    }
    None
}

/// # Safety
/// The arguments must be those with which the JIT has called.
#[inline(never)]
unsafe fn enter_in_the_vm(
    words: *mut usize,
    head: &Head,
    arguments: *const usize,
    unpushed: Option<Candidate>,
) -> usize {
    // SAFETY: the caller's promise. A collection updates the process, and the arguments where they are.
    unsafe {
        let process = Process::new(words, &proven().process);
        let before = process.stack().len();
        // The VM would push ours before a profiler's, and then leave that out. So if there is room, ours comes afterwards.
        let is_ours_to_push = process.can_push_frame(OTHERS_WORDS);
        IS_FRAME_WANTED.set(Some(unpushed.is_some() && !is_ours_to_push));
        let answer = transmute::<usize, Enter>(proven().enter.original)(words, head, arguments);
        IS_FRAME_WANTED.set(None);
        if let Some(call) = unpushed {
            guarded(|env, local| {
                let depth = match is_ours_to_push {
                    true => Some(process.next_depth()).filter(|_| process.push_frame()),
                    false => process.adopt_frame(head.mfa_address(), before),
                };
                let pushed = depth.and_then(|depth| call.at_depth(depth));
                if !pushed.is_some_and(|call| call.push(process.pid())) {
                    let traced = traced(process, local.list(env, arguments, head.arity));
                    calls::give_up_end(
                        call.function(),
                        &Event::new(traced, EventKind::Call(call.function(), ENTRY)),
                    );
                }
            });
        }
        answer
    }
}

unsafe extern "C" fn leave(words: *mut usize, name: usize, value: usize, tracer: usize, session: usize) {
    // SAFETY: the JIT is calling for a frame that is returning this value, and has taken its link off the stack.
    unsafe {
        if name != process::frame_name() {
            return transmute::<usize, Leave>(proven().leave.original)(words, name, value, tracer, session);
        }
        let process = Process::new(words, &proven().process);
        process.count_frames(-1);
        guarded(|env, _| end_frame(traced(process, env.adopt(value)), process.stack(), RETURN, costs::ENDED));
    }
}

/// `frame` is the stack from that frame outwards.
#[inline(always)]
fn end_frame(traced: Traced, frame: &[usize], probe: usize, cost: u32) {
    returns::end_frame(traced.task.promised_immediate(), frame.len(), |function, level| {
        let event = Event::new(traced, EventKind::Call(function, probe));
        calls::leave(
            function,
            probe,
            &Event { level: Some(level), callers: Callers::Stack(frame), cost, ..event },
        );
    });
}

/// The VM has told `trace/5` that the frame of ours at this depth has ended, as it does when an exception unwinds it.
pub fn leave_unhooked(traced: Traced, depth: usize, probe: usize) {
    take_back_tracer();
    let Some(proven) = PROVEN.get().filter(|_| !IS_KILLED.get()) else { return };
    // SAFETY: the proof has found that the second word of that callback's environment is the running process.
    let process =
        unsafe { Process::new(traced.task.env.raw().cast::<*mut usize>().add(1).read(), &proven.process) };
    if let Some(frame) = process.frame_at(depth) {
        end_frame(traced, frame, probe, costs::public());
    }
}

/// On OTP 25 and 26, the VM unwinds the frames of a process that has no `catch` only if it has a tracer. So a process
/// with pending calls is lent one, which has no flags, until the first of its frames has been reported.
unsafe extern "C" fn raise(words: *mut usize, code: usize, registers: usize, name: usize) -> usize {
    // SAFETY: the JIT is calling for this process. In those releases its tracer is the word before its trace flags,
    // and is changed only by a thread that holds the process, as this one does. The VM copies the tracer's cell.
    unsafe {
        // The JIT ends a process that has been killed as if it had raised, at no place in its code.
        let pid = Process::new(words, &proven().process).pid();
        IS_KILLED.set(code == 0 && name == 0 && returns::has_pending(pid) && !pid.is_alive());
        if let (Record::Flag(flag), Some(set_tracer), false) =
            (proven().process.record, *SET_TRACER, IS_KILLED.get())
        {
            let (process, tracer) = (Process::new(words, &proven().process), words.add(flag.field / 2 - 1));
            let ours = [atoms::tracetap_nif(), atoms::empty_list()].map(|word| word.bits() as usize);
            if process.has(flag) && tracer.read() == ours[1] && returns::has_pending(process.pid()) {
                set_tracer(tracer, ours.as_ptr().expose_provenance() + 1);
                LENT_TRACER.set(Some(tracer));
            }
        }
        let raise: Raise = transmute(proven().raise.as_ref().unwrap_unchecked().original);
        let handler = raise(words, code, registers, name);
        IS_KILLED.set(false);
        // A process that is exiting frees its own tracer, and may be gone.
        if handler == 0 {
            LENT_TRACER.set(None)
        } else {
            take_back_tracer()
        }
        handler
    }
}

fn take_back_tracer() {
    if let Some((tracer, set_tracer)) = LENT_TRACER.take().zip(*SET_TRACER) {
        // SAFETY: the process is still this thread's, within the call that has lent it the tracer.
        unsafe { set_tracer(tracer, atoms::empty_list().bits() as usize) };
    }
}
