//! Adds an event to a row of a table.

use super::context::EventContext;
use super::handles::words;
use super::keys;
use crate::event::source::Source;
use crate::model::cell::Cell;
use crate::model::cell::Number;
use crate::model::hash::scatter;
use crate::model::summary::Loss;
use crate::model::table::TableKind;
use std::ptr;
use tracetap_abi::Value;

/// The keeper is woken each time that a thread has made this many new rows.
const ROWS_A_WAKING: usize = 2048;
const CACHED_ROWS: usize = 32;
const CACHED_KEYS: usize = 2;

/// The ways to the rows that were last added to, which are most often the next ones too: a task fires
/// many events before it yields. They skip every table and hash between the event and its cell.
pub struct RowCache([CachedRow; CACHED_ROWS]);

#[derive(Clone, Copy)]
#[repr(align(64))]
struct CachedRow {
    /// The stage, the table and the number of keys; 0 if it leads nowhere.
    tag: u64,
    keys: [[u64; 2]; CACHED_KEYS],
    /// Valid until a row is added to the half, or it is drained.
    cell: *mut Cell,
    kind: TableKind,
    bucket: i64,
}

impl RowCache {
    pub const NONE: Self = Self(
        [CachedRow {
            tag: 0,
            keys: [[0; 2]; CACHED_KEYS],
            cell: ptr::null_mut(),
            kind: TableKind::Count,
            bucket: 0,
        }; CACHED_ROWS],
    );

    /// A row's place, and its tag.
    #[inline(always)]
    fn of(&mut self, stage: u8, table: u32, keys: &[Value]) -> (&mut CachedRow, u64) {
        let tag = u64::from(table) << 16 | u64::from(stage) << 8 | (keys.len() as u64 + 1);
        let mixed = scatter(keys.iter().fold(tag, |mixed, key| mixed ^ key.raw().bits));
        (&mut self.0[(mixed >> (64 - CACHED_ROWS.ilog2())) as usize], tag)
    }

    /// The keys are compared as they are, since only those that have an identity are ever kept.
    #[inline(always)]
    fn find(&mut self, stage: u8, table: u32, keys: &[Value]) -> Option<&CachedRow> {
        let (cached, tag) = self.of(stage, table, keys);
        // Word by word, as the backend has just stored them: a wider load would have to wait.
        let differ = |so_far, (key, known): (&Value, &[u64; 2])| {
            so_far | (words(*key)[0] ^ known[0]) | (words(*key)[1] ^ known[1])
        };
        (keys.iter().zip(&cached.keys).fold(tag ^ cached.tag, differ) == 0).then_some(cached)
    }
}

impl<S: Source> EventContext<'_, S> {
    #[inline(always)]
    pub fn aggregate(&mut self, table: u32, keys: &[Value], value: Number, times: i64) -> u64 {
        let (stage, row_cache) = (self.stage, &mut self.half().row_cache);
        // Each number of keys gets code with no loop.
        let cached = match keys.len() {
            1 => row_cache.find(stage, table, &keys[..1]),
            2 => row_cache.find(stage, table, &keys[..2]),
            0 => row_cache.find(stage, table, &[]),
            _ => None,
        };
        let is_its_bucket =
            |row: &&CachedRow| !row.kind.has_buckets() || row.kind.bucket(value) == row.bucket;
        let Some(&CachedRow { cell, kind, .. }) = cached.filter(is_its_bucket) else {
            return self.aggregate_by_search(table, keys, value, times);
        };
        // SAFETY: the cell is in this half, and the cached row would be gone if it had moved.
        unsafe { &mut *cell }.add(kind, value, times, &self.raw);
        1
    }

    #[inline(never)]
    fn aggregate_by_search(&mut self, number: u32, keys: &[Value], value: Number, times: i64) -> u64 {
        let (tracer, stage) = (self.tracer(), self.stage);
        let own = &tracer.stages[usize::from(stage)].tables;
        let index = own.start + number as usize;
        let Some(table) =
            tracer.tables[..own.end].get(index).filter(|table| table.info.keys.len() == keys.len())
        else {
            tracer.fail(stage.into(), "it aggregated into a table, or with keys, that it had not declared");
            return 0;
        };
        let bucket = table.info.kind.bucket(value);
        let Some((cell, answer)) = self.find_cell(index, keys, bucket, times) else {
            tracer.wake_keeper();
            let events = self.raw.times;
            self.tally().lose(Loss::Table, events);
            return 0;
        };
        // SAFETY: the cell is in this half, where it has just been found.
        unsafe { &mut *cell }.add(table.info.kind, value, times, &self.raw);
        if table.running.is_none()
            && keys.len() <= CACHED_KEYS
            && keys.iter().all(|key| key.identity().is_some())
        {
            let (cached, tag) = self.half().row_cache.of(stage, number, keys);
            (cached.tag, cached.cell, cached.kind, cached.bucket) = (tag, cell, table.info.kind, bucket);
            cached.keys.iter_mut().zip(keys).for_each(|(known, key)| *known = words(*key));
        }
        answer
    }

    /// The row's cell, made if need be; and what `aggregate` is to answer. `None` if there is no room.
    #[inline]
    fn find_cell(
        &mut self,
        index: usize,
        keys: &[Value],
        bucket: i64,
        times: i64,
    ) -> Option<(*mut Cell, u64)> {
        let (tracer, source) = (self.tracer(), self.source);
        let (table, (half, scratch)) = (&tracer.tables[index], self.buffers());
        keys::spell(source, keys, table.running.is_some(), &mut scratch.text, &mut scratch.key);
        let answer =
            table.running.as_ref().map_or(Some(1), |counts| counts.add(&scratch.key, times as u64))?;
        let rows = &mut half.tables[index];
        let hash = keys::hash(tracer.seed.wrapping_add(bucket as u64), &scratch.key);
        if let Some(cell) = rows.find(hash, &scratch.key, bucket) {
            return Some((cell, answer));
        }
        if rows.len() % ROWS_A_WAKING == ROWS_A_WAKING - 1 {
            tracer.wake_keeper();
        }
        half.row_cache = RowCache::NONE;
        keys::label(source, keys, &mut scratch.text, &mut scratch.bytes);
        let cell =
            ptr::from_mut(rows.insert(&tracer.table_budget, hash, &scratch.key, bucket, &scratch.bytes)?);
        keys.iter().for_each(|key| self.note_task(*key));
        Some((cell, answer))
    }
}
