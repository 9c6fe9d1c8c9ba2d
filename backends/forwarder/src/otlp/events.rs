//! Events as spans and log records.
//!
//! A call's end makes its span, and the entry adds only the arguments. The two may come in either order, by
//! different threads' buffers, so the first waits for the other. An end that waits in vain makes a span all
//! the same; an entry that does becomes a log record, as any other event is.

use super::hops::{self, InRequest, Visitors};
use super::lineage::{self, CallAncestry};
use super::outbox::Outbox;
use super::proto::{self, Any, AnyValue, KeyValue, LogRecord, Span, Status};
use super::settings::Signal;
use super::values::{any, attribute, text};
use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;
use tracetap_abi::{Origins, Probe, Role};
use tracetap_format::event::{self, Event};

/// The bytes that entries, and that ends, may take as they wait; and what each takes beside its event.
const ROOM: usize = 2 << 20;
const OVERHEAD: usize = 80;
/// Every thread's buffer is collected well within these nanoseconds.
const LATENESS: u64 = 2_000_000_000;
/// How long the end waits for other nodes, which are ending too, to say whose their last calls were.
const LAST_NOTES: Duration = Duration::from_millis(300);

/// Encoded events, by their call's start and task.
#[derive(Default)]
struct Waiting {
    events: BTreeMap<(u64, u64), Box<[u8]>>,
    bytes: usize,
}

impl Waiting {
    fn take(&mut self, call: (u64, u64)) -> Option<Box<[u8]>> {
        self.events.remove(&call).inspect(|event| self.bytes -= OVERHEAD + event.len())
    }

    /// Returns those that must wait no longer: the oldest if it is full, and the same event under another name.
    fn add(&mut self, call: (u64, u64), event: &[u8]) -> Vec<Box<[u8]>> {
        let mut turned_out: Vec<_> = self.take(call).into_iter().collect();
        self.bytes += OVERHEAD + event.len();
        self.events.insert(call, event.into());
        while let Some((&oldest, _)) = self.events.first_key_value().filter(|_| self.bytes > ROOM) {
            turned_out.extend(self.take(oldest));
        }
        turned_out
    }

    fn take_before(&mut self, time: u64) -> Vec<Box<[u8]>> {
        let old = self.events.iter().filter(|(_, event)| event::time_of(event) < Some(time));
        old.map(|(call, _)| *call)
            .collect::<Vec<_>>()
            .into_iter()
            .filter_map(|call| self.take(call))
            .collect()
    }
}

pub struct Events {
    probes: HashMap<u32, Probe>,
    entries: Waiting,
    ends: Waiting,
    visitors: Visitors,
    origins: Origins,
    /// The latest time of any event so far.
    newest: u64,
    start_time: u64,
    start_wall_time: u64,
    /// It makes ids, which are thus no other tracer's.
    salt: RandomState,
    pid: u64,
}

impl Events {
    pub fn new(start_time: u64, start_wall_time: u64, pid: u64, origins: Origins) -> Self {
        let (probes, entries, ends, visitors, salt) = Default::default();
        Self { probes, entries, ends, visitors, origins, newest: 0, start_time, start_wall_time, salt, pid }
    }

    /// The list grows only at its end.
    pub fn learn(&mut self, probes: &[Probe]) {
        let new = &probes[self.probes.len()..];
        self.probes.extend(new.iter().map(|probe| (probe.id(), *probe)));
    }

    /// Takes the events that lie end to end in these bytes.
    pub fn take(&mut self, events: &[u8], outbox: &mut Outbox) {
        for (event, encoded) in each(events) {
            self.newest = self.newest.max(event.time);
            if !self.request(&event).is_some_and(|request| self.visitors.keep(request, event.time, encoded)) {
                self.pair(&event, encoded, outbox);
            } else if self.visitors.is_full() {
                self.release_visitors(self.newest, outbox);
            }
        }
    }

    fn request(&self, event: &Event) -> Option<InRequest> {
        InRequest::of(event, self.pid, self.origins)
    }

    fn release_visitors(&mut self, now: u64, outbox: &mut Outbox) {
        for events in self.visitors.release(now, self.origins) {
            each(&events).for_each(|(event, encoded)| self.pair(&event, encoded, outbox));
        }
    }

    /// Sends an event, or has it wait for the other one of its call.
    fn pair(&mut self, event: &Event, encoded: &[u8], outbox: &mut Outbox) {
        if self.hop(event, outbox).is_some() {
            return;
        }
        let Some(CallAncestry { task, call: call @ 1.., .. }) = CallAncestry::of(event) else {
            return self.log(event, outbox);
        };
        let is_entry = self.is_entry(event);
        let (own, others) =
            if is_entry { (&mut self.entries, &mut self.ends) } else { (&mut self.ends, &mut self.entries) };
        match others.take((call, task)).as_deref().and_then(read) {
            Some(end) if is_entry => self.span(Some(event), &end, outbox),
            Some(entry) => self.span(Some(&entry), event, outbox),
            None => {
                let turned_out = own.add((call, task), encoded);
                self.send_alone(&turned_out, outbox);
            }
        }
    }

    /// Gives up on the notes and entries that should have come by now. `idle_at` is a time by which all had been taken.
    pub fn expire(&mut self, idle_at: Option<u64>, outbox: &mut Outbox) {
        let now = self.newest.max(idle_at.unwrap_or(0));
        self.release_visitors(now, outbox);
        let ends = self.ends.take_before(now.saturating_sub(LATENESS));
        self.send_alone(&ends, outbox);
    }

    /// No more events will come.
    pub fn finish(&mut self, outbox: &mut Outbox) {
        if !self.visitors.is_empty() {
            std::thread::sleep(LAST_NOTES);
            self.release_visitors(u64::MAX, outbox);
        }
        let all = [self.entries.take_before(u64::MAX), self.ends.take_before(u64::MAX)];
        all.iter().for_each(|events| self.send_alone(events, outbox));
    }

    fn is_entry(&self, event: &Event) -> bool {
        self.probes.get(&event.probe).is_some_and(|probe| probe.role() == Role::Entry)
    }

    fn send_alone(&self, events: &[Box<[u8]>], outbox: &mut Outbox) {
        for event in events.iter().filter_map(|event| read(event)) {
            if self.is_entry(&event) { self.log(&event, outbox) } else { self.span(None, &event, outbox) }
        }
    }

    /// Empty for no call.
    fn span_id(&self, task: u64, call: u64) -> Vec<u8> {
        if call == 0 { Vec::new() } else { self.salt.hash_one((task, call)).max(1).to_be_bytes().into() }
    }

    /// An event's trace, and the span that it is in: this call, or else its hop.
    fn context(
        &self,
        event: &Event,
        CallAncestry { task, root, .. }: CallAncestry,
        call: u64,
    ) -> [Vec<u8>; 2] {
        let halves = [false, true].map(|half| self.salt.hash_one((half, task, root)).max(1).to_be_bytes());
        match self.request(event) {
            Some(request) if call == 0 => [request.trace_id(), hops::span_id(request.hop)],
            Some(request) => [request.trace_id(), self.span_id(task, call)],
            None if root == 0 => Default::default(),
            None => [halves.concat(), self.span_id(task, call)],
        }
    }

    /// Makes the span of a hop. `None` if the event is no hop.
    fn hop(&self, event: &Event, outbox: &mut Outbox) -> Option<()> {
        let probe = self.probes.get(&event.probe).filter(|probe| probe.full_name() == hops::PROBE)?;
        let request = self.request(event)?;
        let argument = |name| { event.arguments }.nth(probe.argument_index(name)?);
        let number = |name| u64::try_from(argument(name)?.as_int()?).ok();
        let words =
            ["way", "what"].map(|name| argument(name).and_then(|text| text.as_text()).unwrap_or_default());
        let (end_time, is_remote) = (self.start_wall_time + event.time, words[0] == "remote");
        let span = Span {
            trace_id: request.trace_id(),
            // That of a call to another node is its token, which is the parent of the first hop there.
            span_id: if is_remote { number("id") } else { Some(request.hop) }
                .map_or_else(|| self.span_id(request.hop, end_time), hops::span_id),
            parent_span_id: request.parent_span_id(number("parent")),
            // A message's values would make each name unlike any other.
            name: if ["call", "cast"].contains(&words[0]) {
                format!(
                    "{} {}",
                    words[0],
                    argument("name").and_then(|name| name.as_text()).unwrap_or_default()
                )
            } else {
                words.join(" ")
            },
            kind: proto::SPAN_KIND_INTERNAL,
            start_time: end_time
                - ["queued", "duration"].map(|name| number(name).unwrap_or(0)).iter().sum::<u64>(),
            end_time,
            attributes: self.attributes(&[Some(event)]),
            ..Span::default()
        };
        outbox.add(Signal::Traces, &span, 1, 1);
        Some(())
    }

    fn attributes(&self, events: &[Option<&Event>]) -> Vec<KeyValue> {
        let mut all = Vec::<KeyValue>::new();
        let mut add = |key: &str, value: Option<Any>| {
            if all.iter().all(|earlier| earlier.key != key) {
                all.extend(value.map(|value| attribute(key, value)));
            }
        };
        for event in events.iter().flatten() {
            add("tracetap.task", any(event.task).map(|task| text(AnyValue { any: Some(task) }.to_string())));
            add("thread.id", Some(Any::Int(event.thread.into())));
            add("tracetap.weight", (event.weight != 1.0).then_some(Any::Double(event.weight)));
            let names = self.probes.get(&event.probe).map_or(&[][..], |probe| probe.arguments());
            let arguments =
                names.iter().map(|it| it.name().to_str().unwrap_or_default()).zip(event.arguments);
            for (name, value) in
                arguments.chain(event.fields().filter(|(name, _)| !lineage::is_its_field(name)))
            {
                add(&["args.", name].concat(), any(value));
            }
        }
        all
    }

    fn span(&self, entry: Option<&Event>, end: &Event, outbox: &mut Outbox) {
        let (Some(probe), Some(lineage)) = (self.probes.get(&end.probe), CallAncestry::of(end)) else {
            return;
        };
        let attributes = self.attributes(&[entry, Some(end)]);
        let status = lineage.has_raised.then(|| {
            let told = attributes
                .iter()
                .filter(|it| ["args.class", "args.reason", "args.value"].contains(&&*it.key));
            let message = told.map(|it| it.value.to_string()).collect::<Vec<_>>().join(": ");
            Status { message, code: proto::STATUS_ERROR }
        });
        let start = lineage.call.saturating_sub(self.start_time);
        let [trace_id, parent_span_id] = self.context(entry.unwrap_or(end), lineage, lineage.parent);
        let span = Span {
            trace_id,
            span_id: self.span_id(lineage.task, lineage.call),
            parent_span_id,
            name: [probe.module(), probe.function()].join(":"),
            kind: proto::SPAN_KIND_INTERNAL,
            start_time: self.start_wall_time + start,
            end_time: self.start_wall_time + end.time.max(start),
            attributes,
            status,
        };
        outbox.add(Signal::Traces, &span, 1, 1 + u64::from(entry.is_some()));
    }

    fn log(&self, event: &Event, outbox: &mut Outbox) {
        let Some(probe) = self.probes.get(&event.probe) else { return };
        let (lineage, time) =
            (CallAncestry::of(event).unwrap_or_default(), self.start_wall_time + event.time);
        let [trace_id, span_id] =
            self.context(event, lineage, if lineage.call == 0 { lineage.parent } else { lineage.call });
        let record = LogRecord {
            time,
            severity: proto::SEVERITY_INFO,
            body: AnyValue { any: Some(text(probe.full_name())) },
            attributes: self.attributes(&[Some(event)]),
            trace_id,
            span_id,
            observed_time: time,
            event_name: probe.full_name().into(),
        };
        outbox.add(Signal::Logs, &record, 1, 1);
    }
}

fn read(mut encoded: &[u8]) -> Option<Event<'_>> {
    Event::read(&mut encoded)
}

/// The events that lie end to end in these bytes, each with its own.
fn each(mut rest: &[u8]) -> impl Iterator<Item = (Event<'_>, &[u8])> {
    std::iter::from_fn(move || {
        let unread = rest;
        Event::read(&mut rest).map(|event| (event, &unread[..unread.len() - rest.len()]))
    })
}
