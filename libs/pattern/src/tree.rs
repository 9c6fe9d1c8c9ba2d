//! What both languages' patterns are parsed to. Guards are in Erlang's terms.

use std::rc::Rc;
use tracetap_erlang_notation::Syntax;

#[derive(Clone)]
pub struct Pattern {
    pub text: String,
    pub syntax: Syntax,
    pub module: Name,
    /// `None` for every function.
    pub function: Option<Name>,
    pub arity: Option<usize>,
    pub arguments: Vec<Node>,
    /// The call matches if all the tests of any one of these hold. There is at least one.
    pub guards: Vec<Vec<Node>>,
    pub actions: Vec<&'static str>,
}

pub const ACTIONS: [&str; 5] = ["return", "exception", "stack", "time", "count"];

#[derive(Clone)]
pub struct Name {
    pub at: usize,
    pub text: String,
}

/// What follows the `#` of a record.
#[derive(Clone)]
pub enum RecordName {
    /// One of the pattern's module, of either kind.
    Local(String),
    /// `module:name`, a native record.
    Qualified(String, String),
    /// `_`, any native record.
    Any,
}

#[derive(Clone)]
pub struct Node {
    pub at: usize,
    pub kind: Kind,
}

#[derive(Clone)]
pub enum Kind {
    Anything,
    Variable(String),
    Atom(String),
    Integer(i128),
    Float(f64),
    /// A binary's first bytes, and what matches the rest if there may be more.
    Binary(Vec<u8>, Option<Box<Node>>),
    Tuple(Vec<Node>),
    /// The first elements, and what matches the tail if there may be one.
    List(Vec<Node>, Option<Box<Node>>),
    Map(Vec<(Node, Node)>),
    /// What matches the name, and the fields.
    Struct(Box<Node>, Vec<(Node, Node)>),
    Record(RecordName, Vec<(Name, Node)>),
    /// `Record#name.field`.
    Field(Box<Node>, RecordName, Name),
    /// `Left = Right`.
    Both(Box<Node>, Box<Node>),
    /// An operator, or a function of match specs. Guards that expand to several share their operands.
    Call(&'static str, Rc<[Node]>),
}

impl Kind {
    pub fn at(self, at: usize) -> Node {
        Node { at, kind: self }
    }
}

impl Pattern {
    pub fn does(&self, action: &str) -> bool {
        self.actions.contains(&action)
    }
}
