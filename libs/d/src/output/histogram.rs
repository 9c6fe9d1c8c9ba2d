//! Draws a distribution.

use super::aggregation::{Entry, Table};
use std::collections::BTreeMap;
use std::fmt::Write;

const WIDTH: usize = 40;

/// Draws the entry if its aggregation is a histogram, and says whether it is.
pub(super) fn draw(table: &Table, entry: &Entry, out: &mut String) -> bool {
    let Some(buckets) = &table.about.buckets else { return false };
    let counts: BTreeMap<_, _> = entry.estimated_buckets().collect();
    // One empty bucket is shown on each side.
    let shown = match (counts.first_key_value(), counts.last_key_value()) {
        (Some((first, _)), Some((last, _))) => first.saturating_sub(1)..=(last + 1).min(buckets.count() - 1),
        _ => buckets.shown_when_empty(),
    };
    let total: u128 = counts.values().map(|count| count.unsigned_abs()).sum();
    let has = |sign| counts.values().any(|count| count.signum() == sign);
    // Negative counts grow to the left of the axis.
    let left = if has(-1) { if has(1) { WIDTH / 2 } else { WIDTH } } else { 0 };
    let (right, scale) = (WIDTH - left, if left == WIDTH / 2 { left } else { WIDTH });

    let _ =
        writeln!(out, "\n{:>16} {:>41} {:9}", "value", "------------- Distribution -------------", "count");
    for bucket in shown {
        let count = counts.get(&bucket).copied().unwrap_or(0);
        let length = (2 * count.unsigned_abs() * scale as u128 + total) / (2 * total).max(1);
        let bar = "@".repeat(length as usize);
        let (before, after) = if count < 0 { (&*bar, "") } else { ("", &*bar) };
        let _ = writeln!(
            out,
            "{:>16} {before:>left$}|{after:right$} {:<9}",
            buckets.label(bucket),
            count / table.divisor
        );
    }
    true
}
