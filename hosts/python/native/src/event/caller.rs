//! A function as a value: an event's caller.

#![allow(unsafe_code, reason = "the boundary with the ABI's handles")]

use super::lend::{FUNCTION, handle};
use crate::functions::Name;
use std::ptr;
use tracetap_abi::{Kind, Value};
use tracetap_host::{Page, advance};

pub fn lend<'a>(name: &'a Name) -> Value<'a> {
    handle(Kind::Function, FUNCTION, ptr::from_ref(name).expose_provenance())
}

pub fn open(value: Value<'_>) -> Option<&Name<'_>> {
    // SAFETY: the ABI lets a backend pass back only the handles that this event has lent.
    (value.raw().host == FUNCTION)
        .then(|| unsafe { &*ptr::with_exposed_provenance(value.raw().bits as usize) })
}

/// A function's elements are its module and its name.
pub fn elements<'a>(cursor: &mut Value<'a>, skip: usize, out: &mut Page<'_, 'a>) {
    if let Some(name) = open(*cursor) {
        advance(cursor, skip, |start| {
            out.fill([name.module, name.function].into_iter().skip(start).map(Value::text))
        });
    }
}
