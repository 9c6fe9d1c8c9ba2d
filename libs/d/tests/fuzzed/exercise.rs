//! What the fuzzer does with a text.

use crate::standalone::{Occurrence, Standalone};
use tracetap_abi::Value;
use tracetap_dlang::Script;

/// Panics only if the language does.
pub fn exercise(text: &str) {
    let mut script = Script::of(text);
    script.arguments = ["7", "name", "a b"].map(String::from).into();
    script.options = ["argref", "dynvarsize=1k", "nspec=2", "specsize=256"].map(String::from).into();
    let mut standalone = match Standalone::start(&script, 1, text.len().is_multiple_of(4)) {
        Ok(standalone) => standalone,
        Err(diagnostic) => return assert!(diagnostic.render(&script.sources).contains("help: ")),
    };
    let values =
        [0.into(), i64::MIN.into(), "/a/é".into(), Value::NONE, u64::MAX.into(), 2.5.into(), true.into()];
    for first in 0..values.len() {
        let arguments = [("size", values[first]), ("who", values[(first + 2) % values.len()])];
        let event = Occurrence { target: 0, task: 1, probe: ["demo", "m", "f", "go"], arguments: &arguments };
        standalone.fire(&event);
    }
    standalone.end_task(0, 1);
    standalone.finish();
}
