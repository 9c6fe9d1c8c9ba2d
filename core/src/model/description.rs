//! Probe descriptions: `provider:module:function:name`, each field a glob.

use super::error::Result;
use super::error::refuse;
use super::probe::Probe;
use super::text::suggestion;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

const MAX_LENGTH: usize = 2048;
/// The providers that are named after a language. A process has at most one, and a tracer may name several.
pub const LANGUAGES: [&str; 3] = ["erlang", "python", "perl"];

/// The process that `$target` stands for, or 0 for this one.
static TARGET_PID: AtomicU32 = AtomicU32::new(0);

/// For a replay: `$target` stands for this process in the descriptions that are parsed from now on.
pub fn set_target_pid(pid: u32) {
    TARGET_PID.store(pid, Relaxed);
}

fn target_pid() -> u32 {
    Some(TARGET_PID.load(Relaxed)).filter(|pid| *pid != 0).unwrap_or_else(std::process::id)
}

/// One field of a description.
#[derive(Clone, Debug)]
pub enum Field {
    Any,
    Literal(String),
    Glob(glob::Pattern),
}

impl Field {
    /// A name or a glob on its own, in which nothing is escaped.
    pub fn parse(text: &str) -> Option<Self> {
        let mut reader = FieldReader::default();
        text.chars().for_each(|character| reader.push_plain(character));
        reader.finish()
    }

    pub fn matches(&self, text: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Literal(literal) => literal == text,
            Self::Glob(glob) => glob.matches(text),
        }
    }

    pub fn literal(&self) -> Option<&str> {
        if let Self::Literal(literal) = self { Some(literal) } else { None }
    }
}

/// Builds a field both ways, until it is known to be a literal or a glob.
#[derive(Default)]
struct FieldReader {
    literal: String,
    glob: String,
    is_glob: bool,
}

impl FieldReader {
    fn push_plain(&mut self, character: char) {
        if !(character == '*' && self.glob.ends_with('*')) {
            self.glob.push(character);
        }
        self.literal.push(character);
        self.is_glob |= "*?[".contains(character);
    }

    fn push_escaped(&mut self, character: char) {
        self.glob += &glob::Pattern::escape(character.encode_utf8(&mut [0; 4]));
        self.literal.push(character);
    }

    fn finish(self) -> Option<Field> {
        Some(match self.glob.as_str() {
            "" | "*" => Field::Any,
            glob if self.is_glob => Field::Glob(glob::Pattern::new(glob).ok()?),
            _ => Field::Literal(self.literal),
        })
    }
}

/// Takes Perl's names as they are written: `perl:Shop::DB::query:sub-entry` has the module `Shop.DB`.
fn join_package(fields: &mut Vec<FieldReader>) {
    let is_gap = |field: &FieldReader| field.glob.is_empty();
    if fields.len() > 4 && !is_gap(&fields[1]) && is_gap(&fields[2]) && !is_gap(&fields[3]) {
        let parts: Vec<_> = fields.drain(2..fields.len() - 2).filter(|part| !is_gap(part)).collect();
        for part in parts {
            fields[1].push_plain('.');
            fields[1].literal += &part.literal;
            fields[1].glob += &part.glob;
            fields[1].is_glob |= part.is_glob;
        }
    }
}

/// A pattern of probes.
#[derive(Clone, Debug)]
pub struct Description {
    text: String,
    /// The traced process's.
    pid: u32,
    pub provider: Field,
    pub module: Field,
    pub function: Field,
    pub name: Field,
    /// A module and a function that it also stands for. Its copies share this.
    origin: Arc<OnceLock<[String; 2]>>,
}

impl Description {
    pub fn parse(text: &str) -> Result<Self> {
        if text.len() > MAX_LENGTH {
            refuse!("a probe description may be at most {MAX_LENGTH} bytes long");
        }
        let mut readers = vec![FieldReader::default()];
        let (mut rest, pid) = (text, target_pid());
        while let Some(character) = rest.chars().next() {
            let last = readers.len() - 1;
            if let Some(after) = rest.strip_prefix("$target") {
                pid.to_string().chars().for_each(|digit| readers[last].push_plain(digit));
                rest = after;
                continue;
            }
            rest = &rest[character.len_utf8()..];
            match character {
                ':' => readers.push(FieldReader::default()),
                '\\' => match unescape(&mut rest) {
                    Some(escaped) => readers[last].push_escaped(escaped),
                    None => refuse!("'{text}' has a backslash that escapes nothing"),
                },
                _ => readers[last].push_plain(character),
            }
        }
        join_package(&mut readers);
        if readers.len() > 4 {
            refuse!("'{text}' has {} fields; a probe is provider:module:function:name", readers.len());
        }
        let mut next = || match readers.pop().map_or(Some(Field::Any), FieldReader::finish) {
            Some(field) => Ok(field),
            None => Err(format!("'{text}' has a '[' with no ']'; write '\\[' for the character")),
        };
        Ok(Self {
            name: next()?,
            function: next()?,
            module: next()?,
            provider: next()?,
            text: text.into(),
            pid,
            origin: Arc::default(),
        })
    }

    /// For a host that has found the function to be defined elsewhere, or under another name.
    pub fn also_match(&self, module: &str, function: &str) {
        self.origin.get_or_init(|| [module, function].map(String::from));
    }

    /// A provider also answers to its name followed by the process id.
    pub fn matches_provider(&self, provider: &str) -> bool {
        self.provider.matches(provider) || self.provider.matches(&format!("{provider}{}", self.pid))
    }

    /// The language that it is written for, if its provider is one.
    pub(crate) fn language(&self) -> Option<&str> {
        self.provider.literal().filter(|provider| LANGUAGES.contains(provider))
    }

    /// What to say if it seems to lack the probe's name, so that each field is in the wrong place. `names` are
    /// those of the probes that a function has in this `language`, with its entry first.
    pub(crate) fn explain_missing_name(&self, language: &str, names: &[&str]) -> Option<String> {
        let fields: Vec<_> = self.text.split(':').collect();
        let place = match fields[..] {
            [provider, module] if provider == language => [module, ""],
            [provider, module, function] if provider == language => [module, function],
            [module, function] if LANGUAGES.contains(&language) => [module, function],
            [dotted] if LANGUAGES.contains(&language) => dotted.rsplit_once('.')?.into(),
            _ => return None,
        };
        let (entry, place) =
            (names.first()?, Some(place).filter(|[module, _]| !module.is_empty())?.join(":"));
        self.name.literal().filter(|name| !name.contains('-') && !names.contains(name))?;
        Some(format!(
            "'{self}' matches no probe: a probe is provider:module:function:name; did you mean \
             '{language}:{place}:{entry}'?"
        ))
    }

    fn matches_name(&self, probe: &Probe) -> bool {
        let named = self.name.literal().is_some() || !probe.shape.by_name_only;
        named && self.name.matches(probe.shape.name)
    }

    fn matches_module(&self, probe: &Probe) -> bool {
        self.module.matches(probe.place.module) || self.module.matches(probe.place.short_module())
    }

    fn matches_function(&self, probe: &Probe) -> bool {
        let place = probe.place;
        self.function.matches(place.function)
            || place.function_alias.is_some_and(|alias| self.function.matches(alias))
    }

    pub fn matches(&self, probe: &Probe) -> bool {
        let is_origin =
            || self.origin.get().is_some_and(|origin| *origin == [probe.place.module, probe.place.function]);
        (self.matches_module(probe) && self.matches_function(probe) || is_origin())
            && self.matches_name(probe)
            && self.matches_provider(probe.shape.provider)
    }

    /// Says which field is the first to match none of these probes, and what may have been meant.
    pub(crate) fn explain_mismatch(
        &self,
        mut probes: Vec<&'static Probe>,
        more_names: &[&'static str],
    ) -> String {
        type Check = (&'static str, fn(&Description, &Probe) -> bool, fn(&Probe) -> &'static str);
        let checks: [(&Field, Check); 4] = [
            (&self.provider, ("provider", |d, p| d.matches_provider(p.shape.provider), |p| p.shape.provider)),
            (&self.module, ("module", Self::matches_module, |p| p.place.short_module())),
            (&self.function, ("function", Self::matches_function, |p| p.place.function)),
            (&self.name, ("probe name", Self::matches_name, |p| p.shape.name)),
        ];
        for (field, (what, matches, word)) in checks {
            let mut known: BTreeSet<_> = probes.iter().map(|probe| word(probe)).collect();
            match what {
                "function" => known.extend(probes.iter().filter_map(|probe| probe.place.function_alias)),
                "probe name" => known.extend(more_names),
                _ => {}
            }
            probes.retain(|probe| matches(self, probe));
            if let (true, Some(given)) = (probes.is_empty(), field.literal()) {
                let hint = Some(suggestion(given, known)).filter(|hint| !hint.is_empty());
                let hint =
                    hint.unwrap_or("; a probe is provider:module:function:name, and -l lists them".into());
                return format!("'{self}' matches no probe: no {what} '{given}'{hint}");
            }
            if probes.is_empty() {
                break;
            }
        }
        format!("'{self}' matches no probe; -l lists them")
    }
}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// Reads what follows a backslash: one character, or `u{HEX}`.
fn unescape(rest: &mut &str) -> Option<char> {
    if let Some((hex, after)) = rest.strip_prefix("u{").and_then(|code| code.split_once('}')) {
        *rest = after;
        return char::from_u32(u32::from_str_radix(hex, 16).ok()?);
    }
    let character = rest.chars().next()?;
    *rest = &rest[character.len_utf8()..];
    Some(character)
}

/// One field, written so that a pipeline or a script reads it back as it is.
pub fn escape(field: &str) -> String {
    let mut escaped = String::with_capacity(field.len());
    for character in field.chars() {
        if character.is_control() {
            escaped.extend(character.escape_unicode());
        } else {
            escaped
                .extend((character.is_whitespace() || ":,|*?[\\\"'{}$;".contains(character)).then_some('\\'));
            escaped.push(character);
        }
    }
    escaped
}
