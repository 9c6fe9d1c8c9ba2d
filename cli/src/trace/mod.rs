//! Tracing: requests are checked before any target is touched, and then a session runs them.

mod awaited;
mod inject;
pub mod link;
mod list;
mod localize;
pub mod node;
pub mod reach;
mod request;
mod session;
mod show;
mod targets;
mod tracer;

use crate::arguments::{Target, Trace};
use anyhow::Result;

pub use inject::Purpose;
pub use request::{backend_path, options, requests};
pub use session::{Progress, Session};
pub use show::{Style, harvests as show_harvests};
pub use tracer::Tracer;

/// Returns the exit status.
pub fn run(trace: &Trace) -> Result<u8> {
    let json = trace.writing.json;
    let (labels, requests): (Vec<_>, Vec<_>) = requests(trace)?.into_iter().unzip();
    let pipelines = requests.iter().map(|request| format!("{}\n", request.pipeline)).collect();
    let target = Target { purpose: Purpose { pipelines, lists: trace.list }, ..trace.target.clone() };
    let mut tracers = Tracer::all(requests, json)?;
    if trace.tracers.tells_of_progress() {
        tracers.iter_mut().for_each(|tracer| tracer.results.settings.quiet = false);
    }
    if trace.check {
        return Ok(0);
    }
    let mut out = trace.writing.open()?;
    if trace.list {
        return list::run(&target, &tracers, json, &mut out).map(|()| 0);
    }
    let mut session = Session::start(&target, &trace.limits)?;
    session.attach(tracers);
    match trace.background {
        true => show::background(session, json, &mut out),
        false => show::run(session, &labels, json, &mut out),
    }
}
