//! Rows merged across threads, readings and targets, within a limit of memory.

use super::cell::Cell;
use super::row::Datum;
use super::row::Row;
use super::table::TableInfo;
use super::table::TableKind;

use serde::Deserialize;
use serde::Serialize;
use serde_bytes::ByteBuf;
use std::collections::hash_map::Entry;

type Map<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;

/// What a row takes beside its label, the map's slack and the allocator's included.
const ROW_BYTES: usize = 200;

/// Where the text of a key is cut.
pub const MAX_KEY_LENGTH: usize = 1024;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Totals {
    /// By table, label and bucket.
    cells: Map<(u32, ByteBuf, i64), Cell>,
    #[serde(skip)]
    bytes: usize,
}

impl Totals {
    pub fn is_empty(&self) -> bool {
        self.cells.is_empty()
    }

    /// Adds to a row. Returns how many events were lost because it is new and there is no room.
    pub fn add(&mut self, place: (u32, ByteBuf, i64), kind: TableKind, cell: &Cell, limit: usize) -> u64 {
        let bytes = ROW_BYTES + place.1.len();
        if self.bytes + bytes > limit {
            return self
                .cells
                .get_mut(&place)
                .map(|total| total.merge(kind, cell))
                .map_or(cell.events, |()| 0);
        }
        let entry = self.cells.entry(place);
        self.bytes += if matches!(entry, Entry::Vacant(_)) { bytes } else { 0 };
        entry.or_default().merge(kind, cell);
        0
    }

    /// Adds every row of another, and returns how many events were lost.
    pub fn absorb(&mut self, other: Self, tables: &[TableInfo], limit: usize) -> u64 {
        let add = |(place, cell): ((u32, _, _), Cell)| match tables.get(place.0 as usize) {
            Some(table) => self.add(place, table.kind, &cell, limit),
            None => cell.events,
        };
        other.cells.into_iter().map(add).sum()
    }

    /// Visits the key, bucket and cell of each of a table's rows; one that is not kept goes.
    pub fn retain(&mut self, table: u32, mut keep: impl FnMut(&[Datum], i64, &mut Cell) -> bool) {
        self.cells.retain(|(its_table, label, bucket), cell| {
            let kept = *its_table != table || keep(&decode(label), *bucket, cell);
            self.bytes -= if kept { 0 } else { ROW_BYTES + label.len() };
            kept
        });
    }

    pub fn rows(&self, tables: &[TableInfo], wanted: impl Fn(&TableInfo) -> bool) -> Vec<Row> {
        let mut grouped = vec![Map::<&[u8], Vec<_>>::default(); tables.len()];
        for ((table, label, bucket), cell) in &self.cells {
            grouped[*table as usize].entry(label).or_default().push((*bucket, cell));
        }
        let sorted = |(table, keys): (&TableInfo, Map<_, _>)| {
            let row =
                |(label, cells): (&[u8], Vec<_>)| (Row::new(table, decode(label), cells.clone()), cells);
            let mut rows: Vec<_> = keys.into_iter().map(row).collect();
            rows.sort_by(|(one, _), (other, _)| one.order(other));
            let least: Vec<_> =
                rows.drain(..table.top.map_or(0, |top| rows.len().saturating_sub(top as usize))).collect();
            row_for_others(table, &least)
                .into_iter()
                .chain(rows.into_iter().map(|(row, _)| row))
                .collect::<Vec<_>>()
        };
        tables.iter().zip(grouped).filter(|(table, _)| wanted(table)).flat_map(sorted).collect()
    }
}

fn decode(label: &[u8]) -> Vec<Datum> {
    rmp_serde::from_slice(label).unwrap_or_default()
}

/// One row for all of these, if there are any.
fn row_for_others(table: &TableInfo, rows: &[(Row, Vec<(i64, &Cell)>)]) -> Option<Row> {
    let mut merged = std::collections::BTreeMap::<i64, Cell>::new();
    rows.iter()
        .flat_map(|(_, cells)| cells)
        .for_each(|(bucket, cell)| merged.entry(*bucket).or_default().merge(table.kind, cell));
    let (count, mut key) = (rows.len() as u64, vec![Datum::Null; table.keys.len()]);
    *key.first_mut().filter(|_| count > 0)? =
        Datum::Text(format!("({})", super::text::counted(count, "other")));
    Some(Row {
        others: Some(count),
        ..Row::new(table, key, merged.iter().map(|(bucket, cell)| (*bucket, cell)).collect())
    })
}
