//! The probes that the program declares.

use crate::event::{self, EventKind};
use crate::probes::PROVIDER;
use crate::python::builtin::{Error, Outcome, builtin, exactly, none, raise, require_main_interpreter};
use crate::python::{Object, Owned};
use std::ptr;
use tracetap_abi::ArgumentType;
use tracetap_host::declared::Declaration;
use tracetap_host::text::counted;
use tracetap_host::{self as host, Location, Probe};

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
    let address = Owned::int(gil, ptr::from_ref(&family[0]).expose_provenance() as u64)?;
    Owned::tuple(gil, [builtin!(c"enabled", enabled).bind(*address), builtin!(c"fire", fire).bind(*address)])
}

#[inline]
#[allow(unsafe_code, reason = "a function of CPython's holds the address")]
fn probe(address: Object) -> &'static Probe {
    // SAFETY: only `declare` binds these functions, and a probe is never freed.
    unsafe { &*ptr::with_exposed_provenance(address.as_int().unwrap_or_default() as usize) }
}

fn enabled<'g>(address: Object<'g>, _: &[Object<'g>]) -> Outcome<'g> {
    Ok(Object::truth(address.gil(), probe(address).is_wanted()).own())
}

/// A mistake raises an error whether or not the probe is on, so that tracing changes nothing.
fn fire<'g>(address: Object<'g>, arguments: &[Object<'g>]) -> Outcome<'g> {
    let (gil, probe) = (address.gil(), probe(address));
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
