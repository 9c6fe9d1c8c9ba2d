//! Options: `-x name=value`, `#pragma D option` and `setopt()`.

use crate::diagnostic::{Diagnostic, Result, Span, suggest};
use crate::limits;

/// Options that the tracer acts on, as well as or instead of the language.
const TRACER: &[&str] = &[
    "aggsize",
    "bufsize",
    "dynvarsize",
    "nodirect",
    "noplan",
    "pendingreturns",
    "quiet",
    "request",
    "snapshot",
    "ustackframes",
    "zdefs",
];

/// Options that tune or unlock what tracetap does not have. Scripts set them out of habit.
const INERT: &[&str] = &[
    "aggrate",
    "bufresize",
    "cleanrate",
    "destructive",
    "jstackframes",
    "jstackstrsize",
    "stackframes",
    "statusrate",
    "switchrate",
    "temporal",
];

/// Options that `setopt()` may change, because only the output depends on them.
pub(crate) const OF_OUTPUT: &[&str] =
    &["aggsortkey", "aggsortkeypos", "aggsortpos", "aggsortrev", "flowindent", "quiet", "stackindent"];

const OTHERS: &[&str] = &["argref", "bufpolicy", "defaultargs", "nspec", "specsize", "strsize"];

#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub quiet: bool,
    pub flowindent: bool,
    pub aggsortkey: bool,
    pub aggsortrev: bool,
    pub aggsortpos: usize,
    pub aggsortkeypos: usize,
    pub stackindent: usize,
    pub ustackframes: usize,
    pub strsize: usize,
    pub dynvarsize: usize,
    pub nspec: usize,
    specsize: Option<usize>,
    pub defaultargs: bool,
    pub argref: bool,
    /// What the script itself asks of the tracer.
    pub for_tracer: Vec<(String, String)>,
    /// The names that the user has set, which a pragma leaves alone.
    given: Vec<String>,
}

/// A message and a hint.
type Refusal = (String, String);

impl Options {
    /// The defaults, changed by the user's own options.
    pub fn given(settings: &[String]) -> Result<Self> {
        let mut options = Self {
            quiet: false,
            flowindent: false,
            aggsortkey: false,
            aggsortrev: false,
            aggsortpos: 0,
            aggsortkeypos: 0,
            stackindent: 14,
            ustackframes: 20,
            strsize: 256,
            dynvarsize: 4 << 20,
            nspec: 1,
            specsize: None,
            defaultargs: false,
            argref: false,
            for_tracer: Vec::new(),
            given: Vec::new(),
        };
        for setting in settings {
            let (name, value) = split(setting);
            options.set(name, value).map_err(|(message, hint)| Diagnostic::new(None, message, hint))?;
            options.given.push(name.to_owned());
        }
        Ok(options)
    }

    /// Applies a pragma, or a flag of the `#!` line.
    pub fn pragma(&mut self, setting: &str, span: Span) -> Result<()> {
        let (name, value) = split(setting);
        if self.given.iter().any(|given| given == name) {
            return Ok(());
        }
        self.set(name, value).or_else(|(message, hint)| span.refuse(message, hint))?;
        if TRACER.contains(&name) {
            self.for_tracer.retain(|(earlier, _)| earlier != name);
            let is_flag = matches!(name, "nodirect" | "noplan" | "quiet" | "zdefs");
            if !is_flag || flag(name, value) == Ok(true) {
                self.for_tracer.push((name.to_owned(), if is_flag { "" } else { value }.to_owned()));
            }
        }
        Ok(())
    }

    pub fn set(&mut self, name: &str, value: &str) -> std::result::Result<(), Refusal> {
        let size = |least, most| size(name, value, least, most);
        match name {
            "quiet" => self.quiet = flag(name, value)?,
            "flowindent" => self.flowindent = flag(name, value)?,
            "aggsortkey" => self.aggsortkey = flag(name, value)?,
            "aggsortrev" => self.aggsortrev = flag(name, value)?,
            "defaultargs" => self.defaultargs = flag(name, value)?,
            "argref" => self.argref = flag(name, value)?,
            "aggsortpos" => self.aggsortpos = size(0, limits::AGGREGATIONS)?,
            "aggsortkeypos" => self.aggsortkeypos = size(0, limits::AGGREGATIONS)?,
            "stackindent" => self.stackindent = size(0, limits::WIDTH)?,
            "ustackframes" => self.ustackframes = size(1, limits::WIDTH)?,
            "strsize" => self.strsize = size(2, limits::STRSIZE)?,
            "dynvarsize" => self.dynvarsize = size(1, limits::STORAGE_BYTES)?,
            "nspec" => self.nspec = size(0, limits::SPECULATIONS)?,
            "specsize" => self.specsize = Some(size(1, limits::STORAGE_BYTES)?),
            "nodirect" | "noplan" | "zdefs" => drop(flag(name, value)?),
            "aggsize" | "bufsize" | "pendingreturns" => drop(size(1, usize::MAX)?),
            // The tracer checks these.
            "request" | "snapshot" => {}
            "bufpolicy" if value == "switch" => {}
            "bufpolicy" => {
                return Err((
                    format!("bufpolicy={value} is not supported"),
                    "the one policy is `switch`".into(),
                ));
            }
            _ if INERT.contains(&name) => {}
            _ => {
                let known = [TRACER, INERT, OF_OUTPUT, OTHERS].concat();
                let hint = suggest(name, known, "the D manual lists the options");
                return Err((format!("there is no option `{name}`"), hint));
            }
        }
        if self.specsize().saturating_mul(self.nspec) > limits::STORAGE_BYTES {
            return Err(("nspec times specsize is more than 1g".into(), "lower one of them".into()));
        }
        Ok(())
    }

    /// The size of one speculation. Unless it is set, many speculations share 16 MB.
    pub fn specsize(&self) -> usize {
        self.specsize.unwrap_or(((16 << 20) / self.nspec.max(1)).min(512 << 10))
    }

    /// The most bytes that a string holds: `strsize` counts a terminating NUL.
    pub fn string_bytes(&self) -> usize {
        self.strsize - 1
    }
}

pub(crate) fn split(setting: &str) -> (&str, &str) {
    setting.split_once('=').map_or((setting.trim(), ""), |(name, value)| (name.trim(), value.trim()))
}

fn flag(name: &str, value: &str) -> std::result::Result<bool, Refusal> {
    match value.to_ascii_lowercase().as_str() {
        "" | "1" | "yes" | "true" | "on" | "set" | "enable" | "enabled" => Ok(true),
        "0" | "no" | "false" | "off" | "unset" | "disable" | "disabled" => Ok(false),
        _ => Err((format!("`{value}` is no value for {name}"), format!("write `{name}` or `{name}=no`"))),
    }
}

fn size(name: &str, value: &str, least: usize, most: usize) -> std::result::Result<usize, Refusal> {
    let parsed = parse_size::Config::new().with_binary().parse_size(value).ok();
    parsed.and_then(|size| size.try_into().ok()).filter(|size| (least..=most).contains(size)).ok_or_else(
        || {
            let range = if most == usize::MAX { String::new() } else { format!(" from {least} to {most}") };
            let hint = format!("write `{name}=N`, with a number{range}; it may end in k, m or g");
            (format!("`{value}` is no value for {name}"), hint)
        },
    )
}
