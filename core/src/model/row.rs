//! The rows of results, as users get them.

use super::cell::Cell;
use super::table::TableInfo;
use super::table::TableKind;
use super::text::printable;
use serde::Deserialize;
use serde::Deserializer;
use serde::Serialize;
use serde::de;
use std::cmp::Ordering;
use std::fmt;
use tracetap_abi::Percentiles;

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
    /// The sum of values of which some are floats.
    FloatSum(f64),
    /// The least value, which is a float.
    FloatMin(f64),
    /// The greatest value, which is a float.
    FloatMax(f64),
    /// `p50`, `p90`, `p99` and `p99.9`, each within 1%, and `max`.
    Percentiles(Vec<(&'static str, Datum)>),
}

impl Measure {
    /// Its name, as in JSON, and its value; if it is one number.
    pub fn number(&self) -> Option<(&'static str, Datum)> {
        Some(match *self {
            Self::Sum(sum) => ("sum", Datum::Int(sum)),
            Self::Min(least) => ("min", Datum::Int(least)),
            Self::Max(greatest) => ("max", Datum::Int(greatest)),
            Self::FloatSum(sum) => ("sum", Datum::Float(sum)),
            Self::FloatMin(least) => ("min", Datum::Float(least)),
            Self::FloatMax(greatest) => ("max", Datum::Float(greatest)),
            Self::Mean(mean) => ("mean", Datum::Float(mean)),
            Self::Count | Self::Histogram(_) | Self::Percentiles(_) => return None,
        })
    }

    /// Its buckets, if it is a histogram.
    pub fn buckets(&self) -> Option<&[(i64, i64)]> {
        if let Self::Histogram(buckets) = self { Some(buckets) } else { None }
    }

    /// Each one's name and value, if it is percentiles.
    pub fn percentiles(&self) -> Option<&[(&'static str, Datum)]> {
        if let Self::Percentiles(all) = self { Some(all) } else { None }
    }

    /// Those of integers are integers.
    fn of_percentiles(all: &Cell, buckets: &[(i64, &Cell)]) -> Self {
        let (mut table, is_whole) =
            (Percentiles::default(), buckets.iter().all(|(_, cell)| cell.floats == 0.0));
        buckets
            .iter()
            .for_each(|(bucket, cell)| table.add(*bucket, cell.estimates()[0], cell.number().as_float()));
        let datum =
            |value: f64| if is_whole { Datum::Int(value.round() as i128) } else { Datum::Float(value) };
        let shown =
            Percentiles::SHOWN.map(|(name, fraction)| (name, table.at(fraction).map_or(Datum::Null, datum)));
        let greatest = if is_whole { Datum::Int(all.value) } else { Datum::Float(all.number().as_float()) };
        Self::Percentiles(
            shown
                .into_iter()
                .chain([("max", if all.events == 0 { Datum::Null } else { greatest })])
                .collect(),
        )
    }

    /// What sampled events stand for, if that differs from what they are.
    fn estimate(kind: TableKind, all: &Cell, buckets: &[(i64, &Cell)]) -> Option<Self> {
        let [count, sum, _] = all.estimates();
        let bucket = |(bucket, cell): &(i64, &Cell)| (*bucket, cell.estimates()[0].round() as i64);
        match kind {
            TableKind::Sum if all.floats == 0.0 => Some(Self::Sum(sum.round() as i128)),
            TableKind::Sum => Some(Self::FloatSum(sum)),
            TableKind::Mean => Some(Self::Mean(sum / count)),
            TableKind::Histogram | TableKind::Buckets => {
                Some(Self::Histogram(buckets.iter().map(bucket).collect()))
            }
            TableKind::Count | TableKind::Min | TableKind::Max | TableKind::Percentiles => None,
        }
    }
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
    /// After sampling, what its sum, its mean or its histogram stands for.
    pub estimated: Option<Measure>,
    /// If it is all the rows that are not among the greatest, how many those are.
    pub others: Option<u64>,
}

/// Which of these members are tasks with names, and those names.
pub fn names(members: &[(String, Datum)], name: impl Fn(&str) -> Option<String>) -> Vec<(String, String)> {
    let named = |(member, value): &(String, Datum)| match value {
        Datum::Text(text) => name(text).map(|name| (member.clone(), name)),
        // A thread is known by its number, which only its member's name tells from any other.
        Datum::Int(thread) if member == "task" => {
            name(&thread.to_string()).map(|name| (member.clone(), name))
        }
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
        // A presenter has numbered its buckets. Each goes by its least value, and the first, which has none, by its greatest.
        let is_numbered = table.kind == TableKind::Buckets && table.presented;
        if let (true, Some(first)) = (is_numbered, table.bounds.first()) {
            let least = |number: i64| {
                table.bounds.get((number as usize).checked_sub(1)?).map(|bound| bound.saturating_add(1))
            };
            buckets.iter_mut().for_each(|(bucket, _)| *bucket = least(*bucket).unwrap_or(*first));
        }
        let mut all = Cell::default();
        buckets.iter().for_each(|(_, cell)| all.merge(table.kind, cell));
        let measure = match table.kind {
            TableKind::Buckets if is_numbered && table.bounds.is_empty() => Measure::Count,
            TableKind::Percentiles => Measure::of_percentiles(&all, &buckets),
            TableKind::Count => Measure::Count,
            TableKind::Sum if all.floats != 0.0 => Measure::FloatSum(all.number().as_float()),
            TableKind::Min if all.floats != 0.0 => Measure::FloatMin(all.floats),
            TableKind::Max if all.floats != 0.0 => Measure::FloatMax(all.floats),
            TableKind::Sum => Measure::Sum(all.value),
            TableKind::Min => Measure::Min(all.value),
            TableKind::Max => Measure::Max(all.value),
            TableKind::Mean => Measure::Mean(all.number().as_float() / all.count.max(1) as f64),
            TableKind::Histogram | TableKind::Buckets => {
                Measure::Histogram(buckets.iter().map(|(bucket, cell)| (*bucket, cell.count)).collect())
            }
        };
        let estimate = (all.unseen[0] != 0.0).then(|| all.estimates()[0].round() as u64);
        let estimated = Measure::estimate(table.kind, &all, &buckets)
            .filter(|_| estimate.is_some() && measure != Measure::Count);
        Self {
            table: table.name.clone(),
            key: table.keys.iter().cloned().zip(key).collect(),
            names: Vec::new(),
            count: all.count,
            estimate,
            measure,
            estimated,
            others: None,
        }
    }

    /// By the measure, then the count, then the key.
    pub(crate) fn order(&self, other: &Self) -> Ordering {
        fn rank(row: &Row) -> impl PartialOrd {
            let number =
                row.estimated.as_ref().unwrap_or(&row.measure).number().map(|(_, number)| match number {
                    Datum::Int(whole) => (whole as f64, whole),
                    Datum::Float(float) => (float, 0),
                    _ => (0.0, 0),
                });
            (number, row.estimate.map_or(row.count, |estimate| estimate as i64))
        }
        let by_key = |((_, a), (_, b)): (&(String, Datum), &(String, Datum))| match (a, b) {
            (Datum::Float(a), Datum::Float(b)) => a.total_cmp(b),
            _ => a.partial_cmp(b).unwrap_or(Ordering::Equal),
        };
        let by_rank = rank(self).partial_cmp(&rank(other)).unwrap_or(Ordering::Equal);
        self.key.iter().zip(&other.key).map(by_key).fold(by_rank, Ordering::then)
    }
}
