//! The conditions of a pattern of Python's or of Perl's. Erlang's are tested by the VM.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tracetap_abi::{ArgumentPath, Event, Kind, Value};

/// Of a longer string, only so much is read.
const MAX_TEXT: usize = 4096 + 8;

enum Literal {
    Number(Option<i128>, f64),
    Text(String),
    /// `None`, or `undef`.
    Nothing,
}

pub struct Condition {
    path: ArgumentPath,
    /// How the value may compare with the literal. `None` is for one of another kind.
    accepted: &'static [Option<Ordering>],
    literal: Literal,
    /// The path as it was given, and whether some call has had a value there.
    text: String,
    was_found: AtomicBool,
}

impl Condition {
    /// Reads `PATH OPERATOR KIND VALUE`.
    pub fn parse(text: &str) -> Option<Self> {
        let [path, operator, kind, value] = text.splitn(4, ' ').collect::<Vec<_>>()[..] else { return None };
        let accepted: &[_] = match operator {
            "==" => &[Some(Equal)],
            "!=" => &[Some(Less), Some(Greater), None],
            "<" => &[Some(Less)],
            "<=" => &[Some(Less), Some(Equal)],
            ">" => &[Some(Greater)],
            ">=" => &[Some(Greater), Some(Equal)],
            _ => return None,
        };
        let literal = match kind {
            "number" => Literal::Number(value.parse().ok(), value.parse().ok()?),
            "text" if value.len() < MAX_TEXT - 8 => Literal::Text(value.into()),
            "nothing" => Literal::Nothing,
            _ => return None,
        };
        let text = path.strip_prefix("args.args.")?.into();
        Some(Self { path: ArgumentPath::parse(path)?, accepted, literal, text, was_found: false.into() })
    }

    /// `place` is that of the call's arguments among the probe's. A value that is missing meets no condition, but in
    /// Perl it is `undef`.
    pub fn holds(&self, event: &Event, place: usize, is_perl: bool, buffer: &mut [u8]) -> bool {
        let value = self.path.read(event, Some(place));
        if value.kind() == Kind::None && !(is_perl && matches!(self.literal, Literal::Nothing)) {
            return false;
        }
        if !self.was_found.load(Relaxed) {
            self.was_found.store(true, Relaxed);
        }
        self.accepted.contains(&self.compare(event, value, is_perl, &mut buffer[..MAX_TEXT]))
    }

    /// Perl's scalars are numbers or strings as they are used.
    fn compare(&self, event: &Event, value: Value, is_perl: bool, buffer: &mut [u8]) -> Option<Ordering> {
        let whole = value
            .as_int()
            .map(i128::from)
            .or(value.as_uint().map(i128::from))
            .or(value.as_bool().map(i128::from));
        let number = whole.map(|whole| whole as f64).or(value.as_float());
        match (&self.literal, value.kind()) {
            (Literal::Number(Some(literal), _), _) if whole.is_some() => {
                whole.map(|whole| whole.cmp(literal))
            }
            (Literal::Number(_, literal), _) if number.is_some() => number?.partial_cmp(literal),
            (Literal::Number(_, literal), Kind::Text | Kind::Bytes) if is_perl => {
                str::from_utf8(event.text(value, buffer)?)
                    .ok()?
                    .trim()
                    .parse::<f64>()
                    .ok()?
                    .partial_cmp(literal)
            }
            (Literal::Text(literal), Kind::Text | Kind::Bytes) => {
                Some(event.text(value, buffer)?.cmp(literal.as_bytes()))
            }
            (Literal::Text(literal), _) if is_perl && number.is_some() => {
                Some(event.format(value, buffer).cmp(literal))
            }
            (Literal::Nothing, Kind::None | Kind::Symbol) => Some(Equal),
            _ => None,
        }
    }

    /// What it looks at, if no call has had that.
    pub fn never_found(&self) -> Option<&str> {
        (!self.was_found.load(Relaxed)).then_some(&self.text)
    }
}
