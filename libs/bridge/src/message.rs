//! An event as numbers and strings. Each string here is followed by a NUL, for C.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use tracetap_abi::{ArgumentType, Event, Interest, Kind, Probe, Result, Setup, Value};

/// With the rest, as many as a USDT probe can hold in registers.
pub const MAX_FIELDS: usize = 6;
/// Bytes for a value's text, and for a stack's.
const WIDTH: usize = 256;
const STACK_WIDTH: usize = 4000;

/// A probe's word has a byte for each field: the place of its argument, or this.
const NO_ARGUMENT: u8 = u8::MAX;
const EMPTY: &str = "\0".split_at(0).0;

pub struct Message<'a> {
    pub probe: &'a str,
    pub task: &'a str,
    /// A line for each frame; or empty.
    pub stack: &'a str,
    pub fields: [Option<(&'a [u8], Field<'a>)>; MAX_FIELDS],
}

/// A field's sort follows from its probe's listing, so a tool can rely on it.
#[derive(Clone, Copy)]
pub enum Field<'a> {
    /// -1 if it is not known, as in D.
    Integer(i64),
    Text(&'a str),
}

/// A thread's space for the strings of one message.
#[derive(Default)]
pub struct Room(Vec<u8>);

/// What the user has asked to have carried.
pub struct Choice {
    /// `None` for each probe's first arguments.
    names: Option<Vec<String>>,
    has_stack: bool,
    /// Bit N: some event has had the Nth name. The top bit: there has been a message.
    found: AtomicU8,
}

const ANY_MESSAGE: u8 = 0x80;

impl Choice {
    pub fn read(setup: &mut Setup) -> Result<Self> {
        let list = |text: &str| {
            let names = text.split(',').map(|name| name.trim().trim_start_matches("args.").to_string());
            let names: Vec<_> = names.filter(|_| text != "none").collect();
            (names.len() <= MAX_FIELDS && names.iter().all(|name| !name.is_empty())).then_some(names)
        };
        let names = setup.parse_with("args", "none, or at most 6 names with commas between", list)?;
        let has_stack = setup.parse("stack", "true or false")?.unwrap_or(false);
        if has_stack {
            setup.reads_stacks();
        }
        Ok(Self { names, has_stack, found: 0.into() })
    }

    pub fn interest(&self, probe: Probe) -> Interest {
        let mut places = [NO_ARGUMENT; 8];
        let mut interest =
            if self.has_stack { Interest::always().reading_stack() } else { Interest::always() };
        for (field, place) in places.iter_mut().enumerate().take(MAX_FIELDS) {
            let index = match &self.names {
                Some(names) => names.get(field).and_then(|name| probe.argument_index(name)),
                None => (field < probe.arguments().len()).then_some(field),
            };
            if let Some(index) = index {
                (*place, interest) = (index as u8, interest.reading_argument(index));
            }
        }
        interest.with_word(u64::from_ne_bytes(places))
    }

    pub fn message<'a>(&'a self, event: &Event<'a>, Room(room): &'a mut Room) -> Message<'a> {
        room.resize(STACK_WIDTH + 1 + (MAX_FIELDS + 1) * (WIDTH + 1), 0);
        let (mut room, probe, mut found) = (&mut room[..], event.probe(), ANY_MESSAGE);
        let mut write = |value: Value, width: usize| -> &'a str {
            if value.kind() == Kind::None {
                return EMPTY;
            }
            let length = event.format(value, &mut room[..width]).len();
            room[length] = 0;
            let text = room.split_off_mut(..length + 1).map(|text| &text[..length]);
            text.and_then(|text| str::from_utf8(text).ok()).unwrap_or(EMPTY)
        };
        let added = |name: &[u8]| match name {
            b"weight" => Some(Value::from(event.weight().round() as i64)),
            _ => Some(event.fields().find(|(its, _)| its.to_bytes() == name)?.1),
        };
        let fields = std::array::from_fn(|field| {
            let place = usize::from(event.word().to_ne_bytes()[field]);
            let (name, value, is_integer) = match probe.arguments().get(place) {
                Some(it) => {
                    (it.name().to_bytes(), event.argument(place), it.holds() == ArgumentType::Integer)
                }
                None => {
                    let name = self.names.as_ref()?.get(field)?.as_bytes();
                    added(name).map(|value| (name, value, value.as_int().is_some()))?
                }
            };
            found |= 1 << field;
            let number =
                value.as_int().or(value.as_uint().map(u64::cast_signed)).or(value.as_bool().map(i64::from));
            Some((
                name,
                if is_integer {
                    Field::Integer(number.unwrap_or(-1))
                } else {
                    Field::Text(write(value, WIDTH))
                },
            ))
        });
        if self.found.load(Relaxed) & found != found {
            self.found.fetch_or(found, Relaxed);
        }
        let stack = added(b"stack").or_else(|| self.has_stack.then(|| event.stack(0))).unwrap_or_default();
        Message {
            probe: probe.full_name(),
            task: write(event.task(), WIDTH),
            stack: write(stack, STACK_WIDTH),
            fields,
        }
    }

    /// The names that no message has had, if there has been one.
    pub fn never_found(&self) -> impl Iterator<Item = &String> {
        let (found, names) = (self.found.load(Relaxed), self.names.iter().flatten().enumerate());
        names.filter(move |(field, _)| found != 0 && found >> field & 1 == 0).map(|(_, name)| name)
    }
}
