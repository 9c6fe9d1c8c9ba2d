//! `to=otlp+http://`: calls as spans, other events as log records, and the tracer's results as metrics.
//!
//! The event path only notes each event's [lineage] and records it. All else is done on the forwarder's thread,
//! which takes no more events until the collector has answered for those that it has.

mod events;
mod hops;
mod http;
pub mod lineage;
mod metrics;
mod outbox;
mod proto;
mod settings;
mod values;

use crate::post::{Delivery, Failure, Receiver};
use events::Events;
use http::{Answer, Endpoint};
use metrics::{Period, Reading};
use outbox::{Outbox, Request};
use settings::{Settings, Signal};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};
use tracetap_abi::{Event, OptionInfo, Origins, Results, RowFate, Setup};
use tracetap_secrets::Names;

pub const HEADERS: OptionInfo = OptionInfo::new(c"headers", c"OTLP: KEY=VALUE,... for each request");
pub const RESOURCE: OptionInfo =
    OptionInfo::new(c"resource", c"OTLP: KEY=VALUE,... such as service.name=shop");
pub const PREFIX: OptionInfo =
    OptionInfo::new(c"prefix", c"OTLP: how metrics' names begin; tracetap by default");
pub const INTERVAL: OptionInfo =
    OptionInfo::new(c"interval", c"OTLP: how often metrics are sent; 60s by default");
pub const TEMPORALITY: OptionInfo =
    OptionInfo::new(c"temporality", c"OTLP: cumulative (the default) or delta");

/// How long spans and log records wait for others to share their request.
const GATHERING: Duration = Duration::from_secs(1);
/// A request that has failed for this long is given up, since it may be the cause.
const PERSEVERANCE: Duration = Duration::from_secs(300);

/// The account of the metrics, which the keeper gives. That of the events is the recorder's.
pub struct MetricsAccount {
    /// It is dropped when the tracer ends. See [`Exporter::close_at_the_end`].
    running: Mutex<Option<mpsc::Sender<()>>>,
    results: Results,
    /// Sums of the rows' counts: those that readings have taken away, and those that the collector has.
    taken: AtomicU64,
    delivered: AtomicU64,
    /// Data points: those accepted, and those rejected that have not been reported to the core.
    points: AtomicU64,
    rejected: AtomicU64,
}

impl MetricsAccount {
    pub fn collect(&self, event: &Event) {
        event.lose(self.rejected.swap(0, Relaxed));
    }

    /// Counts as dropped what the collector has never had, and returns how many points it has accepted.
    pub fn finish(&self, event: &Event) -> u64 {
        drop(self.running.lock().map(|mut running| running.take()));
        self.collect(event);
        let mut counted = 0;
        self.results.read(|_, row| {
            counted = u64::saturating_add(counted, row.count.max(0) as u64);
            RowFate::Stays
        });
        event.lose(
            counted.saturating_add(self.taken.load(Relaxed)).saturating_sub(self.delivered.load(Relaxed)),
        );
        self.points.load(Relaxed)
    }
}

struct Exporter {
    place: String,
    /// By [`Signal`].
    endpoints: [Endpoint; 3],
    /// `None` once a thread is waiting on it.
    ended: Option<mpsc::Receiver<()>>,
    outbox: Outbox,
    events: Events,
    last_closing: Instant,
    ledger: Arc<MetricsAccount>,
    prefix: String,
    interval: Duration,
    last_reading: Instant,
    /// That of the last reading.
    period: Period,
    /// The reading that is being sent, and whether none of it has been refused.
    reading: Option<(Reading, bool)>,
    has_read_last: bool,
    /// The sum of the counts that readings have taken away, and the collector has.
    delivered_taken: u64,
    /// The names of the secrets to mask in the rows' keys.
    secrets: Option<Names>,
    /// Until the user has been told.
    ignored: settings::Ignored,
}

/// The receiver, its name in messages, and its ledger.
type Opened = (Box<dyn Receiver>, String, Arc<MetricsAccount>);

/// `None` if `to=` names another kind of receiver. With `to=otlp`, the environment says where the collector is.
pub fn open(setup: &mut Setup, redacts: bool) -> tracetap_abi::Result<Option<Opened>> {
    let to = setup.option("to").unwrap_or_default();
    let url = to.strip_prefix("otlp+");
    if url.is_none() && to != "otlp" {
        let own = ["headers", "resource", "prefix", "interval", "temporality"];
        let misplaced = own.into_iter().find(|name| setup.option(name).is_some());
        return misplaced
            .map_or(Ok(None), |name| Err(format!("{name}= goes only with to=otlp+http://...").into()));
    }
    let Settings { endpoints, place, resource, prefix, interval, is_delta, ignored } =
        Settings::read(setup, url)?;
    let (taken, delivered, points, rejected) = Default::default();
    let (running, ended) = mpsc::channel();
    let ledger = Arc::new(MetricsAccount {
        running: Some(running).into(),
        results: Results::open(setup)?,
        taken,
        delivered,
        points,
        rejected,
    });
    let (start, origins) = (setup.start_wall_time(), Origins::open(setup)?);
    let exporter = Exporter {
        place: place.clone(),
        endpoints,
        ended: Some(ended),
        outbox: Outbox::new(resource, setup.pipeline()),
        events: Events::new(setup.start_time(), start, setup.pid().into(), origins),
        last_closing: Instant::now(),
        ledger: ledger.clone(),
        prefix,
        interval,
        last_reading: Instant::now(),
        period: Period { origin: start, start, end: start, is_delta },
        reading: None,
        has_read_last: false,
        delivered_taken: 0,
        ignored,
        secrets: redacts.then(Names::usual),
    };
    Ok(Some((Box::new(exporter), place, ledger)))
}

impl Receiver for Exporter {
    fn deliver(&mut self, post: &mut Delivery) -> Result<(), Failure> {
        self.close_at_the_end();
        std::mem::take(&mut self.ignored.0)
            .into_iter()
            .for_each(|why| post.warn(format!("forwarder: {why}")));
        self.send_waiting(post)?;
        self.events.learn(post.probes());
        let idle_at = post.batches().is_empty().then(|| post.time());
        while let Some(batch) = post.batches().first() {
            self.events.take(&batch.bytes, &mut self.outbox);
            post.release(1);
            self.send_waiting(post)?;
        }
        self.events.expire(idle_at, &mut self.outbox);
        if post.is_last() {
            self.events.finish(&mut self.outbox);
        }
        if post.is_last() || self.last_closing.elapsed() >= GATHERING {
            self.last_closing = Instant::now();
            [Signal::Traces, Signal::Logs].into_iter().for_each(|signal| self.outbox.close(signal));
        }
        self.send_reading(post)?;
        if !self.has_read_last && (post.is_last() || self.last_reading.elapsed() >= self.interval) {
            self.read(post);
        }
        self.send_reading(post)
    }
}

impl Exporter {
    /// When the tracer ends, the forwarder's thread may be waiting for an answer. The keeper cannot reach its
    /// descriptors, so a thread that shares them ends the request. With none, the request's timeout does.
    fn close_at_the_end(&mut self) {
        let Some(ended) = self.ended.take() else { return };
        let endpoints = self.endpoints.clone();
        let _ = tracetap_abi::threads::spawn("tracetap-close", move || {
            let _ = ended.recv();
            endpoints.iter().for_each(Endpoint::close);
        });
    }

    fn read(&mut self, post: &Delivery) {
        let Period { origin, end, is_delta, .. } = self.period;
        let now = post.header().start_wall_time + post.time();
        self.period =
            Period { origin, start: if is_delta { end } else { origin }, end: now.max(end + 1), is_delta };
        let reading = Reading::take(&self.ledger.results, self.secrets.as_ref(), self.period);
        self.ledger.taken.fetch_add(reading.taken, Relaxed);
        (self.reading, self.last_reading, self.has_read_last) =
            (Some((reading, true)), Instant::now(), post.is_last());
    }

    /// Sends all that is waiting, and the rest of the reading.
    fn send_reading(&mut self, post: &Delivery) -> Result<(), Failure> {
        while let Some((metric, points)) =
            self.reading.as_mut().and_then(|(reading, _)| reading.next(&self.prefix))
        {
            self.outbox.add(Signal::Metrics, &metric, points, 0);
            self.send_waiting(post)?;
        }
        self.outbox.close(Signal::Metrics);
        self.send_waiting(post)?;
        if let Some((reading, true)) = self.reading.take() {
            self.delivered_taken += reading.taken;
            self.ledger.delivered.store(self.delivered_taken + reading.left, Relaxed);
        }
        Ok(())
    }

    fn send_waiting(&mut self, post: &Delivery) -> Result<(), Failure> {
        while let Some(request) = self.outbox.requests.pop_front() {
            if post.is_abandoned() {
                return Err("the tracer has ended".into());
            }
            match self.endpoints[request.signal as usize].send(&request.body) {
                Ok(answer) => self.settle(&request, answer, post),
                Err(failure) if request.made.elapsed() > PERSEVERANCE => {
                    self.settle(&request, Answer::Refused(failure.why), post)
                }
                Err(Failure { why, retry_after }) => {
                    self.outbox.requests.push_front(request);
                    return Err(Failure { why, retry_after: retry_after.map(|time| time.min(PERSEVERANCE)) });
                }
            }
        }
        Ok(())
    }

    /// The messages have no numbers, so that the user hears each once.
    fn settle(&mut self, request: &Request, answer: Answer, post: &Delivery) {
        let (&Request { signal, items, events, .. }, place) = (request, &self.place);
        let rejected = match answer {
            Answer::Refused(why) => {
                post.error(format!(
                    "forwarder: {place} has refused {}, which are not sent again: {why}",
                    signal.items()
                ));
                self.reading.iter_mut().for_each(|(_, is_whole)| *is_whole &= signal != Signal::Metrics);
                return post.count_failed(events);
            }
            Answer::Accepted { rejected: 0, message } if message.is_empty() => 0,
            Answer::Accepted { rejected: 0, message } => {
                post.warn(format!("forwarder: {place} warns: {message}"));
                0
            }
            Answer::Accepted { rejected, message } => {
                post.error(format!("forwarder: {place} has rejected some {}: {message}", signal.items()));
                rejected.min(items)
            }
        };
        if signal == Signal::Metrics {
            self.ledger.points.fetch_add(items - rejected, Relaxed);
            self.ledger.rejected.fetch_add(rejected, Relaxed);
        }
        // The collector does not say which, and a span is of two events unless its entry was lost.
        let lost = (events * rejected).div_ceil(items);
        post.count_failed(lost);
        post.count_delivered(events - lost);
    }
}
