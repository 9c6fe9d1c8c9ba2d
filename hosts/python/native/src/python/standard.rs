//! Writes the standard library's everyday values, whose `repr` is code that may not be run: `Decimal`, dates and
//! times, `UUID`, `Enum` and `Path`.

use super::{Budget, Object, View};
use std::fmt::{self, Write};
use tracetap_host::text::{CUT, write_escaped};

/// Where the classes of `datetime` keep their parts.
const TIME_HAS_ZONE: usize = 24;
const TIME_BYTES: usize = 25;
const TIME_ZONE: usize = 32;
const DATETIME_ZONE: usize = 40;
const DELTA_PARTS: usize = 24;
const ZONE_OFFSET: usize = 16;
const DECIMAL_NUMBER: usize = 24;
/// A `Decimal` has this many digits in each word.
const DECIMAL_DIGITS: u32 = 19;

/// libmpdec's `mpd_t`.
#[repr(C)]
struct Decimal {
    flags: u8,
    exponent: i64,
    digits: i64,
    length: usize,
    capacity: usize,
    words: *const u64,
}

/// `None` if it is none of these, or is not whole.
#[inline(never)]
pub fn write(out: &mut impl Write, object: Object, budget: &Budget) -> Option<fmt::Result> {
    object.class().lineage().find_map(|class| {
        let name = class.class_name()?;
        let is_in_c = is_immutable(class);
        let is_from = |package: &[u8]| {
            class.class_module(budget).is_some_and(|module| module.bytes.starts_with(package))
        };
        // SAFETY: each arm has found the object to be of the class in C that it reads.
        unsafe {
            match name {
                b"decimal.Decimal" if is_in_c => Some(decimal(out, object.field(DECIMAL_NUMBER))),
                b"datetime.datetime" if is_in_c => Some(moment(out, object, "datetime", budget)),
                b"datetime.date" if is_in_c => Some(moment(out, object, "date", budget)),
                b"datetime.time" if is_in_c => Some(moment(out, object, "time", budget)),
                b"datetime.timedelta" if is_in_c => Some(delta(out, object.field(DELTA_PARTS))),
                b"UUID" if is_from(b"uuid") => uuid(out, object.find_attribute(b"int", budget)?),
                b"Enum" if is_from(b"enum") => {
                    let member = object.find_attribute(b"_name_", budget)?.as_text()?;
                    let class = write_escaped(out, object.class().class_name()?).and(out.write_char('.'));
                    Some(class.and_then(|()| unquoted(out, member.chars())))
                }
                b"PurePath" if is_from(b"pathlib") => path(out, object, budget),
                _ => None,
            }
        }
    })
}

/// Only C code can make such a class.
fn is_immutable(class: Object) -> bool {
    // SAFETY: it is a class.
    unsafe { class.field::<u64>(super::layout::CLASS_FLAGS) & super::sys::flags::IMMUTABLE != 0 }
}

pub fn unquoted(out: &mut impl Write, mut characters: impl Iterator<Item = char>) -> fmt::Result {
    characters.try_for_each(|c| write_escaped(out, c.encode_utf8(&mut [0; 4]).as_bytes()))
}

/// # Safety
/// The number must be a living `Decimal`'s.
unsafe fn decimal(out: &mut impl Write, number: Decimal) -> fmt::Result {
    write!(out, "Decimal('{}", if number.flags & 1 == 0 { "" } else { "-" })?;
    if number.flags & 0b1110 != 0 {
        return out.write_str(if number.flags & 0b10 == 0 { "NaN')" } else { "Infinity')" });
    }
    // As Python writes it: with a point, unless that would take many zeros.
    let whole = number.digits + number.exponent;
    let point = if number.exponent <= 0 && whole > -6 { whole } else { 1 };
    if point <= 0 {
        write!(out, "0.{:0<zeros$}", "", zeros = -point as usize)?;
    }
    for place in 0..number.digits {
        let from_end = (number.digits - 1 - place) as usize;
        // SAFETY: the caller vouches for it, and it has a word for each so many digits.
        let word = unsafe { *number.words.add(from_end / DECIMAL_DIGITS as usize) };
        out.write_str(if place == point && point > 0 { "." } else { "" })?;
        write!(out, "{}", word / 10u64.pow(from_end as u32 % DECIMAL_DIGITS) % 10)?;
    }
    if point == whole { out.write_str("')") } else { write!(out, "E{:+}')", whole - point) }
}

/// As `datetime(2026-05-01 12:30:00+02:00)`.
///
/// # Safety
/// It must be of the class that is named.
unsafe fn moment(out: &mut impl Write, object: Object, class: &str, budget: &Budget) -> fmt::Result {
    write!(out, "{class}(")?;
    // SAFETY: the caller vouches for it. The zone is there only if the object says so.
    unsafe {
        if class != "time" {
            let [high, low, month, day] = object.field::<[u8; 4]>(TIME_BYTES);
            write!(out, "{:04}-{month:02}-{day:02}", u16::from_be_bytes([high, low]))?;
        }
        if class != "date" {
            let (space, start, zone) = if class == "time" {
                ("", TIME_BYTES, TIME_ZONE)
            } else {
                (" ", TIME_BYTES + 4, DATETIME_ZONE)
            };
            let [hour, minute, second, high, middle, low] = object.field::<[u8; 6]>(start);
            write!(out, "{space}{hour:02}:{minute:02}:{second:02}")?;
            if let micros @ 1.. = u32::from_be_bytes([0, high, middle, low]) {
                write!(out, ".{micros:06}")?;
            }
            if object.field::<u8>(TIME_HAS_ZONE) != 0 {
                object.member(zone).map_or(Ok(()), |zone| write_zone(out, zone, budget))?;
            }
        }
    }
    out.write_char(')')
}

fn write_zone(out: &mut impl Write, zone: Object, budget: &Budget) -> fmt::Result {
    if zone.class().class_name() == Some(b"datetime.timezone") && is_immutable(zone.class()) {
        // SAFETY: such a zone always has a `timedelta` there.
        let [days, seconds] = unsafe {
            zone.member(ZONE_OFFSET).map_or([0; 2], |offset| offset.field::<[i32; 2]>(DELTA_PARTS))
        };
        let minutes = (days * 86_400 + seconds) / 60;
        return write!(
            out,
            "{}{:02}:{:02}",
            if minutes < 0 { '-' } else { '+' },
            minutes.abs() / 60,
            minutes.abs() % 60
        );
    }
    out.write_char(' ')?;
    match zone.find_attribute(b"key", budget).and_then(Object::as_text) {
        Some(key) => unquoted(out, key.chars()),
        None => out.write_str(CUT),
    }
}

fn delta(out: &mut impl Write, parts: [i32; 3]) -> fmt::Result {
    let mut given = ["days", "seconds", "microseconds"]
        .into_iter()
        .zip(parts)
        .filter(|(_, amount)| *amount != 0)
        .enumerate();
    out.write_str(if parts == [0; 3] { "timedelta(0" } else { "timedelta(" })?;
    given.try_for_each(|(index, (unit, amount))| {
        write!(out, "{}{unit}={amount}", if index == 0 { "" } else { ", " })
    })?;
    out.write_char(')')
}

fn uuid(out: &mut impl Write, number: Object) -> Option<fmt::Result> {
    let number = match number.view() {
        View::Int(number) => number.try_into().ok()?,
        View::BigInt(number) => number.as_wide()?,
        _ => return None,
    };
    let [a, b, c, d, e] = [(96, 32), (80, 16), (64, 16), (48, 16), (0, 48)]
        .map(|(shift, bits)| number >> shift & ((1u128 << bits) - 1));
    Some(write!(out, "UUID('{a:08x}-{b:04x}-{c:04x}-{d:04x}-{e:012x}')"))
}

/// A path is kept as the parts that it was made from, of which an absolute one replaces those before it.
fn path(out: &mut impl Write, object: Object, budget: &Budget) -> Option<fmt::Result> {
    let parts =
        [&b"_raw_paths"[..], b"_parts"].into_iter().find_map(|name| object.find_attribute(name, budget))?;
    budget.spend(parts.size())?;
    let texts = || parts.items().filter_map(Object::as_text).filter(|part| !part.bytes.is_empty());
    let start = texts()
        .enumerate()
        .filter(|(_, part)| part.chars().next() == Some('/'))
        .last()
        .map_or(0, |(place, _)| place);
    let mut write = || {
        write_escaped(out, object.class().class_name().unwrap_or_default())?;
        let mut before = "('";
        for part in texts().skip(start) {
            out.write_str(before).and_then(|()| unquoted(out, part.chars()))?;
            before = if part.chars().last() == Some('/') { "" } else { "/" };
        }
        out.write_str(if before == "('" { "('.')" } else { "')" })
    };
    Some(write())
}
