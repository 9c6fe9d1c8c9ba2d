//! Where a report goes. An earlier file stays as it is until the new one is whole.

use anyhow::Context;
use anyhow::Result;
use anyhow::ensure;
use std::fs;
use std::fs::File;
use std::fs::Metadata;
use std::fs::OpenOptions;
use std::io;
use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::path::PathBuf;
use tempfile::TempPath;
use tracetap_client::output;
use tracetap_client::output::Out;

pub struct Destination {
    pub out: Out,
    /// The file that is being written, which is removed unless it is committed; and its final name.
    draft: Option<(TempPath, PathBuf)>,
}

/// `-` is standard input.
fn metadata(input: &Path) -> io::Result<Metadata> {
    match input == Path::new("-") {
        true => File::from(io::stdin().as_fd().try_clone_to_owned()?).metadata(),
        false => input.metadata(),
    }
}

/// Whether it names a file that the shell has opened.
fn is_open(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|start| path.starts_with(start))
}

impl Destination {
    /// With no path, standard output. It refuses to be a trace, or one of the `inputs`.
    pub fn open<'a>(path: Option<&Path>, inputs: impl IntoIterator<Item = &'a Path>) -> Result<Self> {
        // This refuses what cannot be written, and changes nothing but to make a file that is new.
        let is_new = path.is_some_and(|path| !path.exists());
        let out = output::open(path, OpenOptions::new().append(true))?;
        let Some(path) = path.filter(|path| path.is_file() && !is_open(path)) else {
            return Ok(Self { out, draft: None });
        };
        let (file, name) = (path.metadata()?, fs::canonicalize(path)?);
        if is_new {
            return Ok(Self { out, draft: Some((TempPath::try_from_path(&name)?, name)) });
        }
        for input in inputs {
            let is_same = metadata(input).is_ok_and(|its| (its.dev(), its.ino()) == (file.dev(), file.ino()));
            ensure!(!is_same, "-o {} is an input too; choose another file", path.display());
        }
        let draft = tempfile::Builder::new()
            .prefix(".tracetap-")
            .permissions(file.permissions())
            .tempfile_in(name.parent().unwrap_or(&name))
            .with_context(|| format!("cannot replace {}", path.display()))?
            .into_temp_path();
        Ok(Self {
            out: output::open(Some(&draft), OpenOptions::new().write(true))?,
            draft: Some((draft, name)),
        })
    }

    pub fn commit(mut self) -> Result<()> {
        self.out.flush()?;
        let Some((draft, name)) = self.draft else { return Ok(()) };
        draft.persist(&name).with_context(|| format!("cannot replace {}", name.display()))
    }
}
