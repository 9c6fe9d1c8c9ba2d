//! Turns what a host has written as Erlang into Elixir. It is done where the user is, so the same results can be JSON,
//! and a recording can be read either way.

use crate::tree::Tree;
use crate::{CUT, MAX_DEPTH, Syntax, elixir};

/// A probe's name, a frame or a term, which may have been cut. `None` if it is none of those, or needs no change.
pub fn to_elixir(text: &str) -> Option<String> {
    if let Some(rest) = text
        .strip_prefix("erlang:")
        .filter(|rest| rest.split(" (").next().is_some_and(|name| name.matches(':').count() >= 2))
    {
        return rest.strip_prefix("Elixir.").map(|rest| format!("erlang:{rest}"));
    }
    if let Some((module, name, rest)) =
        elixir::split_function(text).filter(|(.., rest)| rest.starts_with(char::is_numeric))
    {
        let mut function = String::new();
        elixir::write_function(&mut function, module, name).ok()?;
        return Some(format!("{function}/{rest}"));
    }
    let mut reader = Reader { rest: text, is_cut: false };
    let tree = reader.term(MAX_DEPTH)?;
    // A key that was cut has a digest after it.
    (reader.rest.is_empty() || reader.is_cut && reader.rest.starts_with('#'))
        .then(|| tree.text(Syntax::Elixir) + reader.rest)
}

struct Reader<'t> {
    rest: &'t str,
    /// It has met the cut at the end of the text, so all that is open is closed.
    is_cut: bool,
}

impl<'t> Reader<'t> {
    fn skip(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).inspect(|rest| self.rest = rest).is_some()
    }

    fn take(&mut self, belongs: impl Fn(char) -> bool) -> &'t str {
        let taken;
        (taken, self.rest) = self.rest.split_at(self.rest.find(|c| !belongs(c)).unwrap_or(self.rest.len()));
        taken
    }

    fn is_at_last_cut(&mut self) -> bool {
        let is_digest = |rest: &str| {
            rest.strip_prefix('#')
                .is_some_and(|hex| hex.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'))
        };
        let rest = self.rest.strip_prefix(CUT).filter(|rest| rest.is_empty() || is_digest(rest));
        self.is_cut |= rest.inspect(|rest| self.rest = rest).is_some();
        self.is_cut
    }

    fn quoted(&mut self, quote: char) -> Option<String> {
        let mut text = String::new();
        while !self.is_at_last_cut() {
            let mut characters = self.rest.chars();
            match characters.next()? {
                '\\' => {
                    let letter =
                        characters.next().filter(|letter| *letter != 'x' && !letter.is_ascii_digit())?;
                    text.push(
                        elixir::ESCAPES
                            .iter()
                            .find(|(_, its)| *its == letter)
                            .map_or(letter, |(escaped, _)| *escaped),
                    );
                }
                character if character == quote => return (self.rest = characters.as_str(), Some(text)).1,
                character => text.push(character),
            }
            self.rest = characters.as_str();
        }
        Some(text)
    }

    /// The elements up to `close`, and whether the last is an improper tail.
    fn parts(&mut self, close: &str, depth: u32) -> Option<(Vec<Tree>, bool)> {
        let (mut parts, mut is_improper) = (Vec::new(), false);
        while !self.is_cut && !self.skip(close) {
            if !parts.is_empty() {
                is_improper = self.skip("|");
                (is_improper || self.skip(",") || self.skip(" => ") || self.rest.starts_with(CUT))
                    .then_some(())?;
            }
            parts.push(self.term(depth.checked_sub(1)?)?);
        }
        Some((parts, is_improper))
    }

    fn binary(&mut self, depth: u32) -> Option<Tree> {
        if !self.skip("\"") {
            let (parts, _) = self.parts(">>", depth)?;
            let bytes: Vec<_> = parts
                .iter()
                .map_while(|part| if let Tree::Integer(byte) = part { Some(*byte as u8) } else { None })
                .collect();
            let is_whole = bytes.len() == parts.len();
            return Some(Tree::Binary(bytes, is_whole));
        }
        let text = self.quoted('"')?;
        let is_whole = (self.skip("/utf8"), !self.is_cut && !self.skip(CUT)).1;
        (self.is_cut || self.skip(">>")).then_some(Tree::Binary(text.into(), is_whole))
    }

    fn term(&mut self, depth: u32) -> Option<Tree> {
        let start = self.rest;
        Some(match start.chars().next()? {
            _ if self.is_at_last_cut() || self.skip(CUT) => Tree::Cut,
            _ if self.skip("<<") => self.binary(depth)?,
            _ if self.skip("#{") => Tree::Map(self.parts("}", depth)?.0),
            _ if self.skip("{") => Tree::Tuple(self.parts("}", depth)?.0),
            _ if self.skip("[") => {
                self.parts("]", depth).map(|(parts, is_improper)| Tree::List(parts, is_improper))?
            }
            _ if self.skip("'") => Tree::Atom(self.quoted('\'')?),
            _ if self.skip("\"") => {
                let characters = self
                    .quoted('"')?
                    .chars()
                    .map(|character| Tree::Integer(u32::from(character).into()))
                    .collect::<Vec<_>>();
                Tree::List(
                    characters
                        .into_iter()
                        .chain((self.is_cut || self.skip(CUT)).then_some(Tree::Cut))
                        .collect(),
                    false,
                )
            }
            _ if self.skip("fun ") => Tree::Written(format!("fun {}", self.take(|c| !",]}| ".contains(c)))),
            '<' | '#' => {
                self.rest = &start[start.find('>')? + 1..];
                Tree::Written(start[..start.len() - self.rest.len()].into())
            }
            '-' | '0'..='9' => {
                let digits = start
                    .split(CUT)
                    .next()?
                    .split(|c: char| !c.is_ascii_digit() && !"+-.e".contains(c))
                    .next()?;
                self.rest = &start[digits.len()..];
                digits
                    .parse()
                    .map(Tree::Integer)
                    .ok()
                    .or_else(|| digits.parse().ok().filter(|_| digits.contains('.')).map(Tree::Float))?
            }
            first if first.is_lowercase() => {
                Tree::Atom(self.take(|c| c.is_alphanumeric() || "_@".contains(c)).into())
            }
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn terms_frames_and_probes_are_as_elixir_has_them() {
        for (erlang, elixir) in [
            ("'Elixir.Shop.Cart':add/2 (lib/cart.ex:7)", Some("Shop.Cart.add/2 (lib/cart.ex:7)")),
            ("lists:seq/2", Some(":lists.seq/2")),
            ("erlang:Elixir.Shop.Cart:add/2:function-entry", Some("erlang:Shop.Cart:add/2:function-entry")),
            ("erlang:lists:seq/2:function-entry", None),
            ("[{ok,<<\"é\"/utf8>>},nil,-1.5,<0.7.0>]", Some("[{:ok, \"é\"}, nil, -1.5, #PID<0.7.0>]")),
            ("#{'__struct__' => 'Elixir.URI',port => 80}", Some("%URI{port: 80}")),
            ("[{a,1},{b,<<1,2>>}]", Some("[a: 1, b: <<1, 2>>]")),
            ("{a,[1,2...", Some("{:a, [1, 2, ...]}")),
            ("/tmp/a file", None),
            ("two words", None),
        ] {
            assert_eq!(super::to_elixir(erlang).as_deref(), elixir);
        }
    }
}
