//! The tracers behind `top`, and their rows as rates.

use std::time::Duration;
use std::time::Instant;
use tracetap_core::Measure;
use tracetap_core::Row;
use tracetap_core::model::description::escape;
use tracetap_core::model::pipeline::quote;
use tracetap_core::results::Results;

/// Samples a second, on each scheduler that is running.
pub const SAMPLES: f64 = 211.0;
/// A tracer that has events sends a batch four times a second. One that has been silent this long is idle.
const SILENCE: Duration = Duration::from_millis(600);

/// How often `waiting.d` looks.
pub const LOOKS: f64 = 5.0;

fn erlang_functions(module: &str) -> String {
    format!(
        "erlang:{}::function-entry",
        module.trim_start_matches(':').split('*').map(escape).collect::<Vec<_>>().join("*")
    )
}

/// Each tracer's subject and pipeline. The first key of a script's rows is the target.
pub fn pipelines(is_erlang: bool, modules: &[String]) -> Vec<(&'static str, String)> {
    let script = |text: &str| {
        format!("| script text={}", quote(&text.replace("$1", if is_erlang { "node" } else { "pid" })))
    };
    let collections = ("GC", script(include_str!("scripts/collections.d")));
    let mut all = match is_erlang {
        true => vec![
            ("CPU", script(include_str!("scripts/cpu.d"))),
            ("messages", script(include_str!("scripts/messages.d"))),
            collections,
            ("sizes", script(include_str!("scripts/sizes.d"))),
        ],
        false => vec![
            ("CPU", script(include_str!("scripts/hottest.d"))),
            collections,
            ("tasks", script(include_str!("scripts/waiting.d"))),
        ],
    };
    let probes = |module: &String| {
        if is_erlang { erlang_functions(module) } else { format!("python:{module}::function-entry") }
    };
    all.extend(
        (!modules.is_empty())
            .then(|| ("functions", modules.iter().map(probes).collect::<Vec<_>>().join(", ") + " | counter")),
    );
    all
}

/// A row, and how much its count or sum grows in a second.
pub struct Rate {
    pub row: Row,
    pub per_second: f64,
}

/// The span of time that a tracer's rows cover. It ends with a batch, and not with the screen's clock,
/// which would have three batches in one second and five in the next.
pub struct Gauge {
    since: Instant,
    last_batch: Instant,
}

impl Gauge {
    pub fn new() -> Self {
        Self { since: Instant::now(), last_batch: Instant::now() }
    }

    pub fn note_batch(&mut self) {
        self.last_batch = Instant::now();
    }

    /// Reads the rows and starts them again. `None` if the tracer has stopped, since its rates are then unknown.
    pub fn read(&mut self, results: &mut Results) -> Option<Vec<Rate>> {
        let is_busy = self.last_batch > self.since && self.last_batch.elapsed() < SILENCE;
        let until = if is_busy { self.last_batch } else { Instant::now() };
        let seconds = (until - std::mem::replace(&mut self.since, until)).as_secs_f64();
        let rate = |row: Row| {
            let amount = match (row.estimated.as_ref().unwrap_or(&row.measure), row.estimate) {
                (Measure::Sum(sum), _) => *sum as f64,
                (_, Some(estimate)) => estimate as f64,
                _ => row.count as f64,
            };
            Rate { row, per_second: amount / seconds }
        };
        let rates = results.rows().into_iter().map(rate).collect();
        results.reset_rows();
        results.summary().stopped.is_none().then_some(rates)
    }
}
