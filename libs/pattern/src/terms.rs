//! The terms and guard functions that both parsers make alike.

use crate::mistake::{Mistake, Result, refuse};
use crate::tree::{Kind, Name, Node};
use tracetap_core::model::text::suggestion;

/// The functions that OTP 25's match specs have, and that both languages' guards spell alike.
const COMMON_FUNCTIONS: &[(&str, usize)] = &[
    ("abs", 1),
    ("binary_part", 3),
    ("bit_size", 1),
    ("byte_size", 1),
    ("hd", 1),
    ("is_atom", 1),
    ("is_binary", 1),
    ("is_float", 1),
    ("is_function", 1),
    ("is_integer", 1),
    ("is_list", 1),
    ("is_map", 1),
    ("is_number", 1),
    ("is_pid", 1),
    ("is_port", 1),
    ("is_reference", 1),
    ("is_tuple", 1),
    ("length", 1),
    ("map_size", 1),
    ("node", 0),
    ("node", 1),
    ("round", 1),
    ("self", 0),
    ("tl", 1),
    ("trunc", 1),
];

pub fn call<const N: usize>(at: usize, function: &'static str, operands: [Node; N]) -> Node {
    Kind::Call(function, operands.into()).at(at)
}

pub fn atom(at: usize, name: &str) -> Node {
    Kind::Atom(name.into()).at(at)
}

/// A call in a guard: of a function common to both languages, or one of the language's `own` that a
/// match spec has under the same name.
pub fn guard_function(name: &Name, given: Vec<Node>, own: &[(&'static str, usize)]) -> Result<Node> {
    let (at, known) = (name.at, || COMMON_FUNCTIONS.iter().chain(own));
    Ok(match (name.text.as_str(), &given[..]) {
        ("tuple_size", [tuple]) => {
            // Unlike `size`, it must fail on a binary.
            let sizes = Kind::Map(vec![(atom(at, "true"), call(at, "size", [tuple.clone()]))]);
            call(at, "map_get", [call(at, "is_tuple", [tuple.clone()]), sizes.at(at)])
        }
        ("is_boolean", [value]) => call(
            at,
            "orelse",
            ["true", "false"].map(|truth| call(at, "=:=", [value.clone(), atom(at, truth)])),
        ),
        (text, _) => match known().find(|known| **known == (text, given.len())) {
            Some((function, _)) => Kind::Call(function, given.into()).at(at),
            None => {
                let known: Vec<_> = known().map(|(name, arity)| format!("{name}/{arity}")).collect();
                let wanted = format!("{text}/{}", given.len());
                let hint = suggestion(&wanted, known.iter().map(String::as_str));
                refuse!(at, "{wanted} cannot be used in a pattern's guard{hint}")
            }
        },
    })
}

/// A list of character codes.
pub fn characters(at: usize, codes: &[u32]) -> Kind {
    Kind::List(codes.iter().map(|code| Kind::Integer((*code).into()).at(at)).collect(), None)
}

/// One segment of a binary.
pub enum Segment {
    Bytes(Vec<u8>),
    Rest(Node),
}

impl Segment {
    /// `kind` is the segment's type: `binary`, `utf8`, or none.
    pub fn of(value: Node, kind: Option<&str>) -> Result<Self> {
        let encode = |node: &Node| match (&node.kind, kind) {
            (Kind::Integer(code), None) => u8::try_from(*code).ok().map(|byte| vec![byte]),
            (Kind::Integer(code), Some("utf8")) => {
                char::from_u32((*code).try_into().ok()?).map(|character| character.to_string().into_bytes())
            }
            _ => None,
        };
        let bytes = match &value.kind {
            Kind::Anything | Kind::Variable(_) if matches!(kind, Some("binary" | "bytes")) => {
                return Ok(Self::Rest(value));
            }
            Kind::Binary(bytes, None) => Some(bytes.clone()),
            Kind::List(codes, None) => {
                codes.iter().map(encode).collect::<Option<Vec<_>>>().map(|all| all.concat())
            }
            _ => encode(&value),
        };
        bytes.map(Self::Bytes).ok_or_else(|| Self::unsupported(value.at))
    }

    pub fn unsupported(at: usize) -> Mistake {
        Mistake::new(
            at,
            "in a binary, a pattern can match only literal bytes and text, and then a binary rest",
        )
    }

    pub fn join(segments: Vec<Self>) -> Result<Kind> {
        let (mut all, mut rest) = (Vec::new(), None::<Node>);
        for segment in segments {
            match (segment, &rest) {
                (_, Some(rest)) => return Err(Self::unsupported(rest.at)),
                (Self::Bytes(bytes), _) => all.extend(bytes),
                (Self::Rest(node), _) => rest = Some(node),
            }
        }
        Ok(Kind::Binary(all, rest.map(Box::new)))
    }
}
