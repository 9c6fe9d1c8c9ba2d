//! Makes the core's probes out of a recording's. Recordings that have the same probes share them.

use crate::recording::Probe;
use crate::recording::Recording;
use std::collections::HashMap;
use std::ffi::CString;
use tracetap_abi::ArgumentType;
use tracetap_abi::Role;
use tracetap_core::host;
use tracetap_core::model::probe as core;
use tracetap_core::model::probe::Family;
use tracetap_core::model::probe::Location;
use tracetap_core::model::probe::Shape;

/// A recorded probe, as it is fired.
#[derive(Clone, Copy)]
pub struct Mapped {
    pub probe: &'static core::Probe,
    /// What tells its function from others, if both ends of calls were recorded.
    pub call: Option<u32>,
    /// It is a second name for an entry that is recorded under its first too.
    pub is_alias: bool,
    /// For the end of a call whose entry was not recorded: one that no description matches. A tracer
    /// that keeps track of calls takes only the ends of those that it has seen begin.
    pub stand_in: Option<&'static core::Probe>,
    /// The place of its argument `depth`.
    pub depth: Option<usize>,
}

/// The provider, module and function; and, for a probe that is no part of a call, its name.
type FamilyKey = [String; 4];

#[derive(Default)]
pub struct Probes {
    /// By [`Probe::index`].
    mapped: Vec<Option<Mapped>>,
    /// For each recording: how many of its probes have been looked at, and the places of those that
    /// wait for their first event. By then a function's probes are all known.
    waiting: HashMap<usize, (usize, HashMap<FamilyKey, Vec<usize>>)>,
    /// By all that is known of them.
    families: HashMap<String, Family>,
    shapes: HashMap<String, &'static Shape>,
}

fn family_key(probe: &Probe) -> FamilyKey {
    let name = if probe.role == Role::Instant { probe.event.as_str() } else { "" };
    [&probe.provider, &probe.module, &probe.function, name].map(String::from)
}

fn leak(text: &str) -> &'static str {
    text.to_owned().leak()
}

impl Probes {
    #[inline]
    pub fn of(&mut self, recording: &Recording, probe: &Probe) -> Option<Mapped> {
        if self.mapped.get(probe.index).is_none_or(Option::is_none) {
            let places = self.waiting(recording).remove(&family_key(probe));
            self.introduce(recording, places);
        }
        *self.mapped.get(probe.index)?
    }

    /// Introduces all that the recording has so far.
    pub fn introduce_all(&mut self, recording: &Recording) {
        let waiting = std::mem::take(self.waiting(recording));
        self.introduce(recording, waiting.into_values());
    }

    fn waiting(&mut self, recording: &Recording) -> &mut HashMap<FamilyKey, Vec<usize>> {
        let (seen, waiting) = self.waiting.entry(recording.index).or_default();
        for (place, probe) in recording.probes.iter().enumerate().skip(*seen) {
            waiting.entry(family_key(probe)).or_default().push(place);
        }
        *seen = recording.probes.len();
        waiting
    }

    fn introduce(&mut self, recording: &Recording, kins: impl IntoIterator<Item = Vec<usize>>) {
        let members = |places: Vec<usize>| places.into_iter().map(|place| &recording.probes[place]).collect();
        let families: Vec<_> = kins.into_iter().map(|places| self.family(members(places))).collect();
        host::introduce(&families);
    }

    fn family(&mut self, mut members: Vec<&Probe>) -> Family {
        members.sort_by_key(|probe| &probe.event);
        let has = |roles: &[Role]| members.iter().any(|probe| roles.contains(&probe.role));
        let (has_entry, has_end) = (has(&[Role::Entry]), has(&[Role::Return, Role::Exception]));
        let mut shapes: Vec<_> = members.iter().map(|probe| self.shape(probe, has_entry)).collect();
        let Probe { provider, module, function, alias, .. } = members[0];
        if has_end && !has_entry {
            shapes.push(self.shapes.entry(provider.clone()).or_insert_with(|| {
                let mut shape = Shape::new(leak(provider), "unrecorded entry", &[]).with_role(Role::Entry);
                shape.by_name_only = true;
                shape.leak()
            }));
        }
        let addresses: Vec<_> = shapes.iter().map(|shape| std::ptr::from_ref(*shape)).collect();
        let family = *self
            .families
            .entry(format!("{:?}", (module, function, alias, addresses)))
            .or_insert_with(|| {
                core::Probe::family(
                    Location {
                        module,
                        function,
                        function_alias: alias.as_deref(),
                        module_prefix: tracetap_erlang_notation::elixir::prefix_length(module),
                    },
                    &shapes,
                )
            });
        let has_first_name = members.iter().any(|probe| probe.role == Role::Entry && !probe.by_name_only);
        let call = (has_entry && has_end).then_some(members[0].index as u32);
        for (recorded, probe) in members.iter().zip(family) {
            self.mapped.resize(self.mapped.len().max(recorded.index + 1), None);
            self.mapped[recorded.index] = Some(Mapped {
                probe,
                call,
                is_alias: recorded.role == Role::Entry && recorded.by_name_only && has_first_name,
                stand_in: family.get(members.len()),
                depth: recorded.arguments.iter().position(|(name, _)| name == "depth"),
            });
        }
        family
    }

    /// The core works `depth` out for each tracer, as it does live, if it `has_entries` to go by.
    fn shape(&mut self, probe: &Probe, has_entries: bool) -> &'static Shape {
        let Probe { provider, event, role, by_name_only, arguments, .. } = probe;
        let key = format!("{:?}", (provider, event, role, by_name_only, arguments, has_entries));
        self.shapes.entry(key).or_insert_with(|| {
            let argument = |(name, holds): &(String, String)| {
                let known =
                    [ArgumentType::Integer, ArgumentType::Text].into_iter().find(|its| its.name() == holds);
                let name = CString::new(name.as_str()).unwrap_or_default();
                (&*Box::leak(name.into_boxed_c_str()), known.unwrap_or(ArgumentType::Any))
            };
            let arguments: Vec<_> = arguments.iter().take(64).map(argument).collect();
            let mut shape = Shape::new(leak(provider), leak(event), &arguments);
            (shape.role, shape.by_name_only) = (*role, *by_name_only);
            if has_entries { shape.with_role(*role) } else { shape }.leak()
        })
    }
}
