//! As much of Erlang's external term format as it takes to call a function and carry bytes.

const VERSION: u8 = 131;
/// Deeper than anything that the command asks for.
const MAX_DEPTH: u8 = 32;

#[derive(Clone, Debug, PartialEq)]
pub enum Term {
    Atom(String),
    Int(i32),
    Binary(Vec<u8>),
    Tuple(Vec<Term>),
    List(Vec<Term>),
    /// A node, and its numbers as they are on the wire.
    Pid(String, [u8; 12]),
    /// A term that the command has no use for, such as a map or a native record, as it is on the wire.
    Other(Vec<u8>),
}

pub fn atom(name: &str) -> Term {
    Term::Atom(name.into())
}

pub fn string(text: &str) -> Term {
    Term::List(text.chars().map(|character| Term::Int(character as i32)).collect())
}

pub fn tuple<const N: usize>(elements: [Term; N]) -> Term {
    Term::Tuple(elements.into())
}

impl Term {
    /// The text of an atom, a binary or a string.
    pub fn text(&self) -> Option<String> {
        let character =
            |term: &Self| if let Self::Int(code) = term { char::from_u32(*code as u32) } else { None };
        match self {
            Self::Atom(name) => Some(name.clone()),
            Self::Binary(bytes) => Some(String::from_utf8_lossy(bytes).into()),
            Self::List(elements) => elements.iter().map(character).collect(),
            _ => None,
        }
    }

    pub fn elements(&self) -> &[Self] {
        if let Self::Tuple(elements) | Self::List(elements) = self { elements } else { &[] }
    }

    /// Of a tuple that starts with an atom: that atom, and the rest. An atom alone has no rest.
    pub fn tagged(&self) -> (&str, &[Self]) {
        match (self, self.elements()) {
            (Self::Atom(tag), rest) | (Self::Tuple(_), [Self::Atom(tag), rest @ ..]) => (tag, rest),
            _ => ("", &[]),
        }
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        out.push(VERSION);
        self.write(out);
    }

    fn write(&self, out: &mut Vec<u8>) {
        let mut head = |tag: u8, number: usize| {
            out.push(tag);
            out.extend((number as u32).to_be_bytes());
        };
        match self {
            Self::Atom(name) => {
                out.push(118);
                out.extend((name.len() as u16).to_be_bytes());
                out.extend(name.as_bytes());
            }
            Self::Int(number) => head(98, *number as usize),
            Self::Binary(bytes) => {
                head(109, bytes.len());
                out.extend(bytes);
            }
            Self::Tuple(elements) => {
                head(105, elements.len());
                elements.iter().for_each(|element| element.write(out));
            }
            Self::List(elements) if elements.is_empty() => out.push(106),
            Self::List(elements) => {
                head(108, elements.len());
                elements.iter().for_each(|element| element.write(out));
                out.push(106);
            }
            Self::Pid(node, numbers) => {
                out.push(88);
                atom(node).write(out);
                out.extend(numbers);
            }
            Self::Other(bytes) => out.extend(bytes),
        }
    }

    /// Takes one term off the front. `None` if it is damaged, or of a kind that a later release has added.
    pub fn decode(bytes: &mut &[u8]) -> Option<Self> {
        (number(bytes, 1)? == usize::from(VERSION)).then(|| read(bytes, MAX_DEPTH))?
    }
}

fn number(bytes: &mut &[u8], width: usize) -> Option<usize> {
    Some(bytes.split_off(..width)?.iter().fold(0, |number, byte| number << 8 | usize::from(*byte)))
}

fn counted<'a>(bytes: &mut &'a [u8], width: usize) -> Option<&'a [u8]> {
    let length = number(bytes, width)?;
    bytes.split_off(..length)
}

fn read(bytes: &mut &[u8], depth: u8) -> Option<Term> {
    let (start, depth) = (*bytes, depth.checked_sub(1)?);
    let many = |bytes: &mut &[u8], width| {
        (0..number(bytes, width)?).map(|_| read(bytes, depth)).collect::<Option<_>>()
    };
    let latin1 = |name: &[u8]| Term::Atom(name.iter().copied().map(char::from).collect());
    let utf8 = |name| str::from_utf8(name).ok().map(atom);
    Some(match number(bytes, 1)? {
        88 => Term::Pid(read(bytes, depth)?.text()?, bytes.split_off(..12)?.try_into().ok()?),
        97 => Term::Int(number(bytes, 1)? as i32),
        98 => Term::Int(number(bytes, 4)? as i32),
        100 => latin1(counted(bytes, 2)?),
        104 => Term::Tuple(many(bytes, 1)?),
        105 => Term::Tuple(many(bytes, 4)?),
        106 => Term::List(Vec::new()),
        107 => Term::List(counted(bytes, 2)?.iter().map(|byte| Term::Int((*byte).into())).collect()),
        108 => Term::List(many(bytes, 4).filter(|_| number(bytes, 1) == Some(106))?),
        109 => Term::Binary(counted(bytes, 4)?.into()),
        115 => latin1(counted(bytes, 1)?),
        118 => utf8(counted(bytes, 2)?)?,
        119 => utf8(counted(bytes, 1)?)?,
        tag => {
            pass_over(tag, bytes, depth)?;
            Term::Other(start[..start.len() - bytes.len()].into())
        }
    })
}

/// Takes off the rest of a term that has this tag.
fn pass_over(tag: usize, bytes: &mut &[u8], depth: u8) -> Option<()> {
    // Each is some bytes, then some terms, then more bytes.
    let (before, terms, after) = match tag {
        // A native record: its flags, its module and name, and its fields' names and values.
        67 => (1, 2 + 2 * number(bytes, 4)?, 0),
        // A float.
        70 => (8, 0, 0),
        // A bit string, and a large big integer.
        77 | 111 => (1 + number(bytes, 4)?, 0, 0),
        // A port, in its two forms.
        89 => (0, 1, 8),
        120 => (0, 1, 12),
        // A reference.
        90 => (0, 1, 4 + 4 * number(bytes, 2)?),
        // A big integer.
        110 => (1 + number(bytes, 1)?, 0, 0),
        // A closure, whose size counts itself, and `fun M:F/A`.
        112 => (number(bytes, 4)?.checked_sub(4)?, 0, 0),
        113 => (0, 3, 0),
        // A map.
        116 => (0, 2 * number(bytes, 4)?, 0),
        _ => return None,
    };
    bytes.split_off(..before)?;
    (0..terms).try_for_each(|_| read(bytes, depth).map(drop))?;
    bytes.split_off(..after).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_term_comes_back_whole_or_not_at_all() {
        let pid = Term::Pid("a@b".into(), [7; 12]);
        let term = tuple([
            atom("größe"),
            Term::Int(-5),
            string(""),
            string("日本"),
            Term::Binary(vec![0, 255]),
            pid,
            // `#m:r{x = #{1 => 0.0}}`.
            Term::Other(b"C\0\0\0\x01\0w\x01mw\x01rw\x01xt\0\0\0\x01a\x01F\0\0\0\0\0\0\0\0".into()),
        ]);
        let mut bytes = Vec::new();
        term.encode(&mut bytes);
        assert_eq!(Term::decode(&mut &bytes[..]), Some(term));
        assert!((0..bytes.len()).all(|length| Term::decode(&mut &bytes[..length]).is_none()));
    }
}
