//! The format strings of `printf` and `printa`.

use crate::limits;
use crate::types::Type;

pub(crate) struct Format(pub Vec<Piece>);

pub(crate) enum Piece {
    Text(String),
    Conversion(Conversion),
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Conversion {
    pub left: bool,
    pub plus: bool,
    pub space: bool,
    pub alternate: bool,
    pub zeros: bool,
    pub grouped: bool,
    /// `%@`: it takes an aggregation's value.
    pub aggregated: bool,
    pub width: Option<Amount>,
    pub precision: Option<Amount>,
    pub letter: char,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Amount {
    Fixed(usize),
    /// `*`
    FromArgument,
}

/// A message and a hint.
type Refusal = (String, &'static str);

impl Format {
    pub fn parse(bytes: &[u8]) -> Result<Self, Refusal> {
        let text = String::from_utf8_lossy(bytes);
        let (mut rest, mut pieces) = (&*text, Vec::new());
        while let Some((before, after)) = rest.split_once('%') {
            pieces.push(Piece::Text(before.into()));
            rest = after;
            let conversion = Conversion::parse(&mut rest)?;
            pieces.push(if conversion.letter == '%' {
                Piece::Text("%".into())
            } else {
                Piece::Conversion(conversion)
            });
        }
        pieces.push(Piece::Text(rest.into()));
        Ok(Self(pieces))
    }

    pub fn conversions(&self) -> impl Iterator<Item = &Conversion> {
        self.0.iter().filter_map(|piece| if let Piece::Conversion(one) = piece { Some(one) } else { None })
    }
}

fn eat(rest: &mut &str, wanted: char) -> bool {
    rest.strip_prefix(wanted).map(|after| *rest = after).is_some()
}

fn amount(rest: &mut &str) -> Result<Option<Amount>, Refusal> {
    if eat(rest, '*') {
        return Ok(Some(Amount::FromArgument));
    }
    // `?` is the width of a pointer in hexadecimal.
    if eat(rest, '?') {
        return Ok(Some(Amount::Fixed(16)));
    }
    let digits;
    (digits, *rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    match digits.parse() {
        Ok(amount @ ..=limits::WIDTH) => Ok(Some(Amount::Fixed(amount))),
        _ if digits.is_empty() => Ok(None),
        _ => Err((format!("a width or precision is at most {}", limits::WIDTH), "make it smaller")),
    }
}

impl Conversion {
    /// Reads what follows a `%`.
    fn parse(rest: &mut &str) -> Result<Self, Refusal> {
        let mut it = Self::default();
        loop {
            *match rest.chars().next() {
                Some('-') => &mut it.left,
                Some('+') => &mut it.plus,
                Some(' ') => &mut it.space,
                Some('#') => &mut it.alternate,
                Some('0') => &mut it.zeros,
                Some('\'') => &mut it.grouped,
                Some('@') => &mut it.aggregated,
                _ => break,
            } = true;
            *rest = &rest[1..];
        }
        it.width = amount(rest)?;
        if eat(rest, '.') {
            it.precision = amount(rest)?.or(Some(Amount::Fixed(0)));
        }
        it.aggregated |= eat(rest, '@');
        // The argument's own type gives its size.
        let mut letters = rest.trim_start_matches(['h', 'l', 'L']).chars();
        it.letter =
            letters.next().ok_or(("the format ends inside a conversion".into(), "write `%%` for a `%`"))?;
        *rest = letters.as_str();
        match it.letter {
            'd' | 'i' | 'u' | 'o' | 'x' | 'X' | 'p' | 'c' | 'C' | 's' | 'S' | 'Y' | 'T' | 'k' | 'a' | 'A'
            | '%' => Ok(it),
            'e' | 'E' | 'f' | 'F' | 'g' | 'G' => Ok(it),
            '$' => Err(("`%n$` is not supported".into(), "give the arguments in the format's order")),
            other => {
                Err((format!("`%{other}` is no conversion"), "use `%d` for an integer and `%s` for a string"))
            }
        }
    }

    /// The type that it prints. An integer may be of any size.
    pub fn wants(&self) -> Type {
        match self.letter {
            's' | 'S' => Type::String,
            'a' | 'A' => Type::Value,
            'k' => Type::Stack,
            _ => Type::LONG,
        }
    }

    pub fn accepts(&self, ty: Type) -> bool {
        match self.wants() {
            Type::Int(_) => ty.as_int().is_some(),
            Type::Value => ty.as_int().is_some() || ty == Type::String,
            Type::String => matches!(ty, Type::String | Type::Value),
            wanted => ty == wanted,
        }
    }

    pub fn is_float(&self) -> bool {
        matches!(self.letter.to_ascii_lowercase(), 'e' | 'f' | 'g')
    }

    /// How many integers it takes before its value.
    pub fn stars(&self) -> usize {
        [self.width, self.precision].iter().filter(|amount| **amount == Some(Amount::FromArgument)).count()
    }
}
