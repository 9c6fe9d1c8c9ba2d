//! Results as a person reads them: on a node that runs Elixir, in Elixir.

use tracetap_core::model::record::ShownEvent;
use tracetap_core::results::Spelling;
use tracetap_core::{Datum, Row};

/// For a target's dialect.
pub fn translation(dialect: &str) -> Option<fn(&str) -> Option<String>> {
    (dialect == "elixir").then_some(tracetap_erlang_notation::to_elixir)
}

fn members(spelling: &Spelling, members: &mut [(String, Datum)], names: &mut [(String, String)]) {
    for (key, value) in members {
        match (key.trim_start_matches("args."), value) {
            ("node" | "way" | "state" | "operation" | "path", _) => {}
            ("name" | "kind", Datum::Text(text)) => *text = spelling.translated_name(text),
            (_, Datum::Text(text)) => *text = spelling.translated(text),
            _ => {}
        }
    }
    names.iter_mut().for_each(|(_, name)| *name = spelling.translated_name(name));
}

pub fn event<'e>(spelling: &Spelling, event: &'e ShownEvent) -> std::borrow::Cow<'e, ShownEvent> {
    let mut event = std::borrow::Cow::Borrowed(event);
    if spelling.translate.is_some() {
        let ShownEvent { task, task_name, probe, args, names, .. } = event.to_mut();
        [task, probe].into_iter().for_each(|text| *text = spelling.translated(text));
        task_name.iter_mut().for_each(|name| *name = spelling.translated_name(name));
        members(spelling, args, names);
    }
    event
}

pub fn rows(spelling: &Spelling, mut rows: Vec<Row>) -> Vec<Row> {
    rows.iter_mut().for_each(|row| members(spelling, &mut row.key, &mut row.names));
    rows
}
