//! Tracing: requests are checked before any target is touched, and then a session runs them.

use anyhow::Result;
use tracetap_client::Session;
use tracetap_client::Tracer;
use tracetap_client::flags::Target;
use tracetap_client::flags::Trace;
use tracetap_client::inject::Purpose;
use tracetap_client::list;
use tracetap_client::request::requests;
use tracetap_client::show;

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
