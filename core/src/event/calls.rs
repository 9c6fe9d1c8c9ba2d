//! A tracer's record of each task's open calls: it gives `depth`, pairs a return with its entry,
//! and holds the words that backends remember in between.
//!
//! Calls are known by the host's *level*, so the record mends itself when the host's stack has
//! lost frames with no event, as in hibernation.

use super::context::EventContext;
use crate::event::source::Source;
use crate::model::summary::Loss;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_abi::raw::TT_READS_CALLS;

/// In place of a stage: the note is the call itself. Its word has the depth, and above that its entry's probe.
const CALL: u8 = u8::MAX;
/// Likewise: its word is the time at which the call began.
const ENTRY_TIME: u8 = CALL - 1;
/// Likewise: its word is the time of the calls within it that have ended.
const INNER_TIME: u8 = CALL - 2;

/// An open call, or above it a word that some stage has remembered for it.
#[derive(Clone, Copy)]
pub struct CallRecord {
    level: u32,
    stage: u8,
    word: u64,
}

/// The call that an event opens or closes.
#[derive(Clone, Copy)]
pub enum Call {
    Tracked {
        level: u32,
        depth: u64,
    },
    /// Its end will not be seen, so neither is its depth known.
    GivenUp,
}

/// What the start of a pipeline knows of an event's call. It has no padding, so it can be kept as words.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct CallFacts {
    /// 0 if it is not known. With `level`, it tells the call from any other of its task.
    entry_time: u64,
    inner_time: u64,
    /// 0 if it is not known.
    depth: u64,
    level: u32,
    flags: u32,
}

const IS_TRACKED: u32 = 1;
const IS_PAIRED: u32 = 2;
const IS_RECURSIVE: u32 = 4;

impl CallFacts {
    pub fn is_paired(self) -> bool {
        self.flags & IS_PAIRED != 0
    }

    fn is_in(self, notes: &[CallRecord]) -> bool {
        let mut its = notes.iter().rev().take_while(|note| note.level >= self.level);
        its.any(|note| (note.level, note.stage, note.word) == (self.level, ENTRY_TIME, self.entry_time))
    }

    /// Ends the call in a segment's record, if it is open there.
    pub fn end_in(self, notes: &mut Vec<CallRecord>) {
        if self.flags & IS_TRACKED != 0 && self.is_in(notes) {
            drop_from(notes, self.level);
        }
    }
}

fn drop_from(notes: &mut Vec<CallRecord>, level: u32) {
    while notes.pop_if(|note| note.level >= level).is_some() {}
}

fn depth(notes: &[CallRecord]) -> u64 {
    notes.iter().rfind(|note| note.stage == CALL).map_or(0, |note| (note.word as u32).into())
}

impl<S: Source> EventContext<'_, S> {
    fn push_record(&mut self, note: CallRecord) -> bool {
        let tasks = self.tracer().tasks_of(self.segment);
        let fits = self.task.as_mut().is_some_and(|task| tasks.push(task, note));
        self.tally().lose(Loss::TaskState, u64::from(!fits));
        fits
    }

    pub fn open_call(&mut self, keeps_time: bool) {
        (self.needs_reset, self.call) = (true, Some(Call::GivenUp));
        self.source.want_end();
        let Some(level) = self.source.level() else { return };
        let Some(notes) = self.hold_task(true).map(|task| task.notes()) else { return };
        drop_from(notes, level);
        let depth = depth(notes) + 1;
        let call = CallRecord { level, stage: CALL, word: depth | u64::from(self.probe.id().0) << 32 };
        if self.push_record(call) {
            if keeps_time {
                let word = self.time();
                self.push_record(CallRecord { level, stage: ENTRY_TIME, word });
            }
            (self.raw.paired, self.call) = (true, Some(Call::Tracked { level, depth }));
        }
    }

    /// Finds the call that has just been opened, if there was room for it. The event is offered either way.
    pub fn rejoin_call(&mut self) -> bool {
        if !self.find_call(true) {
            (self.needs_reset, self.raw.paired, self.call) = (true, false, Some(Call::GivenUp));
        }
        true
    }

    /// `reads` is what the next segment will.
    #[inline]
    pub fn call_facts(&mut self, reads: u32) -> CallFacts {
        if let Some(facts) = self.facts {
            return facts;
        }
        let depth = self.probe.shape.depth_argument.and_then(|_| self.depth()).unwrap_or(0);
        let Some(Call::Tracked { level, .. }) = self.call else {
            return CallFacts { depth, ..CallFacts::default() };
        };
        let is_recursive = reads & TT_READS_CALLS != 0 && self.is_recursive();
        let flags =
            IS_TRACKED | (IS_PAIRED * u32::from(self.raw.paired)) | (IS_RECURSIVE * u32::from(is_recursive));
        CallFacts { entry_time: self.entry_time(), inner_time: self.inner_time(), depth, level, flags }
    }

    /// After a relay: opens the event's call in this segment's record, or finds it there. False if the event has none.
    pub fn join_call(
        &mut self,
        facts @ CallFacts { level, depth, entry_time, flags, .. }: CallFacts,
    ) -> bool {
        if flags & IS_TRACKED == 0 {
            return false;
        }
        let is_entry = !self.probe.shape.ends_a_call();
        let is_open = self.hold_task(is_entry).is_some_and(|task| {
            let is_open = facts.is_in(task.notes());
            drop_from(task.notes(), level + u32::from(is_open));
            is_open
        });
        let opening = CallRecord { level, stage: ENTRY_TIME, word: entry_time };
        let is_tracked = !is_entry || is_open || self.task.is_some() && self.push_record(opening);
        (self.call, self.raw.paired) =
            (is_tracked.then_some(Call::Tracked { level, depth }), self.raw.paired && is_tracked);
        is_tracked
    }

    /// The call is not the tracer's, so nothing that is noted at its level may be taken for it.
    pub fn ignore_call(&mut self) {
        if let Some((level, task)) = self.source.level().zip(self.hold_task(false)) {
            drop_from(task.notes(), level);
        }
    }

    /// Finds the call that this event ends. False if the tracer did not see it begin.
    pub fn find_call(&mut self, paired: bool) -> bool {
        let Some(level) = self.source.level() else { return false };
        let Some(notes) = self.hold_task(false).map(|task| task.notes()) else { return false };
        drop_from(notes, level + 1);
        let found = notes.last().is_some_and(|note| note.level == level);
        self.call = found.then(|| Call::Tracked { level, depth: depth(notes) });
        self.raw.paired = paired;
        found
    }

    pub fn close_call(&mut self) {
        let began = self.word_of(ENTRY_TIME);
        let (Some(Call::Tracked { level, .. }), Some(task)) = (self.call, &mut self.task) else { return };
        drop_from(task.notes(), level);
        if let Some(outer) =
            task.notes().last().map(|note| note.level).filter(|_| began != 0 && self.segment == 0)
        {
            self.add_inner_time(outer, began);
        }
    }

    fn add_inner_time(&mut self, level: u32, began: u64) {
        let word = self.time().saturating_sub(began);
        match self.task.as_mut().and_then(|task| task.notes().last_mut()) {
            Some(note) if note.stage == INNER_TIME => note.word += word,
            _ => _ = self.push_record(CallRecord { level, stage: INNER_TIME, word }),
        }
    }

    pub fn inner_time(&mut self) -> u64 {
        self.facts.map_or_else(|| self.word_of(INNER_TIME), |facts| facts.inner_time)
    }

    /// The tracer's calls that are open in the task, the event's own included.
    #[inline]
    pub fn depth(&mut self) -> Option<u64> {
        if let Some(facts) = self.facts {
            return Some(facts.depth).filter(|depth| *depth > 0);
        }
        match self.call {
            Some(Call::Tracked { depth, .. }) => Some(depth),
            Some(Call::GivenUp) => None,
            None if !self.tracer().tracks_calls.load(Relaxed) => None,
            None => Some(1 + self.hold_task(false).map_or(0, |task| depth(task.notes()))),
        }
    }

    pub fn remember(&mut self, word: u64) -> bool {
        let Some(Call::Tracked { level, .. }) = self.call else { return false };
        self.push_record(CallRecord { level, stage: self.stage, word })
    }

    pub fn recall_around(&mut self, outermost: bool) -> u64 {
        let own = if let Some(Call::Tracked { level, .. }) = self.call { level } else { u32::MAX };
        let (stage, true) = (self.stage, self.tracer().tracks_calls.load(Relaxed)) else { return 0 };
        let Some(task) = self.hold_task(false) else { return 0 };
        let mut around = task.notes().iter().filter(|note| note.stage == stage && note.level < own);
        if outermost { around.next() } else { around.next_back() }.map_or(0, |note| note.word)
    }

    pub fn recall(&mut self) -> u64 {
        self.word_of(self.stage)
    }

    pub fn entry_time(&mut self) -> u64 {
        self.facts.map_or_else(|| self.word_of(ENTRY_TIME), |facts| facts.entry_time)
    }

    fn word_of(&mut self, stage: u8) -> u64 {
        let (Some(Call::Tracked { level, .. }), Some(task)) = (self.call, &mut self.task) else { return 0 };
        let mut its = task.notes().iter().rev().take_while(|note| note.level == level);
        its.find(|note| note.stage == stage).map_or(0, |note| note.word)
    }

    pub fn is_recursive(&mut self) -> bool {
        if let Some(facts) = self.facts {
            return facts.flags & IS_RECURSIVE != 0;
        }
        let (Some(Call::Tracked { .. }), Some(task)) = (self.call, &mut self.task) else { return false };
        let mut probes =
            task.notes().iter().rev().filter(|note| note.stage == CALL).map(|note| note.word >> 32);
        probes.next().is_some_and(|own| probes.any(|around| around == own))
    }
}
