//! What the VM calls, on its schedulers, for each event: the `erl_tracer` callbacks, and the hooks of the [direct]
//! route. Each event of the VM starts here.

mod calls;
pub mod direct;
mod hooks;

use crate::api::{erl_tracer, mailboxes};
use crate::arm::proof;
use crate::enif::{Immediate, Term, Traced, atoms};
use crate::event::returns::{self, Candidate};
use crate::event::source::{Callers, Event, EventKind};
use crate::event::spec_result::SpecResult;
use crate::event::{costs, faults};
use crate::filter::tasks;
use crate::functions::Function;
use crate::functions::shapes::{ENTRY, EXCEPTION, RETURN};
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
    let is_wanted = match server::pid().is_some() && !server::is_own(task) {
        true if tag.is(atoms::call()) => direct::is_frame_wanted().unwrap_or(true),
        true if !probes::asking::is_wanted(tag, tracee) => {
            host::charge(costs::public() / 4);
            false
        }
        true => {
            let ends_collection = tag.is(atoms::gc_minor_end()) || tag.is(atoms::gc_major_end());
            host::charge(if ends_collection { costs::collection() } else { costs::public() });
            true
        }
        false => proof::is_prover(task) && proof::enabled(tag, state),
    };
    if is_wanted { atoms::trace() } else { atoms::discard() }
}

/// `trace(Tag, State, Tracee, SpecResult, Options)`.
#[inline(always)]
pub fn trace(event @ [tag, state, task, message, options]: [Term; 5]) -> Immediate {
    let traced = Traced { task, message, options };
    let is_end = tag.is(atoms::return_from()) || tag.is(atoms::exception_from());
    match erl_tracer::number(state) {
        None if tag.is(atoms::call()) => _ = enter(traced),
        None if is_end && proof::is_prover(task.promised_immediate()) => proof::trace(tag, state, task),
        None if is_end => {
            _ = leave(traced, state, if tag.is(atoms::return_from()) { RETURN } else { EXCEPTION })
        }
        tracer => mailboxes::with_event(
            &|| event,
            |to, message| message.env.send(to, message),
            || match tracer {
                Some(tracer) => _ = erl_tracer::trace(tracer, tag, &traced),
                None => on_event(tag, &traced),
            },
        ),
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

/// A call on the public route.
#[inline(never)]
fn enter(traced: Traced) -> Option<()> {
    // A hook has seen it, and the function is not yet armed for that route.
    direct::is_frame_wanted().is_none().then_some(())?;
    let [module, name, arguments] = traced.message.as_tuple()?;
    let (function, task) =
        (Function::of(module, name, arguments.list_length()?), traced.task.promised_immediate());
    let result = SpecResult(traced.match_spec_result());
    if result.spec() != function.armed_as.load(Relaxed) {
        faults::report(function);
    }
    let call = result.has_frame().then(|| Candidate::public(function, task)).filter(|call| call.push(task));
    let event = Event {
        level: call.map(|call| call.level),
        callers: Callers::Spec(result),
        cost: costs::public(),
        ..Event::new(Traced { message: arguments, ..traced }, EventKind::Call(function, ENTRY))
    };
    if calls::enter(function, &event) && call.is_none() {
        calls::give_up_end(function, &event);
    }
    Some(())
}

/// The end of a call on the public route, or of a frame of the direct route's that no hook has seen end.
#[inline(never)]
fn leave(traced: Traced, state: Term, probe: usize) -> Option<()> {
    let outcome = Traced { message: traced.extra()?, ..traced };
    if let Some(depth) = state.as_small() {
        direct::leave_unhooked(outcome, depth.unsigned_abs() as usize, probe);
        return Some(());
    }
    let [module, name, arity] = traced.message.as_tuple()?;
    let function = Function::of(module, name, arity.as_i64()? as u32);
    let level = returns::end_public(traced.task.promised_immediate(), function);
    let event =
        Event { level, cost: costs::public(), ..Event::new(outcome, EventKind::Call(function, probe)) };
    level.map(|_| calls::leave(function, probe, &event))
}
