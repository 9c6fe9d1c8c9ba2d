//! The values that flags take. Each error says what was expected.

use std::convert::Infallible;
use std::time::Duration;

const SHELL_OPERATORS: [&str; 8] = ["|", "||", "&&", "&", "<", ">", ">>", "2>&1"];

/// A command, split as a shell would.
#[derive(Clone)]
pub struct Words(pub Vec<String>);

#[derive(Clone, Copy)]
pub enum Overhead {
    Off,
    Percent(f64),
}

pub fn command(text: &str) -> Result<Words, String> {
    let words = shell_words::split(text).map_err(|_| "expected a closing quote")?;
    let program = words.first().ok_or("expected a program and its arguments")?;
    if program.contains('=') && !program.contains('/') {
        return Err("expected a program first; to set a variable, write env NAME=VALUE PROGRAM".into());
    }
    let is_bare = |word: &str| text.split_whitespace().any(|written| written == word);
    match words.iter().find(|word| SHELL_OPERATORS.contains(&word.as_str()) && is_bare(word)) {
        Some(operator) => Err(format!("no shell runs it, so '{operator}' does nothing; write sh -c \"...\"")),
        None => Ok(Words(words)),
    }
}

pub fn pid(text: &str) -> Result<i32, &'static str> {
    text.parse()
        .ok()
        .filter(|pid| *pid > 0)
        .ok_or("expected a process's number; a node's name goes after --node")
}

pub fn count(text: &str) -> Result<u64, &'static str> {
    text.parse().ok().filter(|count| *count > 0).ok_or("expected a whole number above 0")
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let duration = humantime::parse_duration(text).ok().filter(|duration| !duration.is_zero());
    duration.ok_or("expected a time above 0 with its unit, such as 10s or 500ms")
}

pub fn overhead(text: &str) -> Result<Overhead, &'static str> {
    match text.strip_suffix('%').unwrap_or(text).parse() {
        Ok(percent) if percent > 0.0 && percent <= 100.0 => Ok(Overhead::Percent(percent)),
        _ if text == "off" => Ok(Overhead::Off),
        _ => Err("expected a percentage above 0 and up to 100, or off"),
    }
}

pub fn setting(text: &str) -> Result<(String, String), Infallible> {
    let (name, value) = text.split_once('=').unwrap_or((text, ""));
    Ok((name.into(), value.into()))
}
