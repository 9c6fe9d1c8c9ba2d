//! Patterns in Elixir's syntax: `MyApp.Repo.get(%User{}, id) when id > 5 -> return, stack`.

use crate::lexer::Token;
use crate::mistake::{Result, refuse};
use crate::parser::{Grammar, Head, Operator, Parser};
use crate::terms::{self, Segment, atom, call};
use crate::tree::{Kind, Name, Node};

pub static GRAMMAR: Grammar = Grammar {
    operators: &[
        ("=", 1, "="),
        ("or", 2, "orelse"),
        ("and", 3, "andalso"),
        ("==", 4, "=="),
        ("!=", 4, "/="),
        ("===", 4, "=:="),
        ("!==", 4, "=/="),
        ("<", 5, "<"),
        ("<=", 5, "=<"),
        (">", 5, ">"),
        (">=", 5, ">="),
        ("in", 6, ""),
        ("not", 6, ""),
        ("<>", 7, ""),
        ("++", 7, ""),
        ("+", 8, "+"),
        ("-", 8, "-"),
        ("*", 9, "*"),
        ("/", 9, "/"),
    ],
    strangers: &[
        ("=<", "Elixir writes '<='"),
        ("/=", "Elixir writes '!='"),
        ("=:=", "Elixir writes '==='"),
        ("=/=", "Elixir writes '!=='"),
        (":=", "Elixir writes '=>'"),
        ("andalso", "Elixir writes 'and'"),
        ("orelse", "Elixir writes 'or'"),
        ("&&", "a guard takes 'and'"),
        ("||", "a guard takes 'or'"),
        ("!", "a guard takes 'not'"),
        ("#", "Elixir writes a map as %{key: value}; to trace one process, select its task"),
        ("^", "a pattern cannot see the shell's variables; write the value"),
    ],
    operand,
    special,
    head,
    arguments,
    alternative: "when",
};

const FUNCTIONS: &[(&str, usize)] = &[("div", 2), ("rem", 2)];

/// The rest of an alias, and whether a dot has been taken after it.
fn alias(parser: &mut Parser, first: &str) -> (String, bool) {
    let mut name = if first == "Elixir" { first.into() } else { format!("Elixir.{first}") };
    while parser.eat(".") {
        let Token::Capital(part) = parser.peek() else { return (name, true) };
        name = format!("{name}.{part}");
        parser.advance();
    }
    (name, false)
}

fn head(parser: &mut Parser) -> Result<Head> {
    parser.eat("&");
    let (at, token, mistake) = (parser.at(), parser.peek().clone(), parser.unexpected("a module's name"));
    parser.advance();
    let (text, has_dot) = match token {
        Token::Capital(first) => alias(parser, &first),
        Token::Atom(name) => (name, parser.eat(".")),
        _ => return Err(mistake),
    };
    let (module, at) = (Name { at, text }, parser.at());
    if !has_dot && (matches!(parser.peek(), Token::Atom(_)) || parser.sees("(") || parser.sees("/")) {
        refuse!(at, "expected '.' and a function's name after the module");
    }
    let name = |token: &Token| match token {
        Token::Word(name) | Token::Underscored(name) | Token::Capital(name) => Some(name.clone()),
        Token::Bytes(name) => String::from_utf8(name.clone()).ok(),
        _ => None,
    };
    let is_named = has_dot && !parser.eat("_");
    let function = is_named.then(|| parser.take("a function's name, or '_'", name)).transpose()?;
    Ok((module, function.map(|text| Name { at, text })))
}

/// An element, and its key if it is written `key: value`.
fn keyed(parser: &mut Parser) -> Result<(Option<Node>, Node)> {
    let key = if let Token::Key(key) = parser.peek() { Some(atom(parser.at(), key)) } else { None };
    if key.is_some() {
        parser.advance();
    }
    Ok((key, parser.expression()?))
}

/// The plain elements up to one of `ends`, and the keywords after them as tuples.
fn elements(parser: &mut Parser, ends: &[&str]) -> Result<(Vec<Node>, Vec<Node>)> {
    let (mut plain, mut keywords) = (Vec::new(), Vec::new());
    for (key, value) in parser.separated(ends, keyed)? {
        match key {
            Some(key @ Node { at, .. }) => keywords.push(Kind::Tuple(vec![key, value]).at(at)),
            None if keywords.is_empty() => plain.push(value),
            None => refuse!(value.at, "keywords must come last"),
        }
    }
    Ok((plain, keywords))
}

/// Elements up to `close`, where the keywords at the end are one list.
fn sequence(parser: &mut Parser, close: &str) -> Result<Vec<Node>> {
    let (mut plain, keywords) = elements(parser, &[close])?;
    parser.advance();
    plain.extend(keywords.first().map(|first| first.at).map(|at| Kind::List(keywords, None).at(at)));
    Ok(plain)
}

fn arguments(parser: &mut Parser) -> Result<Vec<Node>> {
    sequence(parser, ")")
}

fn special(parser: &mut Parser, left: Node, (spelling, power, _): Operator) -> Result<Node> {
    let at = left.at;
    Ok(match (spelling, left.kind) {
        ("in", kind) => membership(parser, &kind.at(at), power)?,
        ("not", kind) => {
            parser.expect("in")?;
            call(at, "not", [membership(parser, &kind.at(at), power)?])
        }
        ("<>", Kind::Binary(start, None)) => {
            Kind::Binary(start, Some(parser.tighter_than(power - 1)?.into())).at(at)
        }
        ("++", Kind::List(start, None)) => {
            Kind::List(start, Some(parser.tighter_than(power - 1)?.into())).at(at)
        }
        _ => refuse!(at, "only a literal may come before '{spelling}'"),
    })
}

/// What follows `in`: a list or a range.
fn membership(parser: &mut Parser, value: &Node, power: u8) -> Result<Node> {
    let (at, first) = (parser.at(), parser.tighter_than(power)?);
    let compare = |operator, other| call(at, operator, [value.clone(), other]);
    if parser.eat("..") {
        let (low, high) = (compare(">=", first), compare("=<", parser.tighter_than(power)?));
        return Ok(call(at, "andalso", [call(at, "is_integer", [value.clone()]), low, high]));
    }
    let Kind::List(members, None) = first.kind else { refuse!(at, "'in' takes a literal list or a range") };
    let tests = members.into_iter().map(|member| compare("=:=", member));
    Ok(Kind::Call("orelse", tests.chain([atom(at, "false")]).collect()).at(at))
}

fn operand(parser: &mut Parser) -> Result<Node> {
    let mut node = primary(parser)?;
    while let at = parser.at()
        && parser.eat(".")
    {
        parser.descend()?;
        let field = parser.take("a field's name", |token| match token {
            Token::Word(name) | Token::Underscored(name) => Some(atom(at, name)),
            _ => None,
        })?;
        node = call(at, "map_get", [field, node]);
    }
    Ok(node)
}

fn primary(parser: &mut Parser) -> Result<Node> {
    let (at, token, mistake) = (parser.at(), parser.peek().clone(), parser.unexpected("a term"));
    parser.advance();
    let kind = match token {
        Token::Underscored(name) if name == "_" => Kind::Anything,
        Token::Word(word) if word == "not" => parser.prefixed("not")?,
        Token::Word(word) if word == "when" => return Err(mistake),
        Token::Word(word) if ["nil", "true", "false"].contains(&word.as_str()) => Kind::Atom(word),
        Token::Word(text) if parser.eat("(") => return function(&Name { at, text }, arguments(parser)?),
        Token::Word(name) | Token::Underscored(name) => Kind::Variable(name),
        Token::Capital(first) => match alias(parser, &first) {
            (name, false) => Kind::Atom(name),
            (_, true) => refuse!(at, "a remote function cannot be called in a pattern or its guard"),
        },
        Token::Atom(name) => Kind::Atom(name),
        Token::Integer(number) => Kind::Integer(number),
        Token::Float(number) => Kind::Float(number),
        Token::Characters(codes) => terms::characters(at, &codes),
        Token::Bytes(bytes) => Kind::Binary(bytes, None),
        Token::Mark(sign @ ("-" | "+")) => parser.prefixed(sign)?,
        Token::Mark("(") => return parser.expression().and_then(|inner| parser.expect(")").map(|()| inner)),
        Token::Mark("{") => Kind::Tuple(sequence(parser, "}")?),
        Token::Mark("[") => {
            let (plain, keywords) = elements(parser, &["]", "|"])?;
            parser.end_list([plain, keywords].concat())?
        }
        Token::Mark("<<") => Segment::join(parser.enclosed(">>", segment)?)?,
        Token::Mark("%") if parser.eat("{") => Kind::Map(parser.enclosed("}", pair)?),
        Token::Mark("%")
            if matches!(parser.peek(), Token::Capital(_) | Token::Word(_) | Token::Underscored(_)) =>
        {
            let name = primary(parser)?;
            parser.expect("{")?;
            Kind::Struct(name.into(), parser.enclosed("}", pair)?)
        }
        Token::Mark("%") => return Err(parser.unexpected("'{' or a struct's name")),
        _ => return Err(mistake),
    };
    Ok(kind.at(at))
}

fn pair(parser: &mut Parser) -> Result<(Node, Node)> {
    match keyed(parser)? {
        (Some(key), value) => Ok((key, value)),
        (None, key) if parser.eat("=>") => Ok((key, parser.expression()?)),
        _ => Err(parser.unexpected("'=>'; a map's pair is key: value, or key => value")),
    }
}

fn segment(parser: &mut Parser) -> Result<Segment> {
    let value = parser.tighter_than(u8::MAX)?;
    if !parser.eat("::") {
        return Segment::of(value, None);
    }
    let Token::Word(kind) = parser.peek().clone() else { return Err(Segment::unsupported(parser.at())) };
    parser.advance();
    Segment::of(value, Some(&kind))
}

/// Kernel's guards, in Erlang's terms.
fn function(name: &Name, given: Vec<Node>) -> Result<Node> {
    let at = name.at;
    let is_struct = |value: &Node, test: &dyn Fn(Node) -> Node| {
        let keyed = |function| call(at, function, [atom(at, "__struct__"), value.clone()]);
        call(
            at,
            "andalso",
            [call(at, "is_map", [value.clone()]), keyed("is_map_key"), test(keyed("map_get"))],
        )
    };
    Ok(match (name.text.as_str(), &given[..]) {
        ("is_nil", [value]) => call(at, "=:=", [value.clone(), atom(at, "nil")]),
        ("is_map_key", [map, key]) => call(at, "is_map_key", [key.clone(), map.clone()]),
        ("elem", [tuple, index]) => {
            call(at, "element", [call(at, "+", [index.clone(), Kind::Integer(1).at(at)]), tuple.clone()])
        }
        ("is_struct", [value]) => is_struct(value, &|its| call(at, "is_atom", [its])),
        ("is_struct", [value, name]) => is_struct(value, &|its| call(at, "=:=", [its, name.clone()])),
        _ => terms::guard_function(name, given, FUNCTIONS)?,
    })
}
