//! The harness of the end-to-end tests. `make test` builds what they run: the tool, the backends,
//! and the fixtures of `erlang/`, `plugins/` and `fixtures/`.

pub mod perl;
mod run;
mod vm;

pub use run::{Run, Running, Scratch, wait_until};
pub use vm::{Epmd, Otp, erl, free_port};

use std::path::{Path, PathBuf};
use std::process::Command;

/// The top of the repository.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Something that `make build` or `make fixtures` has made, by its path in the release folder.
pub fn built(name: &str) -> PathBuf {
    let target = std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into());
    let path = root().join(target).join("release").join(name);
    assert!(path.exists(), "{} is missing; run make test", path.display());
    path
}

fn cache() -> PathBuf {
    let home = || std::env::home_dir().unwrap().join(".cache");
    std::env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from).join("tracetap")
}

/// Lets a command find `tracetap`, and the servers that `scripts/need` has unpacked and not installed.
pub fn equip(command: &mut Command) -> &mut Command {
    let (lttng, others) = (cache().join("lttng/usr"), std::env::var_os("PATH").unwrap());
    let ours = [built(""), cache().join("nats/usr/sbin"), cache().join("servers"), lttng.join("bin")];
    let consumer =
        lttng.join(format!("lib/{}-linux-gnu/lttng/libexec/lttng-consumerd", std::env::consts::ARCH));
    command
        .env("PATH", std::env::join_paths(ours.into_iter().chain(std::env::split_paths(&others))).unwrap())
        .envs(consumer.exists().then_some(("LTTNG_CONSUMERD64_BIN", consumer)))
}

/// Something that `scripts/need` has installed, by its path in the cache.
pub fn installed(name: &str) -> PathBuf {
    let path = cache().join(name);
    assert!(path.exists(), "{} is missing; run make test", path.display());
    path
}

/// A fixture backend, quoted for a pipeline.
pub fn plugin(name: &str) -> String {
    format!("\"{}\"", built(&format!("fixtures/{name}.so")).display())
}
