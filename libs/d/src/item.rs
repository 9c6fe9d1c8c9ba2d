//! A value that has left the traced program.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use tracetap_abi::Value;

/// A recorded value, a key of an aggregation, or its result. Numbers sort by their values, and before texts.
#[derive(Clone, Debug)]
pub enum Item {
    /// A number that cannot be known.
    Unknown,
    Number(i128),
    Float(f64),
    Text(Vec<u8>),
}

impl Item {
    /// What a plain value says.
    pub fn of(value: Value) -> Self {
        let number = value.as_int().map(i128::from).or(value.as_uint().map(i128::from));
        let text = || value.as_plain_bytes().map(|bytes| Self::Text(bytes.into()));
        number.map(Self::Number).or(value.as_float().map(Self::Float)).or_else(text).unwrap_or(Self::Unknown)
    }

    pub(crate) fn as_float(&self) -> Option<f64> {
        match self {
            Self::Number(whole) => Some(*whole as f64),
            Self::Float(float) => Some(*float),
            _ => None,
        }
    }

    /// All that it is compared by. A float's bits are changed so that they sort as it does.
    fn rank(&self) -> (u8, i64, Option<i128>, &[u8]) {
        let bits = self.as_float().map_or(0, |float| float.to_bits() as i64);
        let bits = if bits < 0 { bits ^ i64::MAX } else { bits };
        match self {
            Self::Unknown => (0, 0, None, &[]),
            Self::Number(whole) => (1, bits, Some(*whole), &[]),
            Self::Float(_) => (1, bits, None, &[]),
            Self::Text(text) => (2, 0, None, text),
        }
    }
}

impl Ord for Item {
    fn cmp(&self, other: &Self) -> Ordering {
        self.rank().cmp(&other.rank())
    }
}

impl PartialOrd for Item {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Item {
    fn eq(&self, other: &Self) -> bool {
        self.rank() == other.rank()
    }
}

impl Eq for Item {}

impl Hash for Item {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.rank().hash(state);
    }
}
