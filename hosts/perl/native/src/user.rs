//! The probes that a program declares for itself.

use crate::probes::PROVIDER;
use crate::process::shared;
use crate::shim::Sv;
use crate::values;
use std::ffi::CString;
use std::sync::atomic::AtomicBool;
use tracetap_abi::{ArgumentType, Kind, Value};
use tracetap_core::probe::{Family, MOST_ARGUMENTS, Place, Probe, Shape};
use tracetap_core::{Error, host};

const TYPES: [(&str, ArgumentType); 3] =
    [("integer", ArgumentType::Integer), ("text", ArgumentType::Text), ("any", ArgumentType::Any)];

/// A declared probe. The shim reads the flag.
#[repr(C)]
pub struct Site {
    flag: &'static AtomicBool,
    pub family: Family,
    /// Its declaration.
    words: Vec<String>,
}

fn check_name(what: &str, name: &str) -> Result<(), Error> {
    let is_word = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_word {
        Ok(())
    } else {
        Err(format!("{name:?} cannot name {what}; use letters, digits and _").into())
    }
}

fn check_arguments(words: &[String]) -> Result<Vec<(&str, ArgumentType)>, Error> {
    let (pairs, []) = words.as_chunks() else { return Err("write each argument as NAME => TYPE".into()) };
    if pairs.len() > MOST_ARGUMENTS {
        return Err(format!("a probe has at most {MOST_ARGUMENTS} arguments").into());
    }
    let mut arguments = Vec::new();
    for [name, given] in pairs {
        check_name("an argument", name)?;
        let holds = TYPES.iter().find(|(word, _)| word == given);
        let (_, holds) =
            holds.ok_or_else(|| format!("{name} has the type {given:?}; use integer, text or any"))?;
        if arguments.iter().any(|(other, _)| other == name) {
            return Err(format!("two arguments are named {name}").into());
        }
        arguments.push((name.as_str(), *holds));
    }
    Ok(arguments)
}

impl Site {
    /// The words are the provider, the probe, and each argument's name and type. Declaring a probe
    /// again, as each thread may, gives the same one.
    pub fn declare(words: Vec<String>) -> Result<&'static Self, Error> {
        let [provider, name, rest @ ..] = &words[..] else { return Err("a probe needs a name".into()) };
        check_name("a provider", provider)?;
        check_name("a probe", name)?;
        if [PROVIDER, "dtrace", "profile"].contains(&provider.as_str()) {
            return Err(format!("the provider {provider} is tracetap's; choose another name").into());
        }
        let arguments = check_arguments(rest).map_err(|why| format!("{provider}:::{name}: {why}"))?;
        let mut shared = shared();
        let site = match shared.sites.iter().find(|site| site.words[..2] == words[..2]) {
            Some(site) if site.words == words => *site,
            Some(_) => {
                return Err(format!("{provider}:::{name} has been declared with other arguments").into());
            }
            None => {
                let site = Self::make(&words, &arguments);
                shared.sites.push(site);
                site
            }
        };
        drop(shared);
        host::introduce(&[site.family]);
        Ok(site)
    }

    fn make(words: &[String], arguments: &[(&str, ArgumentType)]) -> &'static Self {
        let leak = |(name, holds): &(&str, _)| {
            (&*Box::leak(CString::new(*name).unwrap_or_default().into_boxed_c_str()), *holds)
        };
        let arguments: Vec<_> = arguments.iter().map(leak).collect();
        let shape = Shape::new(words[0].clone().leak(), words[1].clone().leak(), &arguments);
        let flag = &*Box::leak(Box::default());
        let family = Probe::flagged(Place::default(), [(shape.leak(), flag)].into_iter());
        Box::leak(Box::new(Self { flag, family, words: words.into() }))
    }

    /// Perl does not tell 3 from "3" or 3.0, so an integer may come as any of them.
    pub fn argument<'a>(&self, given: &[Sv<'a>], index: usize) -> Value<'a> {
        let value = given.get(index).copied().map_or(Value::NONE, values::lend);
        let whole = |number: f64| (number.abs() < i64::MAX as f64).then_some(number as i64);
        let parse = |text: &str| text.parse().ok().or_else(|| whole(text.parse().ok()?));
        match (self.family[0].shape.arguments.get(index), value.kind()) {
            (Some((_, ArgumentType::Integer)), Kind::Int | Kind::Uint) => value,
            (Some((_, ArgumentType::Integer)), Kind::Float) => value.as_float().and_then(whole).into(),
            (Some((_, ArgumentType::Integer)), _) => {
                let digits = value.as_plain_bytes().filter(|text| text.len() <= 64);
                digits.and_then(|text| parse(str::from_utf8(text).ok()?.trim())).into()
            }
            _ => value,
        }
    }
}
