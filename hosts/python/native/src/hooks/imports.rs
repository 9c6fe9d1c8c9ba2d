//! The probes `import-find-load-start` and `import-find-load-done`.

use crate::event::{self, EventKind};
use crate::jobs;
use crate::probes::Global;
use crate::python::builtin::{Outcome, builtin};
use crate::python::{Budget, Dict, Gil, Guarded, Object, Owned, Raised};
use std::cell::RefCell;

const REPLACED: &[u8] = b"_find_and_load";

/// `importlib`'s function, and ours that stands in for it.
static HOOK: Guarded<RefCell<Option<[Owned; 2]>>> = Guarded::new(RefCell::new(None));

/// Our stand-in has no frame, so tracebacks and warnings skip the machinery of imports as before. If
/// another tool has wrapped it in turn, both are left as they are.
pub fn arm(gil: Gil) -> Result<(), Raised> {
    let machinery = Object::module(gil, b"_frozen_importlib").and_then(Object::namespace);
    let Some(machinery) = machinery else { return Ok(()) };
    let Some(present) = machinery.get(REPLACED, &Budget::new()) else { return Ok(()) };
    let is_wanted = Global::ImportStart.is_wanted() || Global::ImportDone.is_wanted();
    let mut hook = HOOK.with(gil, RefCell::take);
    let outcome = replace(&mut hook, machinery, present, is_wanted);
    HOOK.with(gil, |its| its.replace(hook));
    outcome
}

fn replace(
    hook: &mut Option<[Owned<'static>; 2]>,
    machinery: Dict,
    present: Object,
    is_wanted: bool,
) -> Result<(), Raised> {
    match &*hook {
        Some([original, ours]) if !is_wanted && present.is(**ours) => {
            machinery.set(REPLACED, **original)?;
            *hook = None;
        }
        Some([original, ours]) if is_wanted && present.is(**original) => machinery.set(REPLACED, **ours)?,
        None if is_wanted => {
            let both = [present.own(), builtin!(c"_find_and_load", find_and_load).bind_hook(present)?];
            machinery.set(REPLACED, *both[1])?;
            *hook = Some(both.map(Owned::kept));
        }
        _ => {}
    }
    Ok(())
}

fn find_and_load<'g>(original: Object<'g>, arguments: &[Object<'g>]) -> Outcome<'g> {
    let gil = original.gil();
    // `import_module` comes here even for a module that is loaded, where `import` does not.
    let is_new = |name: &&Object| {
        let is_absent =
            |name| Object::modules(gil).is_none_or(|all| all.get_text(name, &Budget::new()).is_none());
        name.as_text().is_some_and(is_absent)
    };
    let Some(name) = arguments.first().filter(is_new).filter(|_| !jobs::is_at_work()) else {
        return original.call(arguments);
    };
    let fire = |probe: Global, found: Option<u8>| {
        if probe.is_wanted() {
            event::fire(gil, probe.probe(), EventKind::Values(&[event::lend(*name), found.into()]));
        }
    };
    fire(Global::ImportStart, None);
    let outcome = original.call(arguments);
    fire(Global::ImportDone, Some(outcome.is_ok().into()));
    outcome
}
