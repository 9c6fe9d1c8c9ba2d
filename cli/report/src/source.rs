//! Where chunks come from.

use crate::arguments::Report;
use crate::files::Files;
use crate::intake::Intake;
use crate::nats::Nats;
use crate::pipe::Pipe;
use anyhow::Context;
use anyhow::Result;
use std::path::Path;
use tracetap_core::model::pipeline::conceal_url;

/// Gives chunks to the [`Intake`]. It may never end.
pub trait Source {
    /// Hands over some more, waiting a short while at most. It answers `None` once it has ended, and
    /// until then with its horizon, in nanoseconds since 1970: nothing that is still to come is
    /// earlier. If something is after all, it is shown late, and the user is told.
    fn read(&mut self, intake: &mut Intake) -> Result<Option<u64>>;

    /// Whether it waits for events to happen. Then output is not kept waiting, and ^C ends the
    /// report in good order.
    fn is_live(&self) -> bool {
        false
    }

    /// How many bytes it has handed over, and of how many, if it knows.
    fn progress(&self) -> Option<(u64, u64)> {
        None
    }
}

pub fn open(report: &Report, intake: &mut Intake) -> Result<Vec<Box<dyn Source>>> {
    let (mut sources, mut files) = (Vec::<Box<dyn Source>>::new(), Vec::new());
    for word in &report.sources {
        let path = Path::new(word);
        let mut open = || {
            if word == "-" {
                sources.push(Box::new(Pipe::standard_input(intake)));
            } else if let Some(url) = word.to_str().filter(|word| tracetap_nats::Address::is_url(word)) {
                sources.push(Box::new(Nats::open(url, &report.nats)?));
            } else if path.metadata()?.is_file() {
                Files::add(&mut files, path, intake)?;
            } else {
                sources.push(Box::new(Pipe::open(path, intake)));
            }
            anyhow::Ok(())
        };
        open().with_context(|| format!("cannot read {}", conceal_url(&word.to_string_lossy())))?;
    }
    sources.extend(files.into_iter().map(|files| Box::new(files) as _));
    Ok(sources)
}
