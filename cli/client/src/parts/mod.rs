//! Where the command finds its parts: the hosts and the stock backends. They are in one folder, which is
//! `lib` beside the command in a build, and `PREFIX/lib/tracetap` for `PREFIX/bin/tracetap`. A command from
//! `cargo install` carries them, and unpacks them.

mod bundle;

use anyhow::Context;
use anyhow::Result;
use anyhow::ensure;
use std::env;
use std::path::PathBuf;

/// The folder of all the parts, which need not exist. It is also what `ERL_LIBS` takes.
pub fn folder() -> Result<PathBuf> {
    if let Some(unpacked) = bundle::folder() {
        return unpacked;
    }
    // The kernel has followed any symbolic links.
    let mut beside = env::current_exe().context("cannot tell where tracetap is installed")?;
    beside.pop();
    Ok(if beside.ends_with("bin") { beside.with_file_name("lib/tracetap") } else { beside.join("lib") })
}

/// The folder of the stock backends, which also has the Erlang host's library.
pub fn backends() -> Result<PathBuf> {
    find("stock backends", "tracetap/priv")
}

/// The same as [`backends`] for 64-bit Arm, if this command is for another processor and has been packed with those.
pub fn arm_backends() -> Option<PathBuf> {
    folder().ok().map(|folder| folder.join("aarch64")).filter(|folder| folder.is_dir())
}

/// The Arm build of a stock backend, and its hash.
pub fn arm_backend(name: &str) -> Option<(Vec<u8>, u128)> {
    let image = std::fs::read(arm_backends()?.join(format!("libtracetap_{name}.so"))).ok()?;
    let hash = xxhash_rust::xxh3::xxh3_128(&image);
    Some((image, hash))
}

/// The folder of the Erlang host's modules.
pub fn erlang() -> Result<PathBuf> {
    let modules = backends()?.with_file_name("ebin");
    ensure!(
        modules.join("tracetap.app").exists(),
        "this tracetap was built where there was no Erlang, so it cannot trace Erlang; install OTP 25 or later \
         (on Debian, erlang-nox and erlang-dev), and build or install tracetap again"
    );
    Ok(modules)
}

/// The folder of the package `tracetap`, and of `boot`.
pub fn python() -> Result<PathBuf> {
    find("Python host", "python")
}

/// The folder of `Devel::Tracetap`, and of `boot.pl`.
pub fn perl() -> Result<PathBuf> {
    find("Perl host", "perl")
}

fn find(what: &str, name: &str) -> Result<PathBuf> {
    let path = folder()?.join(name);
    ensure!(
        path.is_dir(),
        "cannot find tracetap's {what} in {}; link to the command instead of copying it. In a checkout, run make build",
        path.display()
    );
    Ok(path)
}
