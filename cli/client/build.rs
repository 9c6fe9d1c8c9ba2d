//! `cargo install` installs only the command. So, in a release build that is not make's own, this has make build the hosts and
//! the stock backends in `OUT_DIR/lib`, and `parts/bundle.rs` puts that folder inside the command.

use std::env;
use std::fs;
use std::hash::DefaultHasher;
use std::hash::Hash;
use std::hash::Hasher;
use std::io;
use std::path::Path;
use std::path::PathBuf;
use std::process::Command;

fn main() -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap());
    let lib = out.join("lib");
    let _ = fs::remove_dir_all(&lib);
    fs::create_dir(&lib)?;
    if env::var("PROFILE").is_ok_and(|profile| profile == "debug") {
        println!("cargo::rerun-if-changed=build.rs");
        return Ok(());
    }
    println!("cargo::rerun-if-env-changed=TRACETAP_BUNDLE");
    if env::var_os("TRACETAP_BUNDLE").is_some_and(|wish| wish == "0") {
        return Ok(());
    }
    // A file that is missing has cargo ask again at each build: Erlang may have been installed since.
    println!("cargo::rerun-if-changed={}", out.join("missing").display());
    make(&out, &lib)?;
    let mut hasher = DefaultHasher::new();
    hash(&lib, &mut hasher)?;
    println!("cargo::rustc-env=TRACETAP_BUNDLE_NAME={}-{:016x}", env!("CARGO_PKG_VERSION"), hasher.finish());
    Ok(())
}

fn make(out: &Path, lib: &Path) -> io::Result<()> {
    assert!(
        env::var("TARGET") == env::var("HOST"),
        "tracetap must be built on the kind of machine that runs it"
    );
    assert!(
        !out.to_string_lossy().contains(' '),
        "make cannot build in {out:?}; give cargo a --target-dir without a space"
    );
    // OUT_DIR is TARGET/PROFILE/build/PACKAGE/out, and the cargo that runs this has locked TARGET/PROFILE.
    let target = out.ancestors().nth(4).unwrap().join("parts");
    // Cargo takes any source in its own home for unchanged, so a kept TARGET would give an older version's parts.
    let source = out.join("source");
    let _ = fs::remove_dir_all(&source);
    copy(Path::new("../.."), &source)?;
    let mut make = Command::new("make");
    // Cargo shows nothing of a build script's until it has failed, and this one takes minutes.
    match fs::OpenOptions::new().write(true).open("/dev/tty") {
        Ok(terminal) => {
            make.stdout(terminal.try_clone()?).stderr(terminal).env("CARGO_TERM_PROGRESS_WHEN", "never")
        }
        Err(_) => make.stdout(io::stderr()),
    };
    let status = make
        .current_dir(source)
        .args(["parts", &format!("LIB={}", lib.display())])
        .env("CARGO_TARGET_DIR", target)
        .env_remove("MAKEFLAGS")
        .status()
        .map_err(|error| io::Error::other(format!("building tracetap needs GNU make: {error}")))?;
    assert!(status.success(), "tracetap's hosts and backends did not build");
    Ok(())
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    if !from.is_dir() {
        return fs::copy(from, to).map(drop);
    }
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let name = entry?.file_name();
        if name != "target" && name != ".git" {
            copy(&from.join(&name), &to.join(&name))?;
        }
    }
    Ok(())
}

fn hash(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    path.file_name().hash(hasher);
    if !path.is_dir() {
        return fs::read(path).map(|contents| contents.hash(hasher));
    }
    let mut inner = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    inner.sort();
    inner.iter().try_for_each(|path| hash(path, hasher))
}
