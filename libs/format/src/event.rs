//! An event is the array `[time, probe, thread, task, arguments]`. One that has been sampled or has
//! gained fields goes on with `weight` and `fields`, an array of names and values in turn.

use crate::value::{Stored, Value, Values, Writer};

/// Begins an event; its task and arguments are to follow, and if it is `long` its weight and fields.
#[inline(always)]
pub fn begin(out: &mut Writer, long: bool, time: u64, probe: u32, thread: u32) {
    // Each number is in its widest form, which takes no branch.
    let head = out.take::<20>();
    (head[0], head[1], head[10], head[15]) = (if long { 0x97 } else { 0x95 }, 0xcf, 0xce, 0xce);
    head[2..10].copy_from_slice(&time.to_be_bytes());
    head[11..15].copy_from_slice(&probe.to_be_bytes());
    head[16..].copy_from_slice(&thread.to_be_bytes());
}

/// An event, read back. It borrows its chunk, and its values are decoded only when they are asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Event<'a> {
    /// Nanoseconds since the attach.
    pub time: u64,
    pub probe: u32,
    pub thread: u32,
    pub task: Value<'a>,
    /// In the order of the probe's schema; empty if they were not recorded.
    pub arguments: Values<'a>,
    pub weight: f64,
    fields: Values<'a>,
    /// All of it, encoded.
    pub bytes: &'a [u8],
}

/// The events in a chunk's payload. If it stops before the end, what remains is no event.
#[derive(Clone)]
pub struct Events<'a>(pub &'a [u8]);

#[inline(always)]
fn number(input: &mut &[u8]) -> Option<u64> {
    let (number, rest) = match **input {
        [0xcf, a, b, c, d, e, f, g, h, ref rest @ ..] => (u64::from_be_bytes([a, b, c, d, e, f, g, h]), rest),
        [0xce, a, b, c, d, ref rest @ ..] => (u32::from_be_bytes([a, b, c, d]).into(), rest),
        _ => return rmp::decode::read_int(input).ok(),
    };
    *input = rest;
    Some(number)
}

/// The time of the event at the front.
#[inline]
pub fn time_of(input: &[u8]) -> Option<u64> {
    number(&mut input.get(1..)?)
}

impl<'a> Event<'a> {
    /// Reads one event off the front. Members that a later version has added are passed over.
    #[inline]
    pub fn read(input: &mut &'a [u8]) -> Option<Self> {
        let &[marker @ 0x95..=0x9f, ref rest @ ..] = *input else { return None };
        let rest = &mut { rest };
        let mut event = Self {
            time: number(rest)?,
            probe: number(rest)?.try_into().ok()?,
            thread: number(rest)?.try_into().ok()?,
            task: Value::read(rest)?,
            arguments: Value::read(rest)?.as_array()?,
            weight: 1.0,
            fields: Values::default(),
            bytes: input,
        };
        for member in 5..marker & 0xf {
            match (member, Value::read(rest)?.decode()) {
                (5, Stored::Float(weight)) => event.weight = weight,
                (6, Stored::Array(fields)) => event.fields = fields,
                _ => {}
            }
        }
        (event.bytes, *input) = input.split_at(input.len() - rest.len());
        Some(event)
    }

    /// What backends added to it, by name.
    pub fn fields(&self) -> impl Iterator<Item = (&'a str, Value<'a>)> + use<'a> {
        let mut rest = self.fields;
        std::iter::from_fn(move || Some((rest.next()?.as_text()?, rest.next()?)))
    }
}

impl<'a> Iterator for Events<'a> {
    type Item = Event<'a>;

    #[inline]
    fn next(&mut self) -> Option<Event<'a>> {
        Event::read(&mut self.0)
    }
}
