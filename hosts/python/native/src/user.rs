//! The probes that the program declares.

use crate::event::{self, EventKind};
use crate::probes::PROVIDER;
use crate::python::builtin::{Error, Outcome, builtin, exactly, none, raise, require_main_interpreter};
use crate::python::{Guarded, Object, Owned};
use std::cell::RefCell;
use tracetap_abi::ArgumentType;
use tracetap_host::declared::Declaration;
use tracetap_host::text::counted;
use tracetap_host::{self as host, Location, Probe};

static DECLARED: Guarded<RefCell<Vec<&'static Probe>>> = Guarded::new(RefCell::new(Vec::new()));

/// `declare(provider, name, ((argument, type), ...))`: its functions `enabled` and `fire`.
pub fn declare<'g>(module: Object<'g>, arguments: &[Object<'g>]) -> Outcome<'g> {
    let gil = module.gil();
    require_main_interpreter(gil)?;
    let [provider, name, declared] = exactly(gil, arguments)?;
    let argument = |pair: Object| {
        let holds = match pair.item(1)?.class_name()? {
            b"int" => ArgumentType::Integer,
            b"str" => ArgumentType::Text,
            _ => ArgumentType::Any,
        };
        Some((pair.item(0)?.to_text()?, holds))
    };
    let [provider, name] = [provider, name].map(|text| text.to_text().unwrap_or_default());
    let declaration =
        Declaration { provider, name, arguments: declared.items().filter_map(argument).collect() };
    declaration
        .check(&[PROVIDER, "tracetap"], "_")
        .map_err(|why| raise(gil, Error::Value, why.to_string()))?;
    let family = Probe::family(Location::default(), &[declaration.into_shape().leak()]);
    host::introduce(&[family]);
    let number = DECLARED.get(gil).borrow().len();
    DECLARED.get(gil).borrow_mut().push(&family[0]);
    let number = Owned::int(gil, number as u64)?;
    Owned::tuple(gil, [builtin!(c"enabled", enabled).bind(*number), builtin!(c"fire", fire).bind(*number)])
}

#[inline]
fn probe(number: Object) -> &'static Probe {
    DECLARED.get(number.gil()).borrow()[number.as_int().unwrap_or_default() as usize]
}

fn enabled<'g>(number: Object<'g>, _: &[Object<'g>]) -> Outcome<'g> {
    Ok(Object::truth(number.gil(), probe(number).is_wanted()).own())
}

/// A mistake raises an error whether or not the probe is on, so that tracing changes nothing.
fn fire<'g>(number: Object<'g>, arguments: &[Object<'g>]) -> Outcome<'g> {
    let (gil, probe) = (number.gil(), probe(number));
    let expected = probe.shape.arguments.len();
    if arguments.len() != expected {
        let expected = counted(expected as u64, "argument");
        let message = format!("{} takes {expected}, and was given {}", probe.full_name, arguments.len());
        return Err(raise(gil, Error::Type, message));
    }
    if probe.is_wanted() {
        event::fire(gil, probe, EventKind::Objects(arguments));
    }
    none(gil)
}
