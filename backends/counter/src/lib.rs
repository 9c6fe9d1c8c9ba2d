//! `counter`: counts events by a key, and can pass on each key's every Nth.

use std::ffi::CStr;
use std::num::NonZeroU64;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tracetap_abi::{
    Backend, Event, Interest, Kind, Offer, OptionInfo, Result, Setup, Table, TableKind, Value, Verdict,
    export_backend,
};
use tracetap_format::stack::{self, Paths};

/// A probe's word holds a byte for each key: the place of its argument in that probe.
const MAX_KEYS: usize = 8;
const NO_ARGUMENT: u8 = u8::MAX;

/// As long as a key may be.
const FRAMES_BYTES: usize = 8192;

enum Key {
    Probe,
    Task,
    Node,
    Caller,
    Stack,
    /// The stack, with the parts of each frame apart.
    Frames,
    /// An argument, or failing that a field that an earlier backend added; and the way to a part of it.
    Named(String, Vec<Part>),
}

enum Part {
    Element(usize),
    Member(String),
}

/// The commonest counters need neither a list of keys nor a look at the count.
enum Mode {
    ByProbe,
    ByTask,
    Any,
}

struct Counter {
    way: Mode,
    keys: Vec<Key>,
    every: Option<NonZeroU64>,
    table: Table,
    node: String,
    /// For each key, whether some probe or event has had it.
    seen: [AtomicBool; MAX_KEYS],
}

impl Key {
    fn parse(name: &str) -> Result<Self> {
        Ok(match (name, name.strip_prefix("args.")) {
            ("probe", _) => Self::Probe,
            ("task", _) => Self::Task,
            ("node", _) => Self::Node,
            ("caller", _) => Self::Caller,
            ("stack", _) => Self::Stack,
            ("frames", _) => Self::Frames,
            (_, Some(path)) if !path.split('.').any(str::is_empty) => {
                let mut words = path.split('.');
                let part =
                    |word: &str| word.parse().map_or_else(|_| Part::Member(word.into()), Part::Element);
                Self::Named(words.next().unwrap_or_default().into(), words.map(part).collect())
            }
            _ => {
                return Err(format!(
                    "by={name}: expected a comma list of probe, task, caller, stack, frames, node or args.NAME"
                )
                .into());
            }
        })
    }
}

impl Part {
    fn of<'e>(&self, whole: Value<'e>, event: &Event<'e>) -> Value<'e> {
        match self {
            Self::Element(index) if whole.kind() == Kind::Map => event.lookup(whole, (*index as u64).into()),
            Self::Element(index) => event.element(whole, *index),
            // The traced language may have three kinds of string.
            Self::Member(name) => [Value::symbol(name), Value::bytes(name.as_bytes()), Value::text(name)]
                .into_iter()
                .map(|key| event.lookup(whole, key))
                .find(|found| found.kind() != Kind::None)
                .into(),
        }
    }
}

impl Counter {
    #[inline]
    fn key<'e>(&'e self, index: usize, event: &Event<'e>) -> Value<'e> {
        match &self.keys[index] {
            Key::Probe => event.probe().as_value(),
            Key::Task => event.task(),
            Key::Node => Value::text(&self.node).stable(),
            Key::Caller => event.caller(),
            Key::Stack | Key::Frames => event.stack(0),
            Key::Named(name, parts) => {
                let whole = match event.word().to_le_bytes()[index] {
                    NO_ARGUMENT => event
                        .fields()
                        .find(|field| field.0.to_bytes() == name.as_bytes())
                        .map(|field| field.1)
                        .into(),
                    place => event.argument(place.into()),
                };
                let value = parts.iter().fold(whole, |whole, part| part.of(whole, event));
                if value.kind() != Kind::None {
                    self.see(index);
                }
                value
            }
        }
    }

    fn see(&self, index: usize) {
        if !self.seen[index].load(Relaxed) {
            self.seen[index].store(true, Relaxed);
        }
    }

    /// The key at this index is a stack, and is to be its frames.
    #[inline(never)]
    fn add_with_frames(&self, event: &Event, keys: &[Value], index: usize) -> u64 {
        let (mut buffer, mut all) = ([0; FRAMES_BYTES], [Value::NONE; MAX_KEYS]);
        all[..keys.len()].copy_from_slice(keys);
        all[index] = Value::text(stack::record(event, keys[index], Paths::OnlyNames, &mut buffer));
        event.aggregate(self.table, &all[..keys.len()], 0, event.times() as i64)
    }

    #[inline(never)]
    fn count_any_way(&self, event: &Event) -> Verdict {
        let mut keys = [Value::NONE; MAX_KEYS];
        let keys = &mut keys[..self.keys.len()];
        keys.iter_mut().enumerate().for_each(|(index, key)| *key = self.key(index, event));
        let count = match self.keys.iter().position(|key| matches!(key, Key::Frames)) {
            Some(index) if keys[index].kind() == Kind::Stack => self.add_with_frames(event, keys, index),
            _ => event.aggregate(self.table, keys, 0, event.times() as i64),
        };
        let due = self.every.is_some_and(|every| count != 0 && count % every == 0);
        if due && !event.add_field(c"count", count.into()) {
            event.error("counter: the event has no room for another field");
        }
        Verdict::pass_if(due)
    }
}

impl Backend for Counter {
    const NAME: &CStr = c"counter";
    const ABOUT: &CStr = c"counts events by a key";
    const OPTIONS: &[OptionInfo] = &[
        OptionInfo::new(
            c"by",
            c"a comma list of probe (the default), task, caller, stack, frames, node or args.NAME",
        ),
        OptionInfo::new(
            c"every",
            c"pass an event on, with the count, each time a key's count reaches a multiple of this",
        ),
    ];
    type Thread = ();

    fn create(setup: &mut Setup) -> Result<Self> {
        let names: Vec<_> = setup.option("by").unwrap_or("probe").split(',').map(str::trim).collect();
        if names.len() > MAX_KEYS {
            return Err(format!("by= takes at most {MAX_KEYS} keys").into());
        }
        if let Some((_, twice)) =
            names.iter().enumerate().find(|(index, name)| names[..*index].contains(name))
        {
            return Err(format!("by= has {twice} twice").into());
        }
        let keys: Vec<_> = names.iter().map(|name| Key::parse(name)).collect::<Result<_>>()?;
        for key in &keys {
            match key {
                Key::Caller => setup.reads_callers(),
                Key::Stack => setup.reads_stacks(),
                Key::Frames => {
                    setup.reads_stacks();
                    setup.extra_stack(FRAMES_BYTES);
                }
                _ => {}
            }
        }
        let every = setup.parse("every", "a whole number above 0")?;
        if every.is_none() {
            setup.keeps_events();
        }
        let table = setup.table(
            "count",
            if every.is_some() { TableKind::RunningCount } else { TableKind::Count },
            &names,
        )?;
        let way = match (&keys[..], every) {
            ([Key::Probe], None) => Mode::ByProbe,
            ([Key::Task], None) => Mode::ByTask,
            _ => Mode::Any,
        };
        Ok(Self { way, keys, every, table, node: setup.node().into(), seen: Default::default() })
    }

    fn probe(&self, offer: &Offer) -> Result<Interest> {
        let (mut interest, mut places) = (Interest::always(), [NO_ARGUMENT; MAX_KEYS]);
        for (index, key) in self.keys.iter().enumerate() {
            match key {
                Key::Caller => interest = interest.reading_caller(),
                Key::Stack | Key::Frames => interest = interest.reading_stack(),
                Key::Named(name, parts) => {
                    let Some(place) = offer.probe().argument_index(name) else { continue };
                    (interest, places[index]) = (interest.reading_argument(place), place as u8);
                    if parts.is_empty() {
                        self.see(index);
                    }
                }
                _ => {}
            }
        }
        if self.every.is_none() && self.keys.iter().all(|key| matches!(key, Key::Probe | Key::Node)) {
            interest = interest.only_counting();
        }
        Ok(interest.with_word(u64::from_le_bytes(places)))
    }

    #[inline]
    fn trace(&self, (): &mut (), event: &Event) -> Verdict {
        let key = match self.way {
            Mode::ByProbe => event.probe().as_value(),
            Mode::ByTask => event.task(),
            Mode::Any => return self.count_any_way(event),
        };
        event.aggregate(self.table, &[key], 0, event.times() as i64);
        Verdict::Keep
    }

    fn finish(&self, event: &Event) -> Result {
        for (key, seen) in self.keys.iter().zip(&self.seen) {
            match key {
                _ if seen.load(Relaxed) => {}
                Key::Named(name, parts) if parts.is_empty() => event.warn(&format!(
                    "counter: no probe or event had an argument '{name}'; -l shows their arguments, and a \
                     Python function's own are args.args.NAME"
                )),
                Key::Named(name, _) => event
                    .warn(&format!("counter: no event had that part of '{name}'; print shows what it holds")),
                _ => {}
            }
        }
        Ok(())
    }
}

export_backend!(Counter);
