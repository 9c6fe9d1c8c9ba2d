//! `profile-N`: samples of what each scheduler is running.
//!
//! One sampler runs, at the fastest rate that any tracer wants, and [`rates`] shares its ticks out. It
//! takes the [`signal`] route where that proves itself, and otherwise the [`public`] one.

mod public;
mod rates;
mod sample;
mod signal;

use crate::enif::Env;
use crate::enif::export::{Nif, nif};
use crate::vm::erlang;
pub use public::on_event;
use std::sync::Mutex;
use std::time::Duration;
use tracetap_host::{self as host, Error, TracerState, lock};

pub const NIFS: &[Nif] = &[nif!(c"calibrate", 1, signal::calibrate), nif!(c"sampled", 1, public::sampled)];

/// Only the armer changes it. [`flush`] needs it at `halt()`, so it is never held while Erlang is asked
/// anything. It is taken before the rates.
static ROUTE: Mutex<Option<Route>> = Mutex::new(None);

enum Route {
    Signal(Box<signal::Sampler>),
    Public(public::Sampler),
}

/// Runs each time that the library is loaded.
pub fn install(env: Env) {
    public::install(env);
}

/// Starts and stops sampling. Runs on the armer, whenever what is wanted may have changed.
pub fn arm() -> Result<(), Error> {
    let wanted = host::profiles();
    flush();
    rates::set(&wanted);
    let Some(period) = wanted.iter().map(|(_, period)| *period).min() else {
        stop();
        return Ok(());
    };
    if lock(&ROUTE).is_none() {
        crate::event::stacks::SPEC_DEPTH
            .store(crate::vm::erlang::stack_depth()?, std::sync::atomic::Ordering::Relaxed);
        let route = Route::start()?;
        *lock(&ROUTE) = Some(route);
    }
    let mut route = lock(&ROUTE);
    let Some(route) = &mut *route else { return Ok(()) };
    route.set_period(period)?;
    for tracer in host::tracers() {
        period_of(&tracer).and_then(|period| route.warning(period)).inspect(|warning| tracer.warn(warning));
    }
    Ok(())
}

/// Removes the clocks, the signal's handler and the thread. It asks Erlang nothing.
pub fn stop() {
    *lock(&ROUTE) = None;
}

/// Fires the samples that are waiting. Erlang code may no longer be running.
pub fn flush() {
    if let Some(Route::Signal(sampler)) = &mut *lock(&ROUTE) {
        sampler.fire();
    }
}

/// How a tracer's samples are taken, for `--explain`; nothing if it has none.
pub fn explain(tracer: &TracerState) -> Vec<String> {
    let how = lock(&ROUTE).as_ref().map(|route| match route {
        Route::Signal(sampler) => sampler.explain(),
        Route::Public(_) => public::EXPLANATION,
    });
    how.filter(|_| period_of(tracer).is_some()).map(String::from).into_iter().collect()
}

/// Whether every process needs the flag `running`, for the public route.
pub fn needs_running() -> bool {
    matches!(*lock(&ROUTE), Some(Route::Public(_)))
}

/// The shortest that a tracer samples at.
fn period_of(tracer: &TracerState) -> Option<Duration> {
    let is_its = |probe| tracer.descriptions().any(|description| description.matches(probe));
    host::profiles().into_iter().filter(|(probe, _)| is_its(probe)).map(|(_, period)| period).min()
}

/// Tells each tracer that samples.
fn warn(warning: &str) {
    host::tracers()
        .iter()
        .filter(|tracer| period_of(tracer).is_some())
        .for_each(|tracer| tracer.warn(warning));
}

impl Route {
    fn start() -> Result<Self, Error> {
        let setting = erlang::profiler_setting()?;
        let started = match setting.as_str() {
            "" => signal::Sampler::start(None),
            "perf" => signal::Sampler::start(Some(signal::Kind::Perf)),
            "timer" => signal::Sampler::start(Some(signal::Kind::Timer)),
            "public" => Err("TRACETAP_PROFILER says so".into()),
            _ => {
                return Err(format!(
                    "TRACETAP_PROFILER is '{setting}' on the node; set it to perf, timer or public"
                )
                .into());
            }
        };
        match started {
            Ok(sampler) => Ok(Self::Signal(Box::new(sampler))),
            Err(why) => public::Sampler::start(why).map(Self::Public),
        }
    }

    fn set_period(&mut self, period: Duration) -> Result<(), Error> {
        match self {
            Self::Signal(sampler) => sampler.set_period(period)?,
            Self::Public(sampler) => sampler.set_period(period),
        }
        Ok(())
    }

    /// What someone who has asked for this period must know to trust the samples.
    fn warning(&self, period: Duration) -> Option<String> {
        match self {
            Self::Signal(sampler) => sampler.warning(period),
            Self::Public(sampler) => Some(sampler.warning()),
        }
    }
}
