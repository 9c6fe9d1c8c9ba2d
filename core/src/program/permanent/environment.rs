//! Permanent tracers from environment variables, a pipeline in each.

use super::Log;
use super::start;
use crate::model::error::Result;
use crate::model::options::Options;
use crate::tracer::host;
use std::env;
use std::ffi::OsString;

const OPTIONS: &str = "TRACETAP_OPTIONS";

/// `TRACETAP_TRACER` and `TRACETAP_PYTHON_TRACER`, say; and each with `_` and anything after it.
fn variables() -> Vec<(String, OsString)> {
    let own = format!("TRACETAP_{}_TRACER", host::current().language().to_uppercase());
    let is_ours = |name: &str| {
        let mut rests = ["TRACETAP_TRACER", &own].into_iter().filter_map(|start| name.strip_prefix(start));
        rests.any(|rest| rest.is_empty() || rest.starts_with('_'))
    };
    let named = env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
    let mut all: Vec<_> = named
        .filter(|(name, value)| is_ours(name) && !value.as_encoded_bytes().trim_ascii().is_empty())
        .collect();
    all.sort();
    all
}

/// Whether the environment asks for any tracer here.
pub fn is_in_environment() -> bool {
    !variables().is_empty()
}

/// [Starts](start) each tracer that the environment asks for. Call it once in a process, and again in a
/// revived child.
pub fn start_from_environment(log: Log) {
    for (name, pipeline) in variables() {
        let configured = || {
            let given = env::var_os(OPTIONS).unwrap_or_default();
            let options = options(&given.to_string_lossy()).map_err(|why| format!("{OPTIONS}: {why}"))?;
            Ok((pipeline.into_string().map_err(|_| "the pipeline is not UTF-8")?, options))
        };
        start(&name, configured(), log);
    }
}

/// Words such as `max_overhead=5 aggsize=32m`. The settings are checked with the pipeline.
fn options(text: &str) -> Result<Options> {
    let mut options = Options::default();
    for word in text.split_whitespace() {
        match word.split_once('=').unwrap_or((word, "")) {
            ("max_overhead", limit) => options.limit_overhead(limit)?,
            (name, value) => options.settings.push((name.into(), value.into())),
        }
    }
    Ok(options)
}
