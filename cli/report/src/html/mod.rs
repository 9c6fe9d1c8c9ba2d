//! One page that needs no network: the files of `page/`, and the timeline as JSON.
//!
//! The JSON is compressed and then in base64, so nothing in it can be taken for HTML.

use crate::profile::Moment;
use crate::profile::Profile;
use crate::profile::Unit;
use crate::recording::Recording;
use crate::timeline::Finished;
use crate::timeline::Sink;
use crate::timeline::Slice;
use crate::timeline::Track;
use anyhow::Result;
use base64::engine::general_purpose::STANDARD;
use base64::write::EncoderWriter;
use flate2::Compression;
use flate2::write::GzEncoder;
use foldhash::HashMap;
use serde_json::Value;
use serde_json::json;
use std::io;
use std::io::BufWriter;
use std::io::Write;
use std::time::Duration;
use tracetap_client::json;
use tracetap_client::output::Out;
use tracetap_client::output::say;
use tracetap_client::requests::Hop;
use tracetap_client::requests::Request;
use tracetap_core::model::text::counted;
use tracetap_core::model::text::printable;

/// What a browser holds with ease: slices, and the bytes of their details.
const MAX_SLICES: usize = 2_000_000;
const MAX_DETAILS: usize = 150 << 20;

const PAGE: &str = include_str!("page/index.html");
const STYLE: &str = include_str!("page/page.css");
/// Each after those that it imports. They become one module, so their top-level names must differ.
const SCRIPTS: [&str; 11] = [
    include_str!("page/text.js"),
    include_str!("page/trace.js"),
    include_str!("page/profile.js"),
    include_str!("page/view.js"),
    include_str!("page/paint.js"),
    include_str!("page/leads.js"),
    include_str!("page/controls.js"),
    include_str!("page/flame.js"),
    include_str!("page/tables.js"),
    include_str!("page/panel.js"),
    include_str!("page/main.js"),
];

pub struct Html {
    /// The JSON so far. It starts with `slices`, which has for each its track, kind, name, start,
    /// length and details.
    data: BufWriter<GzEncoder<Vec<u8>>>,
    slices: usize,
    /// The place of each arrow's tail, which its head follows.
    arrows: Vec<usize>,
    names: HashMap<String, usize>,
    tracks: Vec<Value>,
    /// For each group, the time from which its starts are counted. A page's numbers have 53 bits.
    origins: HashMap<usize, u64>,
    details: usize,
    /// The latest end so far. Once the page is full it stays, and what starts after it is left out.
    horizon: u64,
    left_out: u64,
    left_bare: u64,
}

impl Default for Html {
    fn default() -> Self {
        let mut data = BufWriter::with_capacity(1 << 16, GzEncoder::new(Vec::new(), Compression::new(2)));
        data.write_all(br#"{"slices":["#).expect("it is written to memory");
        let (arrows, names, tracks, origins) = Default::default();
        let [slices, details] = [0; 2];
        Self { data, slices, arrows, names, tracks, origins, details, horizon: 0, left_out: 0, left_bare: 0 }
    }
}

impl Html {
    /// Whether to keep so many slices, of which this is the first.
    fn keeps(&mut self, slice: &Slice, count: u64) -> bool {
        if self.slices < MAX_SLICES {
            self.horizon = self.horizon.max(slice.end);
        }
        let keeps = slice.start <= self.horizon;
        self.left_out += if keeps { 0 } else { count };
        keeps
    }

    fn add(&mut self, slice: &Slice) -> Result<()> {
        let name = self.names.get(&*slice.name).copied().unwrap_or_else(|| {
            self.names.insert(slice.name.to_string(), self.names.len());
            self.names.len() - 1
        });
        let start = slice.start.wrapping_sub(*self.origins.entry(slice.group).or_insert(slice.start)) as i64;
        let (comma, length) =
            (if self.slices == 0 { "" } else { "," }, slice.end.saturating_sub(slice.start));
        write!(self.data, "{comma}{},{},{name},{start},{length},", slice.track, slice.kind as u8)?;
        self.details += slice.details.len();
        let is_bare = self.details > MAX_DETAILS && !slice.details.is_empty();
        self.left_bare += u64::from(is_bare);
        self.slices += 1;
        Ok(serde_json::to_writer(&mut self.data, if is_bare { "" } else { &*slice.details })?)
    }

    /// What the page has no room for. `began` is the time that it shows as 0.
    fn cuts(&self, began: u64) -> Vec<String> {
        let (mut cuts, end) = (Vec::new(), Duration::from_nanos(self.horizon.saturating_sub(began)));
        if self.left_out > 0 {
            cuts.push(format!(
                "the timeline is full at {end:.3?}, and lacks {} after that; --from, --probes or --tasks choose others, and --format perfetto has all",
                counted(self.left_out, "slice")
            ));
        }
        if self.left_bare > 0 {
            cuts.push(format!(
                "there is no room for the arguments of {}; a smaller --width makes room",
                counted(self.left_bare, "slice")
            ));
        }
        cuts
    }
}

/// The flame graph's nodes, and the functions. `shown` turns a recording's time into the page's.
fn profile(profile: Option<&Profile>, shown: impl Fn(usize, u64) -> i64) -> Value {
    let Some(profile) = profile else { return json!({"stacks": [], "functions": []}) };
    let stacks: Value = profile
        .nodes()
        .iter()
        .map(|node| json!([node.parent.index(), node.function.index(), node.own]))
        .collect();
    let functions: Value =
        profile.functions().iter().map(|function| json!([function.name, function.calls])).collect();
    let moments = profile.moments.as_ref().map(|all| {
        let members =
            |it: &Moment| [shown(it.recording, it.time).into(), it.place.into(), Value::from(it.amount)];
        all.iter().flat_map(members).collect::<Value>()
    });
    let period = if let Unit::Samples(period) | Unit::WallSamples(period) = profile.unit {
        Some(period)
    } else {
        None
    };
    json!({
        "title": profile.unit.title(), "notes": profile.notes, "unit": profile.unit.word(), "period": period, "about": profile.about,
        "isRunning": profile.unit == Unit::Running, "stacks": stacks, "functions": functions, "moments": moments,
    })
}

fn request(request: &Request) -> Value {
    let hop = |hop @ Hop { id, depth, what, name, task, place, parts, is_awaited, .. }: &Hop| {
        let texts = [hop.title(what), format!("{name} {task} on {place}")];
        let [what, task] = texts.map(|text| printable(text.trim(), &[]).into_owned());
        json!({"id": id, "depth": depth, "what": what, "task": task, "parts": parts, "isAwaited": is_awaited})
    };
    json!({"duration": request.duration(), "hops": request.hops.iter().map(hop).collect::<Value>()})
}

/// The page with no timeline.
pub fn profile_page(profile: &Profile, out: &mut Out) -> io::Result<()> {
    Html::default()
        .finish(out, &[], Finished { profile: Some(profile), ..Finished::default() })
        .map_err(io::Error::other)
}

impl Sink for Html {
    const IS_INTERACTIVE: bool = true;

    fn slice(&mut self, slice: &Slice) -> Result<()> {
        if self.keeps(slice, 1) { self.add(slice) } else { Ok(()) }
    }

    fn arrow(&mut self, tail: &Slice, head: &Slice) -> Result<()> {
        if self.keeps(tail, 2) {
            self.arrows.push(self.slices);
            self.add(tail)?;
            self.add(head)?;
        }
        Ok(())
    }

    fn track(&mut self, _: &mut Out, Track { id, group, role, label, name }: &Track) -> Result<()> {
        self.tracks
            .push(json!({"id": id, "group": group, "role": *role as u8, "label": label, "name": name}));
        Ok(())
    }

    fn finish(&mut self, out: &mut Out, recordings: &[Recording], finished: Finished) -> Result<()> {
        let Finished { groups, messages, mut notes, requests: (slowest, request_count), .. } = finished;
        let attach = |its: &Recording| its.wall_time(0).saturating_add_signed(groups[its.index].shift);
        let began = recordings.iter().filter(|its| its.has_header()).map(attach).min().unwrap_or(0);
        notes.extend(self.cuts(began).into_iter().inspect(|cut| say(cut)));
        for recording in recordings {
            let dropped = || {
                format!("{} dropped {}", groups[recording.index].name, counted(recording.dropped, "event"))
            };
            notes.extend(
                (recording.dropped > 0)
                    .then(dropped)
                    .into_iter()
                    .chain(recording.flaws())
                    .chain(recording.warnings()),
            );
        }
        let shown = |group: usize, time: u64| {
            time.saturating_add_signed(groups[group].shift).wrapping_sub(began) as i64
        };
        let profile = profile(finished.profile, shown);
        let groups = groups.iter().enumerate().map(|(index, group)| {
            let origin =
                self.origins.get(&index).map_or(began, |origin| origin.saturating_add_signed(group.shift));
            json!({"name": group.name, "about": group.about, "timesOpenCalls": group.times_open_calls, "offset": origin.wrapping_sub(began) as i64})
        });
        let mut names: Vec<_> = self.names.keys().collect();
        names.sort_by_cached_key(|name| self.names[*name]);
        let rest = json!({
            "arrows": self.arrows, "names": names, "tracks": self.tracks, "groups": groups.collect::<Value>(),
            "began": json::time(began), "events": recordings.iter().map(|its| its.events).sum::<u64>(),
            "messages": messages, "notes": notes, "profile": profile,
            "requests": slowest.iter().map(request).collect::<Value>(), "requestCount": request_count,
        });
        write!(self.data, "],{}", &rest.to_string()[1..])?;
        self.data.flush()?;
        self.data.get_mut().try_finish()?;

        let lines = SCRIPTS.iter().flat_map(|script| script.split_inclusive('\n'));
        let script: String = lines.filter(|line| !line.starts_with("import ")).collect();
        let (before, after) = PAGE.split_once("DATA").expect("the page has a place for it");
        let style = format!("<style>\n{STYLE}</style>");
        out.write_all(before.replace(r#"<link rel="stylesheet" href="page.css">"#, &style).as_bytes())?;
        let mut base64 = EncoderWriter::new(&mut *out, &STANDARD);
        base64.write_all(self.data.get_ref().get_ref())?;
        Ok(base64
            .finish()?
            .write_all(after.replace(r#" src="main.js">"#, &format!(">\n{script}")).as_bytes())?)
    }
}
