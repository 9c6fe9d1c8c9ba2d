//! Pairs entries with returns, and gives each interval of time to the stack that was open in it.
//!
//! Each task has a *call stack*. The time from one of its call events to the next belongs to its
//! open calls. Where the events do not say which those were, the time goes to `[untimed calls]` under
//! the calls that are certain, or to nothing if none is.
//!
//! | Case | What is done |
//! |---|---|
//! | A call is open at the end | It is timed up to its recording's last event. If it may have ended unseen, only up to its task's last call or return: after drops, or in Erlang without `process-exit` and `function-exception`. |
//! | A call began before the trace | It is left out, and its callees show as outermost. |
//! | A call ended unseen, as by an exception that was not traced | It is timed up to its task's last call or return. The time from then until the next is `[untimed calls]`, within its caller. |
//! | Erlang gave up a return | The call is counted, and the rest of its caller's time is `[untimed calls]`. This needs the argument `depth`, so not `args=none`. |
//! | The file dropped events, or is damaged | The calls that were open then are timed only until then. Their later callees show as outermost. |
//! | Only a function's entries, or only its returns, are traced | It is counted, and its time is its caller's own. |

use super::slot;
use super::tree::FunctionId;
use super::tree::NodeId;
use super::tree::Profile;
use super::tree::Unit;
use foldhash::HashMap;

/// The calls that may be open at once, in all tasks together.
pub const MAX_OPEN: usize = 1 << 20;
pub const UNTIMED: &str = "[untimed calls]";

/// A call, as it ends. Those of one task nest, and a callee is given before its caller.
#[derive(Clone, Debug, PartialEq)]
pub struct Call<'a> {
    /// Its recording's index, and its task as that encodes it.
    pub recording: usize,
    pub task: &'a [u8],
    pub function: FunctionId,
    pub name: &'a str,
    pub begin: u64,
    pub end: u64,
    /// Its task's calls that are open around it.
    pub depth: u32,
    /// How much of it was spent off the scheduler.
    pub off: u64,
    /// If not, `begin` is only the earliest time at which it is taken to have been open.
    pub began: bool,
    pub ending: Ending,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Returned,
    Raised,
    /// It was still open at its recording's last event.
    Open,
    /// Its return was given up or lost, and `end` is the last time at which it was known to be open.
    Unseen,
}

/// What an event means for a call stack. A `level` is a number that is higher for each nested call.
#[derive(Clone, Copy, Debug)]
pub enum CallStep {
    Entry {
        function: FunctionId,
        level: Option<u32>,
        weight: f64,
    },
    /// An entry whose return the host has given up.
    GivenUp {
        function: FunctionId,
        weight: f64,
    },
    /// An entry of a function whose returns are not traced. Its time is its caller's own.
    Count {
        function: FunctionId,
        weight: f64,
    },
    Exit {
        function: FunctionId,
        level: Option<u32>,
        ending: Ending,
    },
    Scheduled(bool),
    /// The stack is gone, as when a process hibernates.
    Cleared,
}

/// Where and when a step was taken.
#[derive(Clone, Copy)]
pub struct Position<'a> {
    pub recording: usize,
    pub task: &'a [u8],
    pub time: u64,
}

/// The calls that were not seen whole.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Partial {
    pub unbegun: u64,
    pub open: u64,
    pub unseen: u64,
    pub given_up: u64,
    /// Those past [`MAX_OPEN`].
    pub crowded: u64,
}

/// A time, and how much of a call stack's time until then was spent off the scheduler.
#[derive(Clone, Copy, Default)]
struct Clock {
    time: u64,
    off: u64,
}

struct Frame {
    function: FunctionId,
    node: NodeId,
    level: Option<u32>,
    begin: Clock,
    weight: f64,
    /// It has made a call whose end will not be seen, so its own time is no longer known.
    is_blurred: bool,
}

#[derive(Default)]
struct CallStack {
    recording: usize,
    frames: Vec<Frame>,
    /// Its last event, and its last that showed which calls were open.
    now: Clock,
    seen: Clock,
    is_off: bool,
    task: Box<[u8]>,
    /// Since when all of its events are known.
    since: u64,
    /// The open calls, within its frames, for which there was no room.
    excess: u64,
}

/// One recording's call stacks.
#[derive(Default)]
struct CallStacks {
    all: HashMap<Box<[u8]>, CallStack>,
    /// Those with no open call are forgotten when there are this many.
    sweep_at: usize,
    /// What happened to a call stack before this is not known.
    known_since: u64,
    lost_until: Option<u64>,
}

/// What the call stacks add to.
struct Totals {
    profile: Profile,
    partial: Partial,
    open: usize,
    untimed: FunctionId,
}

pub struct Pairing {
    recordings: Vec<CallStacks>,
    totals: Totals,
}

impl Pairing {
    pub fn new(unit: Unit) -> Self {
        let mut profile = Profile::new(unit);
        let untimed = profile.label(UNTIMED);
        Self {
            recordings: Vec::new(),
            totals: Totals { profile, partial: Partial::default(), open: 0, untimed },
        }
    }

    pub fn profile(&mut self) -> &mut Profile {
        &mut self.totals.profile
    }

    /// The recording's first event.
    pub fn start(&mut self, recording: usize, time: u64) {
        let call_stacks = slot(&mut self.recordings, recording);
        call_stacks.known_since = call_stacks.known_since.max(time);
    }

    /// The recording lacks events from now until then. Any open call may have ended meanwhile.
    pub fn lose(&mut self, recording: usize, until: u64) {
        let call_stacks = slot(&mut self.recordings, recording);
        call_stacks.lost_until = call_stacks.lost_until.max(Some(until));
    }

    pub fn step(&mut self, place: Position, step: CallStep, visit: &mut impl FnMut(&Call)) {
        let call_stacks = slot(&mut self.recordings, place.recording);
        let call_stack = match call_stacks.all.get_mut(place.task) {
            Some(call_stack) => call_stack,
            None if matches!(step, CallStep::Scheduled(_) | CallStep::Cleared) => return,
            None => {
                if call_stacks.all.len() > call_stacks.sweep_at.max(4096) {
                    call_stacks.all.retain(|_, call_stack| !call_stack.frames.is_empty());
                    (call_stacks.sweep_at, call_stacks.known_since) = (2 * call_stacks.all.len(), place.time);
                }
                let (recording, task, since) = (place.recording, place.task.into(), call_stacks.known_since);
                let call_stack = CallStack { recording, task, since, ..CallStack::default() };
                call_stacks.all.entry(place.task.into()).or_insert(call_stack)
            }
        };
        call_stack.take(&mut self.totals, call_stacks.lost_until, place, step, visit);
    }

    /// Ends the calls that are open. `end` gives a recording's last time, if none of them can have
    /// ended unseen before it.
    pub fn finish(
        &mut self,
        end: impl Fn(usize) -> Option<u64>,
        visit: &mut impl FnMut(&Call),
    ) -> (Profile, Partial) {
        for (recording, call_stacks) in self.recordings.drain(..).enumerate() {
            let mut open: Vec<_> =
                call_stacks.all.into_iter().filter(|(_, its)| !its.frames.is_empty()).collect();
            open.sort_by(|(a, _), (b, _)| a.cmp(b));
            for (_, mut call_stack) in open {
                let end = end(recording).filter(|_| !call_stack.has_lost(call_stacks.lost_until));
                if let Some(end) = end {
                    call_stack.advance(end);
                    call_stack.spend(&mut self.totals, false);
                }
                call_stack.close(&mut self.totals, 0, end.map_or(Ending::Unseen, |_| Ending::Open), visit);
            }
        }
        (std::mem::replace(&mut self.totals.profile, Profile::new(Unit::Wall)), self.totals.partial)
    }
}

impl Totals {
    fn between(&self, from: Clock, to: Clock) -> u64 {
        to.time - from.time - if self.profile.unit == Unit::Running { to.off - from.off } else { 0 }
    }
}

impl CallStack {
    fn has_lost(&self, until: Option<u64>) -> bool {
        until.is_some_and(|until| self.seen.time <= until)
    }

    /// An event that comes late is taken to be as recent as the one before it.
    fn advance(&mut self, time: u64) {
        let passed = time.saturating_sub(self.now.time);
        self.now =
            Clock { time: self.now.time + passed, off: self.now.off + passed * u64::from(self.is_off) };
    }

    fn take(
        &mut self,
        totals: &mut Totals,
        lost_until: Option<u64>,
        place: Position,
        step: CallStep,
        visit: &mut impl FnMut(&Call),
    ) {
        self.advance(place.time);
        self.is_off = matches!(step, CallStep::Scheduled(false));
        if matches!(step, CallStep::Scheduled(_)) {
            return;
        }
        if self.has_lost(lost_until) {
            self.close(totals, 0, Ending::Unseen, visit);
            (self.since, self.excess) = (self.now.time, 0);
        }
        let (kept, before) = (self.surviving(step), self.seen.time);
        let is_blurred = kept < self.frames.len();
        self.close(totals, kept, Ending::Unseen, visit);
        self.spend(totals, is_blurred);
        match step {
            CallStep::Entry { function, level, weight } if totals.open < MAX_OPEN && self.excess == 0 => {
                self.open(totals, function, level, weight);
            }
            CallStep::Entry { function, level, weight } => {
                totals.partial.crowded += 1;
                self.excess += u64::from(level.is_none());
                self.give_up(totals, function, weight, visit);
            }
            CallStep::GivenUp { function, weight } => {
                totals.partial.given_up += 1;
                self.give_up(totals, function, weight, visit);
            }
            CallStep::Count { function, weight } => _ = totals.profile.call(self.node(), function, weight),
            CallStep::Exit { level: None, .. } if self.excess > 0 => self.excess -= 1,
            CallStep::Exit { function, level, ending } => {
                if self.frames.last().is_some_and(|top| top.is(function, level)) {
                    return self.close(totals, self.frames.len() - 1, ending, visit);
                }
                totals.partial.unbegun += 1;
                let begin = if self.frames.is_empty() { self.since } else { before };
                visit(&Call {
                    begin: begin.min(self.now.time),
                    began: false,
                    ..self.instant(totals, function, ending)
                });
            }
            CallStep::Cleared => self.close(totals, 0, Ending::Unseen, visit),
            CallStep::Scheduled(_) => {}
        }
    }

    /// How many frames this step shows to be still open.
    fn surviving(&self, step: CallStep) -> usize {
        let (function, level) = match step {
            CallStep::Entry { level: Some(level), .. } => (None, Some(level)),
            CallStep::Exit { function, level, .. } if level.is_some() || self.excess == 0 => {
                (Some(function), level)
            }
            _ => return self.frames.len(),
        };
        let survives = |frame: &Frame| {
            function.is_some_and(|function| frame.is(function, level))
                || frame.level.zip(level).is_some_and(|(its, level)| its < level)
        };
        let none = if level.is_some() { 0 } else { self.frames.len() };
        self.frames.iter().rposition(survives).map_or(none, |index| index + 1)
    }

    fn node(&self) -> NodeId {
        self.frames.last().map_or(NodeId::ROOT, |top| top.node)
    }

    /// Gives the time since the last call event to the open calls.
    fn spend(&mut self, totals: &mut Totals, is_blurred: bool) {
        if let Some(top) = self.frames.last() {
            let node = match is_blurred || top.is_blurred {
                true => totals.profile.call(top.node, totals.untimed, 0.0),
                false => top.node,
            };
            totals.profile.add(node, totals.between(self.seen, self.now) as f64);
        }
        self.seen = self.now;
    }

    fn open(&mut self, totals: &mut Totals, function: FunctionId, level: Option<u32>, weight: f64) {
        let node = totals.profile.call(self.node(), function, weight);
        self.frames.push(Frame { function, node, level, begin: self.now, weight, is_blurred: false });
        totals.open += 1;
    }

    fn give_up(
        &mut self,
        totals: &mut Totals,
        function: FunctionId,
        weight: f64,
        visit: &mut impl FnMut(&Call),
    ) {
        totals.profile.call(self.node(), function, weight);
        self.frames.last_mut().into_iter().for_each(|top| top.is_blurred = true);
        visit(&self.instant(totals, function, Ending::Unseen));
    }

    /// A call that begins and ends now.
    fn instant<'a>(&'a self, totals: &'a Totals, function: FunctionId, ending: Ending) -> Call<'a> {
        Call {
            recording: self.recording,
            task: &self.task,
            function,
            name: &totals.profile.functions()[function.index()].name,
            begin: self.now.time,
            end: self.now.time,
            depth: self.frames.len() as u32,
            off: 0,
            began: true,
            ending,
        }
    }

    /// Ends all but so many frames, at the last moment at which they were seen.
    fn close(&mut self, totals: &mut Totals, kept: usize, ending: Ending, visit: &mut impl FnMut(&Call)) {
        while self.frames.len() > kept
            && let Some(Frame { function, begin, weight, .. }) = self.frames.pop()
        {
            totals.open -= 1;
            match ending {
                Ending::Open => totals.partial.open += 1,
                Ending::Unseen => totals.partial.unseen += 1,
                Ending::Returned | Ending::Raised => {
                    let took = totals.between(begin, self.seen);
                    let its = totals.profile.function_mut(function);
                    (its.spent, its.longest) = (its.spent + weight * took as f64, its.longest.max(took));
                }
            }
            let (end, off) = (self.seen.time, self.seen.off - begin.off);
            visit(&Call { begin: begin.time, end, off, ..self.instant(totals, function, ending) });
        }
        // Many call stacks that were once deep would otherwise hold more than the limit on open calls.
        if self.frames.capacity() > 64.max(4 * kept) {
            self.frames.shrink_to(2 * kept);
        }
    }
}

impl Frame {
    fn is(&self, function: FunctionId, level: Option<u32>) -> bool {
        self.function == function && self.level.zip(level).is_none_or(|(its, level)| its == level)
    }
}
