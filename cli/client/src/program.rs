//! What a command's first word stands for, as the system would run it.

use std::env;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::path::PathBuf;

/// Where a command's program is, as `execvp` would find it.
pub fn locate(program: &Path) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let places: Vec<_> = match program.components().count() {
        1 => env::split_paths(&path).map(|folder| folder.join(program)).collect(),
        _ => vec![program.into()],
    };
    places
        .into_iter()
        .find(|file| file.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0))
}

/// The words after a script's `#!`.
pub fn interpreter_line(program: &Path) -> Option<Vec<String>> {
    let mut start = Vec::new();
    File::open(program).ok()?.take(256).read_to_end(&mut start).ok()?;
    let text = String::from_utf8_lossy(&start);
    let words: Vec<_> =
        text.strip_prefix("#!")?.lines().next()?.split_whitespace().map(String::from).collect();
    (!words.is_empty()).then_some(words)
}
