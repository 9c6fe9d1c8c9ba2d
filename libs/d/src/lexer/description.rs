//! Probe descriptions. The tracer interprets them; here they are only told from what follows.

use super::{Lexer, leading};
use crate::diagnostic::{Result, Span};

fn ends_description(c: char) -> bool {
    c.is_whitespace() || matches!(c, ',' | '{' | '}' | ';' | '"')
}

/// Whether this `/` begins an arity, as in `seq/2:` and `-run/1-fun-0-/2:`, and not a predicate.
fn begins_arity(text: &str) -> bool {
    // A function's name is short, and looking no further keeps the lexer linear.
    let text = &text[..text.char_indices().nth(300).map_or(text.len(), |(at, _)| at)];
    let arity = text.trim_start_matches('/');
    let after = arity.trim_start_matches(|c: char| c.is_ascii_digit() || matches!(c, '*' | '?' | '[' | ']'));
    after.len() < arity.len()
        && after.starts_with([':', '-'])
        && leading(after, |c| !ends_description(c)).contains(':')
}

impl Lexer<'_, '_> {
    /// Reads a description, and expands the macros in it.
    pub fn description(&mut self) -> Result<(String, Span)> {
        self.upcoming()?;
        let start = self.at;
        let (mut description, mut colons) = (String::new(), 0);
        while let Some(c) = self.rest().chars().next() {
            if ends_description(c) || (c == '/' && (colons >= 3 || !begins_arity(self.rest()))) {
                break;
            }
            if c == '$' {
                description += &self.macro_text()?;
                continue;
            }
            colons += usize::from(c == ':');
            description.extend(self.take_char());
            if c == '\\' {
                description.extend(self.take_char());
            }
        }
        if self.at == start {
            self.take_char();
            let hint = "a clause is `provider:module:function:name /predicate/ { actions }`";
            return self.since(start).refuse("expected a probe description", hint);
        }
        if description.contains('\0') {
            return self
                .since(start)
                .refuse("a probe description cannot hold a NUL", "save the script as UTF-8");
        }
        Ok((description, self.since(start)))
    }
}
