//! What the target says of its code. `tracetap_calls:answer/1` is the other end.

use crate::mistake::{Mistake, Result};
use crate::names;
use crate::tree::Pattern;
use std::collections::BTreeMap;
use tracetap_core::Error;
use tracetap_core::model::text::suggestion;
use tracetap_erlang_notation::{Record, Syntax, is_compiler_made};

/// Puts a question to the target's host.
pub type Ask<'a> = &'a mut dyn FnMut(&[&str]) -> std::result::Result<Vec<Vec<String>>, Error>;
type Answer<T> = std::result::Result<T, String>;

pub struct Code<'a> {
    ask: Ask<'a>,
    /// Whether code that is not there yet is waited for.
    waits: bool,
    answers: BTreeMap<[String; 2], Vec<Vec<String>>>,
}

/// A name and an arity.
pub type Function = (String, usize);

enum Listing {
    Missing,
    /// It is on the code path, in a stripped file.
    Unknown,
    Whole(Vec<Function>),
}

impl<'a> Code<'a> {
    pub fn new(ask: Ask<'a>, waits: bool) -> Self {
        Self { ask, waits, answers: BTreeMap::new() }
    }

    fn rows(&mut self, topic: &str, module: &str) -> Answer<Vec<Vec<String>>> {
        let question = [topic, module].map(String::from);
        if let Some(rows) = self.answers.get(&question) {
            return Ok(rows.clone());
        }
        let rows = (self.ask)(&[topic, module]).map_err(|error| error.to_string())?;
        Ok(self.answers.entry(question).or_insert(rows).clone())
    }

    fn listing(&mut self, module: &str) -> Answer<Listing> {
        let rows = self.rows("functions", module)?;
        let function = |row: &Vec<String>| Some((row.first()?.clone(), row.get(1)?.parse().ok()?));
        Ok(match rows.split_first() {
            None => Listing::Missing,
            Some((is_whole, functions)) if *is_whole == ["true"] => {
                Listing::Whole(functions.iter().filter_map(function).collect())
            }
            Some(_) => Listing::Unknown,
        })
    }

    /// A shell's aliases are not known here, so a module that ends in the name is the likeliest.
    fn missing(&mut self, syntax: Syntax, module: &str) -> Answer<String> {
        let known: Vec<_> =
            self.rows("modules", "")?.concat().iter().map(|its| names::module(syntax, its)).collect();
        let given = names::module(syntax, module);
        let hint = match known.iter().filter(|its| its.ends_with(&format!(".{given}"))).min() {
            Some(full) => format!("; did you mean '{full}'?"),
            None => suggestion(&given, known.iter().map(String::as_str)),
        };
        let hint =
            if hint.is_empty() { "; if it will be loaded later, -Z (zdefs) waits for it" } else { &hint };
        Ok(match syntax {
            Syntax::Erlang => format!("no module '{module}'{hint}"),
            Syntax::Elixir => format!("module {given} is not available{hint}"),
        })
    }

    /// The functions that a pattern names, if they can be known yet.
    pub fn functions(&mut self, pattern: &Pattern) -> Result<Option<Vec<Function>>> {
        let (syntax, module) = (pattern.syntax, &pattern.module);
        let of_module = |why| Mistake::new(module.at, why);
        let all = match self.listing(&module.text).map_err(of_module)? {
            Listing::Missing if !self.waits => {
                return Err(of_module(self.missing(syntax, &module.text).unwrap_or_else(|why| why)));
            }
            Listing::Missing | Listing::Unknown => return Ok(None),
            Listing::Whole(all) => all,
        };
        let is_named =
            |name: &str| pattern.function.as_ref().map_or(!is_compiler_made(name), |its| its.text == name);
        let (chosen, others): (Vec<_>, Vec<_>) = all
            .into_iter()
            .partition(|(name, arity)| is_named(name) && pattern.arity.is_none_or(|wanted| wanted == *arity));
        if !chosen.is_empty() || self.waits {
            return Ok(Some(chosen).filter(|chosen| !chosen.is_empty()));
        }
        let arities: Vec<_> = others
            .iter()
            .filter(|(name, _)| is_named(name))
            .map(|(name, arity)| format!("{name}/{arity}"))
            .collect();
        let (at, name) = pattern.function.as_ref().map_or((module.at, "_"), |name| (name.at, &name.text));
        if others.iter().any(|(its, _)| its.strip_prefix("MACRO-") == Some(name)) {
            let function = names::function(syntax, &module.text, name);
            return Err(Mistake::new(
                at,
                format!(
                    "{function} is a macro, which is expanded as its caller is compiled; trace a function that it calls"
                ),
            ));
        }
        let hint = match arities.len() {
            1..=8 => format!("; there is {}", arities.join(", ")),
            _ => suggestion(
                name,
                others
                    .iter()
                    .map(|(name, _)| name.as_str())
                    .filter(|name| !tracetap_erlang_notation::is_compiler_made(name)),
            ),
        };
        let arity = pattern.arity.map_or(String::new(), |arity| format!("/{arity}"));
        let function = names::function(syntax, &module.text, name);
        Err(Mistake::new(at, format!("function {function}{arity} is undefined{hint}")))
    }

    /// The records that a module's debug information defines.
    pub fn records(&mut self, module: &str) -> Answer<Vec<Record>> {
        let record = |row: &Vec<String>| {
            row.split_first().map(|(name, fields)| Record { name: name.clone(), fields: fields.into() })
        };
        Ok(self.rows("records", module)?.iter().filter_map(record).collect())
    }

    pub fn record(&mut self, module: &str, name: &str) -> Answer<Record> {
        let all = self.records(module)?;
        let hint = match all[..] {
            [] => format!(
                "; it has no records, or no debug_info to name them: write the tuple, or for a native record \
                 #{module}:{name}"
            ),
            _ => suggestion(name, all.iter().map(|record| record.name.as_str())),
        };
        let found = all.into_iter().find(|record| record.name == name);
        found.ok_or_else(|| format!("record {name} undefined in module {module}{hint}"))
    }

    /// The native record that this module knows by a name: the module that defines it, and its fields if
    /// they are known. A host of an earlier release knows of none.
    pub fn native_record(&mut self, module: &str, name: &str) -> Option<(String, Option<Vec<String>>)> {
        let mut rows = (self.ask)(&["native_record", module, name]).ok()?.into_iter();
        Some((rows.next()?.pop()?, rows.next()))
    }

    /// A struct's fields, if its module is loaded.
    pub fn struct_fields(&mut self, module: &str) -> Answer<Option<Vec<String>>> {
        match self.listing(module)? {
            Listing::Missing if !self.waits => Err(self.missing(Syntax::Elixir, module)?),
            Listing::Whole(all) if !all.contains(&("__struct__".into(), 0)) => {
                Err(format!("{} defines no struct", names::module(Syntax::Elixir, module)))
            }
            _ => Ok(self.rows("struct", module)?.pop()),
        }
    }
}
