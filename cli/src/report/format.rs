//! The list of formats.

use super::{Report, Writer, lines};
use clap::ValueEnum;
use std::path::Path;

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// A line for each event, as print shows it
    #[default]
    Text,
    /// JSON Lines
    Json,
}

/// The endings of file names that stand for a format. The first that fits is taken.
const ENDINGS: &[(&str, Format)] =
    &[(".txt", Format::Text), (".json", Format::Json), (".jsonl", Format::Json)];

impl Format {
    pub fn of_path(path: &Path) -> Option<Self> {
        let name = path.to_string_lossy().to_lowercase();
        ENDINGS.iter().find(|(ending, _)| name.ends_with(ending)).map(|(_, format)| *format)
    }

    pub fn writer(self, report: &Report) -> Box<dyn Writer> {
        match self {
            Self::Text => Box::new(lines::Text::new(report)),
            Self::Json => Box::new(lines::Json::new(report)),
        }
    }
}
