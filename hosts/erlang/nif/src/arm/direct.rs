//! Turns the direct route on and off.
//!
//! Functions are armed by meta tracing on either route. On the direct one, the VM's pointers to its own functions for
//! a breakpoint and for a traced return lead to [hooks](Hooks) of ours, which see a call before the VM has spent
//! anything on it. Each call is handled either by a hook or by the tracer's callbacks, so the change is exact.

#![allow(unsafe_code, reason = "it redirects the VM's pointers")]

use super::proof::{self, Proven};
use crate::event::{costs, stacks};
use crate::vm;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};
use tracetap_host::{Error, lock};

/// The addresses of our functions for a breakpoint, a traced return, and an exception.
pub struct Hooks {
    pub enter: usize,
    pub leave: usize,
    /// Only OTP 25 and 26 need it.
    pub raise: Option<usize>,
}

pub static HOOKS: OnceLock<Hooks> = OnceLock::new();
/// It is set before any hook is in place.
pub static PROVEN: OnceLock<Proven> = OnceLock::new();

#[derive(Clone, PartialEq)]
pub enum State {
    /// Nobody has asked for it.
    Off,
    On,
    /// Why it cannot be used.
    Unavailable(String),
}

static STATE: Mutex<State> = Mutex::new(State::Off);

pub fn state() -> State {
    lock(&STATE).clone()
}

pub fn is_on() -> bool {
    state() == State::On
}

/// Whether an exception that nothing catches is seen.
pub fn sees_uncaught() -> bool {
    !vm::is_before_27() || is_on() && PROVEN.wait().raise.is_some() && HOOKS.wait().raise.is_some()
}

fn redirect(proven: &Proven, on: bool) -> bool {
    let hooks = HOOKS.wait();
    let raise = proven.raise.as_ref().zip(hooks.raise).filter(|_| vm::is_before_27());
    let all = [(&proven.leave, hooks.leave), (&proven.enter, hooks.enter)].into_iter().chain(raise);
    let changed = all.map(|(pointer, hook)| {
        let (from, to) = if on { (pointer.original, hook) } else { (hook, pointer.original) };
        // SAFETY: each hook stands in for that function, by what has been proven, and the library is never unloaded.
        unsafe { pointer.redirect(from, to) }
    });
    changed.filter(|is_changed| !is_changed).count() == 0
}

fn try_to_turn_on() -> Result<(), Error> {
    costs::measure()?;
    let proven = match PROVEN.get() {
        Some(proven) => proven,
        None => proof::prove().map(|proven| PROVEN.get_or_init(|| proven))?,
    };
    stacks::forget_addresses();
    crate::jit::match_context::ARE_NO_TERMS.store(vm::is_before_27(), Relaxed);
    if !redirect(proven, true) {
        return Err("another tool has redirected the VM's tracing".into());
    }
    Ok(())
}

/// If it cannot be, it is not tried again until it has been [turned off](turn_off).
pub fn turn_on() {
    if state() == State::Off {
        let outcome = try_to_turn_on().inspect_err(|_| turn_off());
        *lock(&STATE) = outcome.map_or_else(|why| State::Unavailable(why.to_string()), |()| State::On);
    }
}

/// The VM's pointers are as they were. Frames that are pending will return through the VM's own function.
pub fn turn_off() {
    PROVEN.get().map(|proven| redirect(proven, false));
    *lock(&STATE) = State::Off;
}
