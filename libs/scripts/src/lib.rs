//! The ready scripts, of which most are D. Each one's opening comment says what it shows, and then how it is used.

use include_dir::{Dir, include_dir};

static READY: Dir = include_dir!("$CARGO_MANIFEST_DIR/ready");

#[derive(Clone, Copy)]
pub struct Ready {
    pub name: &'static str,
    pub text: &'static str,
}

/// A module and a function as a description has them, given either so or as Elixir writes them.
pub fn place(name: &str) -> String {
    let is_capital = |text: &str| text.starts_with(|c: char| c.is_ascii_uppercase());
    match (name.strip_prefix(':').and_then(|name| name.split_once('.')), name.rsplit_once('.')) {
        (Some((module, function)), _) => format!("{module}:{function}"),
        _ if name.contains(':') || !is_capital(name) => name.into(),
        (_, Some((module, function))) if !is_capital(function) => format!("{module}:{function}"),
        _ => format!("{name}:*"),
    }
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

    /// Its pipeline, if it is one and no D program.
    pub fn pipeline(self, arguments: &[String]) -> Option<String> {
        READY.get_file(format!("{}.pipeline", self.name))?;
        Some(self.text.split_once("*/")?.1.trim().replace("$1", &place(arguments.first()?)))
    }

    pub fn is_for(self, language: &str) -> bool {
        self.text.contains(&format!("{language}:"))
    }

    /// The arguments as it needs them.
    pub fn arguments(self, given: &[String]) -> Vec<String> {
        given
            .iter()
            .map(|argument| if self.argument().is_some() { place(argument) } else { argument.clone() })
            .collect()
    }

    /// With too few fields, `$1` would stand for other parts of a description than were meant.
    /// `how` says where the user is to write the argument.
    pub fn check(self, arguments: &[String], how: &str) -> Result<(), String> {
        let Some(expected) = self.argument() else { return Ok(()) };
        let colons = |text: &str| {
            text.replace(r"\:", "").replacen("::", ":", 1).replace("::", "").matches(':').count()
        };
        let given = arguments.first().map(|given| format!(", and not '{given}'"));
        let dotted = arguments.first().filter(|given| colons(given) == 0).and_then(|it| it.rsplit_once('.'));
        let meant = dotted.map(|(module, function)| format!("; did you mean '{module}:{function}'?"));
        if arguments.first().is_some_and(|given| colons(&place(given)) == colons(expected)) {
            return Ok(());
        }
        Err(format!(
            "the script {} takes {expected}{}; write it as in lists:seq, 'shop:*', Enum.map, \
             json:loads, __main__:bill or Pod::Usage::pod2usage, {how}{}",
            self.name,
            given.unwrap_or_default(),
            meant.unwrap_or_default()
        ))
    }
}
