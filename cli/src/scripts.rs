//! D scripts by name: a file, or else one of the ready ones in `cli/scripts`, which `tracetap scripts`
//! lists. A ready script's opening comment says what it shows, and then how it is used.

use crate::output::{self, say};
use crate::{json, table};
use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use include_dir::{Dir, include_dir};
use serde_json::json;
use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use tracetap_core::description::LANGUAGES;
use tracetap_core::pipeline::LONGEST;
use tracetap_core::text::suggestion;

static READY: Dir = include_dir!("$CARGO_MANIFEST_DIR/scripts");

#[derive(Args)]
pub struct Scripts {
    /// Print this script, to read or to copy
    #[arg(conflicts_with = "json")]
    name: Option<String>,
    /// Write JSON Lines
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy)]
struct Ready {
    name: &'static str,
    text: &'static str,
}

impl Ready {
    fn all() -> impl Iterator<Item = Self> {
        READY.files().filter_map(|file| {
            Some(Self { name: file.path().file_stem()?.to_str()?, text: file.contents_utf8()? })
        })
    }

    fn named(name: &str) -> Option<Self> {
        Self::all().find(|script| script.name == name)
    }

    fn comment(self) -> impl Iterator<Item = &'static str> {
        self.text.lines().filter_map(|line| line.strip_prefix(" * "))
    }

    fn about(self) -> &'static str {
        self.comment().next().unwrap_or_default()
    }

    /// The one argument that it takes, if any.
    fn argument(self) -> Option<&'static str> {
        self.comment().nth(1)?.split_once(self.name)?.1.strip_prefix(' ')
    }

    fn languages(self) -> Vec<&'static str> {
        LANGUAGES.into_iter().filter(|language| self.text.contains(&format!("{language}:"))).collect()
    }

    /// With too few fields, `$1` would stand for other parts of a description than were meant.
    fn check(self, arguments: &[String]) -> Result<()> {
        let Some(expected) = self.argument() else { return Ok(()) };
        let colons = |text: &str| text.replace(r"\:", "").matches(':').count();
        let given = arguments.first().map(|given| format!(", and not '{given}'"));
        let dotted = arguments.first().filter(|given| colons(given) == 0).and_then(|it| it.rsplit_once('.'));
        let meant = dotted.map(|(module, function)| format!("; did you mean '{module}:{function}'?"));
        ensure!(
            arguments.first().is_some_and(|given| colons(given) == colons(expected)),
            "the script {} takes {expected}{}; write it as in lists:seq, 'shop:*', Elixir.Enum:map, \
             json:loads, __main__:bill or Pod.Usage:pod2usage, after the flags, or in a report after --arg{}",
            self.name,
            given.unwrap_or_default(),
            meant.unwrap_or_default()
        );
        Ok(())
    }
}

fn hint(name: &str) -> String {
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
        Some(script) if is_ready(path) => return script.check(arguments).map(|()| script.text.into()),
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
    File::open(path)?.take(LONGEST as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= LONGEST, "it is longer than {} MB", LONGEST >> 20);
    String::from_utf8(bytes).context("it is not in UTF-8; save it as that")
}

pub fn run(scripts: &Scripts) -> Result<u8> {
    let mut out = output::stdout();
    if let Some(name) = &scripts.name {
        let script = Ready::named(name).with_context(|| format!("no ready script '{name}'{}", hint(name)))?;
        out.write_all(script.text.as_bytes())?;
    } else if scripts.json {
        for script in Ready::all() {
            let arguments = Vec::from_iter(script.argument());
            let members = json!({"name": script.name, "arguments": arguments, "languages": script.languages(), "about": script.about()});
            json::write(&mut out, "script", None, members)?;
        }
    } else {
        let line = |script: Ready| {
            let usage = [script.name, script.argument().unwrap_or_default()].join(" ");
            vec![usage, script.languages().join(", "), script.about().into()]
        };
        let heading = ["SCRIPT", "LANGUAGES", "SHOWS"].map(String::from).into();
        table::columns(&mut out, "", 3, &[vec![heading], Ready::all().map(line).collect()].concat())?;
    }
    out.flush()?;
    Ok(0)
}
