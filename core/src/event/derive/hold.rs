//! Holds copies of events in a queue for each task or request, and releases them.
//!
//! A queue is a list of words in which records lie end to end. A record is a [`Header`], and then an
//! [item](crate::event::copies) for each argument, for the caller and the stack if those will be read, and for each field,
//! after the address of its name. In a request's queue, the task comes before the arguments.

use super::Onward;
use super::source::{Derived, Origin};
use crate::event::calls::CallFacts;
use crate::event::context::EventContext;
use crate::event::copies::{Copier, Item};
use crate::event::source::Source;
use crate::event::stacks;
use crate::event::tasks::{TaskEntry, Tasks};
use crate::event::values::AnyValues;
use crate::model::summary::Loss;
use std::ffi::CStr;
use std::ops::{ControlFlow, Range};
use std::{iter, mem, ptr};
use tracetap_abi::raw::{TT_READS_CALLER, TT_READS_STACK};
use tracetap_abi::{Frame, Value};

/// A queue's entry has a word for the place of its oldest record, and one for how many it has.
pub const QUEUE_WORDS: usize = 2;
const DEFAULT_SIZE: u32 = 4096;
const MAX_SIZE: u32 = 1 << 20;

/// It has no padding, so it can be kept as words.
#[derive(Clone, Copy)]
#[repr(C)]
struct Header {
    /// The words of the whole record.
    size: u32,
    thread: u32,
    /// The address of its [`Onward`].
    onward: u64,
    /// The task's number; and 1 if the record has the task itself.
    task: [u64; 2],
    time: u64,
    weight: f64,
    facts: CallFacts,
}

const HEADER: usize = size_of::<Header>() / 8;

/// The words from a record's start.
#[derive(Clone, Copy)]
pub struct Record<'a>(&'a [u64]);

impl<'a> Record<'a> {
    fn header(self) -> &'a Header {
        // SAFETY: a record starts with one.
        unsafe { &*self.0[..HEADER].as_ptr().cast() }
    }

    fn size(self) -> usize {
        self.header().size as usize
    }

    fn onward(self) -> &'a Onward {
        // SAFETY: it lasts as long as the tracer, which has the record.
        unsafe { &*ptr::with_exposed_provenance(self.header().onward as usize) }
    }

    /// Where the item of this number starts, among those before the fields; or where the fields do.
    fn place(self, number: usize) -> usize {
        (0..number + self.header().task[1] as usize).fold(HEADER, |place, _| self.after(place))
    }

    fn item(self, place: usize) -> Item<'a> {
        // SAFETY: it is called only with places at which items start.
        unsafe { Item::at(self.0[place..].as_ptr()) }
    }

    fn after(self, place: usize) -> usize {
        (self.item(place).end().addr() - self.0.as_ptr().addr()) / 8
    }

    /// A stack is known by its place.
    fn lend(self, place: usize, frames: u32) -> Value<'a> {
        let item = self.item(place);
        if item.has_frames() { stacks::stack(place as u32, frames) } else { item.lend() }
    }

    /// How many items come before the caller, the stack and the fields.
    fn starts(self) -> [usize; 3] {
        let Onward { probe, reads, .. } = self.onward();
        let (caller, has) = (probe.shape.arguments.len(), |flag| usize::from(reads & flag != 0));
        [caller, caller + has(TT_READS_CALLER), caller + has(TT_READS_CALLER) + has(TT_READS_STACK)]
    }

    pub fn task_id(self) -> u64 {
        self.header().task[0]
    }

    pub fn task(self) -> Option<Value<'a>> {
        (self.header().task[1] == 1).then(|| self.lend(HEADER, 0))
    }

    pub fn weight(self) -> f64 {
        self.header().weight
    }

    pub fn argument(self, index: usize) -> Value<'a> {
        (index < self.starts()[0]).then(|| self.lend(self.place(index), 0)).into()
    }

    pub fn caller(self) -> Value<'a> {
        let [caller, stack, _] = self.starts();
        (caller < stack).then(|| self.lend(self.place(caller), 0)).into()
    }

    pub fn stack(self, frames: u32) -> Value<'a> {
        let [_, stack, fields] = self.starts();
        (stack < fields).then(|| self.lend(self.place(stack), frames)).into()
    }

    pub fn fields(self) -> impl Iterator<Item = (&'static CStr, Value<'a>)> {
        let within = move |place: usize| Some(place).filter(|place| *place < self.size());
        let places = iter::successors(within(self.place(self.starts()[2])), move |place| {
            within(self.after(place + 1))
        });
        places.map(move |place| {
            // SAFETY: a field's name lasts as long as the tracer.
            let name = unsafe { CStr::from_ptr(ptr::with_exposed_provenance(self.0[place] as usize)) };
            (name, self.lend(place + 1, 0))
        })
    }

    /// A backend may have kept the stack of another event, whose id is no place here.
    pub fn walk_stack(self, id: u32, visit: &mut dyn FnMut(&Frame) -> ControlFlow<()>) -> ControlFlow<()> {
        match id as usize {
            place if (HEADER..self.size()).contains(&place) => self.item(place).walk_frames(visit),
            _ => ControlFlow::Continue(()),
        }
    }
}

struct Queue<'a>(TaskEntry<'a, u64>);

impl Queue<'_> {
    fn start(&self) -> usize {
        self.0.words()[0].get() as usize
    }

    fn count(&self) -> usize {
        self.0.words()[1].get() as usize
    }

    fn set(&self, start: usize, count: usize) {
        self.0.words()[0].set(start as u64);
        self.0.words()[1].set(count as u64);
    }

    /// The words of up to `count` records from number `first`, and how many those are.
    #[inline]
    fn span(&mut self, first: usize, count: usize) -> (Range<usize>, usize) {
        let (start, first) = (self.start(), first.min(self.count()));
        let (count, words) = (count.min(self.count() - first), self.0.notes());
        let skip = |place: usize, records| {
            (0..records).fold(place, |place, _| place + Record(&words[place..]).size())
        };
        let start = skip(start, first);
        (start..skip(start, count), count)
    }

    /// Takes some records out, after giving each to `visit`. Returns how many.
    #[inline]
    fn take(&mut self, first: usize, count: usize, mut visit: impl FnMut(Record)) -> usize {
        let (span, count) = self.span(first, count);
        let (mut place, start, left) = (span.start, self.start(), self.count() - count);
        while place < span.end {
            let record = Record(&self.0.notes()[place..]);
            place += record.size();
            visit(record);
        }
        match (left, first) {
            (0, _) => self.0.clear(),
            (_, 0) => self.set(span.end, left),
            _ => {
                self.0.notes().drain(span);
                self.set(start, left);
            }
        }
        count
    }

    /// False if there is no room. What has been taken from the front is reused once it is a quarter of the list.
    #[inline]
    fn push(&mut self, table: &Tasks<u64>, record: &[u64]) -> bool {
        let (mut start, count, words) = (self.start(), self.count(), self.0.notes());
        let is_full = words.capacity() - words.len() < record.len();
        if is_full && (start >= words.len() / 4 || !table.budget.reserve(words, record.len())) {
            words.drain(..mem::take(&mut start));
        }
        let fits = table.budget.reserve(words, record.len());
        if fits {
            words.extend_from_slice(record);
        }
        self.set(start, count + usize::from(fits));
        fits
    }
}

impl<'a, S: Source> EventContext<'a, S> {
    /// The present stage's queues. `None` outside `trace`, and on the keeper.
    #[inline]
    fn queues(&self) -> Option<(&'a Onward, &'a Tasks<u64>)> {
        let stage = &self.tracer().stages[usize::from(self.stage)];
        if !stage.derives.holds {
            self.tracer().fail(self.stage.into(), "it used tracetap.hold, which it had not opened");
        }
        let onward = self.onward.filter(|onward| stage.derives.holds && !onward.is_the_keeper_s)?;
        (onward.segment == stage.segment + 1).then(|| (onward, &self.relay_before(onward).queues))
    }

    fn existing_queue(&mut self) -> Option<Queue<'a>> {
        let key = if self.holds_by_request() { self.request() } else { self.raw.task };
        self.queues().filter(|_| !self.source.is_deferred())?.1.hold(key, false).map(Queue)
    }

    #[inline]
    fn holds_by_request(&self) -> bool {
        self.tracer().stages[usize::from(self.stage)].derives.holds_by_request
    }

    /// A request whose tasks have events at the same moment gets a queue for each.
    #[inline]
    fn any_queue(&mut self, table: &'a Tasks<u64>) -> Option<Queue<'a>> {
        if !self.holds_by_request() {
            return self.task_entry(table, true, Loss::Hold).map(Queue);
        }
        let request = Some(self.request()).filter(|request| *request != 0)?;
        let entry = table.hold(request, true);
        self.tally().lose(Loss::Hold, entry.is_none().into());
        entry.map(Queue)
    }

    /// Takes records out of the queue; or if all are asked for, out of each that the request has.
    fn take_held(&mut self, first: usize, count: usize, mut visit: impl FnMut(&mut Self, Record)) -> usize {
        let mut taken = 0;
        while let Some(mut queue) = self.existing_queue() {
            taken += queue.take(first, count, |record| visit(self, record));
            if !self.holds_by_request() || queue.count() > 0 {
                break;
            }
        }
        taken
    }

    pub fn hold(&mut self, most: usize, size: u32) -> bool {
        let Some((onward, table)) = self.queues().filter(|_| most > 0 && !self.lacked_room) else {
            return false;
        };
        let Some(mut queue) = self.any_queue(table) else { return false };
        if let Some(last) = queue.count().checked_sub(most) {
            queue.take(0, last + 1, |record| self.forgo(record.onward(), record.header().facts));
        }
        let mut record = mem::take(&mut self.buffers().1.record);
        self.copy_into(&mut record, onward, if size == 0 { DEFAULT_SIZE } else { size.min(MAX_SIZE) });
        let fits = queue.push(table, &record);
        (self.buffers().1.record, self.was_held) = (record, self.was_held || fits);
        if !fits {
            self.tracer().wake_keeper();
            self.tally().lose(Loss::Hold, 1);
        }
        fits
    }

    #[inline]
    fn copy_into(&mut self, out: &mut Vec<u64>, onward: &'a Onward, size: u32) {
        let (shape, source, mut text) =
            (self.probe.shape, self.source, mem::take(&mut self.buffers().1.text));
        out.clear();
        out.extend([0; HEADER]);
        let mut copier =
            Copier { values: AnyValues(source), out, buffer: &mut text, limit: HEADER + size as usize / 8 };
        let has_task = self.holds_by_request();
        if has_task {
            copier.copy(source.task(), false);
        }
        for index in 0..shape.arguments.len() {
            let is_read = onward.arguments >> index & 1 == 1 && shape.depth_argument != Some(index);
            let value = if is_read || shape.raised_argument == Some(index) {
                self.argument(index)
            } else {
                Value::NONE
            };
            copier.copy(value, shape.call_arguments == Some(index));
        }
        // However large the arguments were, the rest has room of its own.
        copier.limit = copier.out.len() + size as usize / 8;
        if onward.reads & TT_READS_CALLER != 0 {
            copier.copy(source.caller(), false);
        }
        if onward.reads & TT_READS_STACK != 0 {
            copier.copy(source.stack(0), false);
        }
        for index in 0..source.field_count() + self.field_count {
            let (name, value) = self.field(index);
            copier.out.push(name.expose_provenance() as u64);
            copier.copy(value, false);
        }
        self.buffers().1.text = text;
        let header = Header {
            size: out.len() as u32,
            thread: self.raw.thread,
            onward: ptr::from_ref(onward).expose_provenance() as u64,
            task: [self.raw.task, has_task.into()],
            time: self.time(),
            weight: self.raw.weight,
            facts: self.call_facts(onward.reads),
        };
        // SAFETY: a header has no padding.
        out[..HEADER].copy_from_slice(&unsafe { mem::transmute::<Header, [u64; HEADER]>(header) });
    }

    pub fn held(&mut self) -> usize {
        self.existing_queue().map_or(0, |queue| queue.count())
    }

    pub fn release(&mut self, first: usize, count: usize) -> usize {
        self.take_held(first, count, |context, record| {
            let Header { thread, time, facts, .. } = *record.header();
            let source = Derived { live: context.source, time, origin: Origin::Held(record) };
            context.run_derived(record.onward(), &source, thread, facts);
        })
    }

    pub fn discard(&mut self, first: usize, count: usize) -> usize {
        self.take_held(first, count, |context, record| context.forgo(record.onward(), record.header().facts))
    }
}
