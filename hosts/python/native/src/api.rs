//! What `tracetap.attach` and its tracers ask for. Each call may wait for a keeper, which may need the
//! interpreter lock, so it lets go of that. Answers are tuples, which `tracetap._tracer` unpacks.

use crate::python::builtin::{Error, Outcome, exactly, none, raise, require_main_interpreter};
use crate::python::{Budget, Dict, Gil, Guarded, Object, Owned, Raised, View};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tracetap_host::{Datum, Measure, Options, Row, Summary, Tracer, lock};

static TRACERS: Guarded<RefCell<BTreeMap<i64, Arc<Mutex<Tracer>>>>> =
    Guarded::new(RefCell::new(BTreeMap::new()));
static LAST_NUMBER: AtomicI64 = AtomicI64::new(0);

/// In the child of a `fork`.
pub fn forget_tracers(gil: Gil) {
    std::mem::forget(TRACERS.with(gil, RefCell::take));
}

fn find(number: Object) -> Result<Arc<Mutex<Tracer>>, Raised> {
    let found =
        number.as_int().and_then(|key| TRACERS.with(number.gil(), |all| all.borrow().get(&key).cloned()));
    found.ok_or_else(|| raise(number.gil(), Error::Runtime, "that tracer is not attached to this process"))
}

/// `attach(pipeline, duration, max_events, settings)`: its number, or the text of a refusal.
pub fn attach<'g>(module: Object<'g>, arguments: &[Object<'g>]) -> Outcome<'g> {
    let gil = module.gil();
    require_main_interpreter(gil)?;
    let [pipeline, duration, max_events, settings] = exactly(gil, arguments)?;
    let pipeline = pipeline.to_text().ok_or_else(|| raise(gil, Error::Type, "the pipeline must be a str"))?;
    let mut options = Options::default();
    if let View::Float(seconds) = duration.view() {
        options.duration = Duration::try_from_secs_f64(seconds).ok();
    }
    options.max_events = max_events.as_int().map(i64::unsigned_abs);
    options.settings = texts(settings);
    let limit = options.settings.extract_if(.., |(name, _)| name == "max_overhead").last();
    let limited = limit.map_or(Ok(()), |(_, limit)| options.limit_overhead(&limit));
    match limited.and_then(|()| gil.released(|| tracetap_host::attach_with(&pipeline, &options))) {
        Ok(tracer) => {
            let number = LAST_NUMBER.fetch_add(1, Relaxed) + 1;
            TRACERS.with(gil, |all| all.borrow_mut().insert(number, Arc::new(Mutex::new(tracer))));
            Owned::int(gil, number)
        }
        Err(refusal) => Owned::text(gil, refusal.to_string()),
    }
}

/// `read(number, reset)`: its rows.
pub fn read<'g>(module: Object<'g>, arguments: &[Object<'g>]) -> Outcome<'g> {
    let gil = module.gil();
    let [number, resets] = exactly(gil, arguments)?;
    let (tracer, resets) = (find(number)?, matches!(resets.view(), View::Bool(true)));
    let found =
        gil.released(move || if resets { lock(&tracer).read_and_reset() } else { lock(&tracer).read() });
    rows(gil, &found)
}

/// `set(number, changes)`: `None`, or the text of a refusal.
pub fn set<'g>(module: Object<'g>, arguments: &[Object<'g>]) -> Outcome<'g> {
    let gil = module.gil();
    let [number, changes] = exactly(gil, arguments)?;
    let (tracer, changes) = (find(number)?, texts(changes));
    gil.released(move || lock(&tracer).set(&changes))
        .map_or_else(|refusal| Owned::text(gil, refusal.to_string()), |()| none(gil))
}

/// The pairs of a dict of strings.
fn texts(dict: Object) -> Vec<(String, String)> {
    let budget = Budget::new();
    let pairs = Dict::of(dict).into_iter().flat_map(|dict| dict.pairs(&budget));
    pairs.filter_map(|[name, value]| name.to_text().zip(value.to_text())).collect()
}

/// `summary(number)`: its account so far.
pub fn summary<'g>(module: Object<'g>, arguments: &[Object<'g>]) -> Outcome<'g> {
    let gil = module.gil();
    let [number] = exactly(gil, arguments)?;
    let tracer = find(number)?;
    account(gil, &gil.released(move || lock(&tracer).summary()))
}

/// `detach(number)`: its account and its rows.
pub fn detach<'g>(module: Object<'g>, arguments: &[Object<'g>]) -> Outcome<'g> {
    let gil = module.gil();
    let [number] = exactly(gil, arguments)?;
    let tracer = find(number)?;
    // Another tool may have taken a hook since it was last looked at.
    crate::hooks::instances::arm(gil);
    let (summary, found) = gil.released(move || {
        let mut tracer = lock(&tracer);
        (tracer.detach(), tracer.read())
    });
    let detached = number.as_int().and_then(|key| TRACERS.with(gil, |all| all.borrow_mut().remove(&key)));
    drop(detached);
    Owned::tuple(gil, [account(gil, &summary), rows(gil, &found)])
}

fn account<'g>(gil: Gil<'g>, summary: &Summary) -> Outcome<'g> {
    let counts = [summary.offered, summary.dropped, summary.errors].map(|count| Owned::int(gil, count));
    let stopped =
        summary.stopped.as_ref().map_or_else(|| none(gil), |stopped| Owned::text(gil, stopped.name()));
    let warnings = Owned::tuple(gil, summary.warnings().iter().map(|warning| Owned::text(gil, warning)));
    Owned::tuple(gil, counts.into_iter().chain([stopped, warnings]))
}

fn rows<'g>(gil: Gil<'g>, rows: &[Row]) -> Outcome<'g> {
    let row = |row: &Row| {
        let part =
            |(name, value): &(String, Datum)| Owned::tuple(gil, [Owned::text(gil, name), datum(gil, value)]);
        let parts = [
            Owned::text(gil, &row.table),
            Owned::tuple(gil, row.key.iter().map(part)),
            Owned::int(gil, row.count),
            row.estimate.map_or_else(|| none(gil), |estimate| Owned::int(gil, estimate)),
            measure(gil, &row.measure),
            measure(gil, row.estimated.as_ref().unwrap_or(&Measure::Count)),
            row.others.map_or_else(|| none(gil), |others| Owned::int(gil, others)),
        ];
        Owned::tuple(gil, parts)
    };
    Owned::tuple(gil, rows.iter().map(row))
}

fn datum<'g>(gil: Gil<'g>, datum: &Datum) -> Outcome<'g> {
    match datum {
        Datum::Bool(truth) => Ok(Object::truth(gil, *truth).own()),
        Datum::Int(number) => Owned::int(gil, *number),
        Datum::Float(number) => Owned::float(gil, *number),
        Datum::Text(text) => Owned::text(gil, text),
        _ => none(gil),
    }
}

fn measure<'g>(gil: Gil<'g>, measure: &Measure) -> Outcome<'g> {
    let bucket =
        |(least, count): &(i64, i64)| Owned::tuple(gil, [Owned::int(gil, *least), Owned::int(gil, *count)]);
    let percentile =
        |(name, value): &(&str, Datum)| Owned::tuple(gil, [Owned::text(gil, name), datum(gil, value)]);
    match (measure.number(), measure.buckets(), measure.percentiles()) {
        (Some((_, number)), ..) => datum(gil, &number),
        (_, Some(buckets), _) => Owned::tuple(gil, buckets.iter().map(bucket)),
        (.., Some(all)) => Owned::tuple(gil, all.iter().map(percentile)),
        _ => none(gil),
    }
}
