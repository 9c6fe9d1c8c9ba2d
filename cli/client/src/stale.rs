//! Tells of a backend that has not been built since its source was changed.

use crate::output::say;
use std::fs;
use std::path::Path;
use std::path::PathBuf;

pub fn warn(library: &Path) {
    let changed = |path: &Path| path.metadata().and_then(|found| found.modified()).ok();
    let Some(built) = changed(library) else { return };
    if let Some(source) = sources(library).find(|source| changed(source) > Some(built)) {
        say(format_args!("{} is newer than {}; build it again", source.display(), library.display()));
    }
}

/// The C file of its name, and those in the make rule that cargo leaves beside it.
fn sources(library: &Path) -> impl Iterator<Item = PathBuf> {
    let rule = fs::read_to_string(library.with_extension("d")).unwrap_or_default();
    let listed = rule.split_once(": ").and_then(|(_, sources)| shell_words::split(sources).ok());
    listed.into_iter().flatten().map(PathBuf::from).chain([library.with_extension("c")])
}
