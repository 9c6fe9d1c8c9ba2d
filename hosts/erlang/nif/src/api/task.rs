//! The question `task`: all that is known of one process.

use crate::vm::{erlang, peek};
use tracetap_erlang_notation::tree::Tree;
use tracetap_erlang_notation::{Syntax, Term};
use tracetap_host::Error;

/// The rows that only the library can give. Each is a heading and a text.
pub fn contents(pid: &str) -> Result<Vec<Vec<String>>, Error> {
    let Some(parts) = peek::at(pid)? else {
        return Ok(vec![vec!["note".into(), "what it holds could not be read; it may be too busy".into()]]);
    };
    let mut rows = Vec::new();
    for (heading, terms) in ["holds", "message"].into_iter().zip(parts) {
        for mut term in terms {
            mask(&mut term)?;
            rows.push(vec![heading.into(), term.text(Syntax::Erlang)]);
        }
    }
    Ok(rows)
}

/// Masks the fields that a struct hides from `inspect`.
fn mask(term: &mut Tree) -> Result<(), Error> {
    let name = if let Some(Tree::Atom(name)) = (&*term).struct_name() { Some(name.clone()) } else { None };
    let (Tree::List(parts, _) | Tree::Tuple(parts) | Tree::Map(parts)) = term else { return Ok(()) };
    if let Some(name) = name {
        let hidden = erlang::fields_to_mask(&name)?;
        for [key, value] in parts.as_chunks_mut().0 {
            if matches!(key, Tree::Atom(key) if key != "__struct__" && hidden.as_ref().is_none_or(|all| all.contains(key)))
            {
                *value = Tree::Binary(crate::event::structs::MASK.into(), true);
            }
        }
    }
    parts.iter_mut().try_for_each(mask)
}
