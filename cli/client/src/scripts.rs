//! D scripts by name: a file, or else one of the ready ones, which `tracetap scripts` lists.

use crate::output::say;
use anyhow::Context;
use anyhow::Result;
use anyhow::bail;
use anyhow::ensure;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use tracetap_core::model::pipeline::MAX_LENGTH;
use tracetap_core::model::text::suggestion;
pub use tracetap_scripts::{Ready, place};

pub fn hint(name: &str) -> String {
    let near = suggestion(name.trim_end_matches(".d"), Ready::all().map(|script| script.name));
    match Ready::named(name.trim_end_matches(".d")) {
        Some(script) => format!("; did you mean '{}'?", script.name),
        None if near.is_empty() => "; tracetap scripts lists them".into(),
        None => near,
    }
}

/// A file wins, so that a new ready script never changes what a command means.
pub fn is_ready(path: &Path) -> bool {
    Ready::named(&path.to_string_lossy()).is_some() && (path.is_dir() || !path.exists())
}

/// The text of what `-s` names.
pub fn text(path: &Path, arguments: &[String]) -> Result<String> {
    let name = path.to_string_lossy();
    match Ready::named(&name) {
        Some(script) if is_ready(path) => {
            let checked = script.check(arguments, "after the flags, or in a report after --arg");
            return checked.map(|()| script.text.into()).map_err(anyhow::Error::msg);
        }
        Some(_) => say(format_args!("running the file ./{name}, and not the ready script of that name")),
        None if !path.exists() && !name.contains('/') => {
            bail!("no file or ready script '{name}'{}", hint(&name))
        }
        None => {}
    }
    read(path).with_context(|| format!("cannot read {name}"))
}

/// A file whose text goes into a pipeline. It is read once, since it may be a pipe.
pub fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_LENGTH as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_LENGTH, "it is longer than {} MB", MAX_LENGTH >> 20);
    String::from_utf8(bytes).context("it is not in UTF-8; save it as that")
}
