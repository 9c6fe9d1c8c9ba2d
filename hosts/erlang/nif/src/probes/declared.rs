//! Probes that the program declares and fires itself, through the module `tracetap_probe`.
//!
//! Each is known by its *switch*: an atom, under which a persistent term says whether it is wanted.
//! The program reads that before it computes any argument, and only then calls the library.

use crate::enif::export::{Nif, nif};
use crate::enif::{Immediate, Term, atoms};
use crate::event::lend;
use crate::functions::shapes::PROVIDER;
use crate::probes::outside_trace;
use crate::probes::text::Texts;
use crate::tables::atom_slots::AtomSlots;
use crate::vm::terms::FromTerm;
use crate::vm::{erlang, server};
use std::sync::{Mutex, OnceLock};
use tracetap_abi::{ArgumentType, Value};
use tracetap_host::declared::{Declaration, argument_type};
use tracetap_host::text::suggestion;
use tracetap_host::{self as host, Description, Discovery, Error, Family, LANGUAGES, Location, Probe, lock};

/// Both limits are stated in `tracetap_probe` too.
const MAX_PROBES: usize = 4096;
const MAX_ARGUMENTS: usize = 12;

/// Every probe that has been declared, in order. One that was declared anew keeps its place.
static PROBES: [OnceLock<Family>; MAX_PROBES] = [const { OnceLock::new() }; MAX_PROBES];
/// For each switch, one more than the place of its probe.
static PLACES: AtomSlots<{ 4 * MAX_PROBES }> = AtomSlots::new();
/// The switch of each probe so far.
static SWITCHES: Mutex<Vec<Immediate>> = Mutex::new(Vec::new());

pub const NIFS: &[Nif] =
    &[nif!(c"declare", 2, declare), nif!(c"is_wanted", 1, is_wanted), nif!(c"fire", 2, fire)];

#[inline]
fn probe_of(switch: Immediate) -> Option<&'static Probe> {
    PROBES.get((PLACES.get(switch) as usize).checked_sub(1)?)?.get()?.first()
}

/// `tracetap_nif:fire(Switch, Arguments)`. An argument that is missing, or not of its type, is unknown.
#[inline]
fn fire([switch, arguments]: [Term; 2]) -> Immediate {
    let task = switch.env.caller();
    if let Some(probe) = probe_of(switch.promised_immediate()).filter(|_| !server::is_own(task)) {
        let texts = Texts::default();
        outside_trace(switch.env.lend(task)).fire(probe, &|index| match (
            arguments.list().nth(index),
            probe.shape.arguments.get(index),
        ) {
            (Some(term), Some((_, ArgumentType::Integer))) => {
                term.as_i64().map_or_else(|| term.as_u64().into(), Value::from)
            }
            (Some(term), Some((_, ArgumentType::Text))) => texts.lend(index, term),
            (Some(term), Some(_)) => lend::term(term),
            _ => Value::NONE,
        });
    }
    atoms::ok()
}

/// `tracetap_nif:is_wanted(Switch)`.
fn is_wanted([switch]: [Term; 1]) -> Immediate {
    switch
        .env
        .boolean(probe_of(switch.promised_immediate()).is_some_and(Probe::is_wanted))
        .promised_immediate()
}

/// `tracetap_nif:declare(Switch, {Provider, Name, Arguments})`.
fn declare([switch, declaration]: [Term; 2]) -> Immediate {
    let family = read(declaration).and_then(|declared| record(declared, switch.promised_immediate()));
    // Even if it was known: the process that declared it first may not have got so far.
    family
        .inspect(|family| host::introduce(&[family]))
        .map_or_else(|| switch.env.atom("full"), |_| atoms::ok())
}

/// `tracetap_probe` has checked it, since a program may declare probes where the library is not loaded.
fn read(term: Term) -> Option<Declaration> {
    let (provider, name, arguments) = <(_, _, Vec<(String, String)>)>::from_term(term)?;
    let argument = |(name, holds): (_, String)| Some((name, argument_type(&holds)?));
    Some(Declaration {
        provider,
        name,
        arguments: arguments.into_iter().take(MAX_ARGUMENTS).map(argument).collect::<Option<_>>()?,
    })
}

/// Makes the probe, unless the switch has had one like it. `None` if there is no room.
fn record(declared: Declaration, switch: Immediate) -> Option<Family> {
    let mut switches = lock(&SWITCHES);
    let is_same = |index: &usize| {
        switches[*index] == switch && PROBES[*index].get().is_some_and(|family| declared.is(family[0].shape))
    };
    let index = (0..switches.len()).find(is_same).unwrap_or(switches.len());
    let family = *PROBES.get(index)?.get_or_init(|| {
        switches.push(switch);
        Probe::family(Location::default(), &[declared.into_shape().leak()])
    });
    PLACES.set(switch, index as u64 + 1).then_some(family)
}

/// Introduces the probes that were declared while there was no server. A provider that is not known yet
/// is waited for.
pub fn discover(description: &Description) -> Result<Option<Discovery>, Error> {
    static ANNOUNCED_BY: Mutex<Option<Immediate>> = Mutex::new(None);
    let mut announced_by = lock(&ANNOUNCED_BY);
    if announced_by.is_none() || *announced_by != server::pid() {
        erlang::announce_declared_probes()?;
        *announced_by = server::pid();
    }
    let is_placeless = description.module.matches("") && description.function.matches("");
    let is_mistake =
        description.provider.literal().is_some_and(|provider| !suggestion(provider, [PROVIDER]).is_empty());
    let is_other = LANGUAGES.iter().any(|provider| description.matches_provider(provider));
    Ok((is_placeless && !is_mistake && !is_other).then_some(Discovery::MayGrow))
}

/// Sets the switches. Runs on the armer, whenever what is wanted may have changed.
pub fn arm() -> Result<(), Error> {
    let switches = lock(&SWITCHES).clone();
    if !switches.is_empty() {
        erlang::refresh_switches(&switches)?;
    }
    Ok(())
}
