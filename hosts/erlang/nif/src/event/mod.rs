//! The event path: the `erl_tracer` callbacks, which run on the VM's schedulers.

pub mod hooks;
pub mod lend;
mod message;
pub mod returns;
mod show;
mod source;
pub mod stacks;

use crate::api::{fed, mailboxes};
use crate::armer::{self, Fault};
use crate::call_probes::{ALIAS, ENTRY, EXCEPTION, RETURN};
use crate::enif::{Immediate, Term, atoms};
use crate::filter::tasks;
use crate::functions::{Function, Mode};
use crate::plan::gate;
use crate::{probes, profile, server};
use message::Message;
pub use source::Traced;
use source::{Event, What};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tracetap_core::host;

/// Whether any function but a hook may have a match spec with a [`Message`].
pub static MESSAGES_ARMED: AtomicBool = AtomicBool::new(false);

/// `enabled(Tag, State, Tracee)`. The VM asks twice for each event, and then runs its match spec.
#[inline]
pub fn enabled([tag, state, tracee]: [Term; 3]) -> Immediate {
    if let Some(tracer) = fed::number(state) {
        return fed::enabled(tracer, tag, tracee);
    }
    let task = tracee.promised_immediate();
    if tag.is(atoms::trace_status()) {
        let stays = server::pid().is_some() && !probes::spares_new_ports(state, tracee);
        return if stays { atoms::trace() } else { atoms::remove() };
    }
    let is_wanted = server::pid().is_some()
        && !server::is_own(task)
        && (!tag.is(atoms::call()) || is_call_wanted(task, state.is(atoms::hook())));
    if is_wanted {
        host::admit(if tag.is(atoms::call()) { 1 } else { 2 });
    }
    if is_wanted { atoms::trace() } else { atoms::discard() }
}

#[inline]
fn is_call_wanted(task: Immediate, is_hook: bool) -> bool {
    let is_wanted = !returns::is_overrun(task) && (is_hook || !gate::turns_away(task));
    if is_wanted {
        stacks::before_match_spec();
    }
    is_wanted
}

/// `trace(Tag, State, Tracee, Message, Options)`.
#[inline(always)]
pub fn trace(event @ [tag, state, task, message, options]: [Term; 5]) -> Immediate {
    // Each branch makes its own, so that a call's is not copied from memory to memory.
    let (traced, _in_hand) = (|| Traced { task, message, options }, mailboxes::hold(&event));
    if let Some(tracer) = fed::number(state) {
        fed::trace(tracer, tag, &traced());
    } else if tag.is(atoms::call()) {
        enter(traced());
    } else if tag.is(atoms::return_from()) {
        leave(traced(), RETURN);
    } else if tag.is(atoms::exception_from()) {
        leave(traced(), EXCEPTION);
    } else {
        happen(tag, &traced());
    }
    atoms::ok()
}

#[inline(never)]
fn happen(tag: Term, traced: &Traced) {
    if tag.is(atoms::spawn()) {
        tasks::follow(traced.task, traced.message);
    } else if tag.is(atoms::spawned()) {
        tasks::follow(traced.message, traced.task);
    }
    profile::happen(tag, traced);
    probes::happen(tag, traced);
}

#[inline(always)]
fn enter(traced: Traced) -> Option<()> {
    let [module, name, arguments] = traced.message.as_tuple()?;
    let function = Function::of(module, name, arguments.list_length()?);
    let traced = Traced { message: arguments, ..traced };
    let mut event = Event::new(traced, What::Call(function, ENTRY));
    if MESSAGES_ARMED.load(Relaxed) || function.hook.is_some() {
        heed_message(function, &mut event);
    }
    let is_wanted = function.probes[ENTRY].is_wanted();
    if is_wanted {
        host::fire(&function.probes[ENTRY], &event);
    }
    if !is_wanted || function.probes[ALIAS].is_wanted() || function.is_special() {
        enter_otherwise(function, &event);
    }
    Some(())
}

#[inline(never)]
fn heed_message<'e>(function: &'static Function, event: &mut Event<'e>) {
    event.message = Message::of(event.traced.match_spec_result());
    stacks::set_due(false);
    event.level = returns::push(function, function.wanted(), event);
    if event.message.spec().is_some_and(|spec| spec != function.spec.load(Relaxed)) {
        armer::report(function, Fault::Stray);
    }
}

/// All that a call may be but its `function-entry`.
#[inline(never)]
fn enter_otherwise(function: &'static Function, event: &Event) {
    if function.probes[ALIAS].is_wanted() {
        host::fire(&function.probes[ALIAS], &Event { what: What::Call(function, ALIAS), ..*event });
    }
    if let Some(native) = function.native.get().filter(|native| native[ENTRY].is_wanted()) {
        host::fire(&native[ENTRY], event);
    }
    if let Some(tap) = function.tap {
        (tap.enter)(&event.traced);
    }
    match function.hook {
        Some(hook) => _ = hook.enter(&event.traced),
        None if function.wanted() == Mode::Off => armer::report(function, Fault::Stray),
        None => {}
    }
}

#[inline(never)]
fn leave(traced: Traced, probe: usize) -> Option<()> {
    let level = returns::pop(traced.task);
    let [module, name, arity] = traced.message.as_tuple()?;
    let function = Function::of(module, name, arity.as_i64()? as u32);
    function.hook.inspect(|hook| hook.leave());
    let event = Event { level: Some(level?), ..Event::new(traced, What::Call(function, probe)) };
    if let Some(tap) = function.tap {
        (tap.leave)(&traced, traced.extra().filter(|_| probe == RETURN));
    }
    if let Some(native) = function.native.get().filter(|native| native[RETURN].is_wanted()) {
        host::fire(&native[RETURN], &event);
    }
    host::fire(&function.probes[probe], &event);
    Some(())
}
