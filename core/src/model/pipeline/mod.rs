//! Pipelines: `PROBES [tasks=SELECTOR] [match="SPEC"] | BACKEND key=value ... | BACKEND ...`.

mod secrets;

pub(crate) use secrets::conceal_in;
pub use secrets::{conceal, conceal_url, expand, expand_value};

use super::description::Description;
use super::error::Result;
use super::error::refuse;
use std::iter::Peekable;
use std::str::Chars;

/// The most backends in one pipeline, an implied `print` included.
pub const MAX_STAGES: usize = 8;
/// The most bytes in one.
pub const MAX_LENGTH: usize = 4 << 20;

/// A tracer as the user wrote it.
#[derive(Clone, Debug, Default)]
pub struct Pipeline {
    /// Empty if the first backend is to choose.
    pub probes: Vec<Description>,
    pub tasks: Option<String>,
    pub match_spec: Option<String>,
    pub stages: Vec<StageText>,
}

/// One backend and its options.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StageText {
    pub backend: String,
    pub options: Vec<(String, String)>,
}

impl Pipeline {
    pub fn parse(text: &str) -> Result<Self> {
        Self::read(text).map_err(|error| conceal_in(error, &[]))
    }

    fn read(text: &str) -> Result<Self> {
        if text.len() > MAX_LENGTH {
            refuse!("a pipeline may be at most {} MB long", MAX_LENGTH >> 20);
        }
        if text.contains('\0') {
            refuse!("the pipeline holds a NUL character");
        }
        let mut reader = Reader(text.trim_start_matches('\u{feff}').chars().peekable());
        let mut pipeline = Self::default();
        pipeline.read_probes(&mut reader)?;
        while reader.0.next().is_some() {
            if pipeline.stages.len() == MAX_STAGES - 1 {
                refuse!("a pipeline may have at most {} backends", MAX_STAGES - 1);
            }
            pipeline.stages.push(read_stage(&mut reader)?);
        }
        if pipeline.probes.is_empty() && pipeline.stages.is_empty() {
            refuse!("the pipeline names no probes; write 'PROBES | BACKEND'");
        }
        Ok(pipeline)
    }

    fn read_probes(&mut self, reader: &mut Reader) -> Result {
        let mut expecting = true;
        while reader.has_word() {
            if reader.0.next_if_eq(&',').is_some() {
                expecting = true;
            } else if reader.skip("tasks=") {
                set_once(&mut self.tasks, "tasks", reader.word()?)?;
            } else if reader.skip("match=") {
                set_once(&mut self.match_spec, "match", reader.word()?)?;
            } else if std::mem::take(&mut expecting) {
                self.probes.push(Description::parse(&reader.description())?);
            } else {
                let word = reader.description();
                refuse!(
                    "unexpected '{word}' after the probes; put '|' before a backend, or ',' between probes"
                );
            }
        }
        Ok(())
    }
}

fn set_once(slot: &mut Option<String>, name: &str, value: String) -> Result {
    if slot.replace(value).is_some() {
        refuse!("{name}= is given twice");
    }
    Ok(())
}

fn read_stage(reader: &mut Reader) -> Result<StageText> {
    if !reader.has_word() {
        refuse!("a '|' in the pipeline has no backend after it");
    }
    let mut stage = StageText { backend: reader.word()?, options: Vec::new() };
    while reader.has_word() {
        let word = reader.word()?;
        match word.split_once('=') {
            Some((name, value)) if !name.is_empty() && !name.contains("://") => {
                stage.options.push((name.into(), value.into()))
            }
            _ => refuse!(
                "{}: {} is not an option; write key=value, and quote a value that has spaces",
                stage.backend,
                match stage.options.last() {
                    Some((name, _)) if secrets::is_secret(name) => format!("the word after {name}="),
                    _ => format!("'{word}'"),
                }
            ),
        }
    }
    Ok(stage)
}

struct Reader<'a>(Peekable<Chars<'a>>);

impl Reader<'_> {
    /// Skips blanks, and says whether this stage has another word.
    fn has_word(&mut self) -> bool {
        while self.0.next_if(|c| c.is_whitespace()).is_some() {}
        self.0.peek().is_some_and(|c| *c != '|')
    }

    fn skip(&mut self, prefix: &str) -> bool {
        let mut ahead = self.0.clone();
        let found = prefix.chars().all(|c| ahead.next() == Some(c));
        if found {
            self.0 = ahead;
        }
        found
    }

    fn next_in_word(&mut self) -> Option<char> {
        self.0.next_if(|c| !c.is_whitespace() && *c != '|')
    }

    /// A description, its backslashes left for [`Description`] to read.
    fn description(&mut self) -> String {
        let mut text = String::new();
        while self.0.peek() != Some(&',')
            && let Some(character) = self.next_in_word()
        {
            text.push(character);
            if character == '\\' {
                text.extend(self.0.next());
            }
        }
        text
    }

    /// A word, quoted as in a shell.
    fn word(&mut self) -> Result<String> {
        let mut word = String::new();
        while let Some(character) = self.next_in_word() {
            match character {
                '\\' => word.push(self.0.next().unwrap_or('\\')),
                '"' | '\'' => self.quoted(character, &mut word)?,
                _ => word.push(character),
            }
        }
        Ok(word)
    }

    fn quoted(&mut self, quote: char, word: &mut String) -> Result {
        loop {
            match self.0.next() {
                None => refuse!("the pipeline has a {quote} that is never closed"),
                Some(character) if character == quote => return Ok(()),
                Some('\\') if quote == '"' => {
                    word.push(self.0.next_if(|c| "\"\\".contains(*c)).unwrap_or('\\'))
                }
                Some(character) => word.push(character),
            }
        }
    }
}

/// A sound pipeline's text before its first bar, and from there on.
fn split(text: &str) -> (&str, &str) {
    let mut reader = Reader(text.trim_start_matches('\u{feff}').chars().peekable());
    let _ = Pipeline::default().read_probes(&mut reader);
    text.split_at(text.len() - reader.0.map(char::len_utf8).sum::<usize>())
}

/// A sound pipeline that has no `tasks=`, with one.
pub(crate) fn with_tasks(text: &str, tasks: &str) -> String {
    let (probes, stages) = split(text);
    format!("{} tasks={} {stages}", probes.trim_end(), word(tasks)).trim().into()
}

/// A pipeline with each stage changed. If none is, the text is as it was.
pub fn rewrite<E>(
    text: &str,
    change: impl FnMut(&mut StageText) -> std::result::Result<(), E>,
) -> std::result::Result<String, E> {
    // A mistake is for the caller to find and report.
    let Ok(Pipeline { stages, .. }) = Pipeline::parse(text) else { return Ok(text.into()) };
    let mut changed = stages.clone();
    changed.iter_mut().try_for_each(change)?;
    if changed == stages {
        return Ok(text.into());
    }
    let (probes, _) = split(text);
    let words = changed.iter().flat_map(|stage| {
        let options = stage.options.iter().map(|(name, value)| format!("{}={}", word(name), word(value)));
        ["|".into(), word(&stage.backend)].into_iter().chain(options)
    });
    Ok(probes.to_string() + &words.collect::<Vec<_>>().join(" "))
}

fn word(text: &str) -> String {
    let is_plain =
        text.chars().all(|character| character.is_alphanumeric() || "./_-,{}:@*+?".contains(character));
    if is_plain && !text.is_empty() { text.into() } else { quote(text) }
}

/// The pipeline that runs a ready script.
pub fn ready_script(name: &str, arguments: &[String]) -> String {
    arguments.iter().fold(format!("| script ready={}", word(name)), |pipeline, argument| {
        format!("{pipeline} arg={}", word(argument))
    })
}

/// A value, quoted for a pipeline.
pub fn quote(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\""))
}
