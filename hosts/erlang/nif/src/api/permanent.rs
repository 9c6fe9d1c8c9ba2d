//! What `tracetap_permanent` asks for: the tracers of the application's environment, and their way to the log.

use super::options::OptionTerms;
use crate::enif::owned::Owned;
use crate::enif::{Immediate, Term, Type};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_host as host;
use tracetap_host::permanent::Level;
use tracetap_host::{Error, Options, permanent};

/// The process that logs.
static LOGGER: AtomicU64 = AtomicU64::new(0);

/// `tracers` is whatever the user has written: a list of tracers, or one.
pub fn start(tracers: Term, logger: Immediate) {
    LOGGER.store(logger.bits(), Relaxed);
    let is_list =
        tracers.list_length().is_some() && tracers.list().next().is_none_or(|first| first.as_i64().is_none());
    let tracers = if is_list { tracers.list().collect() } else { vec![tracers] };
    for (index, tracer) in tracers.into_iter().enumerate() {
        permanent::start(&format!("tracers[{}]", index + 1), read(tracer), log);
    }
    permanent::start_from_environment(log);
}

fn read(tracer: Term) -> Result<(String, Options), Error> {
    const SHAPE: &str = "a tracer must be a pipeline's text, or {Pipeline, Options} with a map of options";
    let (pipeline, options) = match tracer.as_tuple() {
        Some([pipeline, map]) if map.type_of() == Type::Map => {
            (pipeline, OptionTerms::read(map, false)?.options)
        }
        _ => (tracer, Options::default()),
    };
    let is_text = matches!(pipeline.type_of(), Type::List | Type::Bitstring);
    Ok((pipeline.to_text().filter(|_| is_text).ok_or(SHAPE)?, options))
}

/// While the VM halts, no Erlang code runs.
fn log(level: Level, line: &str) {
    let name = match level {
        Level::Notice => "notice",
        Level::Warning => "warning",
        Level::Error => "error",
    };
    let message = || Owned::make(|env| env.tuple([env.name("log"), env.name(name), env.text(line)]));
    if host::is_ending() || !message().send(Immediate::of_task(LOGGER.load(Relaxed))) {
        permanent::to_stderr(level, line);
    }
}
