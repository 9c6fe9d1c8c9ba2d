//! Draws a distribution.

use super::aggregation::{Entry, Table};
use super::{Item, layout};
use crate::types::Type;
use std::collections::BTreeMap;
use std::fmt::Write;

const WIDTH: usize = 40;

/// A percentile is good to three digits.
fn shown(value: &Item) -> String {
    match *value {
        Item::Float(float) if (0.001..1e12).contains(&float.abs()) => {
            format!("{float:.*}", (3.0 - float.abs().log10().floor()).max(0.0) as usize)
        }
        Item::Float(float) => format!("{float:.3e}"),
        _ => layout::bare_number(value, Type::Number),
    }
}

/// Draws the entry if its aggregation is a histogram or percentiles, and says whether it is.
pub(super) fn draw(table: &Table, entry: &Entry, out: &mut String) -> bool {
    if let Some(all) = table.percentiles(entry) {
        let count =
            ("count", Item::Number(if entry.is_sampled { entry.estimated_count() } else { entry.count }));
        let (names, values): (Vec<_>, Vec<_>) = [count]
            .into_iter()
            .chain(all)
            .map(|(name, value)| (format!("{name:>12}"), format!("{:>12}", shown(&value))))
            .unzip();
        let _ = writeln!(out, "\n{}\n{}", names.join(" "), values.join(" "));
        return true;
    }
    let Some(buckets) = &table.about.buckets else { return false };
    let counts: BTreeMap<_, _> = entry.estimated_buckets().collect();
    // One empty bucket is shown on each side.
    let rows = match (counts.first_key_value(), counts.last_key_value()) {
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
    for bucket in rows {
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
