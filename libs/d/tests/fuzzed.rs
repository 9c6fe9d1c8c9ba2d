//! No text makes the language panic: neither those kept in `fuzzed/`, nor any that is cut short.

mod standalone;

#[path = "fuzzed/exercise.rs"]
mod exercise;

#[test]
fn awkward_scripts_and_all_their_beginnings_are_refused_or_run() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fuzzed");
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let scripts: Vec<_> = paths.filter(|path| path.extension().is_some_and(|it| it == "d")).collect();
    assert!(!scripts.is_empty());
    for text in scripts.iter().map(|path| std::fs::read_to_string(path).unwrap()) {
        text.char_indices().for_each(|(at, c)| exercise::exercise(&text[..at + c.len_utf8()]));
    }
}

#[test]
fn the_script_of_extremes_gets_as_far_as_running() {
    let script = tracetap_dlang::Script::of(include_str!("fuzzed/extremes.d")).with_option("defaultargs");
    assert_eq!(script.compile().err().map(|diagnostic| diagnostic.render(&script.sources)), None);
}
