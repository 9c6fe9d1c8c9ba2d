//! D scripts by name: a file, or else one of the ready ones in `cli/scripts`, which `tracetap scripts`
//! lists. A ready script's opening comment says what it shows, and then how it is used.

use crate::output::say;
use anyhow::Context;
use anyhow::Result;
use anyhow::bail;
use anyhow::ensure;
use include_dir::Dir;
use include_dir::include_dir;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use tracetap_core::model::description::LANGUAGES;
use tracetap_core::model::pipeline::MAX_LENGTH;
use tracetap_core::model::text::suggestion;

static READY: Dir = include_dir!("$CARGO_MANIFEST_DIR/../scripts");

#[derive(Clone, Copy)]
pub struct Ready {
    pub name: &'static str,
    pub text: &'static str,
}

impl Ready {
    pub fn all() -> impl Iterator<Item = Self> {
        READY.files().filter_map(|file| {
            Some(Self { name: file.path().file_stem()?.to_str()?, text: file.contents_utf8()? })
        })
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|script| script.name == name)
    }

    fn comment(self) -> impl Iterator<Item = &'static str> {
        self.text.lines().filter_map(|line| line.strip_prefix(" * "))
    }

    pub fn about(self) -> &'static str {
        self.comment().next().unwrap_or_default()
    }

    /// The one argument that it takes, if any.
    pub fn argument(self) -> Option<&'static str> {
        self.comment().nth(1)?.split_once(self.name)?.1.strip_prefix(' ')
    }

    pub fn languages(self) -> Vec<&'static str> {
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
    File::open(path)?.take(MAX_LENGTH as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_LENGTH, "it is longer than {} MB", MAX_LENGTH >> 20);
    String::from_utf8(bytes).context("it is not in UTF-8; save it as that")
}
