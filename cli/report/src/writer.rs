//! What a format's writer is given.

use crate::recording::Probe;
use crate::recording::Recording;
use anyhow::Result;
use tracetap_client::output::Out;
use tracetap_format::event::Event as Stored;
use tracetap_format::value::Value;

/// Makes one format out of the merged and filtered events.
pub trait Writer {
    /// A recording begins, at this time since 1970: when its tracer was attached, or as near as is known.
    fn begin(&mut self, _out: &mut Out, _recording: &Recording, _time: u64) -> Result<()> {
        Ok(())
    }

    /// Events come in the order of their times.
    fn event(&mut self, out: &mut Out, event: &Event) -> Result<()>;

    /// A loss comes in its place among the events.
    fn loss(&mut self, _out: &mut Out, _recording: &Recording, _loss: &Loss) -> Result<()> {
        Ok(())
    }

    /// A recording's tracer was detached. One that is cut off has no end.
    fn end(&mut self, _out: &mut Out, _recording: &Recording, _time: u64) -> Result<()> {
        Ok(())
    }

    /// A live source has nothing more from before this time.
    fn pause(&mut self, _out: &mut Out, _time: u64) -> Result<()> {
        Ok(())
    }

    /// Whether it has no use for anything more.
    fn is_done(&self) -> bool {
        false
    }

    /// Afterwards the output is flushed, and the user is told each recording's totals and flaws.
    fn finish(&mut self, out: &mut Out, recordings: &[Recording]) -> Result<()>;
}

/// An event, with what is needed to read it.
pub struct Event<'a> {
    pub recording: &'a Recording,
    pub probe: &'a Probe,
    /// Nanoseconds since 1970.
    pub time: u64,
    /// Nanoseconds since its tracer was attached.
    pub elapsed: u64,
    pub thread: u32,
    /// Within one recording, equal values are the same task.
    pub task: Value<'a>,
    /// How many events it stands for.
    pub weight: f64,
    pub stored: Stored<'a>,
}

/// Events that are missing from a recording.
#[derive(Clone, Copy)]
pub struct Loss {
    /// Nanoseconds since 1970.
    pub time: u64,
    pub kind: LossKind,
}

#[derive(Clone, Copy)]
pub enum LossKind {
    /// The tracer dropped this many, in the collection period that ends at about this time.
    Dropped(u64),
    /// Whole events are missing, from this time until that one. Where a file is damaged or absent, both
    /// are the time at which the trace goes on, and the events would have come before it.
    Gap { until: u64 },
}

impl<'a> Event<'a> {
    #[inline]
    pub(super) fn new(recording: &'a Recording, probe: &'a Probe, stored: Stored<'a>) -> Self {
        let Stored { time: elapsed, thread, task, weight, .. } = stored;
        Self { recording, probe, time: recording.wall_time(elapsed), elapsed, thread, task, weight, stored }
    }

    /// The arguments that were recorded, by name.
    pub fn arguments(&self) -> impl Iterator<Item = (&'a str, Value<'a>)> + use<'a> {
        self.probe.arguments.iter().map(|(name, _)| name.as_str()).zip(self.stored.arguments)
    }

    /// What backends added to it, by name.
    pub fn fields(&self) -> impl Iterator<Item = (&'a str, Value<'a>)> + use<'a> {
        self.stored.fields()
    }

    /// An argument or a field.
    pub fn get(&self, name: &str) -> Option<Value<'a>> {
        self.arguments().chain(self.fields()).find(|(other, _)| *other == name).map(|(_, value)| value)
    }
}
