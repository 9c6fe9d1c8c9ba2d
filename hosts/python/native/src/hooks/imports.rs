//! The probes `import-find-load-start` and `import-find-load-done`.

use crate::armer;
use crate::event::{self, About};
use crate::probes::Global;
use crate::python::Object;
use crate::python::builtin::{Outcome, builtin, exactly};

/// Given `importlib`'s `_find_and_load`, returns what is to stand in for it. That has no frame, so
/// tracebacks and warnings skip the machinery of imports as before.
pub fn watching_imports<'g>(module: Object<'g>, arguments: &[Object<'g>]) -> Outcome<'g> {
    let [original] = exactly(module.gil(), arguments)?;
    builtin!(c"_find_and_load", find_and_load).bind(original)
}

fn find_and_load<'g>(original: Object<'g>, arguments: &[Object<'g>]) -> Outcome<'g> {
    let gil = original.gil();
    // `import_module` comes here even for a module that is loaded, where `import` does not.
    let is_new = |name: &&Object| {
        name.as_text().is_some_and(|name| Object::module(gil, name.encode(&mut [0; 1024])).is_none())
    };
    let Some(name) = arguments.first().filter(is_new).filter(|_| !armer::is_at_work()) else {
        return original.call(arguments);
    };
    let fire = |probe: Global, found: Option<u8>| {
        if probe.is_wanted() {
            event::fire(gil, probe.probe(), About::Values(&[event::lend(*name), found.into()]));
        }
    };
    fire(Global::ImportStart, None);
    let outcome = original.call(arguments);
    fire(Global::ImportDone, Some(outcome.is_ok().into()));
    outcome
}
