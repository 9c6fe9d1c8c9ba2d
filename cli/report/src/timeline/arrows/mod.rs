//! Pairs each send with its arrival, or else with nothing.
//!
//! A message has no identity in the VM. What is known is its contents, its way, and that one task's
//! messages to another keep their order. So the sends and arrivals of identical messages on one way are
//! gathered, and paired in order only if nothing suggests that one of them is missing.
//!
//! A message is *unsure*, and has no arrow, if:
//!
//! - A sampler or a script comes before `file`, or events were lost within a second of it.
//! - Several tasks of one node sent identical messages to another node.
//! - Identical messages were sent more or less often than they arrived, or ran through both the start and the end
//!   of the recording.
//! - It has no reference, went to a name on another node, and only some tasks were chosen.
//! - It seems to arrive over 10 ms before it is sent; or over a second, if it has a reference or a clock was
//!   corrected.
//! - 400,000 later sends and arrivals came within a second of it, or 100,000 are like it.

use super::Slice;
use super::clocks::Clocks;
use super::fingerprint::Fingerprint;
use anyhow::Result;
use foldhash::HashMap;
use std::ops::Range;

const SECOND: i64 = 1_000_000_000;
/// How far two nodes' clocks may disagree for messages that do not tell themselves apart.
const SLACK: i64 = SECOND / 100;
/// The same after a correction, which is only as good as the quickest messages that it went by.
const CORRECTED_SLACK: i64 = SECOND;
/// A loss is reported within this time, and no arrow is drawn within this time of it.
const LOSS_MARGIN: i64 = SECOND;
/// Past this many sends and arrivals, those that have waited longest are settled.
const MAX_HELD: usize = 400_000;
const SWEEP_EVERY: usize = 20_000;
const SPOILT_BITS: usize = 1 << 26;

/// What a recording covers, by its own clock.
#[derive(Clone, Default)]
pub struct Coverage {
    pub attached: i64,
    /// It was surely recording from the start of this to the end.
    pub live: Range<i64>,
    /// In order, and apart.
    pub losses: Vec<Lost>,
    /// It has only some of the events, as behind a sampler.
    pub is_sparse: bool,
    /// It has only some of the tasks.
    pub selects_tasks: bool,
}

/// An interval in which some events are missing.
#[derive(Clone)]
pub struct Lost {
    pub span: Range<i64>,
    /// How many of them are known to have been dropped.
    pub dropped: u64,
}

/// What identical messages share. A way is a hash of the sending task and its node, or of two nodes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct MessageKey {
    pub way: u64,
    pub is_local: bool,
    pub print: Fingerprint,
}

/// A receiver's text, hashed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Address {
    Pid(u64),
    /// A name or an alias, which stands for a process that is not known.
    Other(u64),
}

/// A send or an arrival.
pub struct End {
    pub slice: Slice<'static>,
    pub receiver: Address,
    /// The registered name to which it was sent.
    pub name: Option<Box<str>>,
    /// Its task was spawned during the recording.
    pub is_new: bool,
}

pub enum Outcome {
    Arrow(End, End),
    Alone(End),
}

/// In messages.
#[derive(Default, Debug, PartialEq)]
pub struct Tally {
    pub paired: u64,
    pub unsure: u64,
    /// Nothing like them is in the trace at the other end.
    pub one_ended: u64,
}

#[derive(Default)]
struct IdenticalMessages {
    sends: Vec<End>,
    arrivals: Vec<End>,
}

pub struct Arrows {
    pub clocks: Clocks,
    pub tally: Tally,
    waiting: HashMap<MessageKey, IdenticalMessages>,
    held: usize,
    sweep_at: usize,
    /// A bit for each key that was settled while some of its messages were under way, so that
    /// its later ones would be out of step. Likenesses that share a bit only lose their arrows.
    spoilt: Vec<u8>,
}

impl End {
    fn time(&self) -> i64 {
        self.slice.start as i64
    }
}

impl MessageKey {
    fn bit(self) -> (usize, u8) {
        let bit = (self.way ^ self.print.hash) as usize % SPOILT_BITS;
        (bit / 8, 1 << (bit % 8))
    }
}

impl IdenticalMessages {
    fn last(&self) -> i64 {
        [&self.sends, &self.arrivals].iter().filter_map(|ends| ends.last()).map(End::time).max().unwrap_or(0)
    }

    /// Splits them by receiver. Those whose receiver no send gives by pid stay together.
    fn by_receiver(self) -> Vec<Self> {
        let pid = |send: &End| Some(send.receiver).filter(|address| matches!(address, Address::Pid(_)));
        let mut pids: Vec<_> = self.sends.iter().filter_map(pid).collect();
        pids.sort();
        pids.dedup();
        let mut parts: Vec<_> = (0..=pids.len()).map(|_| Self::default()).collect();
        let place = |end: &End| pids.binary_search(&end.receiver).unwrap_or(pids.len());
        self.sends.into_iter().for_each(|send| parts[place(&send)].sends.push(send));
        self.arrivals.into_iter().for_each(|arrival| parts[place(&arrival)].arrivals.push(arrival));
        parts
    }
}

impl Coverage {
    pub fn lose(&mut self, mut lost: Lost) {
        while let Some(Lost { span, dropped }) = self.losses.pop_if(|last| last.span.end >= lost.span.start) {
            lost.span = span.start.min(lost.span.start)..span.end.max(lost.span.end);
            lost.dropped = lost.dropped.saturating_add(dropped);
        }
        self.losses.push(lost);
    }

    fn has_loss_near(&self, span: Range<i64>) -> bool {
        let next = self.losses.partition_point(|loss| loss.span.end.saturating_add(LOSS_MARGIN) < span.start);
        self.is_sparse || self.losses.get(next).is_some_and(|loss| loss.span.start - LOSS_MARGIN <= span.end)
    }
}

impl Default for Arrows {
    fn default() -> Self {
        let (clocks, tally, waiting) = Default::default();
        Self { clocks, tally, waiting, held: 0, sweep_at: SWEEP_EVERY, spoilt: vec![0; SPOILT_BITS / 8] }
    }
}

impl Arrows {
    pub fn add(&mut self, key: MessageKey, is_send: bool, end: End) {
        let identical = self.waiting.entry(key).or_default();
        let ends = if is_send { &mut identical.sends } else { &mut identical.arrivals };
        if ends.is_empty() {
            // Most messages are like no other.
            ends.reserve_exact(1);
        }
        ends.push(end);
        self.held += 1;
    }

    /// Settles what need not wait any longer, if it is time to look; or with no `now`, everything.
    pub fn settle(
        &mut self,
        now: Option<i64>,
        coverages: &[Coverage],
        give: &mut impl FnMut(Outcome) -> Result<()>,
    ) -> Result<()> {
        if now.is_some() && self.held < self.sweep_at {
            return Ok(());
        }
        let mut overdue = if now.is_some() { i64::MIN } else { i64::MAX };
        if now.is_some() && self.held >= MAX_HELD {
            let mut lasts: Vec<_> = self.waiting.values().map(IdenticalMessages::last).collect();
            overdue = *lasts.select_nth_unstable(self.waiting.len() / 3).1;
        }
        let known_until = now.map_or(i64::MAX, |now| now - LOSS_MARGIN);
        let is_due = |key: &MessageKey, identical: &mut IdenticalMessages| {
            let is_done = identical.sends.len() == identical.arrivals.len()
                && identical.last() < known_until - LOSS_MARGIN;
            let is_huge = identical.sends.len() + identical.arrivals.len() > MAX_HELD / 4;
            is_done && (key.is_local || key.print.has_reference) || identical.last() <= overdue || is_huge
        };
        let mut due: Vec<_> = self.waiting.extract_if(is_due).collect();
        due.sort_by_key(|(key, identical)| (identical.last(), key.way, key.print.hash));
        for (key, identical) in &due {
            self.read_clocks(*key, identical, known_until, coverages);
        }
        let shifts = self.clocks.shifts(coverages.len());
        for (key, identical) in due {
            let (byte, bit) = key.bit();
            let may_pair = self.spoilt[byte] & bit == 0 && identical.last() < known_until;
            self.held -= identical.sends.len() + identical.arrivals.len();
            for part in identical.by_receiver() {
                let certain_pairs =
                    if may_pair { certain_pairs(key, &part, coverages, &shifts) } else { None };
                if now.is_some() && part.sends.len() != part.arrivals.len() {
                    self.spoilt[byte] |= bit;
                }
                self.give(part, certain_pairs.unwrap_or(0), coverages, give)?;
            }
        }
        self.sweep_at =
            (self.held + SWEEP_EVERY.max(self.held / 2)).min(MAX_HELD.max(self.held + SWEEP_EVERY));
        Ok(())
    }

    /// A message that has a reference, and was sent once, is known without any clock.
    fn read_clocks(
        &mut self,
        key: MessageKey,
        identical: &IdenticalMessages,
        known_until: i64,
        coverages: &[Coverage],
    ) {
        let is_sound = |end: &End| {
            end.time() < known_until && !coverages[end.slice.group].has_loss_near(end.time()..end.time())
        };
        if let ([send], [arrival]) = (&identical.sends[..], &identical.arrivals[..])
            && key.print.has_reference
            && (matches!(send.receiver, Address::Other(_)) || send.receiver == arrival.receiver)
            && is_sound(send)
            && is_sound(arrival)
        {
            self.clocks.note([send.slice.group, arrival.slice.group], arrival.time() - send.time());
        }
    }

    fn give(
        &mut self,
        IdenticalMessages { sends, arrivals }: IdenticalMessages,
        certain_pairs: usize,
        coverages: &[Coverage],
        give: &mut impl FnMut(Outcome) -> Result<()>,
    ) -> Result<()> {
        let is_one_ended = sends.is_empty() || arrivals.is_empty();
        let has_sends = !sends.is_empty();
        let rest = if is_one_ended { &mut self.tally.one_ended } else { &mut self.tally.unsure };
        *rest += (sends.len().max(arrivals.len()) - certain_pairs) as u64;
        self.tally.paired += certain_pairs as u64;
        let (mut sends, mut arrivals) = (sends.into_iter(), arrivals.into_iter());
        for (send, arrival) in sends.by_ref().zip(arrivals.by_ref()).take(certain_pairs) {
            self.clocks.note([send.slice.group, arrival.slice.group], arrival.time() - send.time());
            give(Outcome::Arrow(send, arrival))?;
        }
        let alone = |mut end: End| {
            let why = match &coverages[end.slice.group] {
                coverage if coverage.is_sparse => "a backend passed on only some events",
                coverage if coverage.has_loss_near(end.time()..end.time()) => {
                    "events were lost at about this time"
                }
                _ if !is_one_ended => {
                    "it cannot be told from identical messages, of which some may be outside the trace"
                }
                _ if has_sends => {
                    "its receiver is not traced, is a port or has ended, or had not got it by the end"
                }
                _ => "its sender is not traced, or is a port, a timer or the VM",
            };
            end.slice.details.to_mut().extend(["no arrow\t", why, "\n"]);
            Outcome::Alone(end)
        };
        sends.chain(arrivals).map(alone).try_for_each(give)
    }
}

/// How many of the first sends surely are the first arrivals.
fn certain_pairs(
    key: MessageKey,
    IdenticalMessages { sends, arrivals }: &IdenticalMessages,
    coverages: &[Coverage],
    shifts: &[i64],
) -> Option<usize> {
    let (send, arrival) = (sends.first()?, arrivals.first()?);
    let is_of_one_pair = [sends, arrivals].iter().all(|ends| {
        ends.iter().all(|end| (end.slice.track, end.receiver) == (ends[0].slice.track, ends[0].receiver))
    });
    let time = |end: &End| end.time().saturating_add(shifts[end.slice.group]);
    let (first, last) = (time(send).min(time(arrival)), time(sends.last()?).max(time(arrivals.last()?)));
    // Each side's coverage, and the span of the messages by its clock.
    let sides = [send, arrival].map(|end| {
        let shift = shifts[end.slice.group];
        (&coverages[end.slice.group], first.saturating_sub(shift)..last.saturating_sub(shift))
    });
    // What came by a name may be a hidden task's message to another name.
    let may_be_another_s = !key.is_local
        && !key.print.has_reference
        && matches!(send.receiver, Address::Other(_))
        && sides[0].0.selects_tasks;
    let slack = match [send.slice.group, arrival.slice.group] {
        [from, to] if from == to => 0,
        // It tells itself apart, even if a busy sender has reported it late.
        _ if key.print.has_reference && sends.len() == 1 => CORRECTED_SLACK,
        [from, to] if shifts[from] == shifts[to] => SLACK,
        _ => CORRECTED_SLACK,
    };
    let under_way = || sends.iter().zip(arrivals).map(|(send, arrival)| time(arrival) - time(send));
    if !is_of_one_pair
        || may_be_another_s
        || arrivals.len() > sends.len()
        || sides.iter().any(|(coverage, span)| coverage.has_loss_near(span.clone()))
        || under_way().any(|time| time < -slack)
    {
        return None;
    }
    if sends.len() == 1 {
        let was_awaited =
            sides.iter().all(|(coverage, span)| coverage.attached + slack.min(SLACK) <= span.start);
        return (key.print.has_reference || was_awaited).then_some(1);
    }
    // A stream of identical messages that runs through the start of a recording may be out of step, and the
    // end may hide that. So one of the two must lie in a silence that is long by the stream's own pace.
    let longest = under_way().max()?.max(0);
    let silence = |pair: &[End]| slack + longest + 2 * (pair[1].time() - pair[0].time());
    let starts_afresh = key.is_local && (send.is_new || arrival.is_new)
        || sides.iter().all(|(coverage, span)| span.start - coverage.live.start > silence(sends));
    let dies_away = sides
        .iter()
        .all(|(coverage, span)| coverage.live.end - span.end > silence(&sends[sends.len() - 2..]));
    if arrivals.len() == sends.len() {
        return (starts_afresh || dies_away).then_some(sends.len());
    }
    // Some never arrived. Those pairs are certain that came before the last moment when none was under way.
    let was_drained = |count: &usize| time(&arrivals[count - 1]) + slack <= time(&sends[*count]);
    (1..=arrivals.len())
        .rev()
        .find(was_drained)
        .filter(|_| starts_afresh && matches!(send.receiver, Address::Pid(_)))
}

#[cfg(test)]
mod tests;
