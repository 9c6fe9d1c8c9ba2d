//! The list of formats.

use clap::ValueEnum;
use std::path::Path;
use tracetap_client::output::say;

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// What the trace holds and lacks, and what was busiest
    #[default]
    Summary,
    /// A line for each event, as print shows it
    Text,
    /// JSON Lines
    Json,
    /// One offline page: a timeline, with the flame graph and top tables
    Html,
    /// The timeline, for Perfetto
    Perfetto,
    /// A flame graph, in SVG
    Flamegraph,
    /// A line for each stack, as flame graph tools read it
    Folded,
    /// For go tool pprof
    Pprof,
    /// For KCachegrind and callgrind_annotate
    Callgrind,
}

/// The endings of file names that stand for a format. The first that fits is taken.
const ENDINGS: &[(&str, Format)] = &[
    (".txt", Format::Text),
    (".json", Format::Json),
    (".jsonl", Format::Json),
    (".html", Format::Html),
    (".pftrace", Format::Perfetto),
    (".perfetto-trace", Format::Perfetto),
    (".perfetto", Format::Perfetto),
    (".svg", Format::Flamegraph),
    (".folded", Format::Folded),
    (".pprof", Format::Pprof),
    (".pb.gz", Format::Pprof),
    (".callgrind", Format::Callgrind),
];

impl Format {
    pub fn of_path(path: &Path) -> Option<Self> {
        let name = path.to_string_lossy().to_lowercase();
        ENDINGS.iter().find(|(ending, _)| name.ends_with(ending)).map(|(_, format)| *format)
    }

    /// Tells the user if a file's extension stands for no format, so that it gets the default one.
    pub fn note_default(path: Option<&Path>, default: &str) {
        if let Some(path) = path.filter(|path| path.extension().is_some() && Self::of_path(path).is_none()) {
            say(format_args!(
                "the extension of {} is no format's, so it gets {default}; --format chooses",
                path.display()
            ));
        }
    }
}
