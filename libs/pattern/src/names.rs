//! Modules, functions and frames, as each language writes them.

use tracetap_erlang_notation::{Syntax, elixir};

pub fn module(syntax: Syntax, name: &str) -> String {
    let mut text = String::new();
    match syntax {
        Syntax::Erlang => atom(name),
        Syntax::Elixir => (elixir::write_atom(&mut text, name), text).1,
    }
}

/// `lists:seq` or `:lists.seq`.
pub fn function(syntax: Syntax, module: &str, name: &str) -> String {
    let mut text = String::new();
    match syntax {
        Syntax::Erlang => format!("{}:{}", atom(module), atom(name)),
        Syntax::Elixir => (elixir::write_function(&mut text, module, name), text).1,
    }
}

/// A line of a stack, which the host gives as `lists:seq/2 (lists.erl:243)`.
pub fn frame(syntax: Syntax, line: &str) -> String {
    let Some((module, name, rest)) = elixir::split_function(line).filter(|_| syntax == Syntax::Elixir) else {
        return line.into();
    };
    let function = function(syntax, module, name);
    match rest.strip_suffix(')').and_then(|rest| rest.split_once(" (")) {
        Some((arity, place)) => format!("{place}: {function}/{arity}"),
        None => format!("{function}/{rest}"),
    }
}

pub fn atom(name: &str) -> String {
    let mut text = String::new();
    let _ = tracetap_erlang_notation::write_atom(&mut text, name);
    text
}
