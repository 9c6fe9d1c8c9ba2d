//! Reading any value: the core reads plain ones, and asks the host about live ones.

use super::stacks;
use crate::event::source::Values;
use crate::model::text::Bounded;
use crate::model::text::write_escaped;
use std::fmt::Write;
use tracetap_abi::Kind;
use tracetap_abi::Value;

#[inline]
pub fn is_live(value: Value) -> bool {
    value.raw().host != 0
}

/// The contents of a text, bytes, symbol or string-like list.
#[inline]
pub fn text<'a>(host: &'a impl Values, value: Value<'a>, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    match value {
        _ if !is_live(value) => value.as_plain_bytes(),
        _ if stacks::owns(value) => stacks::text(host, value, buffer),
        _ => host.text(value, buffer),
    }
}

/// The value as UTF-8 that is safe on a terminal, cut to fit the buffer.
pub fn format<'b>(host: &impl Values, value: Value, buffer: &'b mut [u8]) -> &'b [u8] {
    let mut out = Bounded::new(buffer);
    let bits = value.raw().bits;
    // An error only says that the text has been cut.
    let _ = match value.kind() {
        _ if stacks::owns(value) => stacks::format(host, value, &mut out),
        _ if is_live(value) => host.format(value, &mut out),
        Kind::Bool => write!(out, "{}", bits != 0),
        Kind::Int => write!(out, "{}", bits as i64),
        Kind::Uint => write!(out, "{bits}"),
        Kind::Float => write!(out, "{:?}", f64::from_bits(bits)),
        _ => write_escaped(&mut out, value.as_plain_bytes().unwrap_or_default()),
    };
    out.finish()
}
