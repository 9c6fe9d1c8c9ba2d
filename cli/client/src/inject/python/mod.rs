//! How the Python host gets into a program: by `sitecustomize` as it starts, or as a debugger would load it.

#![cfg_attr(
    not(target_arch = "x86_64"),
    allow(unused, reason = "only x86-64 loads the host into a running Python")
)]

#[cfg(target_arch = "x86_64")]
mod load;

use super::Alarm;
use crate::process::python::Python;
use anyhow::{Context, Result};
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, thread};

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

/// What to do when a running Python cannot be made to load the host.
pub fn advice() -> String {
    let folder = boot_folder().unwrap_or_default();
    format!(
        "A Python that is started with PYTHONPATH={}, or imports tracetap, needs no loading",
        folder.display()
    )
}

/// `None` if it is no Python; an error, which says what is lacking, if it cannot be read.
pub fn alarm(pid: i32) -> Result<Option<Alarm>> {
    let Some(python) = Python::find(pid)? else { return Ok(None) };
    let path = crate::parts::python()?.join("tracetap/_native.so");
    Ok(Some(Box::new(move || {
        let library = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        #[cfg(target_arch = "x86_64")]
        return on_own_thread(|| load::load(python, &library));
        #[cfg(not(target_arch = "x86_64"))]
        anyhow::bail!("a running Python can be made to load tracetap only on x86-64. {}", advice())
    })))
}

/// For a target that is slow to answer, which may be because it holds the interpreter lock while it is idle.
pub fn free_lock(pid: i32) {
    #[cfg(target_arch = "x86_64")]
    on_own_thread(|| load::free_lock(Python::find(pid).ok()??));
}

/// The kernel lets go of all that a thread is debugging when that ends.
fn on_own_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(work).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
