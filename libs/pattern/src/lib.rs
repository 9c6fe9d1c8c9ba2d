//! The patterns of `tracetap calls`, for the command and for the shells alike.
//!
//! Some [`Patterns`] become one tracer, so that their calls come in order and share one limit. Its
//! `match=` chooses the calls in the VM, and the backend `calls` writes their terms. The [`Watch`] then
//! makes lines of its events. Those are Erlang's and Elixir's; [`compile_named`] does the same for Python and Perl.

mod code;
mod elixir;
mod erlang;
mod lexer;
mod mistake;
mod named;
mod names;
mod parser;
mod spec;
mod terms;
mod tree;
mod watch;

pub use code::Ask;
pub use named::Language;
pub use watch::{Watch, time};

use code::Code;
use std::collections::BTreeSet;
use std::time::Duration;
use tracetap_core::model::description::escape;
use tracetap_core::model::options::Settings;
use tracetap_core::model::pipeline::quote;
use tracetap_core::{Error, Options};
use tracetap_erlang_notation::Syntax;
use tree::Pattern;

const MAX_EVENTS: u64 = 100;
const DURATION: Duration = Duration::from_secs(15);
const MAX_LENGTH: usize = 4096;
const MAX_PATTERNS: usize = 64;

/// Which calls are shown, and how much of each. What is not given has the backend's default.
#[derive(Clone, Copy, Default)]
pub struct Showing {
    pub slower_than: Option<Duration>,
    pub depth: Option<u64>,
    pub width: Option<u64>,
}

pub struct Patterns(Vec<Pattern>);

impl Patterns {
    /// Checks all that can be checked with no target.
    pub fn parse(texts: &[impl AsRef<str>]) -> Result<Self, Error> {
        parse_all(texts, parse).map(Self)
    }

    /// Checks them against the target's code, and makes their tracer. The options gain the default limits.
    pub fn compile(&self, showing: Showing, mut options: Options, ask: Ask) -> Result<Watch, Error> {
        let mut code = Code::new(ask, Settings::of(&options)?.zdefs);
        let (mut functions, mut awaited, mut clauses) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
        for pattern in &self.0 {
            let (module, within) =
                (&pattern.module.text, |mistake: mistake::Mistake| mistake.within(&pattern.text));
            match code.functions(pattern).map_err(within)? {
                Some(found) => functions.extend(found.into_iter().map(|function| (module, function))),
                None => _ = awaited.insert(names::module(pattern.syntax, module)),
            }
            let function = names::atom(pattern.function.as_ref().map_or("_", |name| &name.text));
            let scoped = |clause| format!("{{{{{},{function}}},{clause},[]}}", names::atom(module));
            clauses.extend(spec::clauses(pattern, &mut code).map_err(within)?.into_iter().map(scoped));
        }
        let probes: Vec<_> = self.0.iter().flat_map(|pattern| probes(pattern, showing)).collect();
        let filter = if self.0.iter().any(filters) {
            format!(" match={}", quote(&format!("[{}]", clauses.join(","))))
        } else {
            String::new()
        };
        let pipeline = format!("{}{filter} | calls{}", probes.join(", "), self.settings(showing, &mut code)?);
        limit(&mut options, self.only_count(showing));
        let in_elixir = self.0.iter().filter(|pattern| pattern.syntax == Syntax::Elixir);
        Ok(Watch {
            is_of_slow_calls: showing.slower_than.is_some(),
            pipeline,
            options,
            functions: Some(functions.len() as u64),
            awaited: awaited.into_iter().collect(),
            in_elixir: in_elixir.map(|pattern| pattern.module.text.clone()).collect(),
        })
    }

    fn only_count(&self, showing: Showing) -> bool {
        showing.slower_than.is_none() && self.0.iter().all(|pattern| pattern.actions == ["count"])
    }

    /// The backend's options.
    fn settings(&self, showing: Showing, code: &mut Code) -> Result<String, Error> {
        let mut settings = Vec::new();
        for pattern in &self.0 {
            let module = &pattern.module.text;
            let in_elixir =
                self.0.iter().any(|its| its.module.text == *module && its.syntax == Syntax::Elixir);
            let marks = [
                ("entry", !pattern.does("count")),
                ("elixir", in_elixir),
                ("all", pattern.function.is_none()),
                ("only", self.only_count(showing)),
            ];
            let marks = marks.into_iter().filter_map(|(mark, holds)| holds.then_some(mark));
            let words: Vec<_> = pattern.actions.iter().copied().chain(marks).collect();
            settings.push(("on", format!("{} {}:", words.join(","), place(pattern))));
            for record in if in_elixir { Vec::new() } else { code.records(module)? } {
                let words = [vec![module.clone(), record.name], record.fields].concat();
                let setting = ("record", words.join(" "));
                if !words.concat().contains([' ', '\0']) && !settings.contains(&setting) {
                    settings.push(setting);
                }
            }
        }
        Ok(showing.with(settings))
    }
}

impl Showing {
    /// The backend's options: these and its own.
    fn with(self, mut settings: Vec<(&str, String)>) -> String {
        let nanoseconds = self.slower_than.map(|time| time.as_nanos().try_into().unwrap_or(u64::MAX));
        let numbers = [("slower_than", nanoseconds), ("depth", self.depth), ("width", self.width)];
        settings.extend(numbers.into_iter().filter_map(|(name, number)| Some((name, number?.to_string()))));
        settings.iter().map(|(name, value)| format!(" {name}={}", quote(value))).collect()
    }
}

fn parse_all<T>(
    texts: &[impl AsRef<str>],
    parse: impl Fn(&str) -> mistake::Result<T>,
) -> Result<Vec<T>, Error> {
    if !(1..=MAX_PATTERNS).contains(&texts.len()) {
        return Err(format!("give from 1 to {MAX_PATTERNS} patterns, such as lists:seq/2").into());
    }
    let parse = |text: &str| match text.trim_start_matches('\u{feff}').trim() {
        text if text.len() > MAX_LENGTH => {
            Err(format!("a pattern may be at most {MAX_LENGTH} bytes long").into())
        }
        text => parse(text).map_err(|mistake| mistake.within(text)),
    };
    texts.iter().map(|text| parse(text.as_ref())).collect()
}

fn limit(options: &mut Options, only_counts: bool) {
    options.max_events = (!only_counts).then(|| options.max_events.unwrap_or(MAX_EVENTS));
    options.duration.get_or_insert(DURATION);
}

/// Whether they are patterns of Python's or of Perl's.
pub fn are_named(texts: &[impl AsRef<str>], language: Language) -> bool {
    parse_all(texts, |text| named::parse(text, language)).is_ok()
}

/// Makes the tracer of some patterns of Python's or of Perl's. The options gain the default limits.
pub fn compile_named(
    texts: &[impl AsRef<str>],
    language: Language,
    showing: Showing,
    mut options: Options,
    ask: Ask,
) -> Result<Watch, Error> {
    let patterns = parse_all(texts, |text| named::parse(text, language))?;
    let only_counts =
        showing.slower_than.is_none() && patterns.iter().all(|pattern| pattern.actions == ["count"]);
    let is_plain_count = only_counts && patterns.iter().all(|pattern| pattern.conditions.is_empty());
    let (mut probes, mut settings) = (Vec::new(), Vec::new());
    for named::Pattern { name, conditions, actions } in &patterns {
        let (place, kind) = match language {
            Language::Python => (format!("python:{}", ask(&["place", name])?.concat().join(":")), "function"),
            Language::Perl => {
                let (package, sub) = name.rsplit_once("::").unwrap_or(("main", name));
                (format!("perl:{}:{sub}", package.replace("::", ".")), "sub")
            }
        };
        let sees_end = showing.slower_than.is_some()
            || actions.iter().any(|action| ["return", "exception", "time"].contains(action));
        probes.extend(
            ["entry", "return"]
                .iter()
                .take(1 + usize::from(sees_end))
                .map(|end| format!("{place}:{kind}-{end}")),
        );
        let marks = [(!actions.contains(&"count")).then_some("entry"), is_plain_count.then_some("only")];
        let words: Vec<_> = actions.iter().copied().chain(marks.into_iter().flatten()).collect();
        settings.push(("on", format!("{} {place}:{kind}-*", words.join(","))));
        settings.extend(conditions.iter().map(|condition| ("where", condition.clone())));
    }
    limit(&mut options, only_counts);
    let pipeline = format!("{} | calls{}", probes.join(", "), showing.with(settings));
    Ok(Watch {
        pipeline,
        options,
        functions: None,
        awaited: Vec::new(),
        in_elixir: Vec::new(),
        is_of_slow_calls: showing.slower_than.is_some(),
    })
}

/// Whether some calls of its functions may not match. If none may, the VM is spared the match spec.
fn filters(pattern: &Pattern) -> bool {
    pattern.arguments.iter().any(|node| !matches!(node.kind, tree::Kind::Anything))
        || pattern.guards.iter().any(|guard| !guard.is_empty())
}

/// The first three fields of its probes.
fn place(pattern: &Pattern) -> String {
    let name = pattern.function.as_ref().map_or("*".into(), |name| escape(&name.text));
    let arity = pattern.arity.map_or(String::new(), |arity| format!("/{arity}"));
    format!("erlang:{}:{name}{arity}", escape(&pattern.module.text))
}

fn probes(pattern: &Pattern, showing: Showing) -> impl Iterator<Item = String> {
    let sees_end = ["return", "exception", "time"].into_iter().any(|action| pattern.does(action))
        || showing.slower_than.is_some();
    let names = ["entry", "return", "exception"].into_iter().take(if sees_end { 3 } else { 1 });
    names.map(|name| format!("{}:function-{name}", place(pattern)))
}

/// An Elixir pattern starts with an alias, an atom or a capture, which no Erlang one does.
fn parse(text: &str) -> mistake::Result<Pattern> {
    match text.starts_with(|c: char| c.is_uppercase() || c == ':' || c == '&') {
        true => parser::parse(text, Syntax::Elixir, &elixir::GRAMMAR),
        false => parser::parse(text, Syntax::Erlang, &erlang::GRAMMAR),
    }
}
