//! Patterns in Erlang's syntax: `m:f(_, #{id := Id}) when Id > 5 -> return`.

use crate::lexer::Token;
use crate::mistake::{Result, refuse};
use crate::parser::{Grammar, Head, Operator, Parser};
use crate::terms::{self, Segment};
use crate::tree::{Kind, Name, Node, RecordName};

pub static GRAMMAR: Grammar = Grammar {
    operators: &[
        ("=", 1, "="),
        ("orelse", 2, "orelse"),
        ("andalso", 3, "andalso"),
        ("==", 4, "=="),
        ("/=", 4, "/="),
        ("=:=", 4, "=:="),
        ("=/=", 4, "=/="),
        ("<", 4, "<"),
        ("=<", 4, "=<"),
        (">", 4, ">"),
        (">=", 4, ">="),
        ("++", 5, ""),
        ("+", 6, "+"),
        ("-", 6, "-"),
        ("bor", 6, "bor"),
        ("bxor", 6, "bxor"),
        ("bsl", 6, "bsl"),
        ("bsr", 6, "bsr"),
        ("or", 6, "or"),
        ("xor", 6, "xor"),
        ("*", 7, "*"),
        ("/", 7, "/"),
        ("div", 7, "div"),
        ("rem", 7, "rem"),
        ("band", 7, "band"),
        ("and", 7, "and"),
    ],
    strangers: &[
        ("<=", "Erlang writes '=<'"),
        ("!=", "Erlang writes '/='"),
        ("===", "Erlang writes '=:='"),
        ("!==", "Erlang writes '=/='"),
        ("&&", "Erlang writes 'andalso'"),
        ("||", "Erlang writes 'orelse'"),
        ("%", "Erlang writes a map as #{key := Value}"),
        ("<", "a pid cannot be written in a pattern; to trace one process, select its task"),
    ],
    operand,
    special: prefix,
    head,
    arguments,
    alternative: ";",
};

const FUNCTIONS: &[(&str, usize)] = &[
    ("element", 2),
    ("float", 1),
    ("is_map_key", 2),
    ("is_record", 1),
    ("is_record", 2),
    ("is_record", 3),
    ("map_get", 2),
    ("size", 1),
];

fn name(parser: &mut Parser, expected: &str) -> Result<Name> {
    let at = parser.at();
    parser.take(expected, |token| match token {
        Token::Word(text) | Token::Atom(text) => Some(Name { at, text: text.clone() }),
        _ => None,
    })
}

fn record_name(parser: &mut Parser, expected: &str) -> Result<RecordName> {
    if parser.eat("_") {
        return Ok(RecordName::Any);
    }
    let first = name(parser, expected)?.text;
    Ok(match parser.eat(":") {
        true => RecordName::Qualified(first, name(parser, "a record's name")?.text),
        false => RecordName::Local(first),
    })
}

fn head(parser: &mut Parser) -> Result<Head> {
    parser.eat("fun");
    let (module, at) = (name(parser, "a module's name")?, parser.at());
    if parser.eat(".") && *parser.peek() != Token::End {
        refuse!(at, "Erlang writes ':' after a module; in Elixir's syntax this one is :{}", module.text);
    }
    if parser.sees("(") || parser.sees("/") {
        refuse!(module.at, "a function needs its module: write module:{}", module.text);
    }
    let is_named = parser.eat(":") && !parser.eat("_");
    Ok((module, is_named.then(|| name(parser, "a function's name, or '_'")).transpose()?))
}

fn arguments(parser: &mut Parser) -> Result<Vec<Node>> {
    parser.enclosed(")", Parser::expression)
}

/// `"text" ++ Rest`.
fn prefix(parser: &mut Parser, left: Node, (_, power, _): Operator) -> Result<Node> {
    let Kind::List(start, None) = left.kind else {
        refuse!(left.at, "only a literal list may come before '++'")
    };
    Ok(Kind::List(start, Some(parser.tighter_than(power - 1)?.into())).at(left.at))
}

fn operand(parser: &mut Parser) -> Result<Node> {
    let mut node = primary(parser)?;
    while let at = parser.at()
        && parser.eat("#")
    {
        parser.descend()?;
        let record = record_name(parser, "a record's name")?;
        parser.expect(".")?;
        node = Kind::Field(node.into(), record, name(parser, "a field's name")?).at(at);
    }
    Ok(node)
}

fn primary(parser: &mut Parser) -> Result<Node> {
    let (at, token, mistake) = (parser.at(), parser.peek().clone(), parser.unexpected("a term"));
    parser.advance();
    let kind = match token {
        Token::Underscored(name) if name == "_" => Kind::Anything,
        Token::Capital(name) | Token::Underscored(name) => Kind::Variable(name),
        Token::Word(word) if word == "not" => parser.prefixed("not")?,
        Token::Word(word) if word == "bnot" => parser.prefixed("bnot")?,
        Token::Word(word) if word == "when" => return Err(mistake),
        Token::Word(text) if parser.eat("(") => {
            return terms::guard_function(&Name { at, text }, arguments(parser)?, FUNCTIONS);
        }
        Token::Word(name) | Token::Atom(name) => Kind::Atom(name),
        Token::Integer(number) => Kind::Integer(number),
        Token::Float(number) => Kind::Float(number),
        Token::Characters(codes) => terms::characters(at, &codes),
        Token::Mark(sign @ ("-" | "+")) => parser.prefixed(sign)?,
        Token::Mark("(") => return parser.expression().and_then(|inner| parser.expect(")").map(|()| inner)),
        Token::Mark("{") => Kind::Tuple(parser.enclosed("}", Parser::expression)?),
        Token::Mark("[") => {
            parser.separated(&["]", "|"], Parser::expression).and_then(|start| parser.end_list(start))?
        }
        Token::Mark("<<") => Segment::join(parser.enclosed(">>", segment)?)?,
        Token::Mark("#") if parser.eat("{") => Kind::Map(parser.enclosed("}", pair)?),
        Token::Mark("#") => {
            let record = record_name(parser, "'{' or a record's name")?;
            parser.expect("{")?;
            Kind::Record(record, parser.enclosed("}", field)?)
        }
        _ => return Err(mistake),
    };
    Ok(kind.at(at))
}

fn pair(parser: &mut Parser) -> Result<(Node, Node)> {
    let key = parser.expression()?;
    if !parser.eat("=>") {
        parser.expect(":=")?;
    }
    Ok((key, parser.expression()?))
}

fn field(parser: &mut Parser) -> Result<(Name, Node)> {
    let name = name(parser, "a field's name")?;
    parser.expect("=")?;
    Ok((name, parser.expression()?))
}

fn segment(parser: &mut Parser) -> Result<Segment> {
    let value = parser.tighter_than(u8::MAX)?;
    if parser.sees(":") {
        return Err(Segment::unsupported(parser.at()));
    }
    let kind = parser.eat("/").then(|| name(parser, "'binary' or 'utf8'")).transpose()?;
    Segment::of(value, kind.as_ref().map(|kind| kind.text.as_str()))
}
