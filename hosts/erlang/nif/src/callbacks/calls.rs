//! Fires the probes of a call's start and of its end, on either route.

use crate::api::mailboxes;
use crate::enif::owned::Owned;
use crate::enif::{Term, Traced, atoms};
use crate::event::faults;
use crate::event::source::{Event, EventKind};
use crate::functions::shapes::{ALIAS, ENTRY, EXCEPTION, RETURN};
use crate::functions::{Function, Mode};
use tracetap_host::requests;
use tracetap_host::{self as host, Loss, Source};

/// What `trace/5` has, or would have, for this event.
fn as_the_vm_has_it<'e>(
    function: &Function,
    probe: usize,
    Traced { task, message, .. }: Traced<'e>,
) -> [Term<'e>; 5] {
    let (env, mfa) = (task.env, function.mfa);
    let (tag, last, options) = match probe {
        ENTRY => (atoms::call(), message, env.map([])),
        _ => {
            let tag = if probe == RETURN { atoms::return_from() } else { atoms::exception_from() };
            (tag, env.unsigned(mfa.arity.into()), env.map([(env.lend(atoms::extra()), message)]))
        }
    };
    [env.lend(tag), env.list([]), task, env.tuple([env.lend(mfa.module), env.lend(mfa.name), last]), options]
}

#[inline(always)]
fn deliverable(function: &Function, probe: usize, event: &Event, fire: impl FnOnce()) {
    let make = || as_the_vm_has_it(function, probe, event.traced);
    mailboxes::with_event(&make, |to, message| _ = Owned::copy(message).send(to), fire);
}

/// Returns whether anyone wants the call's end.
#[inline(always)]
pub fn enter(function: &'static Function, event: &Event) -> bool {
    let is_wanted = function.wants(ENTRY);
    let mut wants_end =
        function.probes[RETURN].is_always_wanted() || function.probes[EXCEPTION].is_always_wanted();
    deliverable(function, ENTRY, event, || {
        if function.probes[ENTRY].begins_requests() {
            let outer = crate::vm::dictionary::otel::current_span(event.traced.task);
            requests::begin(event, crate::event::lend::function(function), requests::Clock::Switches, outer);
        }
        if is_wanted {
            host::fire(&function.probes[ENTRY], event);
        }
        if !(is_wanted || wants_end) || function.wants(ALIAS) || function.is_special() {
            wants_end |= enter_otherwise(function, event);
        }
    });
    wants_end || event.is_end_wanted.get()
}

/// All that a call may be but its `function-entry`.
#[inline(never)]
fn enter_otherwise(function: &'static Function, event: &Event) -> bool {
    let alias = Event {
        what: EventKind::Call(function, ALIAS),
        is_end_wanted: false.into(),
        is_revealed: false.into(),
        large_map: None.into(),
        ..*event
    };
    if function.wants(ALIAS) {
        host::fire(&function.probes[ALIAS], &alias);
    }
    if let Some(native) = function.native.get().filter(|native| native[ENTRY].is_wanted()) {
        host::fire(&native[ENTRY], event);
    }
    if let Some(tap) = function.tap.filter(|tap| (tap.wanted)() != Mode::Off) {
        host::charge(event.cost * 2);
        (tap.enter)(&event.traced);
    }
    match function.hook {
        Some(hook) => _ = hook.enter(&event.traced),
        None if function.wanted() == Mode::Off => faults::report(function),
        None => {}
    }
    let own = function.tap.map(|tap| (tap.wanted)()).max(function.hook.map(|hook| hook.mode()));
    own == Some(Mode::Returns) || function.native.get().is_some_and(|native| native[RETURN].is_wanted())
}

/// Counts a call whose end will not be fired, for each tracer that would have had it.
#[cold]
pub fn give_up_end(function: &'static Function, event: &Event) {
    let native = function.native.get().map_or(&function.probes[RETURN], |native| &native[RETURN]);
    let probes = [&function.probes[RETURN], &function.probes[EXCEPTION], native];
    host::count_drop_where(&probes, Loss::Return, |filter| event.passes(filter));
}

/// `probe` is [`RETURN`] or [`EXCEPTION`].
#[inline(always)]
pub fn leave(function: &'static Function, probe: usize, event: &Event) {
    deliverable(function, probe, event, || {
        if function.is_special() {
            leave_otherwise(function, probe, event);
        }
        if function.wants(probe) {
            host::fire(&function.probes[probe], event);
        }
        if function.probes[probe].begins_requests() {
            requests::end(event);
        }
    });
}

#[inline(never)]
fn leave_otherwise(function: &'static Function, probe: usize, event: &Event) {
    function.hook.inspect(|hook| hook.leave(event.traced.message));
    if let Some(tap) = function.tap {
        (tap.leave)(&event.traced, (probe == RETURN).then_some(event.traced.message));
    }
    if let Some(native) = function.native.get().filter(|native| native[RETURN].is_wanted()) {
        host::fire(&native[RETURN], event);
    }
}
