//! Results as tables, for a terminal.

use std::io;
use std::io::Write;
use tracetap_core::Datum;
use tracetap_core::Measure;
use tracetap_core::Row;
use tracetap_core::model::probe::Listing;
use tracetap_core::model::row::aside;
use tracetap_core::model::text::printable;
use unicode_width::UnicodeWidthStr;

const BAR: i64 = 40;
/// One long key does not push every row's numbers off the screen.
const MAX_WIDTH: usize = 100;

/// Writes lines in columns: the first `texts` to the left, the others to the right.
pub fn columns(out: &mut impl Write, indent: &str, texts: usize, lines: &[Vec<String>]) -> io::Result<()> {
    let lines = &unfold(lines);
    let widest =
        |column: usize| lines.iter().map(|line| line[column].width()).max().unwrap_or(0).min(MAX_WIDTH);
    let widths: Vec<_> = (0..lines.first().map_or(0, Vec::len)).map(widest).collect();
    for line in lines {
        let pad = |(column, (cell, width)): (usize, (&String, &usize))| {
            let gap = " ".repeat(width.saturating_sub(cell.width()));
            if column < texts { format!("{cell}{gap}") } else { format!("{gap}{cell}") }
        };
        let cells: Vec<_> = line.iter().zip(&widths).enumerate().map(pad).collect();
        writeln!(out, "{}", format!("{indent}{}", cells.join("  ")).trim_end())?;
    }
    Ok(())
}

/// Gives each line of a cell, as a stack has several, a line of its own. A blank one follows such a row.
fn unfold(rows: &[Vec<String>]) -> Vec<Vec<String>> {
    let mut lines = Vec::new();
    for row in rows {
        let height = row.iter().map(|cell| cell.lines().count()).max().unwrap_or(0);
        let line = |index| row.iter().map(|cell| cell.lines().nth(index).unwrap_or("").into()).collect();
        lines.extend((0..if height > 1 { height + 1 } else { 1 }).map(line));
    }
    lines
}

pub fn rows(out: &mut impl Write, rows: &[Row]) -> io::Result<()> {
    let names =
        |row: &Row| row.key.iter().map(|(name, _)| printable(name, &[]).into()).collect::<Vec<String>>();
    for table in rows.chunk_by(|a, b| a.table == b.table && names(a) == names(b)) {
        let (first, estimates) = (&table[0], table.iter().any(|row| row.estimate.is_some()));
        let name = printable(&first.table, &[]);
        let mut heading = names(first);
        heading.push(if first.measure == Measure::Count { name.to_string() } else { "count".into() });
        heading.extend(estimates.then(|| "estimate".into()));
        heading.extend(first.measure.number().map(|(kind, _)| format!("{kind}({name})")));
        heading.extend(
            first
                .measure
                .percentiles()
                .unwrap_or_default()
                .iter()
                .map(|(which, _)| format!("{which}({name})")),
        );
        let is_estimated =
            table.iter().any(|row| row.estimated.as_ref().is_some_and(|its| its.number().is_some()));
        heading.extend(is_estimated.then(|| "estimate".into()));
        let line = |row: &Row| {
            let numbers = [
                Some(row.count.to_string()),
                estimates.then(|| row.estimate.unwrap_or(row.count as u64).to_string()),
                number(&row.measure),
                number(row.estimated.as_ref().unwrap_or(&row.measure)).filter(|_| is_estimated),
            ];
            row.key
                .iter()
                .map(|(name, value)| match value {
                    Datum::Text(stack) if name == "stack" => printable(stack, &['\n']).into(),
                    _ => format!("{value}{}", aside(&row.names, name)),
                })
                .chain(numbers.into_iter().flatten())
                .chain(row.measure.percentiles().unwrap_or_default().iter().map(|(_, value)| rounded(value)))
                .collect::<Vec<_>>()
        };
        if matches!(first.measure, Measure::Histogram(_)) {
            for row in table {
                columns(out, "  ", first.key.len(), &[heading.clone(), line(row)])?;
                histogram(out, &name, row)?;
            }
        } else {
            columns(
                out,
                "  ",
                first.key.len(),
                &[heading].into_iter().chain(table.iter().map(line)).collect::<Vec<_>>(),
            )?;
        }
    }
    Ok(())
}

/// A percentile has no more digits that are right.
fn rounded(value: &Datum) -> String {
    match value {
        Datum::Float(float) => Datum::Float(format!("{float:.3e}").parse().unwrap_or(*float)).to_string(),
        _ => value.to_string(),
    }
}

fn number(measure: &Measure) -> Option<String> {
    match measure {
        Measure::Mean(mean) => Some(format!("{mean:.2}")),
        _ => measure.number().map(|(_, number)| number.to_string()),
    }
}

fn histogram(out: &mut impl Write, name: &str, row: &Row) -> io::Result<()> {
    let shown = row.estimated.as_ref().unwrap_or(&row.measure);
    let (Some(buckets), Some(seen)) = (shown.buckets(), row.measure.buckets()) else { return Ok(()) };
    let total = row.estimate.map_or(row.count, |estimate| estimate as i64);
    writeln!(out, "{name:>16}")?;
    for ((value, estimate), (_, count)) in buckets.iter().zip(seen) {
        let length =
            (i128::from(*estimate) * i128::from(BAR) / i128::from(total.max(1))).clamp(0, BAR.into());
        let estimate = if row.estimated.is_some() { format!(", estimate {estimate}") } else { String::new() };
        writeln!(out, "{value:>16} |{:<1$} {count}{estimate}", "@".repeat(length as usize), BAR as usize)?;
    }
    Ok(())
}

pub fn probes(out: &mut impl Write, listings: &[Listing]) -> io::Result<()> {
    let line = |listing: &Listing| {
        let arguments: Vec<_> = listing.arguments.iter().map(|(name, _)| name.as_str()).collect();
        let note = listing.note.as_ref().map_or(String::new(), |note| format!("  ({note})"));
        vec![listing.probe.clone(), listing.fidelity.clone(), arguments.join(", ") + &note]
    };
    let heading = ["PROBE", "FIDELITY", "ARGUMENTS"].map(String::from).into();
    columns(out, "", 3, &[heading].into_iter().chain(listings.iter().map(line)).collect::<Vec<_>>())
}
