//! `fire-tracing EVENTS LAYERS`: times the same probe as an event of `tracing`, under no subscriber, or
//! one or four counting layers. The subscriber is the global one and its type is known, which is the
//! quickest way; so each case needs a process of its own.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tracetap_bench_probe::{RUNS, time};
use tracing::subscriber::set_global_default;
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry;

static COUNTS: [AtomicU64; 4] = [const { AtomicU64::new(0) }; 4];

/// It keeps one total, where tracetap's `counter` keeps one for each probe.
struct Counter(&'static AtomicU64);

impl<S: Subscriber> Layer<S> for Counter {
    fn on_event(&self, _: &Event, _: Context<S>) {
        self.0.fetch_add(1, Relaxed);
    }
}

fn main() {
    let [events, layers] = [1, 2].map(|place| std::env::args().nth(place).unwrap().parse().unwrap());
    let [a, b, c, d] = COUNTS.each_ref().map(Counter);
    match layers {
        0 => {}
        1 => set_global_default(registry().with(a)).unwrap(),
        4 => set_global_default(registry().with(a).with(b).with(c).with(d)).unwrap(),
        _ => panic!("there are 0, 1 or 4 layers"),
    }
    time(events, 1, |number, size, name| tracing::info!(number, size, name));
    assert!(COUNTS[..layers as usize].iter().all(|count| count.load(Relaxed) == RUNS * events));
}
