//! Reads the map of options that `tracetap:attach/2` and `tracetap:calls/2` take.

use crate::enif::{Term, Type};
use std::time::Duration;
use tracetap_host::{Error, Options};
use tracetap_pattern::Showing;

#[derive(Default)]
pub struct OptionTerms<'e> {
    pub options: Options,
    pub owner: Option<Term<'e>>,
    pub explains: bool,
    pub showing: Showing,
}

impl<'e> OptionTerms<'e> {
    pub fn read(map: Term<'e>, is_for_calls: bool) -> Result<Self, Error> {
        let mut given = Self::default();
        for [key, value] in map.pairs() {
            let (name, text) = (key.to_text().unwrap_or_default(), value.to_text());
            let must_be = |what: &str| Error::from(format!("{name} must be {what}"));
            let whole =
                || value.as_u64().filter(|number| *number > 0).ok_or(must_be("a whole number above 0"));
            let number = value.as_f64().or(value.as_u64().map(|number| number as f64));
            match (name.as_str(), text.as_deref()) {
                ("duration", _) => given.options.duration = Some(Duration::from_millis(whole()?)),
                ("max_events", _) => given.options.max_events = Some(whole()?),
                ("max_overhead", Some("off")) => given.options.max_overhead = None,
                ("max_overhead", _) => {
                    let percent = number.filter(|percent| *percent > 0.0 && *percent <= 100.0);
                    given.options.max_overhead =
                        Some(percent.ok_or(must_be("a percentage above 0, or off"))?);
                }
                ("tasks", _) => given.options.tasks = Some(selector(value)?),
                ("owner", _) if value.type_of() == Type::Pid => given.owner = Some(value),
                ("owner", _) => return Err(must_be("a pid")),
                ("explain", Some(truth @ ("true" | "false"))) => given.explains = truth == "true",
                ("explain", _) => return Err(must_be("true or false")),
                ("slower_than", _) if is_for_calls => {
                    let time = number.and_then(|number| Duration::try_from_secs_f64(number / 1000.0).ok());
                    given.showing.slower_than = Some(time.ok_or(must_be("a number of milliseconds"))?);
                }
                ("depth", _) if is_for_calls => given.showing.depth = Some(whole()?),
                ("width", _) if is_for_calls => given.showing.width = Some(whole()?),
                (_, Some("false")) => {}
                (_, Some("true")) => given.options.settings.push((name, String::new())),
                (_, text) => given.options.settings.push((name, text.unwrap_or_default().into())),
            }
        }
        Ok(given)
    }
}

/// The elements of a list that is no string, or else the one term.
pub fn several(term: Term) -> Vec<Term> {
    let is_list = term.list_length().is_some() && term.list().all(|element| element.as_i64().is_none());
    if is_list { term.list().collect() } else { vec![term] }
}

/// The text of `tasks=`.
fn selector(tasks: Term) -> Result<String, Error> {
    let part = |task: Term| match (task.type_of(), task.as_tuple()) {
        (Type::Pid, _) => task.as_local_task().map(|_| task.written(&mut [0; 1024]).into()),
        (Type::Integer, _) => None,
        (_, Some([kind, name])) => match kind.to_text()?.as_str() {
            "application" => Some(format!("app:{}", name.to_text()?)),
            "supervisor" if name.as_local_task().is_some() => {
                Some(format!("sup:{}", name.written(&mut [0; 1024])))
            }
            "supervisor" => Some(format!("sup:{}", name.to_text()?)),
            _ => None,
        },
        _ => task.to_text(),
    };
    let parts: Option<Vec<String>> = several(tasks).into_iter().map(part).collect();
    parts.filter(|parts| !parts.is_empty()).map(|parts| parts.join(",")).ok_or_else(|| {
        "tasks must be a pid of this node, a registered name, {application, Name}, {supervisor, Name}, new, \
         existing, a selector's text, or a list of some of these"
            .into()
    })
}
