//! Macro variables: `$1`, `$$1`, `$target` and the like.

use super::{Context, Lexer, Token, is_word_part, leading, literal};
use crate::diagnostic::{Diagnostic, Result, suggest};
use std::borrow::Cow;

const NAMES: [&str; 11] =
    ["target", "pid", "ppid", "pgid", "sid", "projid", "taskid", "uid", "euid", "gid", "egid"];

/// More than this, and a short script could expand to a very long one.
const ARGUMENT_BYTES: usize = 4096;

impl Context<'_> {
    pub fn check_arguments_are_used(&self) -> Result<()> {
        match self.arguments_used.iter().position(|used| !used) {
            Some(index) if !self.options.argref => Err(Diagnostic::new(
                None,
                format!(
                    "extraneous argument '{}' (${} is not referenced)",
                    self.script.arguments[index],
                    index + 1
                ),
                "leave it out, or allow it with `-x argref`",
            )),
            _ => Ok(()),
        }
    }
}

impl<'s> Lexer<'s, '_> {
    /// Reads a macro. Its value is `None` if it is a missing argument that may be missing.
    fn macro_value(&mut self) -> Result<Option<Cow<'s, str>>> {
        let start = self.at;
        self.at += if self.rest().starts_with("$$") { 2 } else { 1 };
        let digits = leading(self.rest(), |c| c.is_ascii_digit());
        let name = self.take(if digits.is_empty() { leading(self.rest(), is_word_part) } else { digits });
        let (script, span) = (self.context.script, self.since(start));
        let number = match (name, name.parse::<usize>()) {
            (_, Ok(0)) => return Ok(Some(script.sources[self.source as usize].name.as_str().into())),
            (_, Ok(place)) => {
                let Some(argument) = script.arguments.get(place - 1) else {
                    let hint = "give it after the options, or let it be 0 or \"\" with `-x defaultargs`";
                    let missing = span.refuse(format!("macro argument ${place} is not defined"), hint);
                    return if self.context.options.defaultargs { Ok(None) } else { missing };
                };
                if argument.len() > ARGUMENT_BYTES {
                    return span
                        .refuse(format!("${place} is longer than {ARGUMENT_BYTES} bytes"), "shorten it");
                }
                self.context.arguments_used[place - 1] = true;
                return Ok(Some(argument.as_str().into()));
            }
            ("target", _) => script.process.pid.into(),
            // The script runs in its target, where the tracing command is not known.
            ("pid", _) => -1,
            ("ppid", _) => script.process.ppid.into(),
            ("pgid", _) => script.process.pgid.into(),
            ("sid", _) => script.process.sid.into(),
            // Linux has no projects, nor tasks in that sense.
            ("projid" | "taskid", _) => 0,
            ("uid" | "euid", _) => script.process.uid.into(),
            ("gid" | "egid", _) => i64::from(script.process.gid),
            _ => {
                let hint = suggest(name, NAMES, "the macros are $0, $1 and so on, $target, $uid and $gid");
                return span.refuse(format!("there is no macro variable `${name}`"), hint);
            }
        };
        Ok(Some(number.to_string().into()))
    }

    /// A macro inside a probe description.
    pub(super) fn macro_text(&mut self) -> Result<Cow<'s, str>> {
        Ok(self.macro_value()?.unwrap_or_default())
    }

    /// A macro in code: a string after `$$`, and otherwise the token that its value spells.
    pub(super) fn macro_token(&mut self) -> Result<Token<'s>> {
        let start = self.at;
        let as_string = self.rest().starts_with("$$");
        let value = self.macro_value()?;
        if as_string {
            return Ok(Token::String(value.unwrap_or_default().as_bytes().to_vec()));
        }
        let value = value.unwrap_or(Cow::Borrowed("0"));
        match (literal::number(value.strip_prefix(['-', '+']).unwrap_or(&value)), value.starts_with('-')) {
            (Some(Token::Integer(number, ty)), true) => {
                return Ok(Token::Integer(ty.wrap(number.wrapping_neg()), ty));
            }
            (Some(Token::Float(number)), true) => return Ok(Token::Float(-number)),
            (Some(number), _) => return Ok(number),
            (None, _) => {}
        }
        if let Some(quoted) = value.strip_prefix('"').and_then(|value| value.strip_suffix('"')) {
            return Ok(Token::String(quoted.as_bytes().to_vec()));
        }
        match value {
            Cow::Borrowed(word)
                if word.starts_with(|c: char| !c.is_numeric()) && word.chars().all(is_word_part) =>
            {
                Ok(Token::Word(word))
            }
            _ => self.since(start).refuse(
                format!("'{value}' is neither a number nor a name"),
                format!("write `${}` to take it as a string", &self.code[start..self.at]),
            ),
        }
    }
}
