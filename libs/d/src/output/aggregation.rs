//! An aggregation's merged data: reading it, and what it comes to.

use super::{Console, Item, Row};
use crate::types::Type;
use crate::{Aggregation, Function};
use std::cell::Cell;
use std::collections::{BTreeMap, HashMap, HashSet};
use tracetap_abi::{Percentiles, RowFate};

pub(super) struct Table {
    pub place: usize,
    pub about: Aggregation,
    /// From `normalize`; never 0.
    pub divisor: i128,
    pub printed: bool,
    /// Sampled events are shown as what they stand for.
    makes_estimates: bool,
    /// The user has been told so.
    has_said_so: Cell<bool>,
}

/// All that has been aggregated under one key.
#[derive(Default)]
pub(super) struct Entry {
    pub count: i128,
    value: i128,
    squares: u128,
    floats: f64,
    float_squares: f64,
    /// What the count, the sum and the squares stand for.
    estimates: [f64; 3],
    pub is_sampled: bool,
    /// The buckets that are not empty: each one's count, and what that stands for.
    pub buckets: BTreeMap<usize, (i128, f64)>,
    percentiles: Percentiles,
    has_floats: bool,
}

impl Entry {
    fn add(&mut self, function: Function, row: &Row) {
        let (mine, its) = (number(self.value, self.floats), number(row.value, row.floats));
        (self.value, self.floats) = match function {
            // A row that has been cleared has no least or greatest value.
            _ if row.count == 0 => (self.value, self.floats),
            Function::Min if self.count != 0 && mine <= its => (self.value, self.floats),
            Function::Max | Function::Percentiles if self.count != 0 && mine >= its => {
                (self.value, self.floats)
            }
            Function::Min | Function::Max | Function::Percentiles => (row.value, row.floats),
            _ => (self.value.wrapping_add(row.value), self.floats + row.floats),
        };
        if function == Function::Percentiles {
            let count = row.estimates.map_or(row.count as f64, |[count, ..]| count);
            self.percentiles.add(row.bucket, count, row.value as f64 + row.floats);
            self.has_floats |= row.floats != 0.0;
        }
        self.count += i128::from(row.count);
        self.squares = self.squares.wrapping_add(row.squares);
        self.float_squares += row.float_squares;
        self.is_sampled |= row.estimates.is_some();
        let seen = [row.count as f64, row.value as f64 + row.floats, row.squares as f64 + row.float_squares];
        self.estimates.iter_mut().zip(row.estimates.unwrap_or(seen)).for_each(|(sum, more)| *sum += more);
    }

    pub fn estimated_count(&self) -> i128 {
        self.estimates[0].round() as i128
    }

    /// Each bucket that is not empty, and what it stands for.
    pub fn estimated_buckets(&self) -> impl Iterator<Item = (usize, i128)> {
        let shown =
            |(count, estimate): (i128, f64)| if self.is_sampled { estimate.round() as i128 } else { count };
        self.buckets.iter().map(move |(bucket, counts)| (*bucket, shown(*counts)))
    }

    /// The result of a function that is no histogram. One of integers is an integer, unless a fraction is wanted.
    fn result(&self, function: Function, is_estimate: bool, wants_fraction: bool) -> Item {
        let seen =
            [self.count as f64, self.value as f64 + self.floats, self.squares as f64 + self.float_squares];
        let [count, sum, squares] = if is_estimate { self.estimates } else { seen };
        let is_whole = self.floats == 0.0 && !wants_fraction;
        let is_exact = is_whole && !is_estimate;
        let rough = match function {
            Function::Count if is_estimate => return Item::Number(self.estimated_count()),
            Function::Count => return Item::Number(self.count),
            _ if self.count <= 0 => return Item::Number(0),
            Function::Avg if is_exact => return Item::Number(self.value / self.count),
            Function::Stddev if is_exact && self.float_squares == 0.0 => {
                return Item::Number(self.deviation());
            }
            Function::Avg => sum / count,
            Function::Stddev => (squares / count - (sum / count).powi(2)).max(0.0).sqrt(),
            Function::Sum if is_estimate && is_whole => sum.round(),
            Function::Sum if is_estimate => sum,
            _ => return number(self.value, self.floats),
        };
        if is_whole { Item::Number(rough as i128) } else { Item::Float(rough) }
    }

    /// The standard deviation of the population, rounded down.
    ///
    /// The squares are moved to the whole part of the mean, which is exact. Subtracting the square
    /// of a rounded mean is not: for 10 and 11 that gives 3.
    fn deviation(&self) -> i128 {
        let (mean, rest) = (self.value.div_euclid(self.count), self.value.rem_euclid(self.count));
        let moved = self.squares.wrapping_sub(mean.wrapping_mul(self.value + rest) as u128);
        let (count, rest) = (self.count as u128, rest as u128);
        (moved.saturating_sub((rest * rest).div_ceil(count)) / count).isqrt() as i128
    }
}

fn number(whole: i128, floats: f64) -> Item {
    if floats == 0.0 { Item::Number(whole) } else { Item::Float(whole as f64 + floats) }
}

impl Table {
    pub fn new(place: usize, about: Aggregation, makes_estimates: bool) -> Self {
        Self { place, about, divisor: 1, printed: false, makes_estimates, has_said_so: Cell::new(false) }
    }

    /// A row's key, with its integers in their declared types.
    fn key(&self, row: &mut Row) -> Vec<Item> {
        for (item, ty) in row.key.iter_mut().zip(&self.about.key_types) {
            if let (Item::Number(number), Type::Int(ty)) = (item, ty) {
                *number = ty.read(*number as i64);
            }
        }
        std::mem::take(&mut row.key)
    }

    pub fn entries(&self, console: &mut dyn Console) -> HashMap<Vec<Item>, Entry> {
        let mut entries = HashMap::<_, Entry>::new();
        let buckets = self.about.buckets.as_ref().map_or(0, |buckets| buckets.count());
        console.rows(self.place, &mut |mut row| {
            row.estimates = row.estimates.filter(|_| self.makes_estimates);
            let entry = entries.entry(self.key(&mut row)).or_default();
            entry.add(self.about.function, &row);
            if (row.bucket as usize) < buckets && row.count != 0 {
                let (count, estimate) = entry.buckets.entry(row.bucket as usize).or_default();
                *count += i128::from(row.count);
                *estimate += row.estimates.map_or(row.count as f64, |[count, ..]| count);
            }
            RowFate::Stays
        });
        let is_estimated = !matches!(self.about.function, Function::Min | Function::Max)
            && entries.values().any(|entry| entry.is_sampled);
        if is_estimated && !console.wants_json() && !self.has_said_so.replace(true) {
            console.warn(&format!("{} is an estimate, from samples", self.about.name));
        }
        entries
    }

    /// What an entry is sorted by: its result, or the sum of what a histogram holds.
    pub fn rank(&self, entry: &Entry) -> Item {
        let Some(buckets) = &self.about.buckets else {
            return entry.result(self.about.function, entry.is_sampled, false);
        };
        let worth = entry
            .estimated_buckets()
            .map(|(bucket, count)| count.saturating_mul(buckets.value(bucket).into()));
        Item::Number(worth.fold(0, i128::saturating_add))
    }

    /// What is shown for an entry that is no histogram: of its events, or of what they stand for.
    pub fn result(&self, entry: &Entry, is_estimate: bool, wants_fraction: bool) -> Item {
        match entry.result(self.about.function, is_estimate, wants_fraction) {
            Item::Number(whole) if !wants_fraction => Item::Number(whole / self.divisor),
            other => Item::Float(other.as_float().unwrap_or_default() / self.divisor as f64),
        }
    }

    /// For percentiles: the name and the value of each, and of the greatest value.
    pub fn percentiles(&self, entry: &Entry) -> Option<[(&'static str, Item); 5]> {
        let scaled = |value: f64| {
            if entry.has_floats {
                Item::Float(value / self.divisor as f64)
            } else {
                Item::Number(value.round() as i128 / self.divisor)
            }
        };
        let [p50, p90, p99, p999] = Percentiles::SHOWN
            .map(|(name, fraction)| (name, entry.percentiles.at(fraction).map_or(Item::Unknown, scaled)));
        let greatest = if entry.count == 0 { Item::Unknown } else { self.result(entry, false, false) };
        (self.about.function == Function::Percentiles).then_some([p50, p90, p99, p999, ("max", greatest)])
    }

    /// Keeps the greatest entries, or for a negative number the least.
    pub fn truncate(&self, console: &mut dyn Console, keep: i128) {
        let mut ranked = Vec::new();
        if keep != 0 {
            ranked.extend(self.entries(console).into_iter().map(|(key, entry)| (self.rank(&entry), key)));
        }
        ranked.sort_unstable_by(|one, other| if keep < 0 { one.cmp(other) } else { other.cmp(one) });
        let kept: HashSet<_> =
            ranked.into_iter().take(keep.unsigned_abs() as usize).map(|(_, key)| key).collect();
        console.rows(self.place, &mut |mut row| {
            if kept.contains(&self.key(&mut row)) { RowFate::Stays } else { RowFate::Removed }
        });
    }
}
