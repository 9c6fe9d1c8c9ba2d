//! Typed code. Every conversion is explicit and every variable has its place, so running it takes
//! no look-up by name and no decision by type.

use super::Buckets;
use crate::types::{Arithmetic, Comparison, IntType};

#[derive(Clone)]
pub(crate) enum Expr {
    Int(Int),
    Data(Data),
}

/// Code that gives an integer, wrapped to its type.
#[derive(Clone)]
pub(crate) enum Int {
    Constant(i64),
    Builtin(Builtin),
    Load(Storage),
    Store(Storage, Box<Int>),
    Update(Box<Update>),
    Cast(IntType, Box<Int>),
    Arithmetic(Arithmetic, IntType, Box<[Int; 2]>),
    Compare(Comparison, IntType, Box<[Int; 2]>),
    CompareText(Comparison, Box<[Data; 2]>),
    /// Whether two values are equal, whatever they are.
    Same(Box<[Data; 2]>),
    /// A value as a number; a fault if it is none.
    Number(Box<Data>),
    /// Whether a value is anything but 0 or false.
    Truth(Box<Data>),
    /// Whether a value is missing, 0 or false.
    IsNull(Box<Data>),
    /// `?:`, and so `&&` and `||`.
    Choose(Box<[Int; 3]>),
    Then(Box<Expr>, Box<Int>),
    Call(Subroutine, Vec<Expr>),
}

/// Code that gives a string or a live value.
///
/// A string may be a live value that has not been read yet. It is never a number or missing.
#[derive(Clone)]
pub(crate) enum Data {
    Literal(Box<[u8]>),
    /// One of the four fields of the probe's name.
    ProbeField(usize),
    Task,
    Caller,
    Stack(usize),
    Argument(Argument),
    Int(IntType, Box<Int>),
    /// A value as a string.
    TextOf(Box<Data>),
    /// An element or a map's value, by an integer or a string. If the script counts on a name's being
    /// there, it has a place in the program's list of members.
    Element(Box<Data>, Box<Expr>, Option<usize>),
    Load(Storage, Unset),
    Store(Storage, Box<Data>),
    Choose(Box<Int>, Box<[Data; 2]>),
    Then(Box<Expr>, Box<Data>),
    Call(Subroutine, Vec<Expr>),
}

impl Data {
    /// The same, for a script that asks whether it is there, and so needs no warning if it never is.
    pub fn unwatched(self) -> Self {
        match self {
            Self::Element(base, key, _) => Self::Element(base.unwatched().into(), key, None),
            other => other,
        }
    }
}

/// What a variable reads as before it is assigned.
#[derive(Clone, Copy)]
pub(crate) enum Unset {
    Zero,
    Empty,
}

#[derive(Clone, Copy)]
pub(crate) enum Argument {
    /// `argN`, which is 0 past the probe's last.
    Numbered(usize),
    /// `args[N]`, which must exist.
    Indexed(usize),
    /// `args.NAME`, by its place in the program's list of such names.
    Named(usize),
}

#[derive(Clone, Copy)]
pub(crate) enum Builtin {
    Timestamp,
    WallTimestamp,
    Thread,
    Cpu,
    ProbeId,
    ClauseId,
    Weight,
}

/// Where a variable is kept.
#[derive(Clone)]
pub(crate) enum Storage {
    GlobalInt(usize),
    TaskInt(usize),
    LocalInt(usize),
    /// From this word of the task's.
    TaskData(usize),
    LocalData(usize),
    Dynamic(Box<Dynamic>),
}

/// An entry of the store of dynamic variables.
#[derive(Clone)]
pub(crate) struct Dynamic {
    pub variable: usize,
    pub of_task: bool,
    pub keys: Vec<Expr>,
}

/// `+=` and its like, `++` and `--`: one atomic step.
#[derive(Clone)]
pub(crate) struct Update {
    pub place: Storage,
    pub variable_type: IntType,
    pub operator: Arithmetic,
    pub operation_type: IntType,
    pub operand: Int,
    pub gives_old: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Subroutine {
    Basename,
    ByteAt,
    ByteSwap(u8),
    Cleanpath,
    /// `copyinstr` with a greatest length.
    Cut,
    Dirname,
    /// `copyinstr` of an integer.
    Dereference,
    Index,
    Kindof,
    Length,
    Lltostr,
    Memsize,
    Rand,
    Rindex,
    Speculation,
    Strchr,
    Strjoin,
    Strlen,
    Strrchr,
    Strstr,
    Strtok,
    Substr,
    Tolower,
    Toupper,
}

pub(crate) struct Action {
    /// Its place in the clause, from 1.
    pub number: u32,
    pub kind: ActionKind,
}

pub(crate) enum ActionKind {
    Evaluate(Expr),
    If(Int, Vec<Action>, Vec<Action>),
    Aggregate(Aggregate),
    /// Records values for one of the program's outputs.
    Record(usize, Vec<Expr>),
    /// Records that the probe fired, and nothing else.
    Default,
    Exit(Int),
    Pass,
    /// The actions are the rest of its block.
    Speculate(Int, Vec<Action>),
    Commit(Int),
    Discard(Int),
}

pub(crate) struct Aggregate {
    pub table: usize,
    pub keys: Vec<Expr>,
    pub value: Int,
    pub times: Int,
    pub buckets: Option<Buckets>,
}
