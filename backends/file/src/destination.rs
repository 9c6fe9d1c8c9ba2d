//! Where a trace goes: its files, their names as it rotates, and the care not to destroy another.

use crate::outbox::ClientWriter;
use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::num::NonZeroU64;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tracetap_abi::threads::{Guarded, sleep};
use tracetap_abi::{Result, Setup};
use tracetap_format::is_trace;

/// How long to wait before trying a pipe again.
const RETRY: Duration = Duration::from_millis(2);

/// What `on=node` keeps, unless it is told otherwise: nobody may be watching that disk.
const NODE_ROTATE: u64 = 100 << 20;
const NODE_KEEP: Option<NonZeroU64> = NonZeroU64::new(5);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Output {
    /// The target writes it, where the user stands.
    Here,
    Node,
    Client,
}

/// The options that say where a trace goes.
pub struct DestinationOptions {
    pub place: Output,
    directory: PathBuf,
    path: String,
    overwrite: bool,
    rotate: Option<u64>,
    keep: Option<NonZeroU64>,
}

impl DestinationOptions {
    pub fn read(setup: &Setup) -> Result<Self> {
        let path = setup.option("path").filter(|path| !path.is_empty()).ok_or("give path=FILE")?.into();
        let place = |text: &str| {
            [("node", Output::Node), ("client", Output::Client)].into_iter().find(|(name, _)| *name == text)
        };
        let place = setup.parse_with("on", "node or client", place)?.map_or(Output::Here, |(_, place)| place);
        let overwrite = setup.parse("overwrite", "true or false")?.unwrap_or(false);
        let rotate = setup.parse_with("rotate", "a size, such as 100m", tracetap_recorder::size)?;
        let keep = setup.parse("keep", "a whole number above 0")?;
        if keep.is_some() && rotate.is_none() && place != Output::Node {
            return Err("keep= goes only with rotate=".into());
        }
        Ok(Self { place, directory: setup.directory().into(), path, overwrite, rotate, keep })
    }

    /// Whether each target has a path of its own.
    pub fn varies(&self) -> bool {
        self.path.contains("{node}") || self.path.contains("{pid}")
    }

    /// Makes `a.tap` into `a-{pid}.tap`, for the children of a target that has the file.
    pub fn vary(&mut self) {
        if !self.varies() && self.directory.join(&self.path).is_file() {
            let end = Path::new(&self.path).extension().and(self.path.rfind('.')).unwrap_or(self.path.len());
            self.path.insert_str(end, "-{pid}");
        }
    }
}

/// What was at the path before.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Existing {
    Nothing,
    /// A file that is to be replaced, once the tracer has really started.
    Replaceable,
    /// A pipe or a device.
    Special,
}

pub struct Destination {
    path: PathBuf,
    before: Existing,
    begun: bool,
    rotate: Option<u64>,
    keep: Option<NonZeroU64>,
    file: Option<Guarded<File>>,
    /// If there is one, the files are the presenter's, and none is touched here.
    sender: Option<ClientWriter>,
    pub part: u64,
    /// The whole chunks in the present file.
    pub size: u64,
}

/// A trace holds the program's data, so only its owner may read it. Non-blocking matters to pipes.
fn open(path: &Path, new: bool) -> io::Result<Guarded<File>> {
    let file =
        OpenOptions::new().write(true).create_new(new).mode(0o600).custom_flags(libc::O_NONBLOCK).open(path);
    Guarded::new(file?)
}

impl Destination {
    /// Makes sure that the trace can be written, without yet changing any earlier file.
    pub fn claim(options: &DestinationOptions, node: &str, pid: u32) -> Result<Self> {
        let DestinationOptions { overwrite, mut rotate, mut keep, .. } = *options;
        let given =
            options.path.replace("{node}", &node.replace('/', "_")).replace("{pid}", &pid.to_string());
        let path = options.directory.join(&given);
        let before = match fs::metadata(&path) {
            Ok(found) if found.is_dir() => return Err(format!("'{given}' is a folder").into()),
            Ok(found) if found.is_file() => Existing::Replaceable,
            Ok(_) if rotate.is_some() => {
                return Err(format!("'{given}' is no regular file, so it cannot rotate").into());
            }
            Ok(_) => Existing::Special,
            Err(_) => Existing::Nothing,
        };
        if options.place == Output::Node && before != Existing::Special {
            (rotate, keep) = (rotate.or(Some(NODE_ROTATE)), keep.or(NODE_KEEP));
        }
        let mut this = Self::unopened(path);
        (this.before, this.rotate, this.keep) = (before, rotate, keep);
        let first = (before == Existing::Replaceable).then(|| this.path.clone());
        if let Some(earlier) = first.into_iter().chain(this.later_parts()).next().filter(|_| !overwrite) {
            let name = earlier.strip_prefix(&options.directory).unwrap_or(&earlier).display();
            return Err(format!("'{name}' exists; choose another path, with {{pid}} in it for several VMs, or add overwrite=true").into());
        }
        match open(&this.path, before == Existing::Nothing) {
            Ok(file)
                if before != Existing::Special
                    && matches!(file.get().map(File::try_lock), Ok(Err(fs::TryLockError::WouldBlock))) =>
            {
                return Err(format!("another tracer is writing '{given}'").into());
            }
            Ok(file) => this.file = Some(file),
            Err(error) if error.raw_os_error() == Some(libc::ENXIO) => {}
            Err(error) => return Err(format!("cannot write '{given}': {error}").into()),
        }
        Ok(this)
    }

    fn unopened(path: PathBuf) -> Self {
        let before = Existing::Special;
        Self {
            path,
            before,
            begun: false,
            rotate: None,
            keep: None,
            file: None,
            sender: None,
            part: 0,
            size: 0,
        }
    }

    pub fn to_client(options: &DestinationOptions, sender: ClientWriter) -> Self {
        let mut this = Self::unopened(options.path.clone().into());
        (this.rotate, this.sender) = (options.rotate, Some(sender));
        this
    }

    /// `a.tap`, then `a.1.tap`, `a.2.tap` and so on.
    fn path_of(&self, part: u64) -> PathBuf {
        match self.path.extension() {
            _ if part == 0 => self.path.clone(),
            Some(extension) => self.path.with_extension(format!("{part}.{}", extension.display())),
            None => self.path.with_extension(part.to_string()),
        }
    }

    fn present_path(&self) -> PathBuf {
        self.path_of(self.part)
    }

    pub fn describe_error(&self, error: &io::Error) -> String {
        format!("cannot write {}: {error}", self.present_path().display())
    }

    /// The files that a rotating trace would come to, and that exist.
    fn later_parts(&self) -> Vec<PathBuf> {
        let folder = self.rotate.and(self.path.parent()).and_then(|folder| fs::read_dir(folder).ok());
        let is_part = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            name.split('.')
                .filter_map(|piece| piece.parse().ok())
                .any(|part| part > 0 && self.path_of(part) == *path)
        };
        folder.into_iter().flatten().flatten().map(|entry| entry.path()).filter(is_part).collect()
    }

    /// The tracer has started: an earlier trace that is to be overwritten goes now.
    pub fn begin(&mut self) -> io::Result<()> {
        self.begun = true;
        if self.sender.is_some() {
            return Ok(());
        }
        self.later_parts().iter().filter(|part| is_trace(part)).try_for_each(fs::remove_file)?;
        self.file
            .as_ref()
            .filter(|_| self.before == Existing::Replaceable)
            .map_or(Ok(()), |file| file.get()?.set_len(0))
    }

    /// Whether a file that has events must end before it takes this many more bytes.
    pub fn is_full(&self, more: usize) -> bool {
        self.rotate.is_some_and(|most| self.size + more as u64 > most)
    }

    pub fn rotate(&mut self) {
        (self.file, self.part, self.size) = (None, self.part + 1, 0);
        self.sender.iter_mut().for_each(ClientWriter::rotate);
        if let Some(old) = self.keep.and_then(|keep| self.part.checked_sub(keep.get())) {
            // The user may have moved it away already.
            let _ = fs::remove_file(self.path_of(old));
        }
    }

    /// Writes all the pieces or, in a regular file, none. It waits for a pipe while `patient`.
    pub fn write(&mut self, pieces: &[&[u8]], patient: impl Fn() -> bool) -> io::Result<()> {
        let written = match &mut self.sender {
            Some(sender) => sender.write(pieces, patient),
            None => pieces.iter().try_for_each(|piece| self.write_piece(piece, &patient)),
        };
        match (&written, &mut self.file) {
            (Ok(()), _) => self.size += pieces.iter().map(|piece| piece.len() as u64).sum::<u64>(),
            // A reader passes over a broken chunk, should this fail too.
            (Err(_), Some(file)) => {
                let cut = |mut file: &File| {
                    file.set_len(self.size).and_then(|()| file.seek(SeekFrom::Start(self.size)))
                };
                drop(file.get().and_then(cut))
            }
            (Err(_), None) => {}
        }
        written
    }

    fn write_piece(&mut self, mut piece: &[u8], patient: impl Fn() -> bool) -> io::Result<()> {
        while !piece.is_empty() {
            let step = match &mut self.file {
                Some(file) => file.get().and_then(|mut file| match file.write(piece)? {
                    0 => Err(ErrorKind::WriteZero.into()),
                    written => Ok(written),
                }),
                None => open(&self.present_path(), self.before != Existing::Special)
                    .map(|file| self.file = Some(file))
                    .map(|()| 0),
            };
            match step {
                Ok(written) => piece = &piece[written..],
                Err(error)
                    if (error.kind() == ErrorKind::WouldBlock
                        || error.raw_os_error() == Some(libc::ENXIO))
                        && patient() =>
                {
                    sleep(RETRY);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

impl Drop for Destination {
    /// An attach that was refused leaves no file behind.
    fn drop(&mut self) {
        if !self.begun && self.before == Existing::Nothing && self.file.is_some() {
            let _ = fs::remove_file(&self.path);
        }
    }
}
