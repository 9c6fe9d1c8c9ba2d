//! Any text is refused with a diagnostic, or runs to its end.

#![no_main]

#[path = "../../lang/tests/fuzzed/exercise.rs"]
mod exercise;

libfuzzer_sys::fuzz_target!(|text: &str| exercise::exercise(text));
