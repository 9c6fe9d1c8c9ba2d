//! Encodes an event that a backend shows to the user. [`Record::event`](crate::model::record::Record::event) decodes it.

use super::source::Source;
use super::source::Values;
use super::values;
use crate::model::encode;
use crate::model::probe::Probe;
use std::ffi::CStr;
use tracetap_abi::Value;

/// Writes the payload of a shown event: probe, task, weight, and each field's name and value.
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
    for (name, value) in fields {
        encode::array(out, 2);
        encode::text(out, name.to_bytes());
        put(out, source, value, &mut buffer[..width]);
    }
}
