//! What tracing costs each thread, and the watchdog that stops a tracer which costs too much.
//!
//! The event path reads no clock for this. It counts its events, each of which costs what the host has
//! measured of its VM; and it notes which tracer it is in, which the watchdog looks at now and then.
//! So a backend that is slow once in a million events is charged as truly as one that always is.

use crate::event::meter::MEASURERS;
use crate::event::meter::Spending;
use crate::event::state::TracerState;
use crate::event::thread as threads;
use crate::event::thread::Thread;
use crate::model::summary::Stopped;
use crate::sys;
use crate::sys::PerProcess;
use crate::sys::lock;
use crate::tracer::host;
use crate::tracer::registry;
use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::hash::RandomState;
use std::sync::Arc;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::time::Instant;

/// After each span, costs are judged over the last `SPANS`, which make a second.
const SPAN: Duration = Duration::from_millis(50);
const SPANS: usize = 20;
/// How long `status` watches.
const STATUS_SPAN: Duration = Duration::from_millis(500);
/// The mean rest between two looks; the same while tracing takes under `LIGHT` percent; and while nothing has been firing.
const LOOK: Duration = Duration::from_millis(3);
const LIGHT_LOOK: Duration = Duration::from_millis(12);
const LIGHT: f64 = 6.0;
const IDLE_LOOK: Duration = Duration::from_millis(40);

static HAS_WATCHDOG: PerProcess<Mutex<bool>> = PerProcess::new();

/// What one thread has done in a span. The lists go by the tracers that were measured.
#[derive(Clone, Default)]
struct Usage {
    fired: Spending,
    charged: Spending,
    visits: Vec<Spending>,
    /// Nanoseconds in each tracer's backends.
    inside: Vec<f64>,
}

/// The tracers' costs over one span.
struct Span {
    tracers: Vec<Arc<TracerState>>,
    threads: Vec<Usage>,
    /// For each tracer, whether it is a cause of what the host charges.
    is_charged: Vec<bool>,
    /// For each, about how many of its events were only counted, which a host may do where the meter cannot see.
    counted: Vec<u64>,
    length: Duration,
}

fn read_meters(tracers: &[Arc<TracerState>]) -> Vec<Usage> {
    let read = |Thread { meter, .. }: &Thread| Usage {
        fired: Spending::read(&meter.fired),
        charged: Spending::read(&meter.charged),
        visits: tracers
            .iter()
            .map(|tracer| Spending::read(&meter.visits[usize::from(tracer.slot.0)]))
            .collect(),
        inside: vec![0.0; tracers.len()],
    };
    threads::all().map(read).collect()
}

fn running() -> Vec<Arc<TracerState>> {
    let mut tracers = registry::tracers();
    tracers.retain(|tracer| tracer.stopped().is_none());
    tracers
}

impl Span {
    fn measure(tracers: Vec<Arc<TracerState>>, length: Duration, rest: Duration) -> Self {
        MEASURERS.fetch_add(1, Relaxed);
        let (before, start) = (read_meters(&tracers), Instant::now());
        let (mut looks, mut caught, dice) = (0, Vec::new(), RandomState::new());
        while start.elapsed() < length && tracers.iter().any(|tracer| tracer.stopped().is_none()) {
            // An even beat could fall in step with the program's own.
            sys::sleep(rest.mul_f64(0.5 + f64::from(dice.hash_one(looks) as u8) / 256.0));
            let inside = threads::all().enumerate().filter(|(_, thread)| thread.is_in_event());
            caught.extend(inside.map(|(index, thread)| (index, thread.meter.serving())));
            looks += 1;
        }
        let (length, mut threads) = (start.elapsed(), read_meters(&tracers));
        MEASURERS.fetch_sub(1, Relaxed);
        for (usage, before) in threads.iter_mut().zip(before) {
            (usage.fired, usage.charged) =
                (usage.fired.since(before.fired), usage.charged.since(before.charged));
            usage.visits.iter_mut().zip(before.visits).for_each(|(its, before)| *its = its.since(before));
        }
        for (thread, slot) in caught {
            if let Some(tracer) = tracers.iter().position(|tracer| tracer.slot.0 == slot) {
                threads[thread].inside[tracer] += length.as_nanos() as f64 / f64::from(looks);
            }
        }
        let is_charged = tracers.iter().map(|tracer| host::current().is_charged(tracer)).collect();
        let counted = tracers
            .iter()
            .map(|tracer| (tracer.counted_rate.load(Relaxed) as f64 * length.as_secs_f64()) as u64)
            .collect();
        Self { tracers, threads, is_charged, counted, length }
    }

    /// The nanoseconds that these tracers together have taken from one thread. An event that several
    /// of them want costs the VM's price once.
    fn cost(&self, thread: usize, chosen: &[&Arc<TracerState>]) -> f64 {
        let is_chosen = |index: &usize| chosen.iter().any(|other| Arc::ptr_eq(other, &self.tracers[*index]));
        let its = || (0..self.tracers.len()).filter(is_chosen);
        let Some(usage) = self.threads.get(thread) else { return 0.0 };
        let fired =
            its().map(|index| usage.visits[index].nanoseconds()).sum::<u64>().min(usage.fired.nanoseconds());
        // Nobody says for whom the host's charges were, so they go by the events that each such tracer was given.
        let events = |tracers: &mut dyn Iterator<Item = usize>| {
            tracers
                .filter(|index| self.is_charged[*index])
                .map(|index| usage.visits[index].events().max(self.counted[index]) + 1)
                .sum::<u64>()
        };
        // An event that several were given is one event.
        let most = usage.fired.events().max(self.counted.iter().copied().max().unwrap_or(0))
            + self.tracers.len() as u64;
        let all = events(&mut (0..self.tracers.len())).min(most).max(1);
        let share = (events(&mut its()) as f64 / all as f64).min(1.0);
        its().map(|index| usage.inside[index]).sum::<f64>()
            + fired as f64
            + share * usage.charged.nanoseconds() as f64
    }

    fn is_idle(&self) -> bool {
        self.threads
            .iter()
            .all(|usage| usage.fired.events() == 0 && usage.inside.iter().all(|inside| *inside == 0.0))
    }
}

/// The thread that these tracers have cost the most, and that cost as a percentage of `period`.
fn worst(spans: &[Span], chosen: &[&Arc<TracerState>], period: Duration) -> (usize, f64) {
    let share = |thread| (thread, share_of(spans, thread, chosen, period));
    (1..threads::all().count()).map(share).fold(share(0), |a, b| if b.1 > a.1 { b } else { a })
}

fn share_of(spans: &[Span], thread: usize, chosen: &[&Arc<TracerState>], period: Duration) -> f64 {
    let cost: f64 = spans.iter().map(|span| span.cost(thread, chosen)).sum();
    (cost * 100.0 / period.as_nanos().max(1) as f64).min(100.0)
}

/// Stops the costliest tracer, if some have together passed a limit that each of them has agreed to.
/// A tracer that has lifted its own limit is thus never the reason that another is stopped.
fn enforce_limits(spans: &[Span], tracers: &[Arc<TracerState>]) -> bool {
    let period = spans.iter().map(|span| span.length).sum::<Duration>().max(SPAN * SPANS as u32);
    let limit_of = |tracer: &TracerState| tracer.request.options.max_overhead;
    for limit in tracers.iter().filter_map(|tracer| limit_of(tracer)) {
        let is_bound = |tracer: &&Arc<TracerState>| {
            tracer.stopped().is_none() && limit_of(tracer).is_some_and(|its| its <= limit)
        };
        let bound: Vec<_> = tracers.iter().filter(is_bound).collect();
        let (thread, total) = worst(spans, &bound, period);
        let shares = bound.iter().map(|tracer| (share_of(spans, thread, &[tracer], period), tracer));
        if let Some((share, costliest)) = shares.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|_| total > limit)
        {
            let (node, unit) = (host::current().node(), host::current().thread_word());
            let part = if share < total * 0.95 {
                format!(", and this tracer the most of it, {share:.0}%")
            } else {
                String::new()
            };
            costliest.stop(Stopped::Overhead(format!(
                "tracing took {total:.0}% of one {unit} of {node} within a second{part}; the limit is {limit}%. Choose \
                 fewer probes or tasks, have a file record less of each event (args=none, depth=), or lift it with --max-overhead PERCENT or --max-overhead off"
            )));
            return true;
        }
    }
    false
}

/// Has the host measure its VM, if this tracer will need that. Call it before arming the tracer.
pub(super) fn calibrate(tracer: &TracerState) {
    if tracer.request.options.max_overhead.is_some() {
        host::current().calibrate();
    }
}

fn has_limits(tracers: &[Arc<TracerState>]) -> bool {
    tracers.iter().any(|tracer| tracer.request.options.max_overhead.is_some())
}

/// Starts the watchdog, if a tracer has a limit and there is none. It ends with the last such tracer.
pub(super) fn watch() -> std::io::Result<()> {
    if !has_limits(&running()) {
        return Ok(());
    }
    let mut has_watchdog = lock(&HAS_WATCHDOG);
    if !*has_watchdog {
        sys::spawn("tracetap-watch", keep_watch)?;
        *has_watchdog = true;
    }
    Ok(())
}

fn keep_watch() {
    let mut spans = VecDeque::<Span>::new();
    loop {
        let mut has_watchdog = lock(&HAS_WATCHDOG);
        let tracers = running();
        if !has_limits(&tracers) {
            *has_watchdog = false;
            return;
        }
        drop(has_watchdog);
        let all: Vec<_> = tracers.iter().collect();
        let rest = match &*spans.make_contiguous() {
            spans if spans.len() == SPANS && spans.iter().all(Span::is_idle) => IDLE_LOOK,
            spans if spans.len() > 3 && worst(spans, &all, SPAN * spans.len() as u32).1 < LIGHT => LIGHT_LOOK,
            _ => LOOK,
        };
        let span = Span::measure(tracers.clone(), SPAN, rest);
        spans.drain(..spans.len().saturating_sub(SPANS - 1));
        spans.push_back(span);
        // What the stopped one cost may have been charged to another as well.
        if enforce_limits(spans.make_contiguous(), &tracers) {
            spans.clear();
        }
    }
}

/// What a tracer costs at present.
pub(crate) struct Cost {
    /// As a percentage of the thread that it costs the most. `None` if the host counts most of its events
    /// itself, where the meter does not see them.
    pub overhead: Option<f64>,
    pub events_a_second: f64,
}

/// Watches these tracers for a moment.
pub(crate) fn measure(tracers: &[Arc<TracerState>]) -> Vec<Cost> {
    if tracers.is_empty() {
        return Vec::new();
    }
    host::current().calibrate();
    let before: Vec<_> = tracers.iter().map(|tracer| *lock(&tracer.offered)).collect();
    let spans = &[Span::measure(tracers.to_vec(), STATUS_SPAN, LOOK)];
    let span = &spans[0];
    let rate = |events: u64, time: Duration| events as f64 / time.as_secs_f64().max(f64::MIN_POSITIVE);
    let cost = |(index, tracer): (usize, &Arc<TracerState>)| {
        let metered = span.threads.iter().map(|usage| usage.visits[index].events()).sum();
        let ((earlier, start), (offered, end)) = (before[index], *lock(&tracer.offered));
        let (metered, offered) = (rate(metered, span.length), rate(offered - earlier, end - start));
        let is_unmetered = offered > 2.0 * metered && tracer.counted_rate.load(Relaxed) > 0;
        Cost {
            overhead: (!is_unmetered || span.is_charged[index])
                .then(|| worst(spans, &[tracer], span.length).1),
            events_a_second: if is_unmetered { offered } else { metered },
        }
    };
    tracers.iter().enumerate().map(cost).collect()
}
