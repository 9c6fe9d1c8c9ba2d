//! The VM's own `call_count`, which costs a few nanoseconds a call, for the tracers that only count.
//!
//! Only Erlang code can read a counter, and loading a module again erases its counters. So none is
//! used in a program that the command has started, whose `halt()` would lose the last counts; and as a
//! module is about to be replaced its counters are read a last time, and its calls fire from then on.
//! Whether a function is counted is otherwise settled when it is first wanted, and stays so.

use crate::enif::{Immediate, Term, atoms};
use crate::functions::Function;
use crate::vm::{self, Mfa, erlang, server};
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tracetap_host::{self as host, Error, Probe, TracerState, lock, scatter};

/// How long the loading of a counted module waits for that last reading, which is normally done by then. It
/// holds a scheduler meanwhile, so this is short.
const TIMEOUT: Duration = Duration::from_millis(20);

/// The VM's counters that are in use.
struct Counters {
    /// Each function that some tracer only counts, and what the VM has counted of it.
    totals: Mutex<BTreeMap<Mfa, (&'static Function, u64)>>,
    /// A bit for each module that may have counters.
    modules: [AtomicU64; 64],
    /// The last readings that have been asked for and not yet made.
    awaited: AtomicU32,
}

static COUNTERS: Counters = Counters {
    totals: Mutex::new(BTreeMap::new()),
    modules: [const { AtomicU64::new(0) }; 64],
    awaited: AtomicU32::new(0),
};

fn module_bit(module: Immediate) -> (&'static AtomicU64, u64) {
    let hash = scatter(module.bits()) >> 52;
    (&COUNTERS.modules[hash as usize / 64], 1 << (hash % 64))
}

/// The probes of a function that a tracer only counts.
pub fn counted_by<'a>(
    function: &'a Function,
    tracer: &'a TracerState,
) -> impl Iterator<Item = &'static Probe> + 'a {
    function.entries().filter(|probe| tracer.demand(probe).is_some_and(|demand| demand.only_counts))
}

fn is_counted_by(function: &Function, tracer: &TracerState) -> bool {
    counted_by(function, tracer).next().is_some()
}

/// Calls an Erlang function on these, unless there are none.
fn ask<T: Default>(
    call: fn(&[Mfa]) -> Result<T, Error>,
    functions: &[&'static Function],
) -> Result<T, Error> {
    let functions: Vec<_> = functions.iter().map(|function| function.mfa).collect();
    if functions.is_empty() { Ok(T::default()) } else { call(&functions) }
}

/// Starts the counters that new tracers can use, and clears those that nobody reads.
pub fn arm(tracers: &[Arc<TracerState>], functions: &[&'static Function]) -> Result<(), Error> {
    let counters = |function| tracers.iter().filter(move |tracer| is_counted_by(function, tracer));
    let (mut new, mut unwanted) = (Vec::new(), Vec::new());
    let mut totals = lock(&COUNTERS.totals);
    // A stopped tracer stays subscribed until its final counts have been read.
    let ending = host::tracers();
    totals.retain(|_, (function, _)| {
        let is_read = ending.iter().any(|tracer| is_counted_by(function, tracer));
        unwanted.extend((!is_read && function.counted.swap(false, Relaxed)).then_some(*function));
        is_read
    });
    for function in functions.iter().copied().filter(|function| counters(function).next().is_some()) {
        let is_new =
            !totals.contains_key(&function.mfa) && totals.insert(function.mfa, (function, 0)).is_none();
        if is_new && !vm::was_started() && !counters(function).any(|tracer| tracer.has_started()) {
            let (word, bit) = module_bit(function.mfa.module);
            word.fetch_or(bit, Relaxed);
            new.push(function);
        }
    }
    if totals.is_empty() {
        COUNTERS.modules.iter().for_each(|word| word.store(0, Relaxed));
    }
    drop(totals);
    ask(erlang::stop_counters, &unwanted)?;
    let started = ask(erlang::start_counters, &new)?;
    new.iter().zip(started).for_each(|(function, count)| function.counted.store(count.is_some(), Relaxed));
    Ok(())
}

/// See `Host::counts`.
pub fn read(tracer: &TracerState) -> Vec<(&'static Probe, u64)> {
    let is_its = |function: &&Function| function.counted.load(Relaxed) && is_counted_by(function, tracer);
    let functions: Vec<_> =
        lock(&COUNTERS.totals).values().map(|(function, _)| *function).filter(is_its).collect();
    match ask(erlang::read_counters, &functions) {
        Ok(counts) => {
            functions.iter().zip(counts).for_each(|(function, count)| record(function, count, false))
        }
        Err(why) if server::stall().is_some() => tracer.warn(&format!("{why}; calls may be missing")),
        Err(_) => tracer.warn(
            "the VM ended before its counters were last read, so the last quarter second of calls is missing",
        ),
    }
    let totals = lock(&COUNTERS.totals);
    totals
        .values()
        .flat_map(|(function, total)| counted_by(function, tracer).map(|probe| (probe, *total)))
        .collect()
}

/// Takes in a counter's reading. If that is its last, or it has gone, the function's calls fire from now on.
fn record(function: &'static Function, count: Option<u64>, is_last: bool) {
    let mut totals = lock(&COUNTERS.totals);
    let Some((_, total)) = totals.get_mut(&function.mfa).filter(|_| function.counted.load(Relaxed)) else {
        return;
    };
    *total = count.unwrap_or(0).max(*total);
    if count.is_some() && !is_last {
        return;
    }
    function.counted.store(false, Relaxed);
    drop(totals);
    super::rearm();
    let module = function.module_name();
    let warning = match count {
        Some(_) => format!(
            "{module} was loaded again or deleted, and calls made in that instant are not counted; -x noplan counts them"
        ),
        None => format!(
            "the VM's counters in {module} were cleared or taken, and up to a quarter second of calls is missing"
        ),
    };
    host::tracers().iter().filter(|tracer| is_counted_by(function, tracer)).for_each(|it| it.warn(&warning));
}

/// `tracetap_nif:last_counts([{M, F, Arity, Count}])`, in answer to [`before_replace`].
pub fn last_counts([counts]: [Term; 1]) -> Immediate {
    for [module, name, arity, count] in counts.list().filter_map(Term::as_tuple) {
        let function = arity.as_u64().and_then(|arity| Mfa::of(module, name, arity as u32).find());
        function.inspect(|function| record(function, count.as_u64(), true));
    }
    let _ = COUNTERS.awaited.fetch_update(Relaxed, Relaxed, |awaited| awaited.checked_sub(1));
    atoms::ok()
}

/// Runs on the event path, in a process that is preparing to replace a module. It yields, so that the
/// server can run first even if they share a scheduler.
pub fn before_replace(module: Term) {
    let (env, (word, bit)) = (module.env, module_bit(module.promised_immediate()));
    if let Some(server) = server::pid().filter(|_| word.load(Relaxed) & bit != 0) {
        COUNTERS.awaited.fetch_add(1, Relaxed);
        erlang::read_last_counts(server, module);
        env.end_timeslice();
    }
}

/// Runs on the event path, just before code is replaced.
pub fn await_last_reading() {
    let start = Instant::now();
    while COUNTERS.awaited.load(Relaxed) > 0 && start.elapsed() < TIMEOUT {
        std::thread::yield_now();
    }
    COUNTERS.awaited.store(0, Relaxed);
}

/// The server has been killed, and its counters are gone or will be cleared.
pub fn forget() {
    std::mem::take(&mut *lock(&COUNTERS.totals))
        .values()
        .for_each(|(function, _)| function.counted.store(false, Relaxed));
}
