//! The event path: the `erl_tracer` callbacks, which run on the VM's schedulers.

pub mod lend;
pub mod returns;
mod source;

use crate::armer::{self, Fault};
use crate::call_probes::{ENTRY, EXCEPTION, RETURN};
use crate::enif::{Immediate, Term, Type, atoms};
use crate::functions::{Function, Hook, Mode};
use crate::{probes, profile, server};
pub use source::Traced;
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
        Some(_) if !server::is_own(tracee.promised_immediate()) && !returns::is_overrun(tag, tracee) => {
            atoms::trace()
        }
        _ => atoms::discard(),
    }
}

/// `trace(Tag, State, Tracee, Message, Options)`.
#[inline]
pub fn trace([tag, _, task, message, options]: [Term; 5]) -> Immediate {
    let traced = Traced { task, message, options };
    if tag.is(atoms::call()) {
        enter(traced);
    } else if tag.is(atoms::return_from()) {
        leave(traced, RETURN);
    } else if tag.is(atoms::exception_from()) {
        leave(traced, EXCEPTION);
    } else {
        profile::happen(tag, &traced);
        probes::happen(tag, &traced);
    }
    atoms::ok()
}

#[inline]
fn enter(traced: Traced) -> Option<()> {
    let [module, name, arguments] = traced.message.as_tuple()?;
    let function = Function::of(module, name, arguments.list_length()?);
    let traced = Traced { message: arguments, ..traced };
    let mut event = Event { traced, what: What::Call(function, ENTRY), level: None };
    if armer::RETURNS_ARMED.load(Relaxed) {
        event.level = returns::push(function, function.wanted(), &event);
    }
    let is_wanted = function.probes[ENTRY].is_wanted();
    if is_wanted {
        host::fire(&function.probes[ENTRY], &event);
    }
    if let Some(tap) = function.tap {
        (tap.enter)(&traced);
    }
    match function.hook {
        Some(Hook::Halt) if skips_exit_handlers(arguments) => host::program_ends(),
        Some(Hook::Shutdown) => host::program_ends(),
        Some(Hook::Hibernate) => returns::forget(traced.task),
        None if !is_wanted && function.wanted() == Mode::Off => armer::report(function, Fault::Stray),
        _ => {}
    }
    Some(())
}

fn leave(traced: Traced, probe: usize) -> Option<()> {
    let level = returns::pop(traced.task)?;
    let [module, name, arity] = traced.message.as_tuple()?;
    let function = Function::of(module, name, arity.as_i64()? as u32);
    if let Some(tap) = function.tap {
        (tap.leave)(&traced, traced.extra().filter(|_| probe == RETURN));
    }
    host::fire(
        &function.probes[probe],
        &Event { traced, what: What::Call(function, probe), level: Some(level) },
    );
    Some(())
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
