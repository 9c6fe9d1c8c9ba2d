//! Requests: which one each task is working for, and where its time goes.
//!
//! A request begins at each call of the function that `-x request=` names. Each stretch of work that one task does for
//! it is a *hop*: that call itself, a server's handling of a message, a spawned task's life. A host says when a task
//! [hands work over](hand_over), under a *token* that the receiver can work out too, and when a task [takes](take) some.
//! Nothing is added to the program's messages. As each hop ends, `request-hop` fires.
//!
//! A process follows one function at a time, for any number of tracers. None of this may be called within an event.

use super::derive::Derived;
use super::dispatch::fire;
use super::origins;
use super::source::Source;
use super::values;
use super::words::WordMap;
use crate::model::probe::{Family, Location, Probe, Shape};
use crate::sys;
use crate::sys::Lazy;
use std::io::Write;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use tracetap_abi::ArgumentType::{Integer, Text};
use tracetap_abi::{Naming, Value};

/// A number has 53 bits, so that any reader of JSON keeps it. The upper ones tell one process's from another's.
const NUMBER_BITS: u32 = 53;
const SERIAL_BITS: u32 = 32;
/// In place of a request: identical messages of several are on their way, and nobody can say which is which.
const MIXED: u64 = u64::MAX;
/// Work that nobody has taken is forgotten after so many nanoseconds: that of no request, and any other.
const PATIENCE: [u64; 2] = [10_000_000_000, 600_000_000_000];

// A hop's words. A time of 0 is "not yet", or "not now".
const REQUEST: usize = 0;
const ID: usize = 1;
const PARENT: usize = 2;
const SENT: usize = 3;
const BEGAN: usize = 4;
/// After each of these two is the total before then.
const RUNNING_SINCE: usize = 5;
const COLLECTING_SINCE: usize = 7;
/// Its [`Way`], its [`Clock`], and for a request's own call its level.
const MANNER: usize = 9;
/// What [`paused`] was when it began.
const PAUSED_BEFORE: usize = 10;
/// Three words: its [`OuterSpan`].
const OUTER: usize = 11;
/// A text, of so many words.
const WHAT: usize = 14;
const WHAT_WORDS: usize = 8;

/// By task.
static HOPS: WordMap<{ WHAT + WHAT_WORDS }, 5> = WordMap::new();
/// By token: the request, the sender's hop, the time, the [`OuterSpan`], and how many times it has been handed over and
/// not taken.
static HANDED: WordMap<7, 5> = WordMap::new();
/// The requests whose first hop here has not ended.
static OPEN: WordMap<0, 5> = WordMap::new();
/// Since when a collection has stopped every task, and the total before then.
static PAUSES: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
static NEXT: AtomicU64 = AtomicU64::new(0);
static IS_ON: AtomicBool = AtomicBool::new(false);
/// Some tracer wants the hops that belong to no request, too.
static TAKES_ALL: AtomicBool = AtomicBool::new(false);
/// How often a request could not be followed.
pub(crate) static LOST: AtomicU64 = AtomicU64::new(0);

pub(crate) static HOP: Lazy<Family> = Lazy::new(|| {
    let texts = [c"way", c"what", c"name"].map(|name| (name, Text));
    let [id, parent, queued, running, gc, duration] =
        [c"id", c"parent", c"queued", c"running", c"gc", c"duration"].map(|name| (name, Integer));
    let arguments = [&[id, parent][..], &texts, &[queued, running, gc, duration]].concat();
    let mut shape = Shape::new("tracetap", "request-hop", &arguments);
    shape.by_name_only = true;
    Probe::family(Location::default(), &[shape.leak()])
});

/// How work has come to a task.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way {
    Request,
    /// Its sender waits for an answer.
    Call,
    Cast,
    Spawn,
    /// From an executor's queue.
    Job,
}

const WAYS: [&str; 5] = ["request", "call", "cast", "spawn", "job"];

/// How it is known how long a task has run.
#[derive(Clone, Copy)]
pub enum Clock {
    /// The host calls [`set_running`].
    Switches,
    /// It is a thread.
    Thread,
    Unknown,
}

/// The span of the program's own OpenTelemetry context in which a request began. The default is none.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct OuterSpan([u64; 3]);

impl OuterSpan {
    pub fn new(trace: u128, span: u64) -> Option<Self> {
        (trace != 0 && span != 0).then_some(Self([(trace >> 64) as u64, trace as u64, span]))
    }

    fn of(task: u64) -> Self {
        HOPS.find(task)
            .map_or(Self::default(), |hop| Self([0, 1, 2].map(|word| hop[OUTER + word].load(Relaxed))))
    }
}

/// That of a task's request, as the W3C's `traceparent` has it.
#[inline(never)]
pub(crate) fn traceparent(task: u64) -> Option<[u8; 55]> {
    let (OuterSpan([high, low, span]), mut text) = (OuterSpan::of(task), [0; _]);
    (span != 0).then(|| write!(&mut text[..], "00-{high:016x}{low:016x}-{span:016x}-01"))?.ok().map(|()| text)
}

/// Work that a task starts on.
#[derive(Clone, Copy)]
pub struct Work<'a> {
    pub way: Way,
    pub clock: Clock,
    pub what: Value<'a>,
}

#[inline]
pub fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

pub(crate) fn switch(is_on: bool, takes_all: bool) {
    TAKES_ALL.store(takes_all, Relaxed);
    if IS_ON.load(Relaxed) != is_on {
        NEXT.store(
            ((sys::chance() * f64::from(1 << (NUMBER_BITS - SERIAL_BITS))) as u64) << SERIAL_BITS | 1,
            Relaxed,
        );
        HOPS.clear();
        HANDED.clear();
        OPEN.clear();
        PAUSES[0].store(0, Relaxed);
        IS_ON.store(is_on, Relaxed);
    }
}

/// A token that two nodes can agree on, from a hash of something that both see.
pub fn shared_token(hash: u64) -> u64 {
    (hash >> (u64::BITS - NUMBER_BITS)).max(1)
}

/// The request that a task is working for, and its hop.
#[inline]
pub fn of(task: u64) -> Option<[u64; 2]> {
    HOPS.find(task)
        .map(|hop| [REQUEST, ID].map(|word| hop[word].load(Relaxed)))
        .filter(|[request, _]| *request != 0)
}

/// Whether [`hand_over`] would keep anything of this task's.
#[inline]
pub fn is_followed(task: u64) -> bool {
    TAKES_ALL.load(Relaxed) || of(task).is_some()
}

pub(crate) fn is_open(request: u64) -> bool {
    OPEN.find(request).is_some()
}

fn lose() {
    LOST.fetch_add(1, Relaxed);
}

fn thread_time() -> u64 {
    sys::cpu_time(sys::thread_id().into()).unwrap_or(0)
}

/// `from` is the request, the parent and when it was sent. With no request, the hop begins one.
#[inline(never)]
fn open(source: &dyn Source, task: u64, from: [Option<u64>; 3], outer: OuterSpan, work: Work, level: u32) {
    let (id, mut words, mut text) = (NEXT.fetch_add(1, Relaxed), [0; WHAT + WHAT_WORDS], [0; WHAT_WORDS * 8]);
    let length = values::format(&Derived::of(source, &[]), work.what, &mut text).len();
    text[length..].fill(0);
    words[WHAT..]
        .iter_mut()
        .zip(text.as_chunks().0)
        .for_each(|(word, bytes)| *word = u64::from_ne_bytes(*bytes));
    [words[REQUEST], words[ID], words[PARENT], words[SENT]] =
        [from[0].unwrap_or(id), id, from[1].unwrap_or(0), from[2].unwrap_or(0)];
    words[OUTER..WHAT].copy_from_slice(&outer.0);
    words[MANNER] = work.way as u64 | (work.clock as u64) << 8 | u64::from(level) << 16;
    if work.way != Way::Spawn {
        [words[BEGAN], words[PAUSED_BEFORE]] = [sys::now(), paused()];
        words[RUNNING_SINCE] = if let Clock::Thread = work.clock { thread_time() } else { words[BEGAN] };
    }
    // The first hop here is the one that was not sent from here.
    if !HOPS.add(task, words) || from[2].is_none() && words[REQUEST] != 0 && !OPEN.add(words[REQUEST], []) {
        lose();
    }
}

/// The level of the request's own call, if that is what the task is in.
fn level_in(task: u64) -> Option<u32> {
    let manner = HOPS.find(task)?[MANNER].load(Relaxed);
    (manner as u8 == Way::Request as u8).then_some((manner >> 16) as u32)
}

/// The function that begins requests has been called. A call within its own is part of the same request.
pub fn begin(source: &dyn Source, what: Value, clock: Clock, outer: Option<OuterSpan>) {
    let task = source.task_id();
    match source.level() {
        Some(level) if level_in(task).is_some_and(|outer| outer < level) => {}
        Some(level) => {
            close(source);
            open(
                source,
                task,
                [None; 3],
                outer.unwrap_or_default(),
                Work { way: Way::Request, clock, what },
                level,
            );
        }
        None => lose(),
    }
}

/// A call of that function has ended.
pub fn end(source: &dyn Source) {
    if level_in(source.task_id()).is_some_and(|level| source.level().is_some_and(|its| its <= level)) {
        close(source);
    }
}

/// The task is sending work that will be known by this token. If others may send the same token, call it for all.
pub fn hand_over(task: u64, token: u64) {
    let ([request, hop], OuterSpan([a, b, c])) = (of(task).unwrap_or_default(), OuterSpan::of(task));
    let joins = |[.., count]: &&[AtomicU64; 7]| {
        count.fetch_update(Relaxed, Relaxed, |count| (count > 0).then(|| count + 1)).is_ok()
    };
    match HANDED.find(token).filter(joins) {
        Some([earlier, ..]) if earlier.load(Relaxed) != request => earlier.store(MIXED, Relaxed),
        Some(_) => {}
        None if HANDED.add(token, [request, hop, sys::now(), a, b, c, 1]) || request == 0 => {}
        None => lose(),
    }
}

/// The task is sending work to another node, which has this name, and this number for the host. With no token, that node
/// cannot tell whose it is.
pub fn hand_over_to_node(source: &dyn Source, token: Option<u64>, name: Value, node: u64) {
    let Some([request, hop]) = of(source.task_id()) else { return };
    let OuterSpan([trace @ .., _]) = OuterSpan::of(source.task_id());
    let began_here = request >> SERIAL_BITS == hop >> SERIAL_BITS;
    if token.is_some_and(|token| !origins::note(token, node, request, began_here, trace)) {
        lose();
    }
    fire(&HOP[0], &Derived::of(source, &[token.into(), hop.into(), "remote".into(), name]));
}

/// The task starts on work, if that was handed over under this token. Otherwise it goes on as it was.
pub fn take(source: &dyn Source, token: u64, work: Work) {
    let Some(entry) = HANDED.find(token) else { return };
    let ([request, parent, sent, outer @ .., _], is_alone) =
        (entry.each_ref().map(|word| word.load(Relaxed)), HANDED.entries(token).nth(1).is_none());
    if entry[6].fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1)) == Ok(1) {
        HANDED.remove(token);
    }
    let (is_known, task) = (is_alone && request != MIXED, source.task_id());
    if !is_known {
        lose();
    }
    if is_known && (request != 0 || TAKES_ALL.load(Relaxed)) && level_in(task).is_none() {
        close(source);
        open(source, task, [request, parent, sent].map(Some), OuterSpan(outer), work, 0);
    }
}

/// The task starts on a call from another node. It is a request here, whose id is the token; a reader of both nodes'
/// hops can see whose it was.
pub fn take_from_node(source: &dyn Source, token: u64, work: Work) {
    if level_in(source.task_id()).is_none() {
        close(source);
        open(source, source.task_id(), [Some(token), Some(token), None], OuterSpan::default(), work, 0);
    }
}

/// A task has made another, which has yet to run.
pub fn spawn(source: &dyn Source, parent: u64, child: u64, what: Value) {
    if let Some([request, hop]) = of(parent).filter(|_| HOPS.find(child).is_none()) {
        open(
            source,
            child,
            [request, hop, sys::now()].map(Some),
            OuterSpan::of(parent),
            Work { way: Way::Spawn, clock: Clock::Switches, what },
            0,
        );
    }
}

/// Adds the time since one word to the next, and starts it again or stops it.
#[inline]
fn time_span(hop: &[AtomicU64], since: usize, is_on: bool) {
    match (hop[since].load(Relaxed), is_on) {
        (0, true) => hop[since].store(sys::now(), Relaxed),
        (start @ 1.., false) => {
            hop[since + 1].store(hop[since + 1].load(Relaxed) + sys::now().saturating_sub(start), Relaxed);
            hop[since].store(0, Relaxed);
        }
        _ => {}
    }
}

/// Saying the same twice does no harm.
#[inline]
pub fn set_running(task: u64, is_running: bool) {
    if let Some(hop) = HOPS.find(task) {
        time_span(hop, RUNNING_SINCE, is_running);
        if hop[BEGAN].load(Relaxed) == 0 {
            hop[BEGAN].store(hop[RUNNING_SINCE].load(Relaxed), Relaxed);
            hop[PAUSED_BEFORE].store(paused(), Relaxed);
        }
    }
}

#[inline]
pub fn set_collecting(task: u64, is_collecting: bool) {
    HOPS.find(task).inspect(|hop| time_span(*hop, COLLECTING_SINCE, is_collecting));
}

/// As [`set_collecting`], for a collection that stops the other tasks too.
pub fn set_collecting_for_all(task: u64, is_collecting: bool) {
    set_collecting(task, is_collecting);
    time_span(&PAUSES, 0, is_collecting);
}

fn paused() -> u64 {
    PAUSES[1].load(Relaxed)
}

/// The task is done with what it had taken. A request's own call goes on.
#[inline]
pub fn release(source: &dyn Source) {
    if HOPS.find(source.task_id()).is_some_and(|hop| hop[MANNER].load(Relaxed) as u8 != Way::Request as u8) {
        close(source);
    }
}

/// Ends the task's hop, if it has one.
#[inline(never)]
pub fn close(source: &dyn Source) {
    let Some(words) = HOPS.read(source.task_id()) else { return };
    let (now, [way, clock, ..]) = (sys::now(), words[MANNER].to_le_bytes());
    let began = Some(words[BEGAN]).filter(|began| *began != 0).unwrap_or(now);
    let total = |since: usize, now: u64| {
        words[since + 1] + if words[since] == 0 { 0 } else { now.saturating_sub(words[since]) }
    };
    let running = match clock {
        _ if clock == Clock::Switches as u8 => Some(total(RUNNING_SINCE, now)),
        _ if clock == Clock::Thread as u8 => Some(total(RUNNING_SINCE, thread_time()).min(now - began)),
        _ => None,
    };
    let (collecting, mut text) = (total(COLLECTING_SINCE, now), [0; WHAT_WORDS * 8]);
    text.as_chunks_mut()
        .0
        .iter_mut()
        .zip(&words[WHAT..])
        .for_each(|(bytes, word)| *bytes = word.to_ne_bytes());
    let known = |word: usize| Some(words[word]).filter(|word| *word != 0);
    let arguments = [
        words[ID].into(),
        known(PARENT).into(),
        Value::text(WAYS[usize::from(way)]).stable(),
        Value::text(text.split(|byte| *byte == 0).next().unwrap_or_default()),
        source.task_text(source.task(), Naming::Name),
        known(SENT).map(|sent| began.saturating_sub(sent)).into(),
        running.map(|running| running.saturating_sub(collecting)).into(),
        collecting.max(paused().saturating_sub(words[PAUSED_BEFORE]).min(now - began)).into(),
        (now - began).into(),
    ];
    fire(&HOP[0], &Derived { time: now, ..Derived::of(source, &arguments) });
    forget(source.task_id());
}

fn forget(task: u64) {
    HOPS.read(task).filter(|hop| hop[SENT] == 0).inspect(|first| OPEN.remove(first[REQUEST]));
    HOPS.remove(task);
}

/// Frees what will never be wanted. `retain_ended` is the host's. Not for the event path.
pub(crate) fn sweep(retain_ended: impl FnOnce(&mut Vec<u64>), ended_before: &mut Vec<u64>) {
    // A task's last events may come after it has ceased to count as alive.
    ended_before.drain(..).for_each(forget);
    ended_before.extend(HOPS.keys());
    origins::renew(ended_before.iter().filter_map(|task| Some(of(*task)?[0])));
    retain_ended(ended_before);
    let is_stale = |[request, _, sent, ..]: [u64; 7]| {
        sys::now().saturating_sub(sent) > PATIENCE[usize::from(request != 0)]
    };
    HANDED
        .keys()
        .filter(|token| HANDED.read(*token).is_some_and(is_stale))
        .for_each(|token| HANDED.remove(token));
}
