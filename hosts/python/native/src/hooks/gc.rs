//! The probes `gc-start` and `gc-done`.

use crate::event::{self, About};
use crate::probes::Global;
use crate::python::Object;
use crate::python::builtin::{Outcome, exactly, none};

/// What is put in `gc.callbacks`.
pub fn on_collection<'g>(module: Object<'g>, arguments: &[Object<'g>]) -> Outcome<'g> {
    let gil = module.gil();
    let [phase, about] = exactly(gil, arguments)?;
    let starts = phase.as_text().is_some_and(|phase| phase.is(b"start"));
    let (probe, key) = if starts { (Global::GcStart, "generation") } else { (Global::GcDone, "collected") };
    if probe.is_wanted() {
        let number = about.get(key.as_bytes()).and_then(Object::as_int);
        event::fire(gil, probe.probe(), About::Values(&[number.into()]));
    }
    none(gil)
}
