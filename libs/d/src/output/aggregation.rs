//! An aggregation's merged data: reading it, and what it comes to.

use super::{Console, Item, Row};
use crate::types::Type;
use crate::{Aggregation, Function};
use std::collections::{BTreeMap, HashMap, HashSet};
use tracetap_abi::RowFate;

pub(super) struct Table {
    pub place: usize,
    pub about: Aggregation,
    /// From `normalize`; never 0.
    pub divisor: i128,
    pub printed: bool,
}

/// All that has been aggregated under one key.
#[derive(Default)]
pub(super) struct Entry {
    pub count: i128,
    value: i128,
    squares: u128,
    /// The buckets that are not empty.
    pub buckets: BTreeMap<usize, i128>,
}

impl Entry {
    fn add(&mut self, function: Function, row: &Row) {
        self.value = match function {
            // A row that has been cleared has no least or greatest value.
            _ if row.count == 0 => self.value,
            Function::Min if self.count != 0 => self.value.min(row.value),
            Function::Max if self.count != 0 => self.value.max(row.value),
            _ => self.value.wrapping_add(row.value),
        };
        self.count += i128::from(row.count);
        self.squares = self.squares.wrapping_add(row.squares);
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

impl Table {
    pub fn new((place, about): (usize, Aggregation)) -> Self {
        Self { place, about, divisor: 1, printed: false }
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
            let entry = entries.entry(self.key(&mut row)).or_default();
            entry.add(self.about.function, &row);
            if row.bucket < buckets && row.count != 0 {
                *entry.buckets.entry(row.bucket).or_default() += i128::from(row.count);
            }
            RowFate::Stays
        });
        entries
    }

    /// What an entry is sorted by: its result, or the sum of what a histogram holds.
    pub fn rank(&self, entry: &Entry) -> i128 {
        if let Some(buckets) = &self.about.buckets {
            let worth = entry
                .buckets
                .iter()
                .map(|(bucket, count)| count.saturating_mul(buckets.value(*bucket).into()));
            return worth.fold(0, i128::saturating_add);
        }
        match self.about.function {
            Function::Count => entry.count,
            _ if entry.count <= 0 => 0,
            Function::Avg => entry.value / entry.count,
            Function::Stddev => entry.deviation(),
            _ => entry.value,
        }
    }

    /// What is shown for an entry that is no histogram.
    pub fn result(&self, entry: &Entry) -> i128 {
        self.rank(entry) / self.divisor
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
