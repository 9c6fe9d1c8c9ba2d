//! The event path: the `erl_tracer` callbacks, which run on the VM's schedulers.

mod lend;
pub mod returns;
mod source;

use crate::armer::{self, Fault};
use crate::enif::{Immediate, Term, Type, atoms};
use crate::functions::{Function, Hook, Mode};
use crate::probes::{ENTRY, EXCEPTION, Flagged, RETURN};
use crate::server;
use source::{Event, What};
use std::sync::atomic::Ordering::Relaxed;
use tracetap_core::host;

/// `enabled(Tag, State, Tracee)`. The VM asks twice for each event.
#[inline]
pub fn enabled([tag, _, tracee]: [Term; 3]) -> Immediate {
    let is_status = tag.is(atoms::trace_status());
    match server::pid() {
        None if is_status => atoms::remove(),
        Some(_) if is_status => atoms::trace(),
        Some(server) if !tracee.is(server) && !returns::is_overrun(tag, tracee) => atoms::trace(),
        _ => atoms::discard(),
    }
}

/// `trace(Tag, State, Tracee, Message, Options)`.
#[inline]
pub fn trace([tag, _, task, message, options]: [Term; 5]) -> Immediate {
    let event = Event { task, message, options, what: What::Flagged(Flagged::Exit), level: None };
    if tag.is(atoms::call()) {
        enter(event);
    } else if tag.is(atoms::return_from()) {
        leave(event, RETURN);
    } else if tag.is(atoms::exception_from()) {
        leave(event, EXCEPTION);
    } else if let Some(flagged) = classify(tag, &event).filter(|flagged| flagged.probe().is_wanted()) {
        host::fire(flagged.probe(), &Event { what: What::Flagged(flagged), ..event });
    } else if tag.is(atoms::spawned()) && message.as_local_task().is_none() {
        host::fire(Flagged::Spawn.probe(), &Event { what: What::SpawnedFromAfar, ..event });
    }
    atoms::ok()
}

#[inline]
fn enter(mut event: Event) -> Option<()> {
    let [module, name, arguments] = event.message.as_tuple()?;
    let function = Function::of(module, name, arguments.list_length()?);
    (event.what, event.message) = (What::Call(function, ENTRY), arguments);
    if armer::RETURNS_ARMED.load(Relaxed) {
        event.level = returns::push(function, function.wanted(), &event);
    }
    let is_wanted = function.probes[ENTRY].is_wanted();
    if is_wanted {
        host::fire(&function.probes[ENTRY], &event);
    }
    match function.hook {
        Some(Hook::Halt) if skips_exit_handlers(arguments) => host::program_ends(),
        Some(Hook::Shutdown) => host::program_ends(),
        Some(Hook::Hibernate) => returns::forget(event.task),
        None if !is_wanted && function.wanted() == Mode::Off => armer::report(function, Fault::Stray),
        _ => {}
    }
    Some(())
}

fn leave(event: Event, probe: usize) -> Option<()> {
    let level = returns::pop(event.task)?;
    let [module, name, arity] = event.message.as_tuple()?;
    let function = Function::of(module, name, arity.as_i64()? as u32);
    host::fire(
        &function.probes[probe],
        &Event { what: What::Call(function, probe), level: Some(level), ..event },
    );
    Some(())
}

/// The probe of an event that a process flag has caused.
fn classify(tag: Term, event: &Event) -> Option<Flagged> {
    if tag.is(atoms::send()) || tag.is(atoms::send_to_non_existing_process()) {
        // What is sent to the server is an answer to tracetap, and no part of the program.
        return (!event.extra()?.is(server::pid()?)).then_some(Flagged::Send);
    }
    let others = [
        (atoms::gc_minor_start(), Flagged::MinorStart),
        (atoms::gc_minor_end(), Flagged::MinorEnd),
        (atoms::gc_major_start(), Flagged::MajorStart),
        (atoms::gc_major_end(), Flagged::MajorEnd),
        (atoms::spawn(), Flagged::Spawn),
        (atoms::exit(), Flagged::Exit),
    ];
    others.into_iter().find(|(its_tag, _)| tag.is(*its_tag)).map(|(_, flagged)| flagged)
}

/// Whether `erlang:halt/2` with these arguments ends the VM by `abort` or `_exit`, as it does after
/// a crash dump.
#[cold]
fn skips_exit_handlers(arguments: Term) -> bool {
    let (env, mut arguments) = (arguments.env, arguments.list());
    let no_flush = |[name, value]: [Term; 2]| name.is(env.atom("flush")) && value.is(env.atom("false"));
    arguments.next().is_some_and(|status| {
        status.is(env.atom("abort")) || matches!(status.type_of(), Type::List | Type::Bitstring)
    }) || arguments.next().is_some_and(|options| options.list().filter_map(Term::as_tuple).any(no_flush))
}
