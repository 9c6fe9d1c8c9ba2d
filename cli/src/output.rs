//! Results go to standard output or a file; all else goes to standard error.

use anyhow::{Context, Result, ensure};
use std::fmt::Display;
use std::fs::{File, OpenOptions};
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;
use tracetap_core::text::printable;
use tracetap_format::SIGNATURE;

pub type Out = BufWriter<Box<dyn Write>>;

pub fn open(path: Option<&Path>, how: &mut OpenOptions) -> Result<Out> {
    let Some(path) = path else { return Ok(BufWriter::with_capacity(1 << 16, Box::new(io::stdout()))) };
    let mut start = [0; SIGNATURE.len()];
    let is_trace = path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == SIGNATURE;
    ensure!(!is_trace, "-o {} would spoil the trace that is there; choose another file", path.display());
    let file = how.create(true).open(path).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(BufWriter::with_capacity(1 << 16, Box::new(file)))
}

/// Tells the user something. If standard error is closed, there is nobody to tell.
pub fn say(message: impl Display) {
    let line = format!("tracetap: {}\n", printable(message.to_string().trim_end(), &['\n', '\t']));
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Whoever was reading the results has had enough, as `head` does.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
