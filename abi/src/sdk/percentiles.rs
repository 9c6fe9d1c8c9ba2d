//! The arithmetic of a table of [percentiles](crate::TableKind::Percentiles).

use crate::raw::TT_BUCKET_OF_ONE;
use std::collections::BTreeMap;

/// Buckets for each doubling. The middle of one is within 0.55% of all that it holds.
const STEPS: f64 = 64.0;

/// One key's rows, gathered so that its percentiles can be read.
#[derive(Clone, Debug, Default)]
pub struct Percentiles {
    /// For each bucket, how many events it stands for, and its greatest value.
    buckets: BTreeMap<i64, (f64, f64)>,
}

impl Percentiles {
    /// Those that are shown, with their names.
    pub const SHOWN: [(&str, f64); 4] = [("p50", 0.5), ("p90", 0.9), ("p99", 0.99), ("p99.9", 0.999)];

    /// The bucket of a value.
    #[inline]
    pub fn bucket(value: f64) -> i64 {
        if value == 0.0 {
            return 0;
        }
        let bucket = TT_BUCKET_OF_ONE + (value.abs().min(f64::MAX).log2() * STEPS).ceil() as i64;
        if value < 0.0 { -bucket } else { bucket }
    }

    /// Adds a row: its bucket, its estimate, and its value with its floats.
    pub fn add(&mut self, bucket: i64, count: f64, greatest: f64) {
        if count > 0.0 {
            let known = self.buckets.entry(bucket).or_insert((0.0, greatest));
            *known = (known.0 + count, known.1.max(greatest));
        }
    }

    /// The least value that this fraction of the events is at or below. `None` if there are none.
    pub fn at(&self, fraction: f64) -> Option<f64> {
        // The product may be a rounding error above the whole number that it should be.
        let mut left = self.buckets.values().map(|(count, _)| count).sum::<f64>() * fraction * (1.0 - 1e-12);
        let (bucket, (_, greatest)) = self.buckets.iter().find(|(_, (count, _))| {
            left -= count;
            left <= 0.0
        })?;
        let middle =
            (((bucket.abs() - TT_BUCKET_OF_ONE) as f64 - 0.5) / STEPS).exp2() * bucket.signum() as f64;
        Some(middle.min(*greatest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_percentile_is_within_one_percent_even_when_it_is_rounded() {
        let wholes =
            (1..20_000).chain((15..62).flat_map(|power| [(1i64 << power) - 1, 1 << power, 3 << (power - 1)]));
        for value in wholes.flat_map(|whole| [whole as f64, -whole as f64]) {
            let mut table = Percentiles::default();
            let bucket = Percentiles::bucket(value);
            let neighbour = Some(value + 1.0).filter(|next| Percentiles::bucket(*next) == bucket);
            table.add(bucket, 1.0, neighbour.unwrap_or(value));
            assert!((table.at(0.5).unwrap().round() / value - 1.0).abs() <= 0.01, "{value}");
        }
    }

    #[test]
    fn a_percentile_is_the_value_at_its_rank() {
        let mut table = Percentiles::default();
        for (value, count) in [(-2.0, 500.0), (0.0, 400.0), (0.25, 99.0), (1e9, 1.0)] {
            table.add(Percentiles::bucket(value), count, value);
        }
        let found = Percentiles::SHOWN.map(|(_, fraction)| (table.at(fraction).unwrap() * 4.0).round());
        assert_eq!((found, Percentiles::default().at(0.5)), ([-8.0, 0.0, 1.0, 1.0], None));
    }
}
