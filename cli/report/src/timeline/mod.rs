//! One timeline of tracks, slices and arrows, which a format's [`Sink`] writes down.
//!
//! Each recording is a *group* of [`tracks`]. [`activity`] turns its events into slices, and
//! [`arrows`] joins the [`messages`] among them, from which [`clocks`] learns how far each node's
//! clock is out.

mod activity;
mod arrows;
mod clocks;
mod fingerprint;
mod messages;
mod slowest;
mod tracks;

use crate::arguments::Report;
use crate::profile::Profile;
use crate::profile::Profiler;
use crate::profile::slot;
use crate::recording::Recording;
use crate::writer::Event;
use crate::writer::Loss;
use crate::writer::LossKind;
use crate::writer::Writer;
use activity::Activity;
use anyhow::Result;
use arrows::Coverage;
use arrows::Lost;
use arrows::Tally;
use std::borrow::Cow;
use std::time::Duration;
use tracetap_client::output::Out;
use tracetap_client::output::say;
use tracetap_client::requests::Request;
use tracetap_core::model::pipeline::Pipeline;
use tracetap_core::model::text::counted;
use tracetap_core::model::text::printable;

/// How long an attach may take to arm its probes.
const ARMING: i64 = 2_000_000_000;
/// How long before a drop is recorded it may have happened.
const COLLECTION: i64 = 500_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Call,
    Running,
    /// What one task did for a request.
    Hop,
    /// A coroutine's.
    Wait,
    Collection,
    Load,
    Drops,
    Send,
    Arrival,
    Spawn,
    Instant,
}

/// Something on a track. Its times are nanoseconds since 1970 by its group's clock, and are equal if it
/// takes no time. A slice is given after those within it, which start later.
pub struct Slice<'a> {
    pub group: usize,
    pub track: u32,
    pub kind: Kind,
    pub name: Cow<'a, str>,
    pub start: u64,
    pub end: u64,
    /// Lines of a name, a tab and a value. Like names, those have no control characters.
    pub details: Cow<'a, str>,
}

/// In the order in which a group's tracks are shown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Drops,
    Scheduler,
    Task,
}

pub struct Track {
    /// Counted from 0, over all groups.
    pub id: u32,
    pub group: usize,
    pub role: Role,
    /// A task as its language writes it; and its registered name, or else what it first did.
    pub label: String,
    pub name: Option<String>,
}

pub struct Group {
    pub name: String,
    pub about: String,
    /// What to add to its times.
    pub shift: i64,
    /// See [`Profiler::times_open_calls`].
    pub times_open_calls: bool,
}

#[derive(Default)]
pub struct Finished<'a> {
    /// One for each recording.
    pub groups: Vec<Group>,
    pub profile: Option<&'a Profile>,
    /// How many messages have arrows, if there are any messages.
    pub messages: Option<String>,
    /// What the timeline lacks, or has changed.
    pub notes: Vec<String>,
    /// The slowest first, and how many there were.
    pub requests: (Vec<Request>, u64),
}

/// Slices come in no order of time.
pub trait Sink {
    /// Whether it has a use for requests, and for the profile of any range of time.
    const IS_INTERACTIVE: bool = false;

    fn slice(&mut self, slice: &Slice) -> Result<()>;

    /// Two more slices, which take no time.
    fn arrow(&mut self, tail: &Slice, head: &Slice) -> Result<()>;

    /// Each track comes once, after all its slices but for sends and arrivals.
    fn track(&mut self, out: &mut Out, track: &Track) -> Result<()>;

    fn finish(&mut self, out: &mut Out, recordings: &[Recording], finished: Finished) -> Result<()>;
}

impl Kind {
    pub fn word(self) -> &'static str {
        ["call", "running", "hop", "wait", "gc", "load", "drops", "send", "arrival", "spawn", "event"]
            [self as usize]
    }
}

impl Track {
    pub fn title(&self) -> String {
        self.name.as_ref().map_or_else(|| self.label.clone(), |name| format!("{name} {}", self.label))
    }
}

pub struct Timeline<S> {
    profiler: Profiler,
    activity: Activity<S>,
    /// Whether the report itself leaves out some tasks.
    selects_tasks: bool,
    slowest: slowest::Slowest,
}

impl<S: Sink> Timeline<S> {
    pub fn new(report: &Report, sink: S) -> Self {
        let activity = Activity::new(sink, report.width as usize);
        let mut profiler = Profiler::new(report);
        if S::IS_INTERACTIVE {
            profiler.keep_moments();
        }
        Self {
            profiler,
            activity,
            selects_tasks: !report.filter.tasks.is_empty(),
            slowest: Default::default(),
        }
    }

    fn coverage(&mut self, recording: &Recording) -> &mut Coverage {
        slot(&mut self.activity.coverages, recording.index)
    }

    fn notes(&self, groups: &[Group], shifts: &[i64]) -> Vec<String> {
        let Activity { arrows, coverages, unread, .. } = &self.activity;
        let mut notes = Vec::new();
        if arrows.tally.unsure > 0 {
            let why = if coverages.iter().any(|coverage| coverage.is_sparse) {
                "a backend passed on only some events"
            } else if coverages.iter().any(|coverage| !coverage.losses.is_empty()) {
                "events were lost, or identical messages cannot be told apart"
            } else {
                "identical messages cannot be told apart"
            };
            notes.push(format!("no arrow for {}: {why}", counted(arrows.tally.unsure, "message")));
        }
        if *unread > 0 {
            notes.push(format!("no arrow for {} recorded with args=none", counted(*unread, "message event")));
        }
        for Group { name, shift, .. } in groups.iter().filter(|group| group.shift != 0) {
            let (by, way) =
                (Duration::from_nanos(shift.unsigned_abs()), if *shift > 0 { "later" } else { "earlier" });
            notes.push(format!("{name} is shown {by:.3?} {way} than by its clock, so that no message arrives before it is sent"));
        }
        for [from, to] in arrows.clocks.broken(shifts).map(|way| way.map(|index| &groups[index].name)) {
            notes.push(format!(
                "some messages from {from} seem to reach {to} before they are sent: the sender was slow to \
                 report them, or the clocks drift. Perfetto cannot draw their arrows"
            ));
        }
        notes
    }
}

fn group(recording: &Recording, shift: i64, times_open_calls: bool) -> Group {
    let (header, plain) = (&recording.header, |text| printable(text, &[]).into_owned());
    match recording.has_header() {
        true => Group {
            name: plain(&header.node),
            about: format!("{}, pid {}", plain(&header.language), header.pid),
            shift,
            times_open_calls,
        },
        false => Group { name: plain(&recording.name), about: "no header".into(), shift, times_open_calls },
    }
}

impl<S: Sink> Writer for Timeline<S> {
    fn begin(&mut self, _: &mut Out, recording: &Recording, time: u64) -> Result<()> {
        let (attached, pipeline) = (time as i64, Pipeline::parse(&recording.header.pipeline).ok());
        *self.coverage(recording) = Coverage {
            attached,
            live: attached.saturating_add(ARMING)..attached,
            losses: Vec::new(),
            is_sparse: pipeline.as_ref().is_none_or(|pipeline| pipeline.stages.len() > 1),
            selects_tasks: self.selects_tasks || pipeline.is_none_or(|pipeline| pipeline.tasks.is_some()),
        };
        Ok(())
    }

    fn event(&mut self, out: &mut Out, event: &Event) -> Result<()> {
        let (now, coverage) = (event.time as i64, self.coverage(event.recording));
        coverage.live = coverage.live.start.min(now)..coverage.live.end.max(now);
        coverage.is_sparse |= event.weight != 1.0;
        if S::IS_INTERACTIVE && event.probe.event == "request-hop" {
            self.slowest.add(event);
        }
        self.activity.event(out, event, &mut self.profiler)
    }

    fn loss(&mut self, _: &mut Out, recording: &Recording, loss: &Loss) -> Result<()> {
        self.profiler.loss(recording, loss);
        let (now, coverage) = (loss.time as i64, self.coverage(recording));
        let lately = now.saturating_sub(COLLECTION).max(coverage.attached);
        let (span, dropped) = match loss.kind {
            LossKind::Dropped(dropped) => (lately..now, dropped),
            LossKind::Gap { until } if until > loss.time => (now..until as i64, 0),
            LossKind::Gap { .. } => (lately.min(coverage.live.end)..now, 0),
        };
        coverage.lose(Lost { span, dropped });
        Ok(())
    }

    fn finish(&mut self, out: &mut Out, recordings: &[Recording]) -> Result<()> {
        self.activity.coverages.resize_with(recordings.len(), Coverage::default);
        let profile = self.activity.finish(out, recordings, &mut self.profiler)?;
        let shifts = self.activity.arrows.clocks.shifts(recordings.len());
        let groups: Vec<_> = recordings
            .iter()
            .zip(&shifts)
            .map(|(its, shift)| group(its, *shift, self.profiler.times_open_calls(its)))
            .collect();
        let Tally { paired, unsure, one_ended } = self.activity.arrows.tally;
        let messages = (paired + unsure + one_ended > 0).then(|| {
            format!(
                "{}, {unsure} unsure, {one_ended} with one end in the trace",
                counted(paired, "paired message")
            )
        });
        let notes = self.notes(&groups, &shifts);
        messages.iter().chain(&notes).for_each(say);
        self.activity.sink.finish(
            out,
            recordings,
            Finished { groups, profile: profile.as_ref(), messages, notes, requests: self.slowest.finish() },
        )
    }
}
