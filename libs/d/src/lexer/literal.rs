//! Numbers, characters and strings, as in C.

use super::{Lexer, Token, is_word_part, leading};
use crate::diagnostic::Result;
use crate::types::IntType;

/// The value of an integer constant, and the first type that C allows it and that holds it.
fn integer(text: &str) -> Option<(i64, IntType)> {
    let text = text.to_ascii_lowercase();
    let digits = text.trim_end_matches(['u', 'l']);
    let suffix = &text[digits.len()..];
    let (digits, radix) = match digits.strip_prefix("0x") {
        Some(digits) => (digits, 16),
        None => (digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    if !["", "u", "l", "ul", "lu", "ll", "ull", "llu"].contains(&suffix) || digits.starts_with('+') {
        return None;
    }
    let number = u64::from_str_radix(digits, radix).ok()?;
    let allowed = |ty: &IntType| {
        (ty.bytes == 8 || !suffix.contains('l'))
            && if suffix.contains('u') { !ty.signed } else { ty.signed || radix != 10 || ty.bytes == 8 }
    };
    let mut types = [IntType::INT, IntType::UINT, IntType::LONG, IntType::ULONG].into_iter().filter(allowed);
    types.find(|ty| ty.read(number as i64) == number.into()).map(|ty| (number as i64, ty))
}

pub(super) fn number<'s>(text: &str) -> Option<Token<'s>> {
    let is_float =
        text.starts_with(|c: char| c.is_ascii_digit() || c == '.') && text.contains(['.', 'e', 'E']);
    let float = || text.parse().ok().filter(|float: &f64| is_float && float.is_finite()).map(Token::Float);
    integer(text).map(|(number, ty)| Token::Integer(number, ty)).or_else(float)
}

impl<'s> Lexer<'s, '_> {
    pub(super) fn number(&mut self) -> Result<Token<'s>> {
        let (start, is_part) = (self.at, |c| is_word_part(c) || c == '.');
        let digits = self.take(leading(self.rest(), is_part));
        if digits.ends_with(['e', 'E']) && !digits.contains(['x', 'X']) && self.rest().starts_with(['+', '-'])
        {
            self.take_char();
            self.take(leading(self.rest(), is_part));
        }
        match number(&self.code[start..self.at]) {
            Some(token) => Ok(token),
            None => self.since(start).refuse(
                "this is not a float, or an integer constant of at most 64 bits",
                "write it in decimal (42, 4.2), octal (052) or hexadecimal (0x2a), with U, L or LL after an integer",
            ),
        }
    }

    pub(super) fn string(&mut self) -> Result<Token<'s>> {
        let mut bytes = self.quoted('"')?;
        bytes.truncate(memchr::memchr(0, &bytes).unwrap_or(bytes.len()));
        Ok(Token::String(bytes))
    }

    pub(super) fn character(&mut self) -> Result<Token<'s>> {
        let start = self.at;
        // C packs several bytes into a number, which would silently differ from the string or atom that was meant.
        match self.quoted('\'')?[..] {
            [byte] => Ok(Token::Integer(IntType::CHAR.wrap(byte.into()), IntType::INT)),
            _ => self
                .since(start)
                .refuse("single quotes hold one byte", "a string or an atom takes double quotes"),
        }
    }

    fn quoted(&mut self, quote: char) -> Result<Vec<u8>> {
        let start = self.at;
        self.take_char();
        let opening = self.since(start);
        let mut bytes = Vec::new();
        loop {
            match self.take_char() {
                None | Some('\n' | '\r') => {
                    return opening
                        .refuse("this quote is not closed", format!("add `{quote}` on the same line"));
                }
                Some('\\') => self.escape(&mut bytes),
                Some(c) if c == quote => return Ok(bytes),
                Some(c) => bytes.extend(c.encode_utf8(&mut [0; 4]).as_bytes()),
            }
        }
    }

    /// Reads what follows a backslash. One that begins no escape stands for itself.
    fn escape(&mut self, bytes: &mut Vec<u8>) {
        let rest = self.rest();
        if let Some(newline) = ["\n", "\r\n"].into_iter().find(|newline| rest.starts_with(newline)) {
            self.take(newline);
            return;
        }
        let (prefix, radix, most) = if rest.starts_with('x') { (1, 16, 2) } else { (0, 8, 3) };
        let count = rest[prefix..].chars().take(most).take_while(|c| c.is_digit(radix)).count();
        if let Ok(code) = u16::from_str_radix(&rest[prefix..prefix + count], radix) {
            self.at += prefix + count;
            return bytes.push(code as u8);
        }
        let meant = match rest.bytes().next() {
            Some(b'a') => 7,
            Some(b'b') => 8,
            Some(b't') => b'\t',
            Some(b'n') => b'\n',
            Some(b'v') => 11,
            Some(b'f') => 12,
            Some(b'r') => b'\r',
            Some(itself @ (b'\\' | b'"' | b'\'' | b'?')) => itself,
            _ => return bytes.push(b'\\'),
        };
        self.at += 1;
        bytes.push(meant);
    }
}
