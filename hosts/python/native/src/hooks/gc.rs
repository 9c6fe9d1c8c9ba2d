//! The probes `gc-start` and `gc-done`.

use crate::event;
use crate::event::EventKind;
use crate::probes::Global;
use crate::python::builtin::{Outcome, builtin, exactly, none};
use crate::python::{Gil, Kept, Object, Owned, Raised};

/// The list `gc.callbacks`, and what is put in it.
static HOOK: Kept<[Owned; 2]> = Kept::new();

pub fn install(callbacks: Object) -> Result<(), Raised> {
    let gil = callbacks.gil();
    let ours = builtin!(c"on_collection", on_collection).bind_hook(Object::none(gil))?;
    HOOK.get_or_find(gil, || Some([callbacks.own().kept(), ours.kept()]));
    Ok(())
}

pub fn arm(gil: Gil) -> Result<(), Raised> {
    let Some([callbacks, ours]) = HOOK.get(gil) else { return Ok(()) };
    let is_wanted = Global::GcStart.is_wanted() || Global::GcDone.is_wanted();
    match (callbacks.items().position(|callback| callback.is(**ours)), is_wanted) {
        (None, true) => callbacks.insert(callbacks.size(), **ours),
        (Some(place), false) => callbacks.remove(place),
        _ => Ok(()),
    }
}

fn on_collection<'g>(bound: Object<'g>, arguments: &[Object<'g>]) -> Outcome<'g> {
    let gil = bound.gil();
    let [phase, about] = exactly(gil, arguments)?;
    let starts = phase.as_text().is_some_and(|phase| phase.is(b"start"));
    let (probe, key) = if starts { (Global::GcStart, "generation") } else { (Global::GcDone, "collected") };
    if probe.probe().carries_requests() {
        tracetap_host::requests::set_collecting_for_all(
            crate::tasks::current(crate::python::Thread::current(gil)).number,
            starts,
        );
    }
    if probe.is_wanted() {
        let number = about.get(key.as_bytes()).and_then(Object::as_int);
        event::fire(gil, probe.probe(), EventKind::Values(&[number.into()]));
    }
    none(gil)
}
