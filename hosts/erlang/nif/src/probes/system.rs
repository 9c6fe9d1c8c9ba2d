//! What the process `tracetap_system` reports: it hears what the VM tells only to a process.

use super::table::{Id, Need};
use super::{arming, tags};
use crate::enif::{Immediate, Term, atoms};
use crate::event::lend;
use crate::tables::atom_slots::AtomSlots;
use tracetap_abi::Value;

/// The port or process that carries the connection to each node.
pub static CONNECTIONS: AtomSlots<4096> = AtomSlots::new();

/// `tracetap_nif:observed(Task, What)`. Most of what is observed is a probe's name and its arguments.
pub fn observed([task, what]: [Term; 2]) -> Immediate {
    let part = |index| what.tuple().nth(index).unwrap_or(what);
    match part(0).atom_name(&mut [0; 1024]).unwrap_or_default() {
        "connection" => {
            CONNECTIONS.set(part(1).promised_immediate(), part(2).as_local_task().map_or(0, Immediate::bits));
        }
        "no_monitor" => {
            let warning = part(1).to_text().unwrap_or_default();
            [Need::BusyPorts, Need::BusyConnections]
                .into_iter()
                .for_each(|need| arming::warn(need, &warning));
            arming::warn_tracers();
        }
        name => {
            let argument = |index: usize| {
                Some(part(index + 1))
                    .filter(|part| !part.is(tags::undefined()))
                    .map_or(Value::NONE, lend::term)
            };
            if let (Some(id), Some(_)) = (Id::named(name), task.as_local_task()) {
                super::outside_trace(task).fire(id.probe(), &argument);
            }
        }
    }
    atoms::ok()
}
