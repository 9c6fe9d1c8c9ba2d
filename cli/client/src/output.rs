//! Results go to standard output or a file; all else goes to standard error.

use anyhow::Context;
use anyhow::Result;
use anyhow::ensure;
use rustix::termios::OutputModes;
use rustix::termios::tcgetattr;
use std::fmt::Display;
use std::fs::File;
use std::fs::OpenOptions;
use std::io;
use std::io::BufWriter;
use std::io::Write;
use std::os::fd::AsFd;
use std::path::Path;
use std::path::PathBuf;
use tracetap_core::model::text::printable;
use tracetap_format::is_trace;

pub type Out = BufWriter<Box<dyn Write>>;

/// A stream that may be a terminal, which an interactive program may at any time have made raw.
struct Terminal<W>(W);

impl<W: Write + AsFd> Write for Terminal<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let is_raw = tcgetattr(&self.0)
            .is_ok_and(|modes| !modes.output_modes.contains(OutputModes::OPOST | OutputModes::ONLCR));
        if !is_raw {
            return self.0.write(bytes);
        }
        let lines: Vec<_> = bytes.split(|byte| *byte == b'\n').collect();
        self.0.write_all(&lines.join(&b"\r\n"[..])).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// A file whose errors say which it is.
struct Named(File, PathBuf);

impl Write for Named {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot write {}: {error}", self.1.display()))
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn stdout() -> Out {
    BufWriter::with_capacity(1 << 16, Box::new(Terminal(io::stdout())))
}

pub fn open(path: Option<&Path>, how: &mut OpenOptions) -> Result<Out> {
    let Some(path) = path else { return Ok(stdout()) };
    ensure!(
        !is_trace(path),
        "-o {} would spoil the trace that is there; choose another file",
        path.display()
    );
    let file = how.create(true).open(path).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(BufWriter::with_capacity(1 << 16, Box::new(Named(file, path.into()))))
}

/// A message without the number that Rust puts after the system's own words for an error.
pub fn plain(message: impl Display) -> String {
    let text = message.to_string();
    let mut pieces = text.split(" (os error ");
    let first = pieces.next().unwrap_or_default().to_string();
    pieces.fold(first, |plain, piece| plain + piece.split_once(')').map_or(piece, |(_, rest)| rest))
}

/// Tells the user something. If standard error is closed, there is nobody to tell.
pub fn say(message: impl Display) {
    let line = format!("tracetap: {}\n", printable(plain(message).trim_end(), &['\n', '\t']));
    let _ = Terminal(io::stderr()).write_all(line.as_bytes());
}

/// Whoever was reading the results has had enough, as `head` does.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
