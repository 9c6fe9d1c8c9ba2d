//! Follows requests into new greenlets, and times those that work for one, by greenlet's own hook on a thread's switches.
//!
//! Only that thread can set the hook or clear it. So it is set as a request begins, and cleared at the first switch
//! after requests have ceased to be followed. One that the program had set is called as before.

use super::hook;
use crate::event;
use crate::python::builtin::{Outcome, builtin, none};
use crate::python::{Gil, Object, Quiet, Thread};
use crate::tasks::greenlets::{self, IS_WATCHED};
use crate::tasks::numbers;
use tracetap_abi::Value;
use tracetap_host::requests;

const NAME: &str = "tracetap_on_switch";

/// A request is about to begin on this thread.
#[inline(never)]
pub fn watch(gil: Gil) -> Option<()> {
    let set = (!IS_WATCHED.get()).then(|| greenlets::function(gil, b"settrace"))??;
    let _quiet = Quiet::begin(gil);
    let previous = greenlets::function(gil, b"gettrace")?.call(&[]).ok()?;
    set.call(&[*builtin!(c"tracetap_on_switch", on_switch).bind_hook(*previous).ok()?]).ok()?;
    IS_WATCHED.set(true);
    Some(())
}

/// If another tool has wrapped ours in turn, both are left as they are.
fn stop_watching(previous: Object) -> Option<()> {
    let present = greenlets::function(previous.gil(), b"gettrace")?.call(&[]).ok()?;
    crate::python::CFunction::of(*present).filter(|its| its.names()[1] == NAME)?;
    greenlets::function(previous.gil(), b"settrace")?.call(&[previous]).ok()?;
    IS_WATCHED.set(false);
    Some(())
}

/// `hook(event, (origin, target))`, in the target.
fn on_switch<'g>(previous: Object<'g>, arguments: &[Object<'g>]) -> Outcome<'g> {
    let work = |gil: Gil| {
        let (_quiet, pair) = (Quiet::begin(gil), arguments.get(1)?);
        if requests::is_on() { switch(pair.item(0)?, pair.item(1)?) } else { stop_watching(previous) }
    };
    // SAFETY: CPython holds the lock.
    unsafe { hook(work) };
    if previous.is(Object::none(previous.gil())) { none(previous.gil()) } else { previous.call(arguments) }
}

fn switch(origin: Object, target: Object) -> Option<()> {
    let thread = Thread::current(origin.gil());
    let find = |greenlet: Object| numbers::find(thread.gil(), greenlet.raw().addr());
    if let Some(left) = find(origin).filter(|left| requests::of(*left).is_some()) {
        requests::set_running(left, false);
        if greenlets::property(origin, b"dead").is_some_and(|dead| dead.is(Object::truth(thread.gil(), true)))
        {
            event::with_source(thread, left, requests::release);
        }
    }
    let entered = find(target)
        .or_else(|| thread.frames().next().is_none().then(|| start(thread, origin, target))?)?;
    requests::set_running(entered, true);
    Some(())
}

/// gevent's hub starts greenlets for others, and each knows for which. The hub itself serves every request.
fn start(thread: Thread, origin: Object, target: Object) -> Option<u64> {
    let is_hub = |class: Object| class.class_name() == Some(b"Hub");
    (!target.class().lineage().any(is_hub)).then_some(())?;
    let spawner = greenlets::property(target, b"spawning_greenlet").and_then(|link| link.referent());
    let parent =
        greenlets::number(spawner.as_deref().copied().unwrap_or(origin)).unwrap_or(thread.native_id());
    requests::of(parent)?;
    let (child, buffer) = (greenlets::number(target)?, &mut [0; 128]);
    let function = target.attribute(b"_run").and_then(Object::function_name);
    let what = function.map_or(&b"a greenlet"[..], |name| name.encode(buffer));
    event::with_source(thread, child, |source| requests::spawn(source, parent, child, Value::text(what)));
    Some(child)
}
