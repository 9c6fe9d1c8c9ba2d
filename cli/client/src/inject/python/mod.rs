//! How the Python host gets into a program: by `sitecustomize` as it starts, or from 3.14 by the
//! interpreter's own door for debuggers.

mod remote_exec;
mod runtime;

use super::Alarm;
use anyhow::Context;
use anyhow::Result;
use anyhow::bail;
use anyhow::ensure;
use runtime::Runtime;
use std::env;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::path::PathBuf;
use std::process::Command;

fn boot_folder() -> Result<PathBuf> {
    Ok(crate::parts::python()?.join("boot"))
}

/// Has any Python that the command starts load the host first.
pub fn prepare(command: &mut Command) -> Result<()> {
    let mut path = env::join_paths([boot_folder()?])
        .context("PYTHONPATH cannot hold tracetap's folder; move that to a path without a colon")?;
    // An empty entry would stand for the working directory.
    if let Some(own) = env::var_os("PYTHONPATH").filter(|own| !own.is_empty()) {
        path.extend([":".as_ref(), own.as_os_str()]);
    }
    command.env("PYTHONPATH", path);
    Ok(())
}

/// `None` if it is no Python; an error, which says what to do, if it is one and cannot be asked.
pub fn alarm(pid: i32) -> Result<Option<Alarm>> {
    let Some(address) = runtime::locate(pid) else { return Ok(None) };
    let folder = boot_folder()?;
    let advice = format!(
        "restart it with PYTHONPATH={}, which leaves tracetap dormant in it, or have it import tracetap; or start it with -c",
        folder.display()
    );
    let runtime = Runtime::open(pid, address).with_context(|| {
        format!("it is a Python without tracetap, and its memory cannot be reached, as under kernel.yama.ptrace_scope; run tracetap as root, or {advice}")
    })?;
    if let Some(why) = runtime.refusal()? {
        bail!("it has not loaded tracetap, and {why}; {advice}");
    }
    let script = folder.join("wake.py");
    ensure!(can_read(pid, &script), "it cannot read {}; install tracetap where it can", script.display());
    Ok(Some(Box::new(move || {
        remote_exec::request(&runtime, &script).context("cannot ask it to load tracetap")
    })))
}

/// Whether the process sees the same file there, and has the permissions. If it had not, the error would
/// be written to its own standard error.
fn can_read(pid: i32, path: &Path) -> bool {
    let Ok(process) = fs::metadata(format!("/proc/{pid}")) else { return false };
    let theirs =
        |path: &Path| Path::new(&format!("/proc/{pid}/root")).join(path.strip_prefix("/").unwrap_or(path));
    let permits = |part: &Path| {
        fs::metadata(theirs(part)).is_ok_and(|file| {
            let shift =
                if file.uid() == process.uid() { 6 } else { 3 * u32::from(file.gid() == process.gid()) };
            process.uid() == 0 || file.mode() >> shift & if file.is_dir() { 1 } else { 4 } != 0
        })
    };
    path.ancestors().all(permits) && fs::read(path).ok() == fs::read(theirs(path)).ok()
}
