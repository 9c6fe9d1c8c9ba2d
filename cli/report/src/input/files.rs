//! The regular files of one recording, as a source.
//!
//! A file has its chunks in the order in which they were finished, and the merge wants them in the
//! order in which they were begun. So a second reader goes a fixed number of chunks ahead and notes where
//! each is, and a chunk is read for good when its time has come.

use crate::input::intake::Intake;
use crate::input::intake::Stream;
use crate::input::intake::tracer_of;
use crate::input::source::Source;
use anyhow::Context;
use anyhow::Result;
use anyhow::ensure;
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::rc::Rc;
use tracetap_format::Header;
use tracetap_format::chunk::HEAD;
use tracetap_format::chunk::Head;
use tracetap_format::chunk::Kind;
use tracetap_format::reader::Chunk;
use tracetap_format::reader::Chunks;
use tracetap_format::reader::Found;

/// How far the second reader goes ahead: some 750 MB of full chunks, where a thread holds one for a quarter second.
const AHEAD: usize = 8192;
/// A file with neither a signature nor a whole chunk in this many bytes is something else.
const SEARCHED: u64 = 4 << 20;

pub struct Files {
    header: Option<Header>,
    /// By their parts' numbers.
    unread: BTreeMap<u64, (Rc<Path>, Stream)>,
    read_ahead: Option<(Chunks<File>, Rc<Path>, Stream)>,
    /// By time, and then in the order found.
    noted: BTreeMap<(u64, u64), Note>,
    found: u64,
    /// The bytes of all the files, and of the chunks that have been handed over.
    size: u64,
    done: u64,
    open: Option<(Rc<Path>, File)>,
}

struct Note {
    path: Rc<Path>,
    stream: Stream,
    offset: u64,
    head: Head,
}

/// Refuses what is no trace; and gives a trace's header, if that is whole.
fn first_header(file: File) -> Result<Option<Header>> {
    ensure!(file.metadata()?.len() > 0, "it is empty");
    let mut chunks = Chunks::new(file.take(SEARCHED));
    let first = chunks.find(|chunk| !matches!(chunk, Ok(Chunk::Gap(_) | Chunk::Cut(_)))).transpose()?;
    ensure!(first.is_some() || chunks.is_signed(), "it is not a tracetap trace");
    Ok(if let Some(Chunk::Header(header)) = first { Some(header) } else { None })
}

impl Files {
    /// Adds a file to those of its recording.
    pub fn add(all: &mut Vec<Self>, path: &Path, intake: &mut Intake) -> Result<()> {
        let (mut header, mut stream) =
            (first_header(File::open(path)?)?, intake.stream(&path.to_string_lossy()));
        if let Some(header) = &mut header {
            header.probes = Vec::new();
            intake.take(&mut stream, Chunk::Header(header.clone()))?;
        }
        let (part, file) = (header.as_ref().map_or(0, |header| header.part), (path.into(), stream));
        let (tracer, size) = (header.as_ref().map(tracer_of), path.metadata()?.len());
        match all.iter_mut().find(|files| tracer.is_some() && files.header.as_ref().map(tracer_of) == tracer)
        {
            Some(files) => {
                files.unread.insert(part, file);
                files.size += size;
            }
            None => all.push(Self {
                header,
                unread: [(part, file)].into(),
                read_ahead: None,
                noted: BTreeMap::new(),
                found: 0,
                size,
                done: 0,
                open: None,
            }),
        }
        Ok(())
    }

    fn read_ahead(&mut self, intake: &mut Intake) -> Result<()> {
        while self.noted.len() < AHEAD {
            let Some((chunks, path, stream)) = &mut self.read_ahead else {
                let Some((_, (path, stream))) = self.unread.pop_first() else { break };
                let file = File::open(&path).with_context(|| format!("cannot read {}", path.display()))?;
                self.read_ahead = Some((Chunks::new(file), path, stream));
                continue;
            };
            match chunks.next_packed().with_context(|| format!("cannot read {}", path.display()))? {
                None => self.read_ahead = None,
                Some(Found::Broken(chunk)) => intake.take(stream, chunk)?,
                Some(Found::Whole { head, .. }) if head.kind == Some(Kind::Events) && stream.is_repeating => {
                }
                Some(Found::Whole { offset, head, .. }) if head.kind == Some(Kind::Events) => {
                    intake.place(stream);
                    self.found += 1;
                    let note = Note { path: path.clone(), stream: stream.fork(), offset, head };
                    self.noted.insert((intake.wall_time(stream, head.time), self.found), note);
                }
                Some(Found::Whole { offset, head, payload }) => {
                    let chunk = Chunk::decode(offset, &head, payload.into());
                    chunk.map_or(Ok(()), |chunk| intake.take(stream, chunk))?;
                }
            }
        }
        Ok(())
    }

    fn fetch(&mut self, path: &Rc<Path>, offset: u64, head: &Head) -> io::Result<Option<Chunk>> {
        let file = match &mut self.open {
            Some((open, file)) if Rc::ptr_eq(open, path) => file,
            other => &other.insert((path.clone(), File::open(path)?)).1,
        };
        let mut payload = vec![0; head.length];
        file.read_exact_at(&mut payload, offset + HEAD as u64)?;
        if !head.vouches_for(&payload) {
            return Err(io::Error::other("it has been overwritten while it was being read"));
        }
        Ok(Chunk::decode(offset, head, payload.into()))
    }
}

impl Source for Files {
    fn read(&mut self, intake: &mut Intake) -> Result<Option<u64>> {
        // The first turn only finds the horizon, so that a recording which begins later holds nothing yet.
        if let Some((_, Note { path, mut stream, offset, head })) = self.noted.pop_first() {
            let chunk = self.fetch(&path, offset, &head);
            let chunk = chunk.with_context(|| format!("cannot read {}", path.display()))?;
            chunk.map_or(Ok(()), |chunk| intake.take(&mut stream, chunk))?;
            self.done += (HEAD + head.length) as u64;
        }
        self.read_ahead(intake)?;
        Ok(self.noted.first_key_value().map(|((time, _), _)| *time))
    }

    fn progress(&self) -> Option<(u64, u64)> {
        Some((self.done, self.size))
    }
}
