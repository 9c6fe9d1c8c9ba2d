//! `tracetap follow`: where each request's time went.
//!
//! The targets send every hop, since none of them alone can know whether its request was slow.

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::json;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::{Duration, Instant};
use tracetap_client::flags::{Limits, Target, Writing, count, duration};
use tracetap_client::output::{Out, say};
use tracetap_client::requests::{Hop, PARTS, Request, Requests};
use tracetap_client::{Progress, Session, Tracer, json, request, table};
use tracetap_core::model::text::{counted, printable};
use tracetap_core::results::{Output, Spelling};
use tracetap_core::{Stopped, control};
use tracetap_pattern::time;

const HELP: &str = "\
It stops after showing 100 requests or after 15 seconds, unless --max-events or --duration says otherwise.

Examples:
  tracetap follow --node web --cluster MyAppWeb.Endpoint.call --slower-than 50ms
  tracetap follow -p 4242 shop:checkout";

/// How long after a request has ended its hops may still come from other targets.
const SETTLING: Duration = Duration::from_millis(700);
/// The last table has so many kinds of hop, and tells so many apart.
const SHOWN_KINDS: usize = 15;
const MAX_KINDS: usize = 10_000;

#[derive(Args)]
#[command(after_help = HELP)]
pub struct Follow {
    /// Each of its calls is a request
    #[arg(value_name = "FUNCTION")]
    function: String,
    /// Show only the requests that take at least this long, such as 50ms
    #[arg(long, value_name = "TIME", value_parser = duration)]
    slower_than: Option<Duration>,
    /// Follow one request in this many, within one node
    #[arg(long, value_name = "N", value_parser = count)]
    every: Option<u64>,
    #[command(flatten)]
    writing: Writing,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    pub target: Target,
}

/// The requests that were slow, or the others: how many, and the sums of their parts by kind of hop.
#[derive(Default)]
struct Totals {
    count: u64,
    parts: BTreeMap<String, [u64; 4]>,
}

struct Shown<'a> {
    follow: &'a Follow,
    out: Out,
    requests: Requests,
    slow: Totals,
    others: Totals,
}

/// The hops of one kind differ only in their values, and in which of a pool's tasks had them.
fn kind_of(hop: &Hop) -> String {
    let tag = hop
        .what
        .split(['{', '[', ',', '<'])
        .find(|part| !part.is_empty())
        .filter(|tag| !tag.starts_with(char::is_numeric));
    match hop.way.as_str() {
        "call" => format!("{} {}", hop.name, tag.unwrap_or_default()),
        _ => hop.what.clone(),
    }
}

impl Totals {
    fn add(&mut self, request: &Request) {
        self.count += 1;
        for hop in request.hops.iter().filter(|hop| hop.is_awaited && !hop.is_lost()) {
            let kind = Some(kind_of(hop))
                .filter(|kind| self.parts.len() < MAX_KINDS || self.parts.contains_key(kind));
            let sums = self.parts.entry(kind.unwrap_or("[others]".into())).or_default();
            sums.iter_mut().zip(hop.parts).for_each(|(sum, part)| *sum += part);
        }
    }

    fn means(&self, kind: &str) -> [u64; 4] {
        self.parts.get(kind).copied().unwrap_or_default().map(|sum| sum / self.count.max(1))
    }
}

/// What is less than a microsecond is noise.
fn cell(nanoseconds: u64) -> String {
    if nanoseconds < 1000 { "-".into() } else { time(nanoseconds as f64) }
}

fn parts_as_json(parts: [u64; 4]) -> serde_json::Value {
    PARTS.into_iter().zip(parts).collect()
}

impl Shown<'_> {
    fn most(&self) -> u64 {
        self.follow.limits.max_events.unwrap_or(100)
    }

    fn show_ended(&mut self, by: u64, spelling: &Spelling, names_targets: bool) -> io::Result<()> {
        for request in self.requests.take_ended(by) {
            let is_slow = self
                .follow
                .slower_than
                .is_none_or(|least| u128::from(request.duration()) >= least.as_nanos());
            if is_slow { &mut self.slow } else { &mut self.others }.add(&request);
            match is_slow && self.slow.count <= self.most() {
                true if self.follow.writing.json => self.write_json(&request)?,
                true => self.write(&request, spelling, names_targets)?,
                false => {}
            }
        }
        self.out.flush()
    }

    fn write_json(&mut self, request: &Request) -> io::Result<()> {
        let hop = |Hop { depth, way, what, task, name, place, parts, is_awaited, times, .. }: &Hop| {
            json!({"depth": depth, "way": way, "what": what, "task": task, "name": name, "target": place,
                   "time": json::time(times[0]), "awaited": is_awaited, "parts": parts_as_json(*parts)})
        };
        let hops: Vec<_> = request.hops.iter().map(hop).collect();
        json::write(
            &mut self.out,
            "request",
            None,
            json!({"id": request.id, "duration": request.duration(), "hops": hops}),
        )
    }

    fn write(&mut self, request: &Request, spelling: &Spelling, names_targets: bool) -> io::Result<()> {
        let title =
            format!("request {}, {}", self.slow.count + self.others.count, time(request.duration() as f64));
        let line = |hop: &Hop| {
            let what = spelling.translated(&hop.what);
            let what = if hop.way == "request" { what } else { hop.title(&what) };
            let name = if hop.name.is_empty() {
                String::new()
            } else {
                format!(" ({})", spelling.translated_name(&hop.name))
            };
            let place = if names_targets { format!(" on {}", hop.place) } else { String::new() };
            let task = if hop.is_lost() { String::new() } else { format!("{}{name}{place}", hop.task) };
            let texts = [format!("{:1$}{what}", "", 2 + 2 * hop.depth), task]
                .map(|text| printable(&text, &[]).into());
            texts.into_iter().chain(hop.parts.map(cell)).collect()
        };
        let heading = [title.as_str(), ""].into_iter().chain(PARTS).map(String::from).collect();
        table::columns(
            &mut self.out,
            "",
            2,
            &[heading].into_iter().chain(request.hops.iter().map(line)).collect::<Vec<_>>(),
        )?;
        writeln!(self.out)
    }

    /// Where the slow requests' time went, beside the others'.
    fn write_means(&mut self, spelling: &Spelling) -> io::Result<()> {
        let Self { slow, others, out, follow, .. } = self;
        let mut kinds: Vec<_> = slow
            .parts
            .keys()
            .chain(others.parts.keys().filter(|kind| !slow.parts.contains_key(*kind)))
            .collect();
        kinds.sort_by_key(|kind| {
            std::cmp::Reverse([slow.means(kind), others.means(kind)].map(|parts| parts.iter().sum::<u64>()))
        });
        if follow.writing.json {
            let means = |totals: &Totals, kind: &str| json!({"requests": totals.count, "parts": parts_as_json(totals.means(kind))});
            let write = |kind: &&String| {
                json::write(
                    out,
                    "means",
                    None,
                    json!({"hop": kind, "slow": means(slow, kind), "others": means(others, kind)}),
                )
            };
            return kinds.iter().try_for_each(write);
        }
        let slow_word = if follow.slower_than.is_some() { "slow request" } else { "request" };
        let mut lines = Vec::new();
        for (totals, word) in [(&*slow, slow_word), (&*others, "other request")]
            .into_iter()
            .filter(|(totals, _)| totals.count > 0)
        {
            lines.push(
                [format!("mean of {}", counted(totals.count, word))]
                    .into_iter()
                    .chain(PARTS.map(String::from))
                    .collect(),
            );
            for kind in kinds.iter().take(SHOWN_KINDS) {
                let name =
                    kind.split(' ').map(|part| spelling.translated_name(part)).collect::<Vec<_>>().join(" ");
                lines.push(
                    [format!("  {}", printable(&name, &[]))]
                        .into_iter()
                        .chain(totals.means(kind).map(cell))
                        .collect(),
                );
            }
        }
        table::columns(out, "", 1, &lines)
    }
}

/// Returns the exit status.
pub fn run(follow: &Follow) -> Result<u8> {
    ensure!(
        follow.every.is_none() || !follow.target.is_several(),
        "--every cannot choose the same requests on several nodes"
    );
    let duration = follow.limits.duration.or(Some(Duration::from_secs(15)));
    let limits = Limits {
        request: Some(follow.function.clone()),
        duration,
        max_events: None,
        ..follow.limits.clone()
    };
    let sampler = follow.every.map_or(String::new(), |every| format!("| sampler every={every} by=request "));
    let pipeline = format!("tracetap:::request-hop {sampler}| print");
    let tracers = Tracer::all(
        vec![control::Request { pipeline, options: request::options(&follow.target, &limits)? }],
        follow.writing.json,
    )?;
    let mut shown = Shown {
        follow,
        out: follow.writing.open()?,
        requests: Requests::default(),
        slow: Totals::default(),
        others: Totals::default(),
    };
    let mut session = Session::start(&follow.target, &limits)?;
    let mut greeting = Some(format!("following {}", follow.function)).filter(|_| !tracers[0].is_quiet());
    session.attach(tracers);
    while let Some(progress) = session.next(Some(Instant::now() + SETTLING / 4))? {
        match progress {
            Progress::Attached { .. } => greeting.take().into_iter().for_each(say),
            Progress::Outputs { outputs, .. } => outputs.iter().for_each(|output| match output {
                Output::Event(event) => shown.requests.add(event),
                Output::Warning(warning) => say(warning),
                _ => {}
            }),
            Progress::Due => {}
        }
        let (settled, was_full) =
            (std::time::UNIX_EPOCH.elapsed()?.saturating_sub(SETTLING), shown.slow.count >= shown.most());
        shown.show_ended(
            settled.as_nanos() as u64,
            &session.tracers[0].results.spelling,
            session.has_many_targets(),
        )?;
        if !was_full && shown.slow.count >= shown.most() {
            session.stop(Stopped::MaxEvents);
        }
    }
    shown.show_ended(u64::MAX, &session.tracers[0].results.spelling, session.has_many_targets())?;
    shown.write_means(&session.tracers[0].results.spelling)?;
    shown.out.flush()?;
    session.tracers[0].unreported_warnings().iter().for_each(say);
    if shown.requests.dropped > 0 {
        say(format_args!(
            "{} whose requests had not ended were forgotten",
            counted(shown.requests.dropped, "hop")
        ));
    }
    if shown.slow.count + shown.others.count == 0 {
        say("no request has both begun and ended");
    }
    Ok(session.close())
}
