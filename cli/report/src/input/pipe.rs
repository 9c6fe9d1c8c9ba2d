//! A pipe, or anything else that can be read only once, as a source.
//!
//! Nothing says what is still to come. So the chunks of an old trace are held for as long as there
//! is room, and those of one that is being made now for [`LAG`].

use crate::input::intake::Intake;
use crate::input::intake::Stream;
use crate::input::source::Source;
use anyhow::Context;
use anyhow::Result;
use anyhow::ensure;
use crossbeam_channel::Receiver;
use crossbeam_channel::RecvTimeoutError;
use crossbeam_channel::bounded;
use std::fs::File;
use std::io;
use std::io::Read;
use std::path::Path;
use std::time::Duration;
use std::time::Instant;
use std::time::SystemTime;
use tracetap_format::reader::Chunk;
use tracetap_format::reader::Chunks;

/// Many times as long as a tracer holds an event before it writes it.
const LAG: Duration = Duration::from_secs(2);
/// A chunk that is younger than this when it comes is of a trace that is being made now.
const FRESH: Duration = Duration::from_secs(10);

pub struct Pipe {
    name: String,
    stream: Stream,
    chunks: Receiver<Result<Chunk>>,
    /// The time of the last fresh chunk, and when it came.
    fresh: Option<(Duration, Instant)>,
    opened: Instant,
}

impl Pipe {
    pub fn standard_input(intake: &Intake) -> Self {
        Self::start("standard input".into(), intake, || Ok(io::stdin()))
    }

    pub fn open(path: &Path, intake: &Intake) -> Self {
        let path = path.to_owned();
        Self::start(path.display().to_string(), intake, || File::open(path))
    }

    fn start<R: Read>(
        name: String,
        intake: &Intake,
        open: impl FnOnce() -> io::Result<R> + Send + 'static,
    ) -> Self {
        let (sender, chunks) = bounded(4);
        std::thread::spawn(move || {
            let pump = || {
                let (mut chunks, mut is_trace) = (Chunks::new(open()?), false);
                while let Some(chunk) = chunks.next().transpose()? {
                    is_trace |= chunks.is_signed() || !matches!(chunk, Chunk::Cut(_));
                    ensure!(is_trace, "it is not a tracetap trace");
                    if sender.send(Ok(chunk)).is_err() {
                        break;
                    }
                }
                ensure!(is_trace, "it is empty");
                Ok(())
            };
            pump().unwrap_or_else(|error| drop(sender.send(Err(error))));
        });
        Self { stream: intake.stream(&name), name, chunks, fresh: None, opened: Instant::now() }
    }
}

impl Source for Pipe {
    fn read(&mut self, intake: &mut Intake) -> Result<Option<u64>> {
        match self.chunks.recv_timeout(Duration::from_millis(100)) {
            Ok(chunk) => {
                let chunk = chunk.with_context(|| format!("cannot read {}", self.name))?;
                if let Chunk::Events { time, .. } = chunk {
                    let time = Duration::from_nanos(intake.wall_time(&self.stream, time));
                    let is_fresh =
                        SystemTime::UNIX_EPOCH.elapsed().is_ok_and(|now| now.abs_diff(time) < FRESH);
                    self.fresh = is_fresh.then(|| (time, Instant::now()));
                }
                intake.take(&mut self.stream, chunk)?;
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Ok(None),
        }
        let fresh = self.fresh.filter(|_| self.opened.elapsed() > LAG);
        Ok(Some(
            fresh.map_or(0, |(time, came)| (time + came.elapsed()).saturating_sub(LAG).as_nanos() as u64),
        ))
    }

    fn is_live(&self) -> bool {
        true
    }
}
