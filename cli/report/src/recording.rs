//! A recording: all that one tracer wrote on one node, in however many parts; and what it lacks.

use std::collections::BTreeMap;
use std::collections::HashMap;
use std::ops::Range;
use tracetap_abi::Role;
use tracetap_core::model::description::Description;
use tracetap_core::model::text::counted;
use tracetap_core::model::text::printable;
use tracetap_format::End;
use tracetap_format::Header;
use tracetap_format::Schema;

/// How many of a part's damaged regions are named one by one.
const GAPS_NAMED: usize = 5;

#[derive(Default)]
pub struct Recording {
    /// Its place among the report's recordings, from 0.
    pub index: usize,
    /// That of the first source to hold some of it.
    pub name: String,
    /// Without its `probes`. If it was lost, everything in it is empty or 0.
    pub header: Header,
    /// The events that have been read so far, before any filter; and the tracer's drops.
    pub events: u64,
    pub dropped: u64,
    /// When the report's first tracer was attached, in nanoseconds since 1970. It is set by its beginning.
    pub origin: u64,
    /// Whether the report has events of other processes too.
    pub has_peers: bool,
    /// And of other nodes or machines.
    pub has_other_nodes: bool,
    /// The names of its tasks, by their texts.
    pub names: HashMap<String, String>,
    /// What its source says that it lacks.
    pub(super) absent: Option<String>,
    pub(super) has_begun: bool,
    /// Its source has given it again.
    pub(super) is_repeated: bool,
    /// The report stopped before it could know how the recording ends.
    pub(super) is_left: bool,
    /// The events that came too late to be put in their places.
    pub(super) late: u64,
    /// The events whose probe's schema was lost.
    pub(super) unnamed: u64,
    /// The chunks that passed their checksum, and yet ended in something that is no event.
    pub(super) unreadable: u64,
    /// Those known so far, in the order in which they became known.
    pub probes: Vec<Probe>,
    /// The place there of each id.
    pub(super) places: HashMap<u32, usize>,
    pub(super) parts: BTreeMap<u64, Part>,
}

/// One file of a recording, or one stream.
#[derive(Default)]
pub(super) struct Part {
    pub name: String,
    pub events: u64,
    pub end: Option<End>,
    pub gaps: u64,
    pub first_gaps: Vec<Range<u64>>,
}

pub struct Probe {
    /// Small, and its own among the probes of all the report's recordings.
    pub index: usize,
    /// In full, as `-l` lists it.
    pub name: String,
    /// The four fields of its name, with no escapes.
    pub provider: String,
    pub module: String,
    pub function: String,
    pub event: String,
    pub role: Role,
    /// Each one's name and type.
    pub arguments: Vec<(String, String)>,
    /// Another name that its function answers to.
    pub alias: Option<String>,
    /// A glob in a description's last field does not match it.
    pub by_name_only: bool,
    /// Whether `--probes` lets its events through.
    pub is_selected: bool,
    pub(super) is_unknown: bool,
}

impl Probe {
    pub(super) fn new(
        index: usize,
        Schema { name, role, arguments, alias, by_name_only, .. }: Schema,
    ) -> Self {
        let [provider, module, function, event] = match Description::parse(&name) {
            Ok(Description { provider, module, function, name, .. }) => {
                [provider, module, function, name].map(|field| field.literal().unwrap_or_default().into())
            }
            Err(_) => ["unknown", "", "", &name].map(String::from),
        };
        let role = match role.as_str() {
            "entry" => Role::Entry,
            "return" => Role::Return,
            "exception" => Role::Exception,
            _ => Role::Instant,
        };
        Self {
            index,
            name,
            provider,
            module,
            function,
            event,
            role,
            arguments,
            alias,
            by_name_only,
            is_selected: true,
            is_unknown: false,
        }
    }

    /// Stands in for a probe whose schema was lost.
    pub(super) fn unknown(index: usize, id: u32, arguments: usize) -> Self {
        let arguments = (0..arguments.min(64)).map(|place| (format!("arg{place}"), "any".into())).collect();
        let schema = Schema { id, name: format!("unknown:::{id}"), arguments, ..Schema::default() };
        Self { is_unknown: true, ..Self::new(index, schema) }
    }

    pub fn matches(&self, description: &Description, header: &Header) -> bool {
        let providers = [self.provider.clone(), format!("{}{}", self.provider, header.pid)];
        providers.iter().any(|provider| description.provider.matches(provider))
            && [0, tracetap_erlang_notation::elixir::prefix_length(&self.module)]
                .iter()
                .any(|start| description.module.matches(&self.module[*start..]))
            && self.alias.iter().chain([&self.function]).any(|name| description.function.matches(name))
            && description.name.matches(&self.event)
    }
}

impl Part {
    pub fn note_gap(&mut self, gap: Range<u64>) {
        self.gaps += 1;
        if self.first_gaps.len() < GAPS_NAMED {
            self.first_gaps.push(gap);
        }
    }

    fn flaws(&self, is_left: bool, flaws: &mut Vec<String>) {
        let name = &self.name;
        for Range { start, end } in &self.first_gaps {
            flaws.push(format!("{name} is damaged from byte {start} to {end}; what was there is lost"));
        }
        if let more @ 1.. = self.gaps - self.first_gaps.len() as u64 {
            flaws.push(format!("{name} is damaged in {}", counted(more, "more place")));
        }
        match &self.end {
            _ if is_left => {}
            None => flaws.push(format!(
                "{name} is cut off, or still being written; it was read up to its last whole chunk"
            )),
            Some(end) if end.events > self.events => {
                flaws.push(format!("{name} lacks {}", counted(end.events - self.events, "event")));
            }
            Some(_) => {}
        }
    }
}

impl Recording {
    /// Nanoseconds since 1970, for those since the attach.
    #[inline]
    pub fn wall_time(&self, elapsed: u64) -> u64 {
        self.header.start_wall_time.saturating_add(elapsed)
    }

    /// How a person reads it. It is taken to be Elixir's if it has any of Elixir's probes.
    pub fn spelling(&self) -> tracetap_core::results::Spelling {
        let is_elixir = self.probes.iter().rev().take(8).any(|probe| probe.module.starts_with("Elixir."));
        tracetap_core::results::Spelling {
            translate: tracetap_client::spell::translation(if is_elixir { "elixir" } else { "" }),
            names: Vec::new(),
        }
    }

    pub fn has_header(&self) -> bool {
        self.header.pid != 0
    }

    /// Whether each of its parts has its end.
    pub fn is_closed(&self) -> bool {
        self.parts.values().all(|part| part.end.is_some())
    }

    /// Why its tracer stopped, if it says.
    pub fn stopped(&self) -> Option<&str> {
        self.parts.values().last()?.end.as_ref()?.stopped.as_deref()
    }

    /// What its tracer warned of.
    pub fn warnings(&self) -> Vec<String> {
        let warnings = self.parts.values().filter_map(|part| part.end.as_ref()).flat_map(|end| &end.warnings);
        let warnings =
            warnings.map(|warning| format!("as {} was recorded: {}", self.name, printable(warning, &[])));
        warnings
            .chain(self.is_repeated.then(|| format!("{} has a trace twice, which was read once", self.name)))
            .collect()
    }

    /// In how many places it is damaged.
    pub fn gaps(&self) -> u64 {
        self.unreadable + self.parts.values().map(|part| part.gaps).sum::<u64>()
    }

    /// What keeps it from being whole, but for the tracer's own drops.
    pub fn flaws(&self) -> Vec<String> {
        let (mut flaws, mut next, name) = (Vec::from_iter(self.absent.clone()), 0, &self.name);
        for (number, part) in &self.parts {
            if *number > next {
                let missing = counted(number - next, "file");
                flaws.push(format!("{missing} of the trace before {} not given, or rotated away", part.name));
            }
            next = number.saturating_add(1);
            part.flaws(self.is_left, &mut flaws);
        }
        if let Some(Part { name, end: Some(End { continued: true, .. }), .. }) = self.parts.values().last()
            && !self.is_left
        {
            flaws.push(format!("the trace goes on after {name}, in a file that was not given"));
        }
        if !self.has_header() && self.events > 0 {
            flaws.push(format!(
                "{name} has lost its header, so its node, language and time of day are not known"
            ));
        }
        if self.unnamed > 0 {
            let events = counted(self.unnamed, "event");
            flaws.push(format!("{name} has lost the probe names of {events}, shown as unknown:::NUMBER"));
        }
        if self.unreadable > 0 {
            flaws.push(format!(
                "{name} has {} with events that cannot be read",
                counted(self.unreadable, "chunk")
            ));
        }
        if self.late > 0 {
            let events = counted(self.late, "event");
            flaws.push(format!("{events} of {name} came too late to be put in the order of time"));
        }
        flaws
    }
}
