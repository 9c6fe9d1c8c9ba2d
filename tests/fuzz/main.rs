//! libFuzzer's way to the parser that `PARSER` names.

#![no_main]

#[path = "../../libs/d/tests/fuzzed/exercise.rs"]
mod exercise;
mod parsers;
#[path = "../../libs/d/tests/standalone/mod.rs"]
mod standalone;

use std::sync::LazyLock;

static PARSER: LazyLock<fn(&[u8])> = LazyLock::new(|| match &std::env::var("PARSER").unwrap()[..] {
    "script" => |text| exercise::exercise(&String::from_utf8_lossy(text)),
    name => parsers::ALL.iter().find(|(its, _)| *its == name).expect("no such parser").1,
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| PARSER(input));
