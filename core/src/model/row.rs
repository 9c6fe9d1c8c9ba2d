//! Tables of results, and their rows.

use super::text::printable;
use serde::{Deserialize, Deserializer, Serialize, de};
use std::cmp::Ordering;
use std::fmt;
use tracetap_abi::raw;

/// A value that has left the traced program: a number, or else its text in the traced language.
#[derive(Clone, Debug, PartialEq, PartialOrd, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Datum {
    /// Nothing, or a number that cannot be known.
    Null,
    /// A truth value.
    Bool(bool),
    /// A whole number.
    Int(i128),
    /// Any other number.
    Float(f64),
    /// Anything else.
    Text(String),
}

impl fmt::Display for Datum {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Null => f.write_str("-"),
            Self::Bool(truth) => truth.fmt(f),
            Self::Int(number) => number.fmt(f),
            Self::Float(number) => write!(f, "{number:?}"),
            Self::Text(text) => printable(text, &[]).fmt(f),
        }
    }
}

impl<'de> Deserialize<'de> for Datum {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        macro_rules! visit {
            ($($method:ident($($value:ident: $type:ty)?) => $datum:expr;)*) => {
                $(fn $method<E>(self $(, $value: $type)?) -> Result<Datum, E> { Ok($datum) })*
            };
        }
        impl de::Visitor<'_> for Visitor {
            type Value = Datum;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a number or a text")
            }

            visit! {
                visit_unit() => Datum::Null;
                visit_bool(truth: bool) => Datum::Bool(truth);
                visit_i64(number: i64) => Datum::Int(number.into());
                visit_u64(number: u64) => Datum::Int(number.into());
                visit_f64(number: f64) => Datum::Float(number);
                visit_str(text: &str) => Datum::Text(text.into());
                visit_bytes(text: &[u8]) => Datum::Text(spell(text));
            }
        }
        deserializer.deserialize_any(Visitor)
    }
}

/// Bytes as text. Broken UTF-8 is spelt out, so that different keys stay different.
fn spell(bytes: &[u8]) -> String {
    bytes
        .utf8_chunks()
        .fold(String::new(), |text, chunk| text + chunk.valid() + &chunk.invalid().escape_ascii().to_string())
}

/// What a table keeps for each key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TableKind {
    Count,
    Sum,
    Min,
    Max,
    Mean,
    Histogram,
    Buckets,
}

impl TableKind {
    pub(crate) fn of(kind: raw::tt_table_kind) -> Option<Self> {
        Some(match kind {
            raw::TT_COUNT | raw::TT_RUNNING_COUNT => Self::Count,
            raw::TT_SUM => Self::Sum,
            raw::TT_MIN => Self::Min,
            raw::TT_MAX => Self::Max,
            raw::TT_MEAN => Self::Mean,
            raw::TT_HISTOGRAM => Self::Histogram,
            raw::TT_BUCKETS => Self::Buckets,
            _ => return None,
        })
    }

    pub(crate) fn raw(self) -> raw::tt_table_kind {
        (0..=raw::TT_BUCKETS).find(|kind| Self::of(*kind) == Some(self)).unwrap_or_default()
    }

    pub(crate) fn has_buckets(self) -> bool {
        matches!(self, Self::Histogram | Self::Buckets)
    }

    #[inline]
    pub(crate) fn bucket(self, value: i64) -> i64 {
        match self {
            Self::Buckets => value,
            Self::Histogram => {
                value.unsigned_abs().checked_ilog2().map_or(0, |power| value.signum() << power)
            }
            _ => 0,
        }
    }
}

/// A table, as its backend declared it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableInfo {
    pub name: String,
    pub kind: TableKind,
    pub keys: Vec<String>,
    pub stage: u8,
    /// Its backend has a presenter, which shows it.
    pub presented: bool,
    /// See `tt_results::set_bounds`. Only the traced program needs them.
    #[serde(skip)]
    pub bounds: Vec<i64>,
}

/// What has been added to one row.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(from = "SentCell", into = "SentCell")]
pub(crate) struct Cell {
    /// How many events have added to it.
    pub events: u64,
    pub count: i64,
    /// The events that sampling left out, by their weights.
    pub unseen: f64,
    pub value: i128,
    pub squares: u128,
}

/// Cells are sent by the thousand, so they go without their members' names.
type SentCell = (u64, i64, f64, i128, u128);

impl From<Cell> for SentCell {
    fn from(Cell { events, count, unseen, value, squares }: Cell) -> Self {
        (events, count, unseen, value, squares)
    }
}

impl From<SentCell> for Cell {
    fn from((events, count, unseen, value, squares): SentCell) -> Self {
        Self { events, count, unseen, value, squares }
    }
}

impl Cell {
    #[inline(always)]
    pub fn add(&mut self, kind: TableKind, value: i64, times: i64, event: &raw::tt_event) {
        if kind == TableKind::Count && event.weight == 1.0 {
            (self.events, self.count) = (self.events + event.times, self.count.wrapping_add(times));
        } else {
            self.add_any(kind, value, times, event);
        }
    }

    #[inline(never)]
    fn add_any(&mut self, kind: TableKind, value: i64, times: i64, event: &raw::tt_event) {
        let value = i128::from(value);
        let squares = ((value * value) as u128).wrapping_mul(times as u128);
        let value =
            if matches!(kind, TableKind::Min | TableKind::Max) { value } else { value * i128::from(times) };
        let unseen = (event.weight - 1.0) * times as f64;
        self.merge(kind, &Self { events: event.times, count: times, unseen, value, squares });
    }

    #[inline]
    pub fn merge(&mut self, kind: TableKind, other: &Self) {
        self.value = match kind {
            _ if self.events == 0 => other.value,
            TableKind::Min => self.value.min(other.value),
            TableKind::Max => self.value.max(other.value),
            _ => self.value.wrapping_add(other.value),
        };
        self.events += other.events;
        self.count = self.count.wrapping_add(other.count);
        self.unseen += other.unseen;
        self.squares = self.squares.wrapping_add(other.squares);
    }
}

/// What a row holds beside its count.
#[derive(Clone, Debug, PartialEq, PartialOrd)]
#[non_exhaustive]
pub enum Measure {
    /// Nothing.
    Count,
    /// The sum of the values.
    Sum(i128),
    /// The least value.
    Min(i128),
    /// The greatest value.
    Max(i128),
    /// The mean of the values.
    Mean(f64),
    /// Each bucket that has a count, and the count, in rising order.
    Histogram(Vec<(i64, i64)>),
}

/// One row of a tracer's results.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Row {
    /// The name of its table.
    pub table: String,
    /// The name and the value of each part of its key.
    pub key: Vec<(String, Datum)>,
    /// For each part of its key that is a task with a name: the part's name, and the task's.
    pub names: Vec<(String, String)>,
    /// How many events it counts.
    pub count: i64,
    /// After sampling, how many events those stand for.
    pub estimate: Option<u64>,
    /// What it holds beside the count.
    pub measure: Measure,
}

/// Which of these members are tasks with names, and those names.
pub(crate) fn names(
    members: &[(String, Datum)],
    name: impl Fn(&str) -> Option<String>,
) -> Vec<(String, String)> {
    let named = |(member, value): &(String, Datum)| match value {
        Datum::Text(text) => name(text).map(|name| (member.clone(), name)),
        _ => None,
    };
    members.iter().filter_map(named).collect()
}

/// What to write after a member's value: its task's name in brackets, or nothing.
pub fn aside(names: &[(String, String)], member: &str) -> String {
    let name = names.iter().find(|(its, _)| its == member);
    name.map_or(String::new(), |(_, name)| format!(" ({})", printable(name, &[])))
}

impl Row {
    pub(crate) fn new(table: &TableInfo, key: Vec<Datum>, mut buckets: Vec<(i64, &Cell)>) -> Self {
        buckets.sort_by_key(|(bucket, _)| *bucket);
        let mut all = Cell::default();
        buckets.iter().for_each(|(_, cell)| all.merge(table.kind, cell));
        let measure = match table.kind {
            // Only its presenter knows what its buckets stand for.
            TableKind::Buckets if table.presented => Measure::Count,
            TableKind::Count => Measure::Count,
            TableKind::Sum => Measure::Sum(all.value),
            TableKind::Min => Measure::Min(all.value),
            TableKind::Max => Measure::Max(all.value),
            TableKind::Mean => Measure::Mean(all.value as f64 / all.count.max(1) as f64),
            TableKind::Histogram | TableKind::Buckets => {
                Measure::Histogram(buckets.iter().map(|(bucket, cell)| (*bucket, cell.count)).collect())
            }
        };
        let estimate = (all.unseen != 0.0).then(|| (all.count as f64 + all.unseen).round() as u64);
        Self {
            table: table.name.clone(),
            key: table.keys.iter().cloned().zip(key).collect(),
            names: Vec::new(),
            count: all.count,
            estimate,
            measure,
        }
    }

    /// By the measure, then the count, then the key.
    pub(crate) fn order(&self, other: &Self) -> Ordering {
        fn rank(row: &Row) -> impl PartialOrd {
            (Some(&row.measure).filter(|measure| !matches!(measure, Measure::Histogram(_))), row.count)
        }
        let by_key = |((_, a), (_, b)): (&(String, Datum), &(String, Datum))| match (a, b) {
            (Datum::Float(a), Datum::Float(b)) => a.total_cmp(b),
            _ => a.partial_cmp(b).unwrap_or(Ordering::Equal),
        };
        let by_rank = rank(self).partial_cmp(&rank(other)).unwrap_or(Ordering::Equal);
        self.key.iter().zip(&other.key).map(by_key).fold(by_rank, Ordering::then)
    }
}
