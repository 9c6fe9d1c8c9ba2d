//! Rust's values as the arguments and the results of [Erlang functions](super::erlang).

use super::Mfa;
use crate::enif::owned::Owned;
use crate::enif::{Env, Immediate, Term, atoms};

pub trait ToTerm {
    fn to_term<'e>(&self, env: Env<'e>) -> Term<'e>;
}

pub trait FromTerm: Sized {
    /// `None` if the term is not of this type.
    fn from_term(term: Term) -> Option<Self>;
}

/// An atom with a short ASCII name.
#[derive(Clone, Copy)]
pub struct Atom(pub &'static str);

pub struct Binary(pub Vec<u8>);

macro_rules! to_term {
    ($($(<$generic:ident>)? for $type:ty: |$value:ident, $env:ident| $term:expr;)*) => {$(
        impl$(<$generic: ToTerm>)? ToTerm for $type {
            fn to_term<'e>(&self, $env: Env<'e>) -> Term<'e> {
                let $value = self;
                $term
            }
        }
    )*};
}

to_term! {
    for bool: |truth, env| env.boolean(*truth);
    for u64: |number, env| env.unsigned(*number);
    for str: |text, env| env.text(text);
    for String: |text, env| env.text(text);
    for Atom: |atom, env| env.name(atom.0);
    for Binary: |binary, env| env.binary(&binary.0);
    for Immediate: |word, env| env.lend(*word);
    for Owned: |owned, env| env.copy(owned.term());
    for Mfa: |mfa, env| env.tuple([env.lend(mfa.module), env.lend(mfa.name), env.unsigned(mfa.arity.into())]);
    <T> for [T]: |list, env| env.list(list.iter().map(|element| element.to_term(env)));
}

macro_rules! from_term {
    ($($(<$($generic:ident),*>)? for $type:ty: |$term:pat_param| $value:expr;)*) => {$(
        impl$(<$($generic: FromTerm),*>)? FromTerm for $type {
            fn from_term($term: Term) -> Option<Self> {
                $value
            }
        }
    )*};
}

macro_rules! tuple {
    ($term:expr, $($element:ident)*) => {
        $term.as_tuple().and_then(|[$($element),*]| Some(($(FromTerm::from_term($element)?),*)))
    };
}

// A `String` is an atom, an integer or character data. An `Option` is `None` for a term of any other type.
from_term! {
    for (): |_| Some(());
    for bool: |term| Some(term.is_true());
    for u32: |term| term.as_u64()?.try_into().ok();
    for u64: |term| term.as_u64();
    for i64: |term| term.as_i64();
    for String: |term| term.to_text();
    for Binary: |term| Some(Binary(term.as_bytes()?.into()));
    for Immediate: |term| term.is_immediate().then(|| term.promised_immediate());
    for Owned: |term| Some(Owned::copy(term));
    for Mfa: |term| tuple!(term, a b c).map(|(module, name, arity)| Mfa { module, name, arity });
    <T> for Option<T>: |term| Some(T::from_term(term));
    <T> for Vec<T>: |term| term.list_length().and_then(|_| term.list().map(T::from_term).collect());
    <A, B> for (A, B): |term| tuple!(term, a b);
    <A, B, C> for (A, B, C): |term| tuple!(term, a b c);
    <A, B, C, D> for (A, B, C, D): |term| tuple!(term, a b c d);
    <A, B, C, D, E> for (A, B, C, D, E): |term| tuple!(term, a b c d e);
}

/// `{error, Message}`; or else a value, bare or in `{ok, Value}`.
impl<T: FromTerm> FromTerm for Result<T, String> {
    fn from_term(term: Term) -> Option<Self> {
        match term.as_tuple() {
            Some([tag, value]) if tag.is(atoms::ok()) => T::from_term(value).map(Ok),
            Some([_, message]) => message.to_text().map(Err),
            None => T::from_term(term).map(Ok),
        }
    }
}
