//! Draws on the sources in turn: always on the one that is furthest behind.

use crate::input::intake::Intake;
use crate::input::progress::Progress;
use crate::input::source::Source;
use crate::writer::Writer;
use anyhow::Result;
use anyhow::ensure;
use signal_hook::consts::SIGINT;
use signal_hook::consts::SIGTERM;
use signal_hook::flag;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_client::output::Out;

pub struct Merge {
    /// Each source that has more, after its horizon.
    sources: Vec<(u64, Box<dyn Source>)>,
    is_live: bool,
    interrupted: Arc<AtomicBool>,
    /// The bytes in all the sources, if each knows its own.
    size: Option<u64>,
}

impl Merge {
    /// ^C ends a live source in good order, and makes any other report that `has_draft` fail, which
    /// removes that. A second ^C ends the command at once.
    pub fn new(sources: Vec<Box<dyn Source>>, has_draft: bool) -> Result<Self> {
        let (is_live, interrupted) = (sources.iter().any(|source| source.is_live()), Arc::default());
        for signal in [SIGINT, SIGTERM].into_iter().filter(|_| is_live || has_draft) {
            flag::register_conditional_default(signal, Arc::clone(&interrupted))?;
            flag::register(signal, Arc::clone(&interrupted))?;
        }
        let size = sources.iter().map(|source| Some(source.progress()?.1)).sum();
        Ok(Self {
            sources: sources.into_iter().map(|source| (0, source)).collect(),
            is_live,
            interrupted,
            size,
        })
    }

    pub fn check(&self) -> Result<()> {
        ensure!(self.is_live || !self.interrupted.load(Relaxed), "interrupted");
        Ok(())
    }

    fn fraction(&self) -> Option<f64> {
        let left = self.sources.iter().filter_map(|(_, source)| source.progress());
        let left: u64 = left.map(|(done, size)| size.saturating_sub(done)).sum();
        self.size.map(|size| 1.0 - left as f64 / size as f64)
    }

    pub fn run(
        &mut self,
        intake: &mut Intake,
        writer: &mut dyn Writer,
        out: &mut Out,
        mut progress: Progress,
    ) -> Result<()> {
        while let Some(behind) = (0..self.sources.len()).min_by_key(|index| self.sources[*index].0) {
            let (horizon, mut source) = self.sources.remove(behind);
            intake.give(Some(horizon), writer, out)?;
            let is_past = intake.is_past(horizon);
            if self.is_live && !is_past {
                writer.pause(out, horizon)?;
                out.flush()?;
            }
            self.check()?;
            if writer.is_done() || source.is_live() && is_past {
                intake.recordings.iter_mut().for_each(|recording| recording.is_left = true);
            } else if !(source.is_live() && self.interrupted.load(Relaxed)) {
                self.sources.extend(source.read(intake)?.map(|horizon| (horizon, source)));
            }
            progress
                .show(|| (intake.recordings.iter().map(|recording| recording.events).sum(), self.fraction()));
        }
        intake.give(None, writer, out)
    }
}
