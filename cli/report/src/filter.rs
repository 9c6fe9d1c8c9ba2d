//! Which events a report takes: by time, by probe and by task.

use crate::recording::Probe;
use crate::writer::Event;
use clap::Args;
use std::ops::Range;
use std::time::UNIX_EPOCH;
use tracetap_core::model::description::Description;
use tracetap_core::model::pipeline::Pipeline;
use tracetap_format::Header;
use tracetap_format::value::Stored;
use tracetap_format::value::Value;

#[derive(Args, Clone)]
#[command(next_help_heading = "Filters")]
pub struct Filter {
    /// Leave out what is earlier: a time since the first attach, such as 1.5s, or 2026-12-25T10:53:20Z
    #[arg(long, value_name = "TIME", value_parser = moment)]
    from: Option<Moment>,
    /// Leave out what happens then or later
    #[arg(long, value_name = "TIME", value_parser = moment)]
    to: Option<Moment>,
    /// Take only these probes, as a pipeline names them
    #[arg(long, value_name = "PROBES", value_parser = probes)]
    probes: Option<Probes>,
    /// Take only these tasks, as reports show them, with commas between
    #[arg(long, value_name = "TASKS", value_delimiter = ',')]
    pub tasks: Vec<String>,
    /// What `from` and `to` leave, in nanoseconds since 1970.
    #[arg(skip = 0..u64::MAX)]
    pub window: Range<u64>,
    /// Whether each of the probes, and of the tasks, has been met.
    #[arg(skip)]
    met: [Vec<bool>; 2],
    #[arg(skip)]
    admitted: u64,
}

/// In nanoseconds.
#[derive(Clone, Copy)]
enum Moment {
    SinceAttach(u64),
    Since1970(u64),
}

#[derive(Clone)]
struct Probes(Vec<Description>);

fn moment(text: &str) -> Result<Moment, String> {
    let nanos = |time: std::time::Duration| time.as_nanos().try_into().unwrap_or(u64::MAX);
    let dated = || humantime::parse_rfc3339_weak(text).ok()?.duration_since(UNIX_EPOCH).ok();
    let since_attach = humantime::parse_duration(text).ok().map(|time| Moment::SinceAttach(nanos(time)));
    since_attach.or_else(|| dated().map(|time| Moment::Since1970(nanos(time)))).ok_or_else(|| {
        "expected a time with its unit, such as 1.5s, or a time in UTC, such as 2026-12-25T10:53:20Z".into()
    })
}

fn probes(text: &str) -> Result<Probes, String> {
    match Pipeline::parse(text).map_err(|error| error.to_string())? {
        Pipeline { probes, tasks: None, match_spec: None, stages } if stages.is_empty() => Ok(Probes(probes)),
        _ => Err("expected only probes; give a whole pipeline with -t".into()),
    }
}

/// Whether the user's word is the text of this task.
fn is_task(word: &str, task: Value) -> bool {
    match task.decode() {
        Stored::Int(number) => word.parse() == Ok(number),
        _ => task.as_text() == Some(word),
    }
}

pub fn unmet_task(word: &str) -> String {
    format!("no event is of the task '{word}'; give a task as reports show it, since a trace has no names")
}

/// Whether any passes the test, which is noted of each. With none to test, anything passes.
fn any<T>(wanted: &[T], met: &mut Vec<bool>, test: impl Fn(&T) -> bool) -> bool {
    met.resize(wanted.len(), false);
    let passed = wanted.iter().zip(met).filter(|(wanted, _)| test(wanted));
    passed.map(|(_, met)| *met = true).count() > 0 || wanted.is_empty()
}

impl Filter {
    /// Fixes the window, given when the first tracer was attached.
    pub fn count_from(&mut self, origin: u64) {
        let place = |moment| match moment {
            Moment::SinceAttach(time) => origin.saturating_add(time),
            Moment::Since1970(time) => time,
        };
        self.window = self.from.map_or(0, place)..self.to.map_or(u64::MAX, place);
    }

    pub fn selects(&mut self, probe: &Probe, header: &Header) -> bool {
        let wanted = self.probes.as_ref().map_or(&[][..], |probes| &probes.0);
        any(wanted, &mut self.met[0], |description| probe.matches(description, header))
    }

    #[inline]
    pub fn admits(&mut self, event: &Event) -> bool {
        let is_admitted = (self.tasks.is_empty()
            || any(&self.tasks, &mut self.met[1], |word| is_task(word.trim(), event.task)))
            && event.probe.is_selected
            && self.window.contains(&event.time);
        self.admitted += u64::from(is_admitted);
        is_admitted
    }

    /// What it has let through, and what it has been asked for in vain.
    pub fn account(&self) -> Vec<String> {
        let is_met = |kind: usize, index: usize| self.met[kind].get(index) == Some(&true);
        let probes = self.probes.iter().flat_map(|probes| &probes.0).enumerate();
        let probes = probes.filter(|(index, _)| !is_met(0, *index));
        let tasks = self.tasks.iter().enumerate().filter(|(index, _)| !is_met(1, *index));
        let is_used = self.from.or(self.to).is_some() || self.probes.is_some() || !self.tasks.is_empty();
        (probes.map(|(_, probe)| format!("'{probe}' matches no probe that was recorded")))
            .chain(tasks.map(|(_, task)| unmet_task(task)))
            .chain(is_used.then(|| format!("the filters let through {} of them", self.admitted)))
            .collect()
    }
}
