//! One task in full, as a host answers the question `task`.

use tracetap_core::model::text::printable;
use tracetap_core::results::Spelling;

/// Each row is a heading and a text. A heading is written once.
pub fn lines(rows: &[Vec<String>], spelling: &Spelling) -> Vec<String> {
    let line = |(place, row): (usize, &Vec<String>)| {
        let [heading, text] = &row[..] else { return None };
        let text = match heading.as_str() {
            "state" | "note" => text.clone(),
            "name" => spelling.translated_name(text),
            _ => spelling.translated(text),
        };
        let heading = if place > 0 && rows[place - 1].first() == Some(heading) { "" } else { heading };
        Some(printable(&format!("  {:14}{text}", heading.replace('_', " ")), &[]).into())
    };
    rows.iter().enumerate().filter_map(line).collect()
}
