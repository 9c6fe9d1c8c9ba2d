//! Encodes an event that a backend shows to the user. [`Record::event`](crate::model::record::Record::event) decodes it.

use super::source::Source;
use super::source::Values;
use super::values;
use crate::model::encode;
use crate::model::probe::Probe;
use std::ffi::CStr;
use tracetap_abi::{ArgumentType, Kind, Value};

/// Writes the payload of a shown event: probe, task, weight, and each field's name and value. After those come
/// [the bits](crate::model::record::ShownEvent::strings) that say which are strings.
pub(crate) fn encode_event<'a>(
    out: &mut Vec<u8>,
    source: &impl Source,
    probe: &Probe,
    weight: f64,
    fields: impl ExactSizeIterator<Item = (&'a CStr, Value<'a>)>,
    buffer: &mut [u8],
    width: usize,
) {
    fn put(out: &mut Vec<u8>, host: &impl Values, value: Value, buffer: &mut [u8]) {
        match value.as_plain_bytes() {
            _ if encode::scalar(out, value) => {}
            Some(text) if text.len() <= buffer.len() => encode::text(out, text),
            _ => encode::text(out, values::format(host, value, buffer)),
        }
    }
    out.clear();
    encode::array(out, 4);
    encode::text(out, probe.full_name.as_bytes());
    encode::text(out, values::format(source, source.task(), buffer));
    encode::float(out, weight);
    encode::array(out, fields.len());
    let mut strings = 0;
    for (place, (name, value)) in fields.enumerate() {
        let takes_any = |(its, holds): &(&CStr, _)| *its == name && *holds == ArgumentType::Any;
        if value.kind() == Kind::Text && probe.shape.arguments.get(place).is_some_and(takes_any) {
            strings |= 1u64 << place;
        }
        encode::array(out, 2);
        encode::text(out, name.to_bytes());
        put(out, source, value, &mut buffer[..width]);
    }
    out.extend((strings != 0).then_some(strings.to_le_bytes()).into_iter().flatten());
}
