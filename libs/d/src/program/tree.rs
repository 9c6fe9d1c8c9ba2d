//! Typed code. Every conversion is explicit and every variable has its place, so running it takes no look-up by name.

use super::Buckets;
use crate::types::{Arithmetic, Comparison, IntType, Type};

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
    /// Of dynamic numbers. The type is the one in which C would compare them.
    CompareNumbers(Comparison, IntType, Box<[Data; 2]>),
    CompareText(Comparison, Box<[Data; 2]>),
    /// `==` or `!=` of two values, whatever they are.
    Same(Comparison, Box<[Data; 2]>),
    /// A value as an integer; a fault if it is no number.
    Number(Box<Data>),
    /// Whether a value is anything but missing, 0 or false.
    Truth(Box<Data>),
    /// `?:`, and so `&&` and `||`.
    Choose(Box<[Int; 3]>),
    Then(Box<Expr>, Box<Int>),
    Call(Subroutine, Vec<Expr>),
}

/// Code that gives a string, a live value or a dynamic number.
///
/// A string may be a live value that has not been read yet. It is never a number or missing.
#[derive(Clone)]
pub(crate) enum Data {
    Literal(Box<[u8]>),
    /// One of the four fields of the probe's name.
    ProbeField(usize),
    /// One of the program's joined texts, which depend on the probe alone.
    Joined(usize),
    Task,
    /// What a task is called.
    TaskText(tracetap_abi::Naming, Box<Data>),
    Caller,
    Stack(usize),
    Argument(Argument),
    Int(IntType, Box<Int>),
    Float(f64),
    /// A value as a number, or missing; otherwise a fault.
    Number(Box<Data>),
    ToFloat(Box<Data>),
    Arithmetic(Arithmetic, Box<[Data; 2]>),
    Update(Box<NumberUpdate>),
    /// `length` or `memsize`.
    Measure(Subroutine, Box<Data>),
    /// A live value as a key: if its text is cut, a digest of the whole follows.
    Whole(Box<Data>),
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
    Elapsed,
    SelfTime,
    Request,
    Recursive,
}

/// Where a variable is kept.
#[derive(Clone)]
pub(crate) enum Storage {
    GlobalInt(usize),
    TaskInt(usize),
    LocalInt(usize),
    /// In these words of the task's.
    TaskData(std::ops::Range<usize>),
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

/// The same, where the variable or the operand is a dynamic number.
#[derive(Clone)]
pub(crate) struct NumberUpdate {
    pub place: Storage,
    pub variable_type: Type,
    pub operator: Arithmetic,
    pub operand: Data,
    pub gives_old: bool,
}

/// A part of a text that depends on the probe alone.
#[derive(Clone, PartialEq)]
pub(crate) enum Part {
    Literal(Box<[u8]>),
    ProbeField(usize),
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
    /// An integer, or a dynamic number.
    pub value: Expr,
    pub times: Int,
    pub buckets: Option<Buckets>,
}
