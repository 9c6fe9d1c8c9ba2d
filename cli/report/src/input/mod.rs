//! Reads recorded chunks from files, pipes and NATS, and merges their events by time.

mod files;
pub mod intake;
pub mod merge;
pub mod nats;
mod pipe;
pub mod progress;
pub mod source;

use anyhow::Context;
use anyhow::Result;
use files::Files;
use intake::Intake;
use nats::Nats;
use nats::NatsOptions;
use pipe::Pipe;
use source::Source;
use std::ffi::OsString;
use std::path::Path;
use tracetap_core::model::pipeline::conceal_url;

/// Opens the sources that the user has named.
pub fn open(names: &[OsString], nats: &NatsOptions, intake: &mut Intake) -> Result<Vec<Box<dyn Source>>> {
    let (mut sources, mut files) = (Vec::<Box<dyn Source>>::new(), Vec::new());
    for word in names {
        let path = Path::new(word);
        let mut open = || {
            if word == "-" {
                sources.push(Box::new(Pipe::standard_input(intake)));
            } else if let Some(url) = word.to_str().filter(|word| tracetap_nats::Address::is_url(word)) {
                sources.push(Box::new(Nats::open(url, nats)?));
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
