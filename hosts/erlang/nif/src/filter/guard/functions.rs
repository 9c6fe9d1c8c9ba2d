//! The functions of match specs, as [guards](super) call them. Each takes bounded time.

use super::GuardFailure::{Fails, TooLarge};
use super::{GuardFailure, boolean};
use crate::enif::external_format;
use crate::enif::layout::Bits;
use crate::enif::{Env, Term, Type};
use std::cmp::Ordering;
use tracetap_host::Error;

/// It is given as many operands as [`named`] was given.
pub type Function = for<'e> fn(Env<'e>, &[Term<'e>]) -> Outcome<'e>;
type Outcome<'e> = Result<Term<'e>, GuardFailure>;

pub fn named(name: &str, arity: usize) -> Result<Function, Error> {
    /// Makes a function of an expression that gives a `bool`.
    macro_rules! test {
        ($terms:ident => $holds:expr) => {
            |env, $terms| Ok(env.lend(boolean($holds)))
        };
    }
    Ok(match (name, arity) {
        ("is_atom", 1) => test!(of => of[0].type_of() == Type::Atom),
        ("is_binary", 1) => test!(of => of[0].binary_size().is_some()),
        ("is_bitstring", 1) => test!(of => of[0].type_of() == Type::Bitstring),
        ("is_boolean", 1) => test!(of => truth(of[0]).is_ok()),
        ("is_float", 1) => test!(of => of[0].type_of() == Type::Float),
        ("is_function", 1) => test!(of => of[0].type_of() == Type::Fun),
        ("is_integer", 1) => test!(of => of[0].type_of() == Type::Integer),
        ("is_list", 1) => test!(of => of[0].type_of() == Type::List),
        ("is_map", 1) => test!(of => of[0].type_of() == Type::Map),
        ("is_number", 1) => test!(of => matches!(of[0].type_of(), Type::Integer | Type::Float)),
        ("is_pid", 1) => test!(of => of[0].type_of() == Type::Pid),
        ("is_port", 1) => test!(of => of[0].is_port()),
        ("is_record", 1) => test!(of => of[0].type_of() == Type::Record),
        ("is_record", 3) => test!(of => is_record(of[0], of[1], of[2])?),
        ("is_reference", 1) => test!(of => of[0].type_of() == Type::Reference),
        ("is_tuple", 1) => test!(of => of[0].type_of() == Type::Tuple),
        ("is_map_key", 2) => test!(of => value_of(of[0], of[1])?.is_some()),

        ("not", 1) => test!(of => !truth(of[0])?),
        ("and", _) => test!(of => count_true(of)? == of.len()),
        ("or", _) => test!(of => count_true(of)? > 0),
        ("xor", 2) => test!(of => count_true(of)? == 1),

        ("=:=", 2) => test!(of => of[0].is_identical(of[1]).ok_or(TooLarge)?),
        ("=/=", 2) => test!(of => !of[0].is_identical(of[1]).ok_or(TooLarge)?),
        ("==", 2) => test!(of => order(of)?.is_eq()),
        ("/=", 2) => test!(of => order(of)?.is_ne()),
        ("<", 2) => test!(of => order(of)?.is_lt()),
        ("=<", 2) => test!(of => order(of)?.is_le()),
        (">", 2) => test!(of => order(of)?.is_gt()),
        (">=", 2) => test!(of => order(of)?.is_ge()),
        ("min", 2) => |_, of| Ok(of[usize::from(order(of)?.is_gt())]),
        ("max", 2) => |_, of| Ok(of[usize::from(order(of)?.is_lt())]),

        ("element", 2) => |_, of| of[1].element(index(of[0])?.wrapping_sub(1)).ok_or(Fails),
        ("hd", 1) => |_, of| Ok(of[0].cell().ok_or(Fails)?.0),
        ("tl", 1) => |_, of| Ok(of[0].cell().ok_or(Fails)?.1),
        ("map_get", 2) => |_, of| value_of(of[0], of[1])?.ok_or(Fails),
        ("record_get", 2) => |_, of| of[1].as_record().and_then(|record| record.get(of[0])).ok_or(Fails),
        ("binary_part", 3) => binary_part,

        ("bit_size", 1) => |env, of| size(env, of[0].bits().map(Bits::bit_size)),
        ("byte_size", 1) => |env, of| size(env, of[0].bits().map(Bits::byte_size)),
        ("length", 1) => length,
        ("map_size", 1) => |env, of| size(env, of[0].map_size()),
        ("size", 1) => {
            |env, of| size(env, tuple_size(of[0]).or(of[0].bits().map(|bits| bits.bit_size() / 8)))
        }
        ("tuple_size", 1) => |env, of| size(env, tuple_size(of[0])),

        ("+", 1) => |env, of| arithmetic(env, [of[0]; 2], |a, _| Some(a), |a, _| a),
        ("-", 1) => |env, of| arithmetic(env, [of[0]; 2], |a, _| Some(-a), |a, _| -a),
        ("abs", 1) => |env, of| arithmetic(env, [of[0]; 2], |a, _| Some(a.abs()), |a, _| a.abs()),
        ("+", 2) => |env, of| arithmetic(env, [of[0], of[1]], i128::checked_add, |a, b| a + b),
        ("-", 2) => |env, of| arithmetic(env, [of[0], of[1]], i128::checked_sub, |a, b| a - b),
        ("*", 2) => |env, of| arithmetic(env, [of[0], of[1]], i128::checked_mul, |a, b| a * b),
        ("/", 2) => |env, of| env.float(float(of[0])? / float(of[1])?).ok_or(Fails),
        ("div", 2) => |env, of| whole(env, integer(of[0])?.checked_div(integer(of[1])?).ok_or(Fails)?),
        ("rem", 2) => |env, of| whole(env, integer(of[0])?.checked_rem(integer(of[1])?).ok_or(Fails)?),
        ("band", 2) => |env, of| whole(env, integer(of[0])? & integer(of[1])?),
        ("bor", 2) => |env, of| whole(env, integer(of[0])? | integer(of[1])?),
        ("bxor", 2) => |env, of| whole(env, integer(of[0])? ^ integer(of[1])?),
        ("bnot", 1) => |env, of| whole(env, !integer(of[0])?),
        ("bsl", 2) => |env, of| shift(env, integer(of[0])?, integer(of[1])?),
        ("bsr", 2) => |env, of| shift(env, integer(of[0])?, -integer(of[1])?),
        ("float", 1) => |env, of| env.float(float(of[0])?).ok_or(Fails),
        ("ceil", 1) => |env, of| rounded(env, of[0], f64::ceil),
        ("floor", 1) => |env, of| rounded(env, of[0], f64::floor),
        ("round", 1) => |env, of| rounded(env, of[0], f64::round),
        ("trunc", 1) => |env, of| rounded(env, of[0], f64::trunc),

        ("node", 1) => |_, of| {
            let has_node = matches!(of[0].type_of(), Type::Pid | Type::Port | Type::Reference);
            has_node.then(|| external_format::node(of[0])).flatten().ok_or(Fails)
        },
        _ => return Err(format!("match=: a guard cannot have {name}/{arity}").into()),
    })
}

pub fn make_tuple<'e>(env: Env<'e>, elements: &[Term<'e>]) -> Outcome<'e> {
    env.short_tuple(elements).ok_or(TooLarge)
}

pub fn make_cell<'e>(env: Env<'e>, parts: &[Term<'e>]) -> Outcome<'e> {
    Ok(env.cell(parts[0], parts[1]))
}

/// Of keys and values in turn.
pub fn make_map<'e>(env: Env<'e>, parts: &[Term<'e>]) -> Outcome<'e> {
    let pairs = || parts.chunks(2).map(|pair| (pair[0], pair[1]));
    pairs().all(|(key, _)| key.is_small_key()).then(|| env.map(pairs())).ok_or(TooLarge)
}

pub fn truth(term: Term) -> Result<bool, GuardFailure> {
    [true, false].into_iter().find(|truth| term.is(boolean(*truth))).ok_or(Fails)
}

/// How many are true.
fn count_true(terms: &[Term]) -> Result<usize, GuardFailure> {
    terms.iter().map(|term| truth(*term).map(usize::from)).sum()
}

fn order(terms: &[Term]) -> Result<Ordering, GuardFailure> {
    terms[0].compare(terms[1]).ok_or(TooLarge)
}

/// Of a tuple, with its name and size; or of a native record, with its module and name.
fn is_record(term: Term, first: Term, second: Term) -> Result<bool, GuardFailure> {
    let is = |part: Option<Term>, atom: Term| part.is_some_and(|part| part.raw() == atom.raw());
    match (first.type_of(), second.type_of()) {
        (Type::Atom, Type::Atom) => {
            Ok(term.as_record().is_some_and(|its| is(its.element(0), first) && is(its.element(1), second)))
        }
        (Type::Atom, Type::Integer) => {
            Ok(is(term.element(0), first) && tuple_size(term) == index(second).ok())
        }
        _ => Err(Fails),
    }
}

fn value_of<'e>(key: Term, map: Term<'e>) -> Result<Option<Term<'e>>, GuardFailure> {
    map.map_size().ok_or(Fails)?;
    key.is_small_key().then(|| map.get(key)).ok_or(TooLarge)
}

fn index(term: Term) -> Result<usize, GuardFailure> {
    term.as_u64().map(|index| index as usize).ok_or(Fails)
}

fn tuple_size(term: Term) -> Option<usize> {
    (term.type_of() == Type::Tuple).then(|| term.tuple().len())
}

fn size(env: Env, size: Option<usize>) -> Outcome {
    size.map(|size| env.unsigned(size as u64)).ok_or(Fails)
}

fn length<'e>(env: Env<'e>, of: &[Term<'e>]) -> Outcome<'e> {
    let is_long = || of[0].list().nth(crate::enif::extent::MAX_PARTS - 1).is_some();
    let length = of[0].bounded_length().ok_or_else(|| if is_long() { TooLarge } else { Fails })?;
    Ok(env.unsigned(length.into()))
}

/// A negative length counts back from the start.
fn binary_part<'e>(_: Env<'e>, of: &[Term<'e>]) -> Outcome<'e> {
    let (start, length) = (integer(of[1]).or(Err(Fails))?, integer(of[2]).or(Err(Fails))?);
    let (first, length) = (usize::try_from(start.min(start + length)), usize::try_from(length.abs()));
    first.ok().zip(length.ok()).and_then(|(first, length)| of[0].binary_part(first, length)).ok_or(Fails)
}

/// Only integers of up to 64 bits are computed with.
fn integer(term: Term) -> Result<i128, GuardFailure> {
    let small = term.as_i64().map(i128::from).or(term.as_u64().map(i128::from));
    small.ok_or(if term.type_of() == Type::Integer { TooLarge } else { Fails })
}

fn whole(env: Env, number: i128) -> Outcome {
    let signed = i64::try_from(number).map(|number| env.integer(number));
    signed.or(u64::try_from(number).map(|number| env.unsigned(number))).or(Err(TooLarge))
}

fn float(term: Term) -> Result<f64, GuardFailure> {
    term.as_f64().map_or_else(|| integer(term).map(|number| number as f64), Ok)
}

fn arithmetic<'e>(
    env: Env<'e>,
    [left, right]: [Term; 2],
    of_integers: fn(i128, i128) -> Option<i128>,
    of_floats: fn(f64, f64) -> f64,
) -> Outcome<'e> {
    if left.as_f64().or(right.as_f64()).is_some() {
        return env.float(of_floats(float(left)?, float(right)?)).ok_or(Fails);
    }
    whole(env, of_integers(integer(left)?, integer(right)?).ok_or(TooLarge)?)
}

fn shift(env: Env, number: i128, left_by: i128) -> Outcome {
    match left_by {
        ..=0 => whole(env, number >> left_by.abs().min(127)),
        1..64 => whole(env, number << left_by),
        _ => {
            if number == 0 {
                whole(env, 0)
            } else {
                Err(TooLarge)
            }
        }
    }
}

fn rounded<'e>(env: Env<'e>, term: Term<'e>, round: fn(f64) -> f64) -> Outcome<'e> {
    match term.as_f64() {
        Some(number) => whole(env, round(number) as i128),
        None => (term.type_of() == Type::Integer).then_some(term).ok_or(Fails),
    }
}
