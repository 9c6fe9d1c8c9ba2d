//! `backend new`: a project made from `cli/kit/templates`. It gets its own copy of the SDK or the header,
//! so it builds with no registry and no checkout.

use anyhow::Context;
use anyhow::Result;
use anyhow::bail;
use clap::Args;
use clap::ValueEnum;
use include_dir::Dir;
use include_dir::DirEntry;
use include_dir::include_dir;
use std::fs;
use std::io;
use std::io::ErrorKind;
use std::path::Path;
use tracetap_client::output::say;
use tracetap_client::request;
use tracetap_core::backend::loader::Backend;

static RUST: Dir = include_dir!("$CARGO_MANIFEST_DIR/templates/rust");
static SDK: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../abi/src");
static C: Dir = include_dir!("$CARGO_MANIFEST_DIR/templates/c");
static HEADER: &str = include_str!("../../../abi/include/tracetap_backend.h");

/// What the templates call their backend.
const PLACEHOLDER: &str = "my_backend";
const MAX_NAME: usize = 64;
/// No Rust library can have one of these names and be tested.
const RESERVED: [&str; 9] =
    ["alloc", "core", "crate", "proc_macro", "self", "std", "super", "test", "tracetap_abi"];

#[derive(Args)]
pub struct New {
    /// Small letters, digits and _, starting with a letter
    #[arg(value_parser = name)]
    name: String,
    /// Write it in this language
    #[arg(long, value_enum, default_value = "rust")]
    lang: Language,
}

#[derive(Clone, Copy, ValueEnum)]
enum Language {
    Rust,
    C,
}

fn name(text: &str) -> Result<String, String> {
    let is_plain = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '_');
    if !text.starts_with(|c: char| c.is_ascii_lowercase()) || !text.chars().all(is_plain) {
        Err("expected small letters, digits and _, starting with a letter, such as slow_queries".into())
    } else if text.len() > MAX_NAME {
        Err(format!("expected at most {MAX_NAME} characters"))
    } else if RESERVED.contains(&text) {
        Err(format!("that name is reserved; try my_{text}"))
    } else {
        Ok(text.into())
    }
}

pub fn run(New { name, lang }: &New) -> Result<()> {
    if request::backend_path().is_ok_and(|search| Backend::find(name, Path::new("."), &search).is_ok()) {
        say(format_args!("there is a backend called {name} already, so name yours by its path"));
    }
    match fs::create_dir(name) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("./{name} is there already; choose another name, or move it away")
        }
        made => made.with_context(|| format!("cannot make ./{name}"))?,
    }
    let folder = Path::new(name);
    let (written, source, commands, library) = match lang {
        Language::Rust => (
            copy(&RUST, folder, name).and_then(|()| copy(&SDK, &folder.join("sdk/src"), PLACEHOLDER)),
            "src/lib.rs".into(),
            "cargo build --release && cargo test --release",
            format!("target/release/lib{name}.so"),
        ),
        Language::C => (
            copy(&C, folder, name).and_then(|()| fs::write(folder.join("tracetap_backend.h"), HEADER)),
            format!("{name}.c"),
            "make test",
            format!("./{name}.so"),
        ),
    };
    written
        .inspect_err(|_| drop(fs::remove_dir_all(folder)))
        .with_context(|| format!("cannot write in ./{name}"))?;
    say(format_args!(
        "made ./{name}; the backend is {name}/{source}. Next:\n  cd {name}\n  {commands}\n  \
         tracetap backend check {library}"
    ));
    Ok(())
}

fn copy(template: &Dir, folder: &Path, name: &str) -> io::Result<()> {
    let named = |text: &str| text.replace(PLACEHOLDER, name);
    fs::create_dir_all(folder.join(template.path()))?;
    template.entries().iter().try_for_each(|entry| match entry {
        DirEntry::Dir(inner) => copy(inner, folder, name),
        DirEntry::File(file) => fs::write(
            folder.join(named(&file.path().to_string_lossy())),
            named(&String::from_utf8_lossy(file.contents())),
        ),
    })
}
