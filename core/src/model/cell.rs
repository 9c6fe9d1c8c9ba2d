//! The running totals of one row.

use super::table::TableKind;
use serde::Deserialize;
use serde::Serialize;
use tracetap_abi::Kind;
use tracetap_abi::Value;
use tracetap_abi::raw::tt_event;

/// The squares of larger integers would soon overflow their sum, so they are added as floats.
const MAX_SQUARED: u128 = 1 << 48;

/// A value that is aggregated: one of the two parts is 0.
#[derive(Clone, Copy, Default)]
pub(crate) struct Number {
    pub whole: i128,
    pub float: f64,
}

impl From<i64> for Number {
    #[inline(always)]
    fn from(whole: i64) -> Self {
        Self { whole: whole.into(), float: 0.0 }
    }
}

impl Number {
    pub fn of(value: Value) -> Option<Self> {
        match value.kind() {
            Kind::Float => {
                value.as_float().filter(|float| !float.is_nan()).map(|float| Self { whole: 0, float })
            }
            Kind::Uint => value.as_uint().map(|whole| Self { whole: whole.into(), float: 0.0 }),
            _ => value.as_int().map(Self::from),
        }
    }

    pub fn as_float(self) -> f64 {
        self.whole as f64 + self.float
    }

    /// Rounded towards zero, and brought within 64 bits.
    #[inline(always)]
    pub fn truncated(self) -> i64 {
        if self.float == 0.0 { self.whole.min(i64::MAX.into()) as i64 } else { self.float as i64 }
    }

    fn is_below(self, other: Self) -> bool {
        if self.float == 0.0 && other.float == 0.0 {
            self.whole < other.whole
        } else {
            self.as_float() < other.as_float()
        }
    }
}

/// What has been added to one row.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(from = "SentCell", into = "SentCell")]
pub(crate) struct Cell {
    /// How many events have added to it.
    pub events: u64,
    pub count: i64,
    /// The sum, the least or the greatest of the integers.
    pub value: i128,
    pub squares: u128,
    /// The same of the floats. Of a least or a greatest value, either this or `value` is 0.
    pub floats: f64,
    pub float_squares: f64,
    /// What the events that sampling left out would have added to the count, the sum and the squares.
    pub unseen: [f64; 3],
}

/// Cells are sent by the thousand, so they go without their members' names, and most without their last part.
#[derive(Serialize, Deserialize)]
struct SentCell(
    u64,
    i64,
    f64,
    i128,
    u128,
    #[serde(default, skip_serializing_if = "Option::is_none")] Option<[f64; 4]>,
);

impl From<Cell> for SentCell {
    fn from(Cell { events, count, value, squares, floats, float_squares, unseen }: Cell) -> Self {
        let rest = [floats, float_squares, unseen[1], unseen[2]];
        Self(events, count, unseen[0], value, squares, (rest != [0.0; 4]).then_some(rest))
    }
}

impl From<SentCell> for Cell {
    fn from(SentCell(events, count, unseen, value, squares, rest): SentCell) -> Self {
        let [floats, float_squares, sum, squared] = rest.unwrap_or_default();
        Self { events, count, value, squares, floats, float_squares, unseen: [unseen, sum, squared] }
    }
}

impl Cell {
    #[inline(always)]
    pub fn add(&mut self, kind: TableKind, value: Number, times: i64, event: &tt_event) {
        if kind == TableKind::Count && event.weight == 1.0 {
            (self.events, self.count) = (self.events + event.times, self.count.wrapping_add(times));
        } else {
            self.add_any(kind, value, times, event);
        }
    }

    #[inline(never)]
    fn add_any(&mut self, kind: TableKind, value: Number, times: i64, event: &tt_event) {
        match kind {
            TableKind::Min | TableKind::Max | TableKind::Percentiles => self.keep_extreme(kind, value),
            _ if value.float == 0.0 && value.whole.unsigned_abs() <= MAX_SQUARED => {
                let (whole, times) = (i128::from(value.whole as i64), i128::from(times));
                self.value = self.value.wrapping_add(whole * times);
                self.squares = self.squares.wrapping_add((whole * whole).wrapping_mul(times) as u128);
            }
            _ => {
                self.value = self.value.wrapping_add(value.whole.wrapping_mul(times.into()));
                self.floats += value.float * times as f64;
                self.float_squares += value.as_float().powi(2) * times as f64;
            }
        }
        if event.weight != 1.0 {
            let (more, value) = ((event.weight - 1.0) * times as f64, value.as_float());
            self.add_unseen([more, more * value, more * value * value]);
        }
        (self.events, self.count) = (self.events + event.times, self.count.wrapping_add(times));
    }

    #[inline]
    fn keep_extreme(&mut self, kind: TableKind, new: Number) {
        let beats =
            if kind == TableKind::Min { new.is_below(self.number()) } else { self.number().is_below(new) };
        if beats || self.events == 0 {
            (self.value, self.floats) = (new.whole, new.float);
        }
    }

    fn add_unseen(&mut self, more: [f64; 3]) {
        self.unseen.iter_mut().zip(more).for_each(|(unseen, more)| *unseen += more);
    }

    pub fn merge(&mut self, kind: TableKind, other: &Self) {
        match kind {
            _ if other.events == 0 => return,
            TableKind::Min | TableKind::Max | TableKind::Percentiles => {
                self.keep_extreme(kind, other.number())
            }
            _ => {
                (self.value, self.floats) = (self.value.wrapping_add(other.value), self.floats + other.floats)
            }
        }
        self.events += other.events;
        self.count = self.count.wrapping_add(other.count);
        self.squares = self.squares.wrapping_add(other.squares);
        self.float_squares += other.float_squares;
        self.add_unseen(other.unseen);
    }

    /// The sum, the least or the greatest value. Both of a sum's parts may be other than 0.
    pub fn number(&self) -> Number {
        Number { whole: self.value, float: self.floats }
    }

    /// What the count, the sum and the squares would have been with no sampler.
    pub fn estimates(&self) -> [f64; 3] {
        let [count, sum, squares] = self.unseen;
        [
            self.count as f64 + count,
            self.number().as_float() + sum,
            self.squares as f64 + self.float_squares + squares,
        ]
    }
}
