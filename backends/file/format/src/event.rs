//! An event is the array `[time, probe, thread, task, arguments]`. One that has been sampled or has
//! gained fields goes on with `weight` and `fields`, an array of names and values in turn.

use crate::value::{Stored, Writer};

/// Begins an event; its task and arguments are to follow, and if it is `long` its weight and fields.
#[inline(always)]
pub fn begin(out: &mut Writer, long: bool, time: u64, probe: u32, thread: u32) {
    // Each number is in its widest form, which takes no branch.
    out.raw(&[if long { 0x97 } else { 0x95 }, 0xcf]);
    out.raw(&time.to_be_bytes());
    for number in [probe, thread] {
        out.raw(&[0xce]);
        out.raw(&number.to_be_bytes());
    }
}

/// An event, read back.
#[derive(Clone, Debug, PartialEq)]
pub struct Event<'a> {
    /// Nanoseconds since the attach.
    pub time: u64,
    pub probe: u32,
    pub thread: u32,
    pub task: Stored<'a>,
    /// In the order of the probe's schema; empty if they were not recorded.
    pub arguments: Vec<Stored<'a>>,
    pub weight: f64,
    pub fields: Vec<(&'a str, Stored<'a>)>,
}

/// The time of the event at the front.
pub fn time_of(mut input: &[u8]) -> Option<u64> {
    rmp::decode::read_array_len(&mut input).ok()?;
    rmp::decode::read_int(&mut input).ok()
}

impl<'a> Event<'a> {
    /// Reads one event off the front. Members that a later version has added are passed over.
    pub fn read(input: &mut &'a [u8]) -> Option<Self> {
        let mut members = array(Stored::read(input)?)?.into_iter();
        let mut number =
            || if let Stored::Int(number) = members.next()? { u64::try_from(number).ok() } else { None };
        let (time, probe, thread) = (number()?, number()?.try_into().ok()?, number()?.try_into().ok()?);
        let (task, arguments) = (members.next()?, array(members.next()?)?);
        let weight = if let Some(Stored::Float(weight)) = members.next() { weight } else { 1.0 };
        let mut rest = members.next().and_then(array).unwrap_or_default().into_iter();
        let fields = std::iter::from_fn(|| {
            if let Stored::Text(name) = rest.next()? { Some((name, rest.next()?)) } else { None }
        });
        Some(Self { time, probe, thread, task, arguments, weight, fields: fields.collect() })
    }
}

fn array(value: Stored) -> Option<Vec<Stored>> {
    if let Stored::Array(elements) = value { Some(elements) } else { None }
}
