//! `counter`: counts events by a key, and can pass on each key's every Nth.

use std::ffi::CStr;
use std::num::{NonZeroU32, NonZeroU64};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use tracetap_abi::{
    ArgumentPath, Backend, Event, Interest, Kind, Naming, Offer, OptionInfo, Result, Setup, Table, TableKind,
    Value, Verdict, export_backend,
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
    Pid,
    Naming(Naming),
    Request,
    Caller,
    Stack,
    /// The stack, with the parts of each frame apart.
    Frames,
    Named(ArgumentPath),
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
    every: Option<AtomicU64>,
    first: u64,
    table: Table,
    node: String,
    pid: u32,
    /// For each key, whether some probe or event has had it.
    seen: [AtomicBool; MAX_KEYS],
}

impl Key {
    fn parse(name: &str) -> Result<Self> {
        let expected = || {
            format!(
                "by={name}: expected a comma list of probe, task, name, kind, request, caller, stack, frames, node, pid or args.NAME"
            )
        };
        Ok(match name {
            "probe" => Self::Probe,
            "task" => Self::Task,
            "node" => Self::Node,
            "pid" => Self::Pid,
            "name" => Self::Naming(Naming::Name),
            "kind" => Self::Naming(Naming::Kind),
            "request" => Self::Request,
            "caller" => Self::Caller,
            "stack" => Self::Stack,
            "frames" => Self::Frames,
            _ => Self::Named(ArgumentPath::parse(name).ok_or_else(expected)?),
        })
    }
}

impl Counter {
    #[inline]
    fn key<'e>(&'e self, index: usize, event: &Event<'e>) -> Value<'e> {
        match &self.keys[index] {
            Key::Probe => event.probe().as_value(),
            Key::Task => event.task(),
            Key::Node => Value::text(&self.node).stable(),
            Key::Pid => self.pid.into(),
            Key::Naming(which) => event.task_text(event.task(), *which),
            Key::Request => event.request().into(),
            Key::Caller => event.caller(),
            Key::Stack | Key::Frames => event.stack(0),
            Key::Named(path) => {
                let place = Some(event.word().to_le_bytes()[index]).filter(|place| *place != NO_ARGUMENT);
                let value = path.read(event, place.map(usize::from));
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
        let due =
            self.every.as_ref().is_some_and(|every| count != 0 && count.is_multiple_of(every.load(Relaxed)));
        if due && !event.add_field(c"count", count.into()) {
            event.error("counter: the event has no room for another field");
        }
        Verdict::pass_if(due || (1..=self.first).contains(&count))
    }
}

fn read_every(setup: &Setup) -> Result<Option<u64>> {
    Ok(setup.parse("every", "a whole number above 0")?.map(NonZeroU64::get))
}

impl Backend for Counter {
    const NAME: &CStr = c"counter";
    const ABOUT: &CStr = c"counts events by a key";
    const OPTIONS: &[OptionInfo] = &[
        OptionInfo::new(
            c"by",
            c"a comma list of probe (the default), task, name, kind, request, caller, stack, frames, node, pid or args.NAME",
        ),
        OptionInfo::new(
            c"every",
            c"pass an event on, with the count, each time a key's count reaches a multiple of this",
        ),
        OptionInfo::new(c"first", c"pass on this many of each key's first events"),
        OptionInfo::new(c"top", c"show only this many of the greatest rows, and one for the rest"),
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
                Key::Naming(which) => setup.reads_names(*which),
                Key::Stack => setup.reads_stacks(),
                Key::Frames => {
                    setup.reads_stacks();
                    setup.extra_stack(FRAMES_BYTES);
                }
                _ => {}
            }
        }
        let every = read_every(setup)?;
        let first = setup.parse("first", "a whole number above 0")?.map_or(0, NonZeroU64::get);
        let passes = every.is_some() || first > 0;
        if !passes {
            setup.keeps_events();
        }
        let table =
            setup.table("count", if passes { TableKind::RunningCount } else { TableKind::Count }, &names)?;
        if let Some(top) = setup.parse::<NonZeroU32>("top", "a whole number above 0")? {
            setup.set_top(table, top.get())?;
        }
        let way = match (&keys[..], passes) {
            ([Key::Probe], false) => Mode::ByProbe,
            ([Key::Task], false) => Mode::ByTask,
            _ => Mode::Any,
        };
        Ok(Self {
            way,
            keys,
            first,
            every: every.map(AtomicU64::new),
            table,
            node: setup.node().into(),
            pid: setup.pid(),
            seen: Default::default(),
        })
    }

    fn reconfigure(&self, setup: &Setup) -> Result {
        setup.allow_only(if self.every.is_some() { &["every"] } else { &[] })?;
        self.every.iter().zip(read_every(setup)?).for_each(|(every, new)| every.store(new, Relaxed));
        Ok(())
    }

    fn probe(&self, offer: &Offer) -> Result<Interest> {
        let (mut interest, mut places) = (Interest::always(), [NO_ARGUMENT; MAX_KEYS]);
        for (index, key) in self.keys.iter().enumerate() {
            match key {
                Key::Caller => interest = interest.reading_caller(),
                Key::Stack | Key::Frames => interest = interest.reading_stack(),
                Key::Named(path) => {
                    let Some(place) = path.place(offer.probe()) else { continue };
                    (interest, places[index]) = (interest.reading_argument(place), place as u8);
                    if !path.has_parts() {
                        self.see(index);
                    }
                }
                _ => {}
            }
        }
        if self.every.is_none()
            && self.first == 0
            && self.keys.iter().all(|key| matches!(key, Key::Probe | Key::Node | Key::Pid))
        {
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
            let (Key::Named(path), false) = (key, seen.load(Relaxed)) else { continue };
            let name = path.name();
            event.warn(&match path.has_parts() {
 true => format!("counter: no event had that part of '{name}'; print shows what it holds"),
 false => format!("counter: no probe or event had an argument '{name}'; -l shows their arguments, and a Python \
                     function's own are args.args.NAME"),
});
        }
        Ok(())
    }
}

export_backend!(Counter);
