//! Prints aggregations: joined by their keys, sorted, and with or without a format.

use super::aggregation::{Entry, Table};
use super::{Console, Item, State, histogram, json, layout, printf};
use crate::options::Options;
use crate::program::format::{Amount, Conversion};
use crate::program::format::{Format, Piece};
use crate::types::Type;
use std::collections::HashMap;
use std::fmt::Write;

/// A key, with its entry and that entry's rank in each aggregation.
struct Line {
    key: Vec<Item>,
    entries: Vec<Entry>,
    ranks: Vec<Item>,
}

/// The items from `first` on, and then those before it.
fn rotated<T>(items: &[T], first: usize) -> impl Iterator<Item = &T> {
    let (before, after) = items.split_at(if first < items.len() { first } else { 0 });
    after.iter().chain(before)
}

fn sorted_lines(options: &Options, tables: &[&Table], console: &mut dyn Console) -> Vec<Line> {
    let mut joined = HashMap::<_, Vec<Entry>>::new();
    for (place, table) in tables.iter().enumerate() {
        for (key, entry) in table.entries(console) {
            joined.entry(key).or_insert_with(|| tables.iter().map(|_| Entry::default()).collect())[place] =
                entry;
        }
    }
    let line = |(key, entries): (_, Vec<Entry>)| {
        let ranks = tables.iter().zip(&entries).map(|(table, entry)| table.rank(entry)).collect();
        Line { key, entries, ranks }
    };
    let mut lines: Vec<_> = joined.into_iter().map(line).collect();
    lines.sort_unstable_by(|one, other| {
        let by_key =
            || rotated(&one.key, options.aggsortkeypos).cmp(rotated(&other.key, options.aggsortkeypos));
        let by_rank =
            || rotated(&one.ranks, options.aggsortpos).cmp(rotated(&other.ranks, options.aggsortpos));
        if options.aggsortkey { by_key() } else { by_rank().then_with(by_key) }
    });
    if options.aggsortrev {
        lines.reverse();
    }
    lines
}

impl State {
    /// Says whether there was anything to print.
    pub(super) fn printa(
        &self,
        console: &mut dyn Console,
        format: Option<&Format>,
        places: &[usize],
        out: &mut String,
    ) -> bool {
        let tables: Vec<_> = places.iter().map(|place| &self.tables[*place]).collect();
        let lines = sorted_lines(&self.options, &tables, console);
        for line in &lines {
            let keys = line.key.iter().zip(tables[0].about.key_types.iter().copied());
            let values = tables.iter().copied().zip(&line.entries);
            match format {
                _ if console.wants_json() => {
                    values
                        .for_each(|(table, entry)| console.write_json(&json::entry(table, &line.key, entry)));
                }
                Some(format) => formatted(console, format, keys, values, out),
                None => {
                    keys.for_each(|(item, ty)| {
                        layout::column(
                            &self.options,
                            &printf::spelt(console, ty != Type::String, item),
                            ty,
                            50,
                            out,
                        )
                    });
                    for (table, entry) in values {
                        if !histogram::draw(table, entry, out) {
                            let _ = write!(
                                out,
                                " {:>16}",
                                layout::bare_number(
                                    &table.result(entry, entry.is_sampled, false),
                                    Type::Number
                                )
                            );
                        }
                    }
                    out.push('\n');
                }
            }
        }
        !lines.is_empty()
    }
}

fn formatted<'a>(
    console: &mut dyn Console,
    format: &Format,
    mut keys: impl Iterator<Item = (&'a Item, Type)>,
    mut values: impl Iterator<Item = (&'a Table, &'a Entry)>,
    out: &mut String,
) {
    let mut value = None;
    for piece in &format.0 {
        let conversion = match piece {
            Piece::Text(text) => {
                out.push_str(text);
                continue;
            }
            Piece::Conversion(conversion) => {
                printf::with_stars(conversion, &mut keys.by_ref().map(|(item, _)| item))
            }
        };
        match conversion {
            Some(conversion) if conversion.aggregated => {
                // Conversions past the last aggregation show it again.
                value = values.next().or(value);
                if let Some(one) = value.and_then(|(table, entry)| percentile(&conversion, table, entry)) {
                    printf::convert(&Conversion { precision: None, ..conversion }, &one, Type::Number, out);
                } else if let Some((table, entry)) = value
                    && !histogram::draw(table, entry, out)
                {
                    let result = table.result(entry, entry.is_sampled, conversion.is_float());
                    printf::convert(&conversion, &result, Type::Number, out);
                }
            }
            Some(conversion) => keys.next().into_iter().for_each(|(item, ty)| {
                printf::convert(
                    &conversion,
                    &printf::spelt(console, printf::is_symbolic(&conversion), item),
                    ty,
                    out,
                )
            }),
            None => {}
        }
    }
}

/// Of percentiles, a precision chooses one: 50, 90, 99, 999, or 100 for the greatest value and 0 for the count.
fn percentile(conversion: &Conversion, table: &Table, entry: &Entry) -> Option<Item> {
    let (Some(Amount::Fixed(which)), Some(all)) = (conversion.precision, table.percentiles(entry)) else {
        return None;
    };
    match [50, 90, 99, 999, 100].iter().position(|its| *its == which) {
        Some(place) => Some(all[place].1.clone()),
        None => (which == 0).then(|| Item::Number(entry.estimated_count())),
    }
}
