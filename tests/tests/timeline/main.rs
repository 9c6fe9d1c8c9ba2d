//! The timeline: as a page in Chromium, and in Perfetto's trace processor.

mod browser;
mod cluster;
mod languages;
mod losses;
#[allow(unused, reason = "it serves other tests too")]
#[path = "../attaching/machine.rs"]
mod machine;
mod panel;
mod retime;
#[allow(unused, reason = "it serves other tests too")]
#[path = "../attaching/troubled.rs"]
mod troubled;

use browser::Page;
use serde_json::Value;
use tracetap_tests::{Run, Scratch};

/// What docs/timeline.md says to record.
const PROBES: &str = "erlang:::process-*scheduled, erlang:::process-spawn, erlang:::process-exit, \
    erlang:::process-register, erlang:::gc_*, erlang:::module-load, erlang:::message-send*, erlang:::message-queued";

/// Makes `out.html` and `out.pftrace` of a folder's traces, and gives what the first had to say.
fn report(scratch: &Scratch, flags: &str) -> Run {
    scratch.shell(&format!("tracetap report *.tap {flags} -o out.pftrace")).ok();
    scratch.shell(&format!("tracetap report *.tap {flags} -o out.html")).ok()
}

/// The slices of `out.html`; see `browser/page.js`.
fn slices(page: &mut Page) -> Vec<Value> {
    serde_json::from_value(page.eval("slices()")).unwrap()
}

/// A slice's detail, or nothing.
fn detail<'a>(slice: &'a Value, name: &str) -> &'a str {
    let mut lines = slice["details"].as_str().unwrap().lines();
    lines.find_map(|line| line.strip_prefix(name)?.strip_prefix('\t')).unwrap_or_default()
}
