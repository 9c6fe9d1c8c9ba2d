//! Stacks and functions as values, whether they are a thread's own or a sample's.

#![allow(unsafe_code, reason = "the boundary with the ABI's handles")]

use super::lend::{FUNCTION, STACK, fill, handle as live};
use crate::functions::{Name, UNKNOWN};
use std::fmt::{self, Write};
use std::ptr;
use tracetap_abi::{Kind, Value};
use tracetap_core::host::Page;
use tracetap_core::text::{Bounded, CUT, write_escaped};

/// A deeper stack is cut.
const MOST_FRAMES: u32 = 4096;

/// One frame.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub name: &'a Name<'a>,
    pub file: &'a str,
    pub line: Option<u32>,
}

/// A stack of at most this many frames, or for 0 of as many as can be had.
pub fn handle(frames: u32) -> Value<'static> {
    live(Kind::Stack, STACK, if frames == 0 { MOST_FRAMES } else { frames.min(MOST_FRAMES) } as usize)
}

pub fn function<'a>(name: &'a Name) -> Value<'a> {
    live(Kind::Function, FUNCTION, ptr::from_ref(name).expose_provenance())
}

fn as_function(value: Value<'_>) -> Option<&Name<'_>> {
    // SAFETY: the ABI lets a backend pass back only the handles that this event has lent.
    (value.raw().host == FUNCTION)
        .then(|| unsafe { &*ptr::with_exposed_provenance(value.raw().bits as usize) })
}

pub fn holds(value: Value) -> bool {
    [FUNCTION, STACK].contains(&value.raw().host)
}

pub fn length<'a>(value: Value, places: impl Iterator<Item = Place<'a>>, limit: usize) -> usize {
    as_function(value).map_or_else(|| places.take(limit.min(value.raw().bits as usize)).count(), |_| 2)
}

/// A stack's are its functions, and a function's are its module and its name.
pub fn elements<'a>(
    cursor: &mut Value<'a>,
    places: impl Iterator<Item = Place<'a>>,
    skip: usize,
    out: &mut Page<'_, 'a>,
) {
    match as_function(*cursor) {
        Some(name) => fill(cursor, skip, out, [name.module, name.function].into_iter().map(Value::text)),
        None => {
            let places = places.take(cursor.raw().bits as usize);
            fill(cursor, skip, out, places.map(|place| function(place.name)))
        }
    }
}

/// A stack has a line for each frame that fits whole, and a last line that says if there were more.
pub fn format<'a>(value: Value, places: impl Iterator<Item = Place<'a>>, out: &mut Bounded) -> fmt::Result {
    if let Some(name) = as_function(value) {
        return write!(out, "{name}");
    }
    let mut buffer = [0; 1024];
    for (count, Place { name, file, line }) in places.enumerate() {
        let mut text = Bounded::new(&mut buffer);
        // An error only says that the line has been cut.
        let _ = write!(text, "{name} (")
            .and_then(|()| write_escaped(&mut text, file.rsplit('/').next().unwrap_or(file).as_bytes()))
            .and_then(|()| match line {
                Some(line) => write!(text, ":{line})"),
                None => write!(text, ":{UNKNOWN})"),
            });
        let text = str::from_utf8(text.finish()).unwrap_or(UNKNOWN);
        out.write_str(if count == 0 { "" } else { "\n" })?;
        if count as u64 == value.raw().bits || text.len() + 1 + CUT.len() > out.room() {
            return out.write_str(CUT);
        }
        out.write_str(text)?;
    }
    Ok(())
}
