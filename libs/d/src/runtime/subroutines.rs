//! Calls subroutines. The checker has seen to the number and the types of their arguments.

use super::data::{Datum, Text};
use super::frame::{Frame, Outcome};
use super::numbers::Number;
use super::{Firing, cut, strings};
use crate::limits;
use crate::program::{Data, Expr, Subroutine};
use crate::record::Fault;
use tracetap_abi::Kind;

fn kind_name(kind: Kind) -> &'static str {
    match kind {
        Kind::None => "none",
        Kind::Bool => "bool",
        Kind::Int | Kind::Uint => "integer",
        Kind::Float => "float",
        Kind::Text => "text",
        Kind::Bytes => "bytes",
        Kind::Symbol => "symbol",
        Kind::List => "list",
        Kind::Tuple => "tuple",
        Kind::Map => "map",
        Kind::Task => "task",
        Kind::Function => "function",
        Kind::Stack => "stack",
        _ => "other",
    }
}

impl<'a, F: Firing<'a>> Frame<'a, '_, F> {
    fn int_or(&mut self, argument: Option<&'a Expr>, default: i64) -> Outcome<i64> {
        if let Some(Expr::Int(code)) = argument { self.int(code) } else { Ok(default) }
    }

    fn text_argument(&mut self, argument: Option<&'a Expr>) -> Outcome<Text<'a>> {
        if let Some(Expr::Data(code)) = argument { self.text_of(code) } else { Ok(Text::EMPTY) }
    }

    #[inline(never)]
    pub fn int_subroutine(&mut self, subroutine: Subroutine, arguments: &'a [Expr]) -> Outcome<i64> {
        let (first, second) = (arguments.first(), arguments.get(1));
        Ok(match subroutine {
            Subroutine::Rand => self.scratch.random.i32(0..).into(),
            Subroutine::ByteSwap(bytes) => {
                let bytes_in_order = (self.int_or(first, 0)? as u64) << (64 - 8 * bytes);
                let swapped = bytes_in_order.to_be();
                (if cfg!(target_endian = "big") { swapped >> (64 - 8 * bytes) } else { swapped }) as i64
            }
            Subroutine::Speculation => self.begin_speculation(),
            Subroutine::ByteAt => {
                let (text, at) = (self.text_argument(first)?, self.int_or(second, 0)?);
                text.bytes(&self.scratch.strings).get(at as usize).map_or(0, |byte| (*byte as i8).into())
            }
            Subroutine::Index | Subroutine::Rindex => {
                let (text, wanted) = (self.text_argument(first)?, self.text_argument(second)?);
                let forwards = subroutine == Subroutine::Index;
                let from = self.int_or(arguments.get(2), if forwards { 0 } else { i64::MAX })?;
                let search = if forwards { strings::index } else { strings::rindex };
                let strings = &self.scratch.strings;
                search(text.bytes(strings), wanted.bytes(strings), from).map_or(-1, |at| at as i64)
            }
            _ => self.text_argument(first)?.bytes(&self.scratch.strings).len() as i64,
        })
    }

    /// `length` or `memsize`; missing if it cannot be known.
    #[inline(never)]
    pub fn measure(&mut self, subroutine: Subroutine, argument: &'a Data) -> Outcome<Number> {
        let value = self.data(argument)?.value(&self.scratch.strings);
        let size = match value.kind() {
            _ if subroutine == Subroutine::Memsize => self.firing.memory(value),
            // Only a list has to be walked.
            Kind::List => Some(self.firing.length(value, limits::ELEMENTS + 1) as u64)
                .filter(|length| *length <= limits::ELEMENTS as u64),
            Kind::Text | Kind::Bytes | Kind::Symbol | Kind::Tuple | Kind::Map => {
                Some(self.firing.length(value, usize::MAX) as u64)
            }
            _ => None,
        };
        Ok(size.into())
    }

    #[inline(never)]
    pub fn text_subroutine(&mut self, subroutine: Subroutine, arguments: &'a [Expr]) -> Outcome<Text<'a>> {
        let (first, second) = (arguments.first(), arguments.get(1));
        match subroutine {
            Subroutine::Dereference => {
                let address = self.int_or(first, 0)?;
                self.fault(Fault::BadAddress, address as u64)
            }
            Subroutine::Kindof => Ok(Text::Lent(match self.datum_of(&arguments[0])? {
                Datum::Value(value) => cut(kind_name(value.kind()).as_bytes(), self.string_bytes()),
                Datum::Made(..) => cut(b"text", self.string_bytes()),
            })),
            Subroutine::Lltostr => match (self.int_or(first, 0)?, self.int_or(second, 10)?) {
                (number, base @ 2..=36) => self.make(|out, _| strings::lltostr(number, base as u32, out)),
                _ => self.fault(Fault::IllegalOperation, 0),
            },
            Subroutine::Strtok => self.strtok(&arguments[0], second),
            Subroutine::Strjoin => {
                let parts = [self.text_argument(first)?, self.text_argument(second)?];
                self.make(|out, strings| parts.iter().for_each(|part| out.extend(part.bytes(strings))))
            }
            Subroutine::Cleanpath | Subroutine::Tolower | Subroutine::Toupper => {
                let text = self.text_argument(first)?;
                self.make(|out, strings| match subroutine {
                    Subroutine::Cleanpath => strings::cleanpath(text.bytes(strings), out),
                    Subroutine::Tolower => out.extend(text.bytes(strings).iter().map(u8::to_ascii_lowercase)),
                    _ => out.extend(text.bytes(strings).iter().map(u8::to_ascii_uppercase)),
                })
            }
            _ => self.part(subroutine, arguments),
        }
    }

    /// The subroutines that give a part of their first argument, which takes no copy.
    fn part(&mut self, subroutine: Subroutine, arguments: &'a [Expr]) -> Outcome<Text<'a>> {
        let (text, wanted) = (self.text_argument(arguments.first())?, self.text_argument(arguments.get(1))?);
        let (number, count) = (self.int_or(arguments.get(1), 0)?, self.int_or(arguments.get(2), i64::MAX)?);
        let bytes = text.bytes(&self.scratch.strings);
        let from = |found: Option<usize>| Some(found.map_or(0..0, |at| at..bytes.len()));
        let range = match subroutine {
            Subroutine::Basename => strings::basename(bytes),
            Subroutine::Dirname => strings::dirname(bytes),
            Subroutine::Strchr => from(memchr::memchr(number as u8, bytes)),
            Subroutine::Strrchr => from(memchr::memrchr(number as u8, bytes)),
            Subroutine::Strstr => from(strings::index(bytes, wanted.bytes(&self.scratch.strings), 0)),
            Subroutine::Cut => Some(0..cut(bytes, number as usize).len()),
            _ => Some(strings::substr(bytes.len(), number, count)),
        };
        Ok(range.map_or(Text::Lent(b"."), |range| text.slice(range)))
    }

    /// Makes a new string, which `build` writes while it may read the others.
    fn make(&mut self, build: impl FnOnce(&mut Vec<u8>, &[u8])) -> Outcome<Text<'a>> {
        let (most, start, scratch) = (self.string_bytes(), self.scratch.strings.len(), &mut *self.scratch);
        scratch.staging.clear();
        build(&mut scratch.staging, &scratch.strings);
        scratch.strings.extend(cut(&scratch.staging, most));
        self.made_since(start)
    }

    fn strtok(&mut self, text: &'a Expr, delimiters: Option<&'a Expr>) -> Outcome<Text<'a>> {
        // NULL, and only that, goes on with the string of the call before.
        if !matches!(text, Expr::Data(Data::Literal(bytes)) if bytes.is_empty()) {
            let text = self.text_argument(Some(text))?;
            if let Text::Made(start, end) = self.make(|out, strings| out.extend(text.bytes(strings)))? {
                (self.tokens, self.strings_kept) = (start..end, end);
            }
        }
        let delimiters = self.text_argument(delimiters)?;
        let (rest, strings) = (Text::Made(self.tokens.start, self.tokens.end), &self.scratch.strings);
        let token = strings::token(rest.bytes(strings), delimiters.bytes(strings));
        self.tokens.start = self.tokens.end.min(self.tokens.start + token.end + 1);
        Ok(rest.slice(token))
    }
}
