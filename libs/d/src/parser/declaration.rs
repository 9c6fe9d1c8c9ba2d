//! Types and declarations.

use super::Parser;
use super::ast::{Inline, Item, Name, Scope};
use crate::diagnostic::{Result, Span};
use crate::lexer::Token;
use crate::types::{IntType, Type};

const C_INTEGER_WORDS: [&str; 6] = ["signed", "unsigned", "char", "short", "int", "long"];
const QUALIFIERS: [&str; 3] = ["const", "volatile", "restrict"];

pub(super) fn pointers<T>(span: Span) -> Result<T> {
    let hint = "read an argument's text with `copyinstr(arg0)`, and its parts with `arg0[0]` or `arg0.key`";
    span.refuse("pointers are not supported", hint)
}

/// Refuses a keyword of C or D that tracetap does not have.
pub(super) fn check_supported(word: &str, span: Span) -> Result<()> {
    let (what, hint) = match word {
        "struct" | "union" | "offsetof" => ("structs and unions", "use one variable for each member"),
        "translator" | "xlate" => ("translators", "arguments have names already: `args.NAME`"),
        "provider" => ("provider definitions", "declare probes in the traced program"),
        "void" | "caddr_t" => return pointers(span),
        "extern" | "static" | "auto" | "register" => ("storage classes", "leave it out"),
        "for" | "while" | "do" | "goto" | "break" | "continue" => {
            ("loops and jumps", "a clause must end quickly; repeat it, or use a `tick` probe")
        }
        "switch" | "case" | "default" | "return" => {
            ("such statements", "use `if` and `else`, or a predicate")
        }
        _ => return Ok(()),
    };
    span.refuse(format!("`{word}`: {what} are not supported"), hint)
}

/// The type that some of C's integer words spell, in any order.
fn c_integer(words: &[&str]) -> Option<IntType> {
    let [signed, unsigned, char, short, int, long] =
        C_INTEGER_WORDS.map(|word| words.iter().filter(|given| **given == word).count());
    let bytes = match (char, short, int, long) {
        (1, 0, 0, 0) => 1,
        (0, 1, 0..=1, 0) => 2,
        (0, 0, 0..=1, 0) => 4,
        (0, 0, 0..=1, 1..=2) => 8,
        _ => return None,
    };
    (signed + unsigned <= 1).then_some(IntType { bytes, signed: unsigned == 0 })
}

impl<'s> Parser<'s, '_> {
    pub(super) fn begins_type(&self, word: &str) -> bool {
        C_INTEGER_WORDS.contains(&word)
            || QUALIFIERS.contains(&word)
            || matches!(word, "string" | "enum" | "double" | "float")
            || IntType::named(word).is_some()
            || self.typedefs.contains_key(word)
    }

    pub(super) fn begins_declaration(&self, word: &str) -> bool {
        let unsupported = ["struct", "union", "translator", "provider", "void", "caddr_t"];
        self.begins_type(word)
            || matches!(word, "self" | "this" | "inline" | "typedef" | "extern" | "static")
            || unsupported.contains(&word)
    }

    pub(super) fn at_type(&mut self) -> Result<bool> {
        let (Token::Word(word), span) = *self.peek()? else { return Ok(false) };
        check_supported(word, span)?;
        Ok(self.begins_type(word))
    }

    /// Takes the next token if it is one of these words.
    fn eat_any(&mut self, words: &[&str]) -> Result<Option<&'s str>> {
        match self.peek()?.0 {
            Token::Word(word) if words.contains(&word) => self.next().map(|_| Some(word)),
            _ => Ok(None),
        }
    }

    pub(super) fn type_name(&mut self) -> Result<Type> {
        while self.eat_any(&QUALIFIERS)?.is_some() {}
        if !self.at_type()? {
            return self.expected(
                "a type",
                "the types are C's integers, such as `int` and `uint64_t`, `double` and `string`",
            );
        }
        let start = self.peek()?.1;
        let mut words = Vec::new();
        while let Some(word) = self.eat_any(&C_INTEGER_WORDS)? {
            words.push(word);
        }
        let ty = if words.is_empty() {
            match self.next()? {
                Token::Word("enum") => Some(self.enumeration()?),
                Token::Word("string") => Some(Type::String),
                Token::Word("double" | "float") => Some(Type::Float),
                Token::Word(word) => self.typedefs.get(word).copied().or(IntType::named(word).map(Type::Int)),
                _ => None,
            }
        } else {
            c_integer(&words).map(Type::Int)
        };
        let Some(ty) = ty else {
            return start.to(self.last).refuse("these words make no type", "write, say, `unsigned long`");
        };
        while self.eat_any(&QUALIFIERS)?.is_some() {}
        if self.eat("*")? { pointers(start.to(self.last)) } else { Ok(ty) }
    }

    pub(super) fn name(&mut self, scope: Scope) -> Result<Name<'s>> {
        let (Token::Word(word), span) = *self.peek()? else {
            return self.expected("a name", "a name is letters, digits and `_`");
        };
        check_supported(word, span)?;
        if self.begins_declaration(word) || matches!(word, "if" | "else" | "sizeof" | "stringof") {
            return span
                .refuse(format!("`{word}` is a reserved word"), "it cannot stand here, or name a variable");
        }
        self.next()?;
        Ok(Name { scope, word, span })
    }

    /// What follows `enum`.
    fn enumeration(&mut self) -> Result<Type> {
        if self.peek()?.0 != Token::Sign("{") {
            self.name(Scope::Global)?;
        }
        let mut first = true;
        if self.eat("{")? {
            while first || (self.eat(",")? && self.peek()?.0 != Token::Sign("}")) {
                let name = self.name(Scope::Global)?;
                let value = if self.eat("=")? { Some(self.assignment()?) } else { None };
                self.tree.items.push(Item::Enumerator { name, value, first });
                first = false;
            }
            self.expect("}", "an enumeration is `enum { A, B = 5 }`")?;
        }
        Ok(Type::INT)
    }

    pub(super) fn declaration(&mut self) -> Result<()> {
        match self.eat_any(&["inline", "typedef", "self", "this"])? {
            Some("inline") => self.inline()?,
            Some("typedef") => {
                let ty = self.type_name()?;
                let name = self.name(Scope::Global)?;
                self.typedefs.insert(name.word, ty);
            }
            Some(word) => self.variables(if word == "self" { Scope::Task } else { Scope::Clause })?,
            None => self.variables(Scope::Global)?,
        }
        self.expect(";", "a declaration ends in `;`")
    }

    fn variables(&mut self, scope: Scope) -> Result<()> {
        // As in old C, `self x;` is an int.
        let ty = if scope == Scope::Global || self.at_type()? { self.type_name()? } else { Type::INT };
        let mut more = self.peek()?.0 != Token::Sign(";");
        while more {
            if self.eat("*")? {
                return pointers(self.last);
            }
            let name = self.name(scope)?;
            let keys = self.signature(Self::type_name)?;
            if self.eat("=")? {
                return self
                    .last
                    .refuse("a declaration cannot give a value", "assign it in a `BEGIN` clause");
            }
            self.tree.items.push(Item::Variable { name, ty, keys });
            more = self.eat(",")?;
        }
        Ok(())
    }

    /// The `[type, type]` after a declared name, if there is one.
    fn signature<T>(&mut self, mut key: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut keys = Vec::new();
        if self.eat("[")? {
            if let (Token::Integer(..), span) = self.peek()? {
                let hint = "declare an associative array, such as `int a[int];`, or a `string`";
                return span.refuse("arrays of a fixed size are raw memory, which is not supported", hint);
            }
            while keys.is_empty() || self.eat(",")? {
                keys.push(key(self)?);
            }
            self.expect("]", "keys are separated by `,`")?;
        }
        Ok(keys)
    }

    fn inline(&mut self) -> Result<()> {
        let ty = self.type_name()?;
        let name = self.name(Scope::Global)?;
        let parameters = self.signature(|parser| {
            let ty = parser.type_name()?;
            Ok((parser.name(Scope::Global)?.word, ty))
        })?;
        self.expect("=", "write `inline int NAME = 1;`")?;
        let value = self.assignment()?;
        self.tree.items.push(Item::Inline(Inline { name, ty, parameters, value }));
        Ok(())
    }
}
