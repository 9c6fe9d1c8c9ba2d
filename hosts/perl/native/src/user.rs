//! The probes that a program declares for itself.

use crate::probes::PROVIDER;
use crate::shim::Sv;
use crate::values;
use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, MutexGuard};
use tracetap_abi::{ArgumentType, Kind, Value};
use tracetap_host::declared::{Declaration, argument_type};
use tracetap_host::{self as host, Error, Family, Location, Probe, Shape};

/// A declared probe. The shim reads the flag.
#[repr(C)]
pub struct Site {
    flag: &'static AtomicBool,
    pub family: Family,
}

pub fn sites() -> MutexGuard<'static, Vec<&'static Site>> {
    static SITES: Mutex<Vec<&Site>> = Mutex::new(Vec::new());
    host::lock(&SITES)
}

impl Site {
    /// The words are the provider, the probe, and each argument's name and type. Declaring a probe
    /// again, as each thread may, gives the same one.
    pub fn declare(words: Vec<String>) -> Result<&'static Self, Error> {
        let [provider, name, rest @ ..] = &words[..] else { return Err("a probe needs a name".into()) };
        let (pairs, []) = rest.as_chunks() else { return Err("write each argument as NAME => TYPE".into()) };
        let argument = |[name, given]: &[String; 2]| {
            let holds = argument_type(given)
                .ok_or_else(|| format!("{name} has the type {given:?}; use integer, text or any"));
            holds.map(|holds| (name.clone(), holds))
        };
        let about = |why: Error| format!("{provider}:::{name}: {why}");
        let arguments =
            pairs.iter().map(argument).collect::<Result<_, _>>().map_err(|why| about(why.into()))?;
        let declaration = Declaration { provider: provider.clone(), name: name.clone(), arguments };
        declaration.check(&[PROVIDER], "_").map_err(about)?;
        let mut sites = sites();
        let has_its_name = |shape: &Shape| shape.provider == provider && shape.name == name;
        let site = match sites.iter().find(|site| has_its_name(site.family[0].shape)) {
            Some(site) if declaration.is(site.family[0].shape) => *site,
            Some(_) => {
                return Err(format!("{provider}:::{name} has been declared with other arguments").into());
            }
            None => {
                let flag = &*Box::leak(Box::default());
                let family = Probe::flagged(
                    Location::default(),
                    [(declaration.into_shape().leak(), flag)].into_iter(),
                );
                sites.push(Box::leak(Box::new(Self { flag, family })));
                sites[sites.len() - 1]
            }
        };
        drop(sites);
        host::introduce(&[site.family]);
        Ok(site)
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
