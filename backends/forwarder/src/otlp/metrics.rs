//! A tracer's tables as metrics: a data point for each key.

use super::outbox::FULL;
use super::proto::{
    self, Any, BucketRange, ExponentialPoint, HistogramPoint, KeyValue, Metric, NumberPoint, Pairs, Points,
};
use super::values::{attribute, distinct, integer, text};
use prost::Message;
use std::collections::BTreeMap;
use tracetap_abi::raw::TT_BUCKET_OF_ONE;
use tracetap_abi::{Results, Row, RowFate, TableInfo, TableKind, Value};
use tracetap_secrets::{MASK, Names, mask_text};

/// A copy of a tracer's rows, which is turned into metrics a little at a time: a histogram's point has every
/// bucket, and may be far larger than its rows.
pub struct Reading {
    tables: Vec<Table>,
    /// The first is the next, and goes on from this key of its table.
    metrics: std::vec::IntoIter<(usize, Shape)>,
    done: usize,
    period: Period,
    /// Sums of the counts: of the rows that it has taken away, and of those that it has left.
    pub taken: u64,
    pub left: u64,
}

/// The time that a reading covers, in nanoseconds since 1970.
#[derive(Clone, Copy)]
pub struct Period {
    /// When the tracer began.
    pub origin: u64,
    pub start: u64,
    pub end: u64,
    pub is_delta: bool,
}

impl Period {
    /// A sum can fall, and the specification keeps those cumulative whatever is preferred.
    fn of(self, kind: TableKind) -> Self {
        if kind == TableKind::Sum { Self { start: self.origin, is_delta: false, ..self } } else { self }
    }
}

struct Table {
    name: String,
    kind: TableKind,
    /// Empty if each value is a bucket of its own.
    bounds: Vec<i64>,
    /// By their attributes, encoded; until the reading is whole, and then in a list.
    by_key: BTreeMap<Vec<u8>, Total>,
    totals: Vec<(Vec<u8>, Total)>,
}

#[derive(Default)]
struct Total {
    count: i64,
    value: i128,
    floats: f64,
    squares: f64,
    /// What the count and the sum stand for.
    estimates: [f64; 2],
    /// A value in each bucket, or the bucket's number; and its count, and what that stands for.
    buckets: Vec<(i64, [u64; 2])>,
}

impl Total {
    fn sum(&self, shape: Shape) -> f64 {
        if shape == Shape::Estimated { self.estimates[1] } else { self.value as f64 + self.floats }
    }
}

/// One of the metrics that a table makes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    Main,
    Estimate,
    /// The main one, as it would have been with no sampler.
    Estimated,
    Squares,
}

/// A key that is named as a secret, such as `args.args.password`, is masked whole.
fn key(name: &str, value: Value, secrets: Option<&Names>) -> Option<Any> {
    let last_word =
        name.rsplit(|c: char| !c.is_alphanumeric() && c != '_' && c != '-').find(|word| !word.is_empty());
    if secrets.zip(last_word).is_some_and(|(secrets, word)| secrets.has(word.as_bytes())) {
        return Some(text(MASK));
    }
    let mask = |written: &str| {
        let mut masked = String::new();
        let had_any =
            secrets.is_some_and(|secrets| mask_text(secrets, written, |part| masked.push_str(part)));
        text(if had_any { &masked } else { written })
    };
    let number = value.as_int().map(i128::from).or(value.as_uint().map(i128::from));
    let bytes = value.as_plain_bytes().map(|bytes| mask(&String::from_utf8_lossy(bytes)));
    number.map(integer).or(bytes).or(value.as_bool().map(Any::Bool)).or(value.as_float().map(Any::Double))
}

/// Those of [`TableKind::Histogram`], where a value is rounded towards zero.
fn powers_of_two() -> Vec<i64> {
    (0..63).rev().map(|power| -(1 << power)).chain((0..63).map(|power| (1 << power) - 1)).collect()
}

/// The buckets of percentiles are those of OTLP's exponential histogram at scale 6, which collectors can merge.
fn exponential(shape: Shape, total: &Total, attributes: Vec<KeyValue>, period: Period) -> ExponentialPoint {
    let which = usize::from(shape == Shape::Estimated);
    let of_sign = |sign| total.buckets.iter().filter(move |(bucket, _)| bucket.signum() == sign);
    let range = |sign| {
        let indexed = || {
            of_sign(sign)
                .map(|(bucket, counts)| ((bucket.abs() - TT_BUCKET_OF_ONE - 1) as i32, counts[which]))
        };
        let (offset, last) = (indexed().min()?.0, indexed().max()?.0);
        let mut counts = vec![0; (last - offset + 1) as usize];
        indexed().for_each(|(index, count)| counts[(index - offset) as usize] = count);
        Some(BucketRange { offset, counts })
    };
    ExponentialPoint {
        attributes,
        start_time: period.start,
        time: period.end,
        count: total.buckets.iter().map(|(_, counts)| counts[which]).sum(),
        scale: 6,
        zero_count: of_sign(0).map(|(_, counts)| counts[which]).sum(),
        positive: range(1),
        negative: range(-1),
        max: Some(total.sum(Shape::Main)),
    }
}

impl Table {
    fn new(info: TableInfo, kind: TableKind) -> Self {
        let bounds = if kind == TableKind::Histogram { powers_of_two() } else { info.bounds().into() };
        Self { name: info.name().into(), kind, bounds, by_key: BTreeMap::new(), totals: Vec::new() }
    }

    /// Rows whose keys are masked alike become one.
    fn add(&mut self, info: TableInfo, row: &Row, secrets: Option<&Names>) {
        let named = info
            .key_names()
            .zip(row.keys)
            .filter_map(|(name, value)| Some(attribute(name, key(name, *value, secrets)?)));
        let total = self.by_key.entry(Pairs { pairs: distinct(named) }.encode_to_vec()).or_default();
        let (known, new) = (total.sum(Shape::Main), row.value as f64 + row.floats);
        (total.value, total.floats) = match self.kind {
            TableKind::Min if total.count != 0 && known <= new => (total.value, total.floats),
            TableKind::Max | TableKind::Percentiles if total.count != 0 && known >= new => {
                (total.value, total.floats)
            }
            TableKind::Min | TableKind::Max | TableKind::Percentiles => (row.value, row.floats),
            _ => (total.value.wrapping_add(row.value), total.floats + row.floats),
        };
        total.count = total.count.wrapping_add(row.count);
        total.squares += row.squares as f64 + row.float_squares;
        total.estimates = [total.estimates[0] + row.estimate, total.estimates[1] + row.sum_estimate];
        let count = [row.count.max(0) as u64, row.estimate.round() as u64];
        match self.kind {
            TableKind::Histogram => {
                total.buckets.push((self.bounds.partition_point(|bound| *bound < row.bucket) as i64, count))
            }
            TableKind::Buckets | TableKind::Percentiles => total.buckets.push((row.bucket, count)),
            _ => {}
        }
    }

    /// The bounds below zero are left out until something falls there, which halves most histograms.
    fn close(&mut self) {
        self.totals = std::mem::take(&mut self.by_key).into_iter().collect();
        for (_, total) in &mut self.totals {
            total.buckets.sort_unstable();
            total.buckets.dedup_by(|(bucket, more), (kept, counts)| {
                (bucket == kept).then(|| *counts = [counts[0] + more[0], counts[1] + more[1]]).is_some()
            });
        }
        let negative =
            self.bounds.partition_point(|bound| *bound < 0).min(self.bounds.len().saturating_sub(1));
        let mut buckets: Vec<_> = self.totals.iter_mut().flat_map(|(_, total)| &mut total.buckets).collect();
        if buckets.iter().all(|(bucket, _)| *bucket >= negative as i64) {
            buckets.iter_mut().for_each(|(bucket, _)| *bucket -= negative as i64);
            self.bounds.drain(..negative);
        }
    }

    fn shapes(&self) -> impl Iterator<Item = Shape> + use<> {
        let is_sampled = self.totals.iter().any(|(_, total)| total.estimates[0] != total.count as f64);
        let shapes = [
            (Shape::Main, true),
            (Shape::Estimate, is_sampled),
            (
                Shape::Estimated,
                is_sampled && !matches!(self.kind, TableKind::Count | TableKind::Min | TableKind::Max),
            ),
            (Shape::Squares, self.kind == TableKind::Mean),
        ];
        shapes.into_iter().filter_map(|(shape, has_it)| has_it.then_some(shape))
    }

    fn is_histogram(&self, shape: Shape) -> bool {
        matches!(shape, Shape::Main | Shape::Estimated)
            && matches!(self.kind, TableKind::Mean | TableKind::Histogram | TableKind::Buckets)
    }

    fn histogram(
        &self,
        shape: Shape,
        total: &Total,
        attributes: Vec<KeyValue>,
        period: Period,
    ) -> HistogramPoint {
        // The specification has no sum where a value is negative.
        let is_negative = |(bucket, _): &(i64, _)| match self.bounds.is_empty() {
            true => *bucket < 0,
            false => self.bounds.get(*bucket as usize).is_some_and(|bound| *bound < 0),
        };
        let sum = Some(total.sum(shape)).filter(|sum| *sum >= 0.0 && !total.buckets.iter().any(is_negative));
        let (start_time, time) = (period.start, period.end);
        let which = usize::from(shape == Shape::Estimated);
        let mut point = HistogramPoint { start_time, time, sum, attributes, ..HistogramPoint::default() };
        point.count = [total.count.max(0) as u64, total.estimates[0].round() as u64][which];
        if self.kind == TableKind::Mean {
            return point;
        } else if self.bounds.is_empty() {
            (point.bounds, point.bucket_counts) =
                total.buckets.iter().map(|(value, count)| (*value as f64, count[which])).unzip();
            point.bucket_counts.push(0);
        } else {
            point.bounds = self.bounds.iter().map(|bound| *bound as f64).collect();
            point.bucket_counts = vec![0; self.bounds.len() + 1];
            for (bucket, count) in &total.buckets {
                point.bucket_counts[(*bucket).clamp(0, self.bounds.len() as i64) as usize] += count[which];
            }
            // The table has seen only the numbers of its buckets.
            point.sum = point.sum.filter(|_| self.kind == TableKind::Histogram);
        }
        point.count = point.bucket_counts.iter().sum();
        point
    }

    fn point(&self, shape: Shape, (key, total): &(Vec<u8>, Total), period: Period) -> Vec<u8> {
        let attributes = Pairs::decode(&key[..]).unwrap_or_default().pairs;
        let (int, double) = match shape {
            Shape::Main | Shape::Estimated if self.kind == TableKind::Percentiles => {
                return exponential(shape, total, attributes, period).encode_to_vec();
            }
            _ if self.is_histogram(shape) => {
                return self.histogram(shape, total, attributes, period).encode_to_vec();
            }
            Shape::Main if self.kind == TableKind::Count => (Some(total.count), 0.0),
            Shape::Main => (total.value.try_into().ok().filter(|_| total.floats == 0.0), total.sum(shape)),
            Shape::Estimate => (None, total.estimates[0]),
            Shape::Estimated => (None, total.sum(shape)),
            Shape::Squares => (None, total.squares),
        };
        let double = int.is_none().then_some(double);
        NumberPoint { start_time: period.start, time: period.end, double, int, attributes }.encode_to_vec()
    }

    fn metric(&self, prefix: &str, shape: Shape, points: Vec<Vec<u8>>, period: Period) -> Metric {
        let own =
            self.name.trim_start_matches('@').replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "_");
        let suffix = match shape {
            Shape::Main => "",
            Shape::Estimate => ".estimate",
            Shape::Estimated => ".estimated",
            Shape::Squares => ".squares",
        };
        let name = format!("{prefix}.{}{suffix}", if own.is_empty() { "anonymous" } else { &own });
        let temporality = if period.is_delta { proto::DELTA } else { proto::CUMULATIVE };
        let (mut metric, points) =
            (Metric { name, ..Metric::default() }, Points { points, temporality, is_monotonic: false });
        match (shape, self.kind) {
            _ if self.is_histogram(shape) => metric.histogram = Some(points),
            (Shape::Main | Shape::Estimated, TableKind::Percentiles) => {
                metric.exponential_histogram = Some(points)
            }
            (Shape::Main, TableKind::Min | TableKind::Max) => {
                metric.gauge = Some(Points { temporality: 0, ..points })
            }
            (Shape::Main | Shape::Estimated, TableKind::Sum) => metric.sum = Some(points),
            _ => metric.sum = Some(Points { is_monotonic: true, ..points }),
        }
        metric
    }
}

impl Reading {
    /// A reading of deltas takes the rows away.
    pub fn take(results: &Results, secrets: Option<&Names>, period: Period) -> Self {
        let (mut tables, mut taken, mut left) = (Vec::<Table>::new(), 0, 0);
        results.read(|info, row| {
            let Some(kind) = info.kind() else { return RowFate::Stays };
            if tables.last().is_none_or(|table| table.name != info.name()) {
                tables.push(Table::new(info, kind));
            }
            tables.last_mut().into_iter().for_each(|table| table.add(info, row, secrets));
            let (sum, fate) = if period.of(kind).is_delta {
                (&mut taken, RowFate::Removed)
            } else {
                (&mut left, RowFate::Stays)
            };
            *sum = u64::saturating_add(*sum, row.count.max(0) as u64);
            fate
        });
        tables.iter_mut().for_each(Table::close);
        let shapes = |(index, table): (usize, &Table)| table.shapes().map(move |shape| (index, shape));
        let metrics = tables.iter().enumerate().flat_map(shapes).collect::<Vec<_>>().into_iter();
        Self { tables, metrics, done: 0, period, taken, left }
    }

    /// The next metric and how many points it has. One that is too large for a request comes in parts.
    pub fn next(&mut self, prefix: &str) -> Option<(Metric, u64)> {
        let &(table, shape) = self.metrics.as_slice().first()?;
        let (table, mut points, mut bytes) = (&self.tables[table], Vec::new(), 0);
        while let Some(total) = table.totals.get(self.done).filter(|_| bytes < FULL) {
            let point = table.point(shape, total, self.period.of(table.kind));
            (bytes, self.done) = (bytes + point.len(), self.done + 1);
            points.push(point);
        }
        if self.done == table.totals.len() {
            self.done = 0;
            self.metrics.next();
        }
        let count = points.len() as u64;
        Some((table.metric(prefix, shape, points, self.period.of(table.kind)), count))
    }
}
