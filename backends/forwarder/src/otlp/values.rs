//! Recorded values as attributes.

use super::proto::{Any, AnyValue, Array, KeyValue, Pairs};
use std::collections::HashSet;
use std::fmt::{self, Display};
use tracetap_format::value::{Mark, Stored, Value, Values};

const CUT: &str = "...";
/// A level takes three messages, and a decoder of protocol buffers may refuse a hundred.
const MAX_DEPTH: u32 = 16;

pub fn attribute(key: impl Into<String>, any: Any) -> KeyValue {
    KeyValue { key: key.into(), value: AnyValue { any: Some(any) } }
}

pub fn text(text: impl Into<String>) -> Any {
    Any::Text(text.into())
}

/// One that does not fit in 64 signed bits is given as its digits.
pub fn integer(number: i128) -> Any {
    number.try_into().map_or_else(|_| text(number.to_string()), Any::Int)
}

/// `None` for a value that is not known.
pub fn any(value: Value) -> Option<Any> {
    nested(value, MAX_DEPTH)
}

fn nested(value: Value, depth: u32) -> Option<Any> {
    Some(match value.decode() {
        Stored::Nothing => return None,
        Stored::Bool(truth) => Any::Bool(truth),
        Stored::Int(number) => integer(number),
        Stored::Float(number) => Any::Double(number),
        Stored::Text(whole) | Stored::Name(_, whole) => text(whole),
        Stored::Bytes(bytes) => match str::from_utf8(bytes) {
            Ok(readable) if !readable.contains(|c: char| c.is_control() && !c.is_whitespace()) => {
                text(readable)
            }
            _ => Any::Bytes(bytes.into()),
        },
        Stored::Mark(Mark::Tail) => text("|"),
        Stored::Array(parts) if depth > 0 => collection(parts, depth - 1),
        Stored::Mark(_) | Stored::Array(_) => text(CUT),
    })
}

fn collection(parts: Values, depth: u32) -> Any {
    let elements =
        |parts: Values| parts.map(|part| AnyValue { any: nested(part, depth) }).collect::<Vec<_>>();
    if let Some(start) = parts.strip(Mark::Prefix) {
        return text(elements(start).iter().map(|start| format!("{start}{CUT}")).collect::<String>());
    }
    let Some(map) = parts.strip(Mark::Map) else {
        return Any::Array(Array { values: elements(parts.strip(Mark::Tuple).unwrap_or(parts)) });
    };
    let mut elements = elements(map).into_iter();
    let pairs = std::iter::from_fn(|| {
        Some(KeyValue { key: elements.next()?.to_string(), value: elements.next().unwrap_or_default() })
    });
    Any::Map(Pairs { pairs: distinct(pairs) })
}

/// OTLP forbids a key to be repeated, so one that is gains its place: `key#2`.
pub fn distinct(pairs: impl Iterator<Item = KeyValue>) -> Vec<KeyValue> {
    let mut seen = HashSet::new();
    let rename = |(index, mut pair): (usize, KeyValue)| {
        while !seen.insert(pair.key.clone()) {
            pair.key += &format!("#{}", index + 1);
        }
        pair
    };
    pairs.enumerate().map(rename).collect()
}

/// For where OTLP takes only a text: a map's key, and the message of a status.
impl Display for AnyValue {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.any {
            None => f.write_str("-"),
            Some(Any::Text(text)) => f.write_str(text),
            Some(Any::Bool(truth)) => truth.fmt(f),
            Some(Any::Int(number)) => number.fmt(f),
            Some(Any::Double(number)) => write!(f, "{number:?}"),
            Some(Any::Bytes(bytes)) => bytes.escape_ascii().fmt(f),
            Some(Any::Array(Array { values })) => {
                write!(f, "[{}]", values.iter().map(Self::to_string).collect::<Vec<_>>().join(", "))
            }
            Some(Any::Map(Pairs { pairs })) => {
                let pairs: Vec<_> =
                    pairs.iter().map(|pair| format!("{}: {}", pair.key, pair.value)).collect();
                write!(f, "{{{}}}", pairs.join(", "))
            }
        }
    }
}
