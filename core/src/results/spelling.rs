//! How the texts of tasks, functions and values are shown to a person.

use std::collections::HashMap;

/// Writes one line in the user's language, if the target has not.
pub type Translate = fn(&str) -> Option<String>;

#[derive(Default)]
pub struct Spelling {
    /// For each target, its tasks' names by their texts.
    pub names: Vec<HashMap<String, String>>,
    pub translate: Option<Translate>,
}

impl Spelling {
    /// A task whose text has different names in different targets has none.
    pub fn name(&self, task: &str) -> Option<String> {
        let mut names = self.names.iter().filter_map(|names| names.get(task));
        names.next().filter(|first| names.all(|other| other == *first)).cloned()
    }

    pub fn translated(&self, text: &str) -> String {
        let line =
            |line: &str| self.translate.and_then(|translate| translate(line)).unwrap_or_else(|| line.into());
        text.split('\n').map(line).collect::<Vec<_>>().join("\n")
    }

    /// A task has its name after it.
    pub fn spell(&self, text: &str) -> String {
        let name = self.name(text).map(|name| format!(" ({})", self.translated_name(&name)));
        self.translated(text) + &name.unwrap_or_default()
    }

    /// A name that is one word is left as it is.
    pub fn translated_name(&self, name: &str) -> String {
        if name.chars().all(|c| c.is_alphanumeric() || "_@".contains(c)) {
            name.into()
        } else {
            self.translated(name)
        }
    }
}
