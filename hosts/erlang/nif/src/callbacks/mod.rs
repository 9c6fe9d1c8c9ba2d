//! The `erl_tracer` callbacks, which run on the VM's schedulers. Each event of the VM starts here.

mod hooks;

use crate::api::{erl_tracer, mailboxes};
use crate::enif::{Immediate, Term, Traced, atoms};
use crate::event::faults::{self, Fault};
use crate::event::prefilter::PREFILTER;
use crate::event::source::{Event, EventKind};
use crate::event::spec_result::{HAS_SPEC_RESULTS, SpecResult};
use crate::event::{returns, stacks};
use crate::filter::tasks;
use crate::functions::shapes::{ALIAS, ENTRY, EXCEPTION, RETURN};
use crate::functions::{Function, Mode};
use crate::vm::server;
use crate::{probes, profile};
use std::sync::atomic::Ordering::Relaxed;
use tracetap_host as host;

/// `enabled(Tag, State, Tracee)`. The VM asks twice for each event, and then runs its match spec.
#[inline]
pub fn enabled([tag, state, tracee]: [Term; 3]) -> Immediate {
    if let Some(tracer) = erl_tracer::number(state) {
        return erl_tracer::enabled(tracer, tag, tracee);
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
    let is_wanted = !returns::is_overrun(task) && (is_hook || !PREFILTER.rejects(task));
    if is_wanted {
        stacks::before_match_spec();
    }
    is_wanted
}

/// `trace(Tag, State, Tracee, SpecResult, Options)`.
#[inline(always)]
pub fn trace(event @ [tag, state, task, message, options]: [Term; 5]) -> Immediate {
    // Each branch makes its own, so that a call's is not copied from memory to memory.
    let (traced, _in_flight) = (|| Traced { task, message, options }, mailboxes::hold(&event));
    if let Some(tracer) = erl_tracer::number(state) {
        erl_tracer::trace(tracer, tag, &traced());
    } else if tag.is(atoms::call()) {
        enter(traced());
    } else if tag.is(atoms::return_from()) {
        leave(traced(), RETURN);
    } else if tag.is(atoms::exception_from()) {
        leave(traced(), EXCEPTION);
    } else {
        on_event(tag, &traced());
    }
    atoms::ok()
}

#[inline(never)]
fn on_event(tag: Term, traced: &Traced) {
    if tag.is(atoms::spawn()) {
        tasks::follow(traced.task, traced.message);
    } else if tag.is(atoms::spawned()) {
        tasks::follow(traced.message, traced.task);
    }
    profile::on_event(tag, traced);
    probes::on_event(tag, traced);
}

#[inline(always)]
fn enter(traced: Traced) -> Option<()> {
    let [module, name, arguments] = traced.message.as_tuple()?;
    let function = Function::of(module, name, arguments.list_length()?);
    let traced = Traced { message: arguments, ..traced };
    let mut event = Event::new(traced, EventKind::Call(function, ENTRY));
    if HAS_SPEC_RESULTS.load(Relaxed) || function.hook.is_some() {
        read_spec_result(function, &mut event);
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
fn read_spec_result<'e>(function: &'static Function, event: &mut Event<'e>) {
    event.spec_result = SpecResult::of(event.traced.match_spec_result());
    stacks::set_due(false);
    event.level = returns::push(function, function.wanted(), event);
    if event.spec_result.spec().is_some_and(|spec| spec != function.armed_as.load(Relaxed)) {
        faults::report(function, Fault::Stray);
    }
}

/// All that a call may be but its `function-entry`.
#[inline(never)]
fn enter_otherwise(function: &'static Function, event: &Event) {
    if function.probes[ALIAS].is_wanted() {
        host::fire(&function.probes[ALIAS], &Event { what: EventKind::Call(function, ALIAS), ..*event });
    }
    if let Some(native) = function.native.get().filter(|native| native[ENTRY].is_wanted()) {
        host::fire(&native[ENTRY], event);
    }
    if let Some(tap) = function.tap {
        (tap.enter)(&event.traced);
    }
    match function.hook {
        Some(hook) => _ = hook.enter(&event.traced),
        None if function.wanted() == Mode::Off => faults::report(function, Fault::Stray),
        None => {}
    }
}

#[inline(never)]
fn leave(traced: Traced, probe: usize) -> Option<()> {
    let level = returns::pop(traced.task);
    let [module, name, arity] = traced.message.as_tuple()?;
    let function = Function::of(module, name, arity.as_i64()? as u32);
    function.hook.inspect(|hook| hook.leave());
    let event = Event { level: Some(level?), ..Event::new(traced, EventKind::Call(function, probe)) };
    if let Some(tap) = function.tap {
        (tap.leave)(&traced, traced.extra().filter(|_| probe == RETURN));
    }
    if let Some(native) = function.native.get().filter(|native| native[RETURN].is_wanted()) {
        host::fire(&native[RETURN], &event);
    }
    host::fire(&function.probes[probe], &event);
    Some(())
}
