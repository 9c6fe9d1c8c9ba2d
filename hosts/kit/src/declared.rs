//! The probes that a program declares for itself.

use std::ffi::CStr;
use tracetap_abi::ArgumentType;
use tracetap_core::host::c::c_string;
use tracetap_core::host::text::suggestion;
use tracetap_core::host::{Description, Error, Field, MAX_ARGUMENTS, Shape};

/// The core's own providers.
const RESERVED: [&str; 2] = ["dtrace", "profile"];

/// A probe as the program has declared it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Declaration {
    pub provider: String,
    pub name: String,
    pub arguments: Vec<(String, ArgumentType)>,
}

/// The type that the words `integer`, `text` and `any` stand for.
pub fn argument_type(word: &str) -> Option<ArgumentType> {
    [ArgumentType::Integer, ArgumentType::Text, ArgumentType::Any].into_iter().find(|its| its.name() == word)
}

impl Declaration {
    /// Refuses what a description or a script could not name. `taken` are the providers that the host has itself,
    /// and `marks` the ASCII characters, beside letters and digits, that the language allows in a probe's name.
    pub fn check(&self, taken: &[&str], marks: &str) -> Result<(), Error> {
        let Self { provider, name, arguments } = self;
        check_name("a provider", provider, marks)?;
        check_name("a probe", name, marks)?;
        if RESERVED.iter().chain(taken).any(|reserved| reserved == provider) {
            return Err(format!("the provider {provider} is tracetap's own; choose another name").into());
        }
        if arguments.len() > MAX_ARGUMENTS {
            return Err(format!("a probe has at most {MAX_ARGUMENTS} arguments").into());
        }
        for (index, (name, _)) in arguments.iter().enumerate() {
            check_name("an argument", name, "_")?;
            if arguments[..index].iter().any(|(earlier, _)| earlier == name) {
                return Err(format!("two arguments are named {name}").into());
            }
        }
        Ok(())
    }

    /// Whether a probe of this shape was made from an equal declaration.
    pub fn is(&self, shape: &Shape) -> bool {
        let arguments = self.arguments.iter().map(|(name, holds)| (name.as_bytes(), *holds));
        (shape.provider, shape.name) == (&self.provider, &self.name)
            && arguments.eq(shape.arguments.iter().map(|(name, holds)| (name.to_bytes(), *holds)))
    }

    /// Its names are never freed, so make a shape only once for each declaration.
    pub fn into_shape(self) -> Shape {
        let keep = |(name, holds): &(String, _)| (&*Box::<CStr>::leak(c_string(name).into()), *holds);
        Shape::new(
            self.provider.leak(),
            self.name.leak(),
            &self.arguments.iter().map(keep).collect::<Vec<_>>(),
        )
    }
}

fn check_name(what: &str, name: &str, marks: &str) -> Result<(), Error> {
    let is_allowed =
        |c: char| c.is_ascii_alphanumeric() || marks.contains(c) || c > '\u{a0}' && !c.is_whitespace();
    match name.chars().next() {
        Some(first) if !first.is_ascii_digit() && first != '-' && name.chars().all(is_allowed) => Ok(()),
        _ => Err(format!("{name:?} cannot name {what}; use letters, digits and {marks}").into()),
    }
}

/// Whether the program may yet declare a probe that matches, in a language whose own probes are of this `provider`
/// and have these `names`. A declared probe is in no function, and has no hyphen in its name. A name that is nearly
/// one of the language's own is taken for a typing mistake.
pub fn may_come(
    description: &Description,
    provider: &str,
    names: impl IntoIterator<Item = &'static str>,
) -> bool {
    let any_provider = matches!(description.provider, Field::Any);
    let is_mistake = |name: &str| name.contains('-') || any_provider && !suggestion(name, names).is_empty();
    (any_provider || !description.matches_provider(provider))
        && description.module.matches("")
        && description.function.matches("")
        && !description.name.literal().is_some_and(is_mistake)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(provider: &str, name: &str, arguments: &[&str]) -> Result<(), String> {
        let arguments = arguments.iter().map(|name| (name.to_string(), ArgumentType::Any)).collect();
        let declaration = Declaration { provider: provider.into(), name: name.into(), arguments };
        declaration.check(&["lua"], "_").map_err(|error| error.to_string())?;
        assert!(declaration.is(&declaration.clone().into_shape()));
        Ok(())
    }

    #[test]
    fn a_declaration_is_refused_only_if_it_could_not_be_named() {
        assert_eq!(check("магазин", "order_1", &["_a", "b"]), Ok(()));
        for (refusal, reason) in [
            (check("a:b", "c", &[]), "cannot name a provider"),
            (check("a", "1b", &[]), "cannot name a probe"),
            (check("a", "b", &[""]), "cannot name an argument"),
            (check("lua", "b", &[]), "tracetap's own"),
            (check("a", "b", &["c", "c"]), "two arguments"),
            (check("a", "b", &["c"; 65]), "at most 64"),
        ] {
            assert!(refusal.unwrap_err().contains(reason), "{reason}");
        }
    }
}
