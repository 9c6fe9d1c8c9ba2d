//! A process's life: its start and end, links, names, scheduling, hibernation and collections.

use super::flow;
use super::starts::{self, Start};
use super::table::Id;
use super::{fire, tags};
use crate::enif::external_format;
use crate::enif::{Term, Traced, Type};
use crate::event::lend;
use crate::vm::known_tasks;
use crate::vm::server;
use std::cell::Cell;
use tracetap_abi::Value;
use tracetap_host::requests;

thread_local! {
    /// The process that is collecting on this thread, and the size of its heap before.
    static HEAP: Cell<(usize, u64)> = const { Cell::new((0, 0)) };
    /// The process on this thread, if being scheduled out in `erlang:hibernate/3` would be no news.
    static DORMANT: Cell<(usize, Dormant)> = const { Cell::new((0, Dormant::Told)) };
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Dormant {
    /// A tap has fired the probe already.
    Told,
    /// It was scheduled in while it hibernated, as for a signal, and no message has woken it.
    Unwoken,
}

pub fn on_event(tag: Term, event: &Traced) -> Option<()> {
    let (task, message) = (lend::local_task(event.task), event.message);
    let simple = [
        (tags::exit(), Id::Exit),
        (tags::link(), Id::Link),
        (tags::unlink(), Id::Unlink),
        (tags::register(), Id::Register),
        (tags::unregister(), Id::Unregister),
    ];
    if tag.is(tags::r#in()) {
        schedule_in(event);
    } else if tag.is(tags::out()) {
        schedule_out(event);
    } else if tag.is(tags::gc_minor_start()) {
        start_collection(event, Id::MinorStart);
    } else if tag.is(tags::gc_minor_end()) {
        end_collection(event, Id::MinorEnd);
    } else if tag.is(tags::gc_major_start()) {
        start_collection(event, Id::MajorStart);
    } else if tag.is(tags::gc_major_end()) {
        end_collection(event, Id::MajorEnd);
    } else if tag.is(tags::spawn()) {
        spawn(event, event.task, message, true);
    } else if tag.is(tags::spawned()) {
        // If a process on another node has spawned this one, no parent here fires the probe.
        spawn(event, message, event.task, message.as_local_task().is_none());
    } else {
        let (_, id) = simple.into_iter().find(|(its, _)| tag.is(*its))?;
        if id == Id::Exit || !server::is_own(message.promised_immediate()) {
            fire(event, id, &[task, lend::term(message)]);
        }
        if id == Id::Exit && requests::is_on() {
            flow::exit(event);
        }
    }
    Some(())
}

/// The VM tells both the parent and the child, before the child runs.
fn spawn(event: &Traced, parent: Term, child: Term, fires: bool) -> Option<()> {
    let (fires, is_child) = (fires && Id::Spawn.is_wanted(), event.task.raw() == child.raw());
    let is_watched = is_child && (known_tasks::is_on() || requests::is_on());
    let start = Start::of(event.extra().filter(|_| fires || is_watched)?);
    (!is_own_code(start.call)).then_some(())?;
    if is_watched {
        child
            .as_local_task()
            .filter(|_| known_tasks::is_on())
            .inspect(|child| starts::spawned(*child, &start));
        flow::spawn(event, parent, child, start.call);
    }
    fires.then(|| {
        fire(event, Id::Spawn, &[lend::term(child), lend::initial_call(start.call), lend::term(parent)])
    })
}

/// Whether `{Module, _, _}` is tracetap's, which is never shown.
fn is_own_code(call: Term) -> bool {
    let buffer = &mut [0; 1024];
    call.tuple().next().and_then(|module| module.atom_name(buffer)).is_some_and(crate::functions::is_own)
}

fn is_hibernate(function: Term) -> bool {
    function
        .as_tuple()
        .is_some_and(|[module, name, _]| module.is(tags::erlang()) && name.is(tags::hibernate()))
}

fn schedule_in(event: &Traced) {
    let function = event.message;
    if Id::Hibernate.is_wanted() {
        DORMANT.set((if is_hibernate(function) { event.task.raw() } else { 0 }, Dormant::Unwoken));
    }
    event.fire(Id::Scheduled.probe(), &|index| match index {
        0 => lend::local_task(event.task),
        _ if function.type_of() == Type::Tuple && !is_own_code(function) => lend::initial_call(function),
        _ => Value::NONE,
    });
}

fn schedule_out(event: &Traced) {
    let task = lend::local_task(event.task);
    if Id::Hibernate.is_wanted() && is_hibernate(event.message) && DORMANT.get().0 != event.task.raw() {
        fire(event, Id::Hibernate, &[task]);
    }
    fire(event, Id::Unscheduled, &[task]);
}

/// A message has arrived for the process.
#[inline]
pub fn wake(event: &Traced) {
    if Id::Hibernate.is_wanted() && DORMANT.get() == (event.task.raw(), Dormant::Unwoken) {
        DORMANT.set((0, Dormant::Unwoken));
    }
}

/// A call with the arguments `Module, Function, Arguments`, at which the process is to resume.
pub fn hibernate(event: &Traced) -> Option<()> {
    let mut arguments = event.message.list();
    let [module, name, arguments] = [arguments.next()?, arguments.next()?, arguments.next()?];
    DORMANT.set((event.task.raw(), Dormant::Told));
    // `proc_lib:hibernate/3` has fired the probe, with the function that matters.
    let is_repeat = module.is(tags::proc_lib()) && name.is(tags::wake_up());
    let is_valid = [module, name].iter().all(|atom| atom.type_of() == Type::Atom)
        && arguments.bounded_length().is_some();
    event.fire(Some(Id::Hibernate.probe()).filter(|_| is_valid && !is_repeat)?, &|index| match index {
        0 => lend::local_task(event.task),
        _ => lend::initial_call(event.task.env.tuple([module, name, arguments])),
    });
    Some(())
}

/// A behaviour of OTP 28 or later is about to call `erlang:hibernate/0`, which cannot be traced.
pub fn hibernate_in_place(event: &Traced, module: &'static str, name: &'static str, arity: u32) {
    let env = event.task.env;
    event.fire(Id::Hibernate.probe(), &|index| match index {
        0 => lend::local_task(event.task),
        _ => lend::initial_call(env.tuple([env.name(module), env.name(name), env.unsigned(arity.into())])),
    });
}

/// A call with the arguments `Receiver, Reason`, and perhaps options.
pub fn signal_exit(event: &Traced) -> Option<()> {
    let mut arguments = event.message.list();
    let (receiver, reason) = (arguments.next()?, lend::term(arguments.next()?));
    let sender = lend::local_task(event.task);
    if receiver.as_local_task().is_some() {
        let is_own = server::is_own(receiver.promised_immediate());
        (!is_own).then(|| fire(event, Id::ExitSignal, &[sender, lend::term(receiver), reason]))
    } else if receiver.type_of() == Type::Pid {
        event.fire(Id::ExitSignalRemote.probe(), &|index| match index {
            0 => sender,
            1 => external_format::node(receiver).map_or(Value::NONE, lend::term),
            2 => lend::term(receiver),
            3 => reason,
            _ => Value::NONE,
        });
        Some(())
    } else {
        None
    }
}

/// One of the sizes, in words, that the VM gives with a collection.
fn size(event: &Traced, name: crate::enif::Immediate) -> Option<u64> {
    event.message.list().filter_map(Term::as_tuple).find(|[key, _]| key.is(name))?[1].as_u64()
}

fn fire_collection(event: &Traced, id: Id) {
    event.fire(id.probe(), &|index| match index {
        0 => lend::local_task(event.task),
        _ => size(event, tags::wordsize()).into(),
    });
}

fn wants_heaps() -> bool {
    Id::HeapGrow.is_wanted() || Id::HeapShrink.is_wanted()
}

fn start_collection(event: &Traced, id: Id) {
    if wants_heaps() {
        HEAP.set(size(event, tags::heap_block_size()).map_or((0, 0), |words| (event.task.raw(), words)));
    }
    fire_collection(event, id);
}

fn end_collection(event: &Traced, id: Id) {
    if wants_heaps()
        && let (task, old) = HEAP.take()
        && let Some(new) =
            size(event, tags::heap_block_size()).filter(|new| task == event.task.raw() && *new != old)
    {
        let id = if new > old { Id::HeapGrow } else { Id::HeapShrink };
        fire(event, id, &[lend::local_task(event.task), old.into(), new.into()]);
    }
    fire_collection(event, id);
}
