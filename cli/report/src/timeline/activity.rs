//! Turns events into slices.

use super::Kind;
use super::Role;
use super::Sink;
use super::Slice;
use super::arrows::Arrows;
use super::arrows::Coverage;
use super::arrows::End;
use super::arrows::Outcome;
use super::messages::Message;
use super::tracks::Task;
use super::tracks::Tracks;
use crate::profile::Call;
use crate::profile::Ending;
use crate::profile::Profile;
use crate::profile::Profiler;
use crate::profile::slot;
use crate::recording::Probe;
use crate::recording::Recording;
use crate::writer::Event;
use anyhow::Result;
use std::fmt::Write;
use tracetap_client::output::Out;
use tracetap_core::model::text::counted;
use tracetap_core::model::text::printable;
use tracetap_format::value::Stored;

/// The loads that may be open in a task. One that fails may have no end.
const MAX_SPANS: usize = 256;
/// The arguments of a call that its name says already.
const OF_THE_NAME: [&str; 6] = ["mfa", "depth", "function", "qualname", "sub", "package"];
/// The functions with which a process starts, that say nothing of it.
const STARTERS: [&str; 3] = ["erlang:apply/", "proc_lib:", "erts_internal:"];

/// What a probe's events are on a timeline. A span's name is a word, and perhaps an argument's value.
#[derive(Clone, Copy)]
enum TimelineRole {
    Scheduled,
    Unscheduled,
    Exit,
    Spawn,
    Register,
    Message(Kind),
    /// The same arrival as the `message-queued` before it, if that is recorded.
    Receive,
    Opens(Kind, &'static str),
    Closes(Kind, &'static str),
    Load,
    Hop,
    /// Each coroutine in a chain of awaits has its own, and they are one wait.
    Suspend,
    Resume,
    Other,
}

impl TimelineRole {
    fn of(probe: &Probe) -> Self {
        match (&*probe.provider, &*probe.event) {
            ("erlang", "process-scheduled") => Self::Scheduled,
            ("erlang", "process-unscheduled") => Self::Unscheduled,
            ("erlang", "process-exit") => Self::Exit,
            ("erlang", "process-spawn") => Self::Spawn,
            ("erlang", "process-register") => Self::Register,
            ("erlang", "message-send" | "message-send-remote") => Self::Message(Kind::Send),
            ("erlang", "message-queued") => Self::Message(Kind::Arrival),
            ("erlang", "message-receive") => Self::Receive,
            ("erlang", "gc_minor-start") => Self::Opens(Kind::Collection, "minor GC"),
            ("erlang", "gc_minor-end") => Self::Closes(Kind::Collection, "minor GC"),
            ("erlang", "gc_major-start") => Self::Opens(Kind::Collection, "major GC"),
            ("erlang", "gc_major-end") => Self::Closes(Kind::Collection, "major GC"),
            ("erlang", "module-load") => Self::Load,
            ("tracetap", "request-hop") => Self::Hop,
            ("python", "coroutine-suspend") => Self::Suspend,
            ("python", "coroutine-resume") => Self::Resume,
            ("python", "gc-start") => Self::Opens(Kind::Collection, "GC"),
            ("python", "gc-done") => Self::Closes(Kind::Collection, "GC"),
            ("python", "import-find-load-start") => Self::Opens(Kind::Load, "import"),
            ("python", "import-find-load-done") => Self::Closes(Kind::Load, "import"),
            ("perl", "loading-file") => Self::Opens(Kind::Load, "load"),
            ("perl", "loaded-file") => Self::Closes(Kind::Load, "load"),
            _ => Self::Other,
        }
    }
}

pub struct Activity<S> {
    pub sink: S,
    pub arrows: Arrows,
    pub coverages: Vec<Coverage>,
    /// The sends and arrivals that have no arguments.
    pub unread: u64,
    tracks: Tracks,
    /// By the index of the probe, and of the recording.
    meanings: Vec<Option<TimelineRole>>,
    has_queued: Vec<bool>,
    width: usize,
}

/// The arguments and fields that say more than the slice's track and name do.
fn details(event: &Event, is_call: bool, width: usize) -> String {
    let mut details = String::new();
    for (name, value) in event.arguments().chain(event.fields()) {
        let is_plain = value.decode() == Stored::Nothing
            || value == event.task && value.as_int().is_none()
            || name.starts_with("token_") && value.as_int() == Some(0)
            || is_call && OF_THE_NAME.contains(&name);
        if !is_plain {
            let text = event.datum(name, value, width).to_string();
            _ = writeln!(details, "{}\t{}", printable(name, &[]), printable(&text, &[]));
        }
    }
    if event.weight != 1.0 {
        _ = writeln!(details, "weight\t{}", event.weight);
    }
    details
}

/// Adds to the details of a beginning those of its end that it lacks.
fn add_news(details: &mut String, more: &str) {
    for line in more.split_inclusive('\n') {
        if !details.contains(line) {
            details.push_str(line);
        }
    }
}

/// A word, and after it the text of a module or a message's tag.
fn phrase(word: &str, subject: Option<&str>) -> String {
    subject.map_or_else(|| word.into(), |subject| format!("{word} {}", printable(subject, &[])))
}

fn span_name(event: &Event, kind: Kind, word: &str) -> String {
    phrase(
        word,
        event.arguments().next().filter(|_| kind == Kind::Load).and_then(|(_, module)| module.as_text()),
    )
}

impl<S: Sink> Activity<S> {
    pub fn new(sink: S, width: usize) -> Self {
        let (arrows, coverages, tracks, meanings, has_queued) = Default::default();
        Self { sink, arrows, coverages, unread: 0, tracks, meanings, has_queued, width }
    }

    pub fn event(&mut self, out: &mut Out, event: &Event, profiler: &mut Profiler) -> Result<()> {
        // A task's events get times of their own, so that what begins first is known by its time alone.
        let task = self.tracks.task(event.recording, event.task);
        task.now = event.time.max(task.now.saturating_add(1));
        let (id, event) = (task.track.id, &Event { time: task.now, ..*event });
        let is_entry = event.probe.role == tracetap_abi::Role::Entry;
        let details = details(event, event.probe.role != tracetap_abi::Role::Instant, self.width);
        if is_entry {
            task.entries.push((event.time, details.clone()));
        }
        let mut result = Ok(());
        let is_paired = profiler.event(event, |call| {
            if result.is_ok() {
                result = self.call(call, if call.end == event.time && !is_entry { &details } else { "" });
            }
        });
        if is_paired {
            return result;
        }
        result?;
        let task = self.tracks.get(id).expect("no task has ended meanwhile");
        task.entries.truncate(task.entries.len() - usize::from(is_entry));
        let name = printable(event.probe.name.strip_prefix("erlang:::").unwrap_or(&event.probe.name), &[]);
        let instant = Slice { details: details.into(), ..task.instant(Kind::Instant, name, event.time) };
        self.add_event(out, event, instant)
    }

    /// `instant` is the event as it is shown if it means no more.
    fn add_event(&mut self, out: &mut Out, event: &Event, instant: Slice) -> Result<()> {
        let meaning =
            *slot(&mut self.meanings, event.probe.index).get_or_insert_with(|| TimelineRole::of(event.probe));
        let (id, has_queued) = (instant.track, slot(&mut self.has_queued, instant.group));
        let task = self.tracks.get(id).expect("it is the event's");
        match meaning {
            TimelineRole::Scheduled => {
                self.end_turn(id, None)?;
                self.tracks.task(event.recording, event.task).turn = Some((event.thread, event.time));
                Ok(())
            }
            TimelineRole::Unscheduled if task.turn.is_some() => self.end_turn(id, Some(event)),
            TimelineRole::Exit => {
                self.end_turn(id, Some(event))?;
                self.sink.slice(&instant)?;
                self.tracks.end(id, event.task).map_or(Ok(()), |mut old| close(&mut self.sink, out, &mut old))
            }
            TimelineRole::Spawn => self.spawn(event, instant),
            TimelineRole::Register => {
                event.get("name").and_then(|name| name.as_text()).inspect(|name| task.call_it(name));
                self.sink.slice(&instant)
            }
            TimelineRole::Message(kind) => {
                *has_queued |= kind == Kind::Arrival;
                self.message(event, Slice { kind, ..instant })
            }
            TimelineRole::Receive if !*has_queued => {
                self.message(event, Slice { kind: Kind::Arrival, ..instant })
            }
            TimelineRole::Opens(kind, word) => {
                let (name, details) =
                    (span_name(event, kind, word).into(), instant.details.into_owned().into());
                let is_stale = |last: &mut Slice| last.kind == Kind::Collection;
                let stale = task
                    .spans
                    .pop_if(is_stale)
                    .or_else(|| (task.spans.len() == MAX_SPANS).then(|| task.spans.remove(0)));
                task.spans.push(Slice { kind, name, details, ..instant });
                stale.map_or(Ok(()), |span| unended(&mut self.sink, span))
            }
            TimelineRole::Closes(kind, word) => {
                let name = span_name(event, kind, word);
                let Some(place) = task.spans.iter().rposition(|span| span.name == name) else {
                    return self.sink.slice(&instant);
                };
                task.spans.drain(place + 1..).try_for_each(|span| unended(&mut self.sink, span))?;
                let mut span = task.spans.remove(place);
                add_news(span.details.to_mut(), &instant.details);
                self.sink.slice(&Slice { end: event.time, ..span })
            }
            TimelineRole::Load => self.sink.slice(&Slice {
                kind: Kind::Load,
                name: span_name(event, Kind::Load, "load").into(),
                ..instant
            }),
            TimelineRole::Hop => {
                let text = |name| event.get(name).and_then(|text| text.as_text());
                let duration = event.get("duration").and_then(|time| time.as_int()?.try_into().ok());
                let name = phrase(text("way").unwrap_or("hop"), text("what")).into();
                self.sink.slice(&Slice {
                    kind: Kind::Hop,
                    name,
                    start: event.time.saturating_sub(duration.unwrap_or(0)),
                    ..instant
                })
            }
            TimelineRole::Suspend => {
                let within = format!("in\t{}\n", printable(&event.probe.function, &[])).into();
                let wait = Slice { details: within, ..task.instant(Kind::Wait, "waiting", event.time) };
                task.wait.get_or_insert(wait);
                Ok(())
            }
            TimelineRole::Resume => {
                task.wait.take().map_or(Ok(()), |wait| self.sink.slice(&Slice { end: event.time, ..wait }))
            }
            TimelineRole::Unscheduled | TimelineRole::Receive | TimelineRole::Other => {
                self.sink.slice(&instant)
            }
        }
    }

    /// `outcome` is the details of the event that ends it.
    fn call(&mut self, call: &Call, outcome: &str) -> Result<()> {
        let Some(task) = self.tracks.find(call.recording, call.task) else { return Ok(()) };
        let place = task.entries.iter().rposition(|(time, _)| *time == call.begin).filter(|_| call.began);
        let mut details = place.and_then(|place| task.entries.drain(place..).next()).unwrap_or_default().1;
        add_news(&mut details, outcome);
        details += match call.ending {
            _ if !call.began => "note\tthis is its end; its entry is not in the trace\n",
            Ending::Returned => "",
            Ending::Raised => "note\tit raised an exception\n",
            Ending::Open => "note\tit was still open at the end of the trace\n",
            Ending::Unseen => "note\tits end is not in the trace; it lasted at least this long\n",
        };
        if call.off > 0 {
            _ = writeln!(details, "unscheduled_ns\t{}", call.off);
        }
        if task.track.name.is_none() && task.is_new && call.depth == 0 && !call.name.contains(":'-") {
            task.call_it(call.name);
        }
        let start = if call.began { call.begin } else { call.end };
        self.sink.slice(&Slice {
            end: call.end,
            details: details.into(),
            ..task.instant(Kind::Call, call.name, start)
        })
    }

    /// Ends a task's turn on a scheduler, at this event if one ends it.
    fn end_turn(&mut self, id: u32, event: Option<&Event>) -> Result<()> {
        let Some(task) = self.tracks.get(id) else { return Ok(()) };
        let Some((thread, start)) = task.turn.take() else { return Ok(()) };
        let turn = task.instant(Kind::Running, "running", start);
        let Some(event) = event.filter(|event| event.thread == thread) else {
            return unended(&mut self.sink, turn);
        };
        let (turn, label) = (Slice { end: event.time, ..turn }, task.track.label.clone());
        self.sink.slice(&turn)?;
        self.sink.slice(&Slice {
            track: self.tracks.scheduler(turn.group, thread),
            name: label.into(),
            ..turn
        })
    }

    fn spawn(&mut self, event: &Event, instant: Slice) -> Result<()> {
        let instant = Slice { kind: Kind::Spawn, name: "spawn".into(), ..instant };
        let Some(child) = event.get("task") else { return self.sink.slice(&instant) };
        let task = self.tracks.task(event.recording, child);
        task.is_new = true;
        let function = event.get("mfa").and_then(|mfa| mfa.as_text());
        function
            .filter(|its| !STARTERS.iter().any(|start| its.starts_with(start)))
            .inspect(|its| task.call_it(its));
        if child == event.task {
            return self.sink.slice(&Slice { name: "spawned".into(), ..instant });
        }
        // Perfetto follows an arrow only forwards.
        let head = task.instant(Kind::Spawn, "spawned", event.time.saturating_add(1));
        self.sink.arrow(&instant, &Slice { details: instant.details.clone(), ..head })
    }

    fn message(&mut self, event: &Event, instant: Slice) -> Result<()> {
        let is_send = instant.kind == Kind::Send;
        let Some(Message { key, receiver, name, tag }) = Message::of(event, is_send) else {
            self.unread += 1;
            return self.sink.slice(&Slice { name: instant.kind.word().into(), ..instant });
        };
        let details = instant.details.into_owned().into();
        let slice = Slice { name: phrase(instant.kind.word(), tag).into(), details, ..instant };
        let is_new = self.tracks.get(slice.track).is_some_and(|task| task.is_new);
        self.arrows.add(key, is_send, End { slice, receiver, name: name.map(Into::into), is_new });
        self.settle(Some(event.time as i64))
    }

    fn settle(&mut self, now: Option<i64>) -> Result<()> {
        self.arrows.settle(now, &self.coverages, &mut |outcome| match outcome {
            Outcome::Alone(end) => self.sink.slice(&end.slice),
            Outcome::Arrow(send, arrival) => {
                if let Some((name, task)) = send.name.zip(self.tracks.get(arrival.slice.track)) {
                    task.call_it(&name);
                }
                self.sink.arrow(&send.slice, &arrival.slice)
            }
        })
    }

    /// Gives all that is left, and then the profile that says most.
    pub fn finish(
        &mut self,
        out: &mut Out,
        recordings: &[Recording],
        profiler: &mut Profiler,
    ) -> Result<Option<Profile>> {
        let mut result = Ok(());
        let profiles = profiler.finish(recordings, |call| {
            if result.is_ok() {
                result = self.call(call, "");
            }
        });
        result?;
        self.settle(None)?;
        for (group, coverage) in self.coverages.iter().enumerate().filter(|(_, its)| !its.losses.is_empty()) {
            let track = self.tracks.add(group, Role::Drops, "events lost".into());
            for lost in &coverage.losses {
                let name = if lost.dropped > 0 {
                    counted(lost.dropped, "event") + " dropped"
                } else {
                    "events missing".into()
                };
                let [start, end] = [lost.span.start, lost.span.end].map(|time| time as u64);
                let details = format!("dropped\t{}\n", lost.dropped).into();
                self.sink.slice(&Slice {
                    group,
                    track,
                    kind: Kind::Drops,
                    name: name.into(),
                    start,
                    end,
                    details,
                })?;
            }
        }
        for id in self.tracks.ids() {
            let task = self.tracks.get(id).expect("it was just listed");
            let recording = &recordings[task.track.group];
            let name = recording.names.get(task.track.label.trim_start_matches("thread "));
            name.inspect(|name| task.call_it(&recording.spelling().translated_name(name)));
            close(&mut self.sink, out, task)?;
        }
        Ok(profiles.into_iter().next())
    }
}

/// Gives what began, and whose end is not known, as an instant.
fn unended(sink: &mut impl Sink, mut span: Slice) -> Result<()> {
    span.details.to_mut().push_str("note\tits end is not in the trace\n");
    sink.slice(&span)
}

fn close(sink: &mut impl Sink, out: &mut Out, task: &mut Task) -> Result<()> {
    let turn = task.turn.map(|(_, start)| task.instant(Kind::Running, "running", start));
    task.spans.drain(..).chain(turn).chain(task.wait.take()).try_for_each(|span| unended(sink, span))?;
    sink.track(out, &task.track)
}
