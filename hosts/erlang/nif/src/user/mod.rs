//! Probes that the program declares and fires itself, through the module `tracetap_probe`.
//!
//! Each is known by its *switch*: an atom, under which a persistent term says whether it is wanted.
//! The program reads that before it computes any argument, and only then calls the library.

use crate::enif::{Immediate, Term, atoms};
use crate::entry::{Nif, nif};
use crate::event::lend;
use crate::probes::atom_slots::AtomSlots;
use crate::probes::text::Texts;
use crate::probes::{PROVIDER, outside_trace};
use crate::server;
use std::ffi::{CStr, CString};
use std::sync::{Mutex, OnceLock};
use tracetap_abi::{ArgumentType, Value};
use tracetap_core::Error;
use tracetap_core::description::Description;
use tracetap_core::host::{self, Outlook, lock};
use tracetap_core::probe::{Family, Place, Probe, Shape};
use tracetap_core::text::suggestion;

/// Both limits are stated in `tracetap_probe` too.
const MOST_PROBES: usize = 4096;
const MOST_ARGUMENTS: usize = 12;
/// A description that names one of these, or misspells the first, waits for no declaration.
const OTHER_PROVIDERS: [&str; 3] = [PROVIDER, "python", "perl"];

/// Every probe that has been declared, in order. One that was declared anew keeps its place.
static PROBES: [OnceLock<Family>; MOST_PROBES] = [const { OnceLock::new() }; MOST_PROBES];
/// For each switch, one more than the place of its probe.
static PLACES: AtomSlots<{ 4 * MOST_PROBES }> = AtomSlots::new();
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
    let family =
        Declaration::read(declaration).and_then(|declared| declared.record(switch.promised_immediate()));
    // Even if it was known: the process that declared it first may not have got so far.
    family
        .inspect(|family| host::introduce(&[family]))
        .map_or_else(|| switch.env.atom("full"), |_| atoms::ok())
}

struct Declaration {
    provider: String,
    name: String,
    arguments: Vec<(CString, ArgumentType)>,
}

impl Declaration {
    fn read(term: Term) -> Option<Self> {
        let [provider, name, arguments] = term.as_tuple()?;
        let argument = |argument: Term| {
            let [name, holds] = argument.as_tuple()?;
            let holds = match &*holds.to_text()? {
                "integer" => ArgumentType::Integer,
                "text" => ArgumentType::Text,
                _ => ArgumentType::Any,
            };
            Some((CString::new(name.to_text()?).ok()?, holds))
        };
        let arguments = arguments.list().take(MOST_ARGUMENTS).map(argument).collect::<Option<_>>()?;
        Some(Self { provider: provider.to_text()?, name: name.to_text()?, arguments })
    }

    fn is(&self, shape: &Shape) -> bool {
        self.arguments.iter().map(|(name, holds)| (&**name, *holds)).eq(shape.arguments.iter().copied())
    }

    /// Makes the probe, unless the switch has had one like it. `None` if there is no room.
    fn record(self, switch: Immediate) -> Option<Family> {
        let mut switches = lock(&SWITCHES);
        let is_same = |place: &usize| {
            switches[*place] == switch && PROBES[*place].get().is_some_and(|family| self.is(family[0].shape))
        };
        let place = (0..switches.len()).find(is_same).unwrap_or(switches.len());
        let family = *PROBES.get(place)?.get_or_init(|| {
            switches.push(switch);
            let leak = |(name, holds): (CString, _)| (&*Box::leak(name.into_boxed_c_str()) as &CStr, holds);
            let arguments: Vec<_> = self.arguments.into_iter().map(leak).collect();
            Probe::family(
                Place::default(),
                &[Shape::new(self.provider.leak(), self.name.leak(), &arguments).leak()],
            )
        });
        PLACES.set(switch, place as u64 + 1).then_some(family)
    }
}

/// Meets the probes that were declared while there was no server. A provider that is not known yet
/// is waited for.
pub fn discover(description: &Description) -> Result<Option<Outlook>, Error> {
    static MET_BY: Mutex<Option<Immediate>> = Mutex::new(None);
    let mut met_by = lock(&MET_BY);
    if met_by.is_none() || *met_by != server::pid() {
        server::apply("tracetap_probe", "announce", |env| env.list([]))?;
        *met_by = server::pid();
    }
    let is_placeless = description.module.matches("") && description.function.matches("");
    let is_mistake =
        description.provider.literal().is_some_and(|provider| !suggestion(provider, [PROVIDER]).is_empty());
    let is_other = OTHER_PROVIDERS.iter().any(|provider| description.matches_provider(provider));
    Ok((is_placeless && !is_mistake && !is_other).then_some(Outlook::MayGrow))
}

/// Sets the switches. Runs on the armer, whenever what is wanted may have changed.
pub fn arm() -> Result<(), Error> {
    let switches = lock(&SWITCHES).clone();
    if !switches.is_empty() {
        server::apply("tracetap_probe", "refresh", |env| {
            env.list([env.list(switches.iter().map(|switch| env.lend(*switch)))])
        })?;
    }
    Ok(())
}
