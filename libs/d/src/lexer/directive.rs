//! Lines that begin with `#`: the interpreter line and pragmas.

use super::{Lexer, first_line};
use crate::diagnostic::{Result, Span};

impl Lexer<'_, '_> {
    pub(super) fn directive(&mut self) -> Result<()> {
        let start = self.at;
        let line = first_line(self.rest());
        let before_comment = line.split("/*").next().unwrap_or(line);
        let line = self.take(if line.starts_with("#!") { line } else { before_comment });
        let span = self.since(start);
        if let Some(command) = line.strip_prefix("#!") {
            return self.interpreter_line(command, span);
        }
        let line = line.split("//").next().unwrap_or(line);
        match line[1..].split_whitespace().collect::<Vec<_>>()[..] {
            ["pragma", "D", "option", name, "=", value] => self.set(&format!("{name}={value}"), span),
            ["pragma", "D", "option", setting] => self.set(setting.trim_end_matches(';'), span),
            ["pragma", "D", "option", ..] => {
                span.refuse("this pragma is malformed", "write `#pragma D option name` or `name=value`")
            }
            ["pragma", "D", "attributes" | "binding" | "depends_on", ..] => Ok(()),
            ["pragma", "D", ..] => span.refuse("unknown D pragma", "did you mean `#pragma D option`?"),
            [] | ["pragma" | "ident", ..] => Ok(()),
            [name, ..] => span.refuse(
                format!("`#{name}` needs the C preprocessor, which is not supported"),
                "name a constant with `inline int NAME = 1;`; comments are `/* ... */` or `// ...`",
            ),
        }
    }

    fn set(&mut self, setting: &str, span: Span) -> Result<()> {
        self.context.options.pragma(setting, span)
    }

    /// Takes the flags that are options, so that a script does the same however it is started.
    fn interpreter_line(&mut self, command: &str, span: Span) -> Result<()> {
        let is_tool = |word: &&str| word.ends_with("tracetap") || word.ends_with("dtrace");
        let mut words = command.split_whitespace().skip_while(|word| !is_tool(word));
        while let Some(word) = words.next() {
            let Some(flags) = word.strip_prefix('-').filter(|flags| !flags.starts_with('-')) else {
                continue;
            };
            for (at, flag) in flags.char_indices() {
                match flag {
                    'q' => self.set("quiet", span)?,
                    'F' => self.set("flowindent", span)?,
                    'Z' => self.set("zdefs", span)?,
                    'x' | 'b' => {
                        let joined = Some(&flags[at + 1..]).filter(|value| !value.is_empty());
                        let value = joined.or_else(|| words.next()).unwrap_or_default();
                        self.set(&format!("{}{value}", if flag == 'b' { "bufsize=" } else { "" }), span)?;
                        break;
                    }
                    'C' | 'w' | 'e' | 'l' | 'v' => {}
                    // The rest of the word is this flag's value.
                    _ => break,
                }
            }
        }
        Ok(())
    }
}
