//! Files of format 1, and the JSON that is made of them. `later.tap` was put together from the format's
//! description, with what a later writer may add; the others were recorded.

use crate::frozen;
use serde_json::Value;
use std::fs;
use tracetap_tests::Scratch;

/// Whether it has all that it had. An object may have gained members.
fn has_kept(now: &Value, was: &Value) -> bool {
    match was {
        Value::Object(was) => {
            was.iter().all(|(name, was)| now.get(name).is_some_and(|now| has_kept(now, was)))
        }
        Value::Array(was) => now.as_array().is_some_and(|now| {
            now.len() == was.len() && now.iter().zip(was).all(|(now, was)| has_kept(now, was))
        }),
        _ => now == was,
    }
}

#[test]
fn each_command_gives_the_json_that_it_gave() {
    let (scratch, folder) = (Scratch::default(), frozen("traces"));
    let transcript = fs::read_to_string(folder.join("expected.txt")).unwrap();
    let objects =
        |lines: &str| lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect();
    for case in transcript.strip_prefix("$ ").unwrap().split("\n$ ") {
        let (command, expected) = case.split_once('\n').unwrap();
        let said = scratch.shell(&format!("cd '{}'; {command}", folder.display())).ok().stdout;
        assert!(has_kept(&objects(&said), &objects(expected)), "{command} gave:\n{said}");
    }
}

#[test]
fn a_later_format_is_refused_with_both_named_wherever_it_starts() {
    let (scratch, first) = (Scratch::default(), fs::read(frozen("traces/perl.tap")).unwrap());
    let mut later = first.clone();
    later[10] = 99;
    for bytes in [later.clone(), [first, later].concat()] {
        scratch.write("later.tap", bytes);
        scratch
            .tracetap(&["report", "later.tap"])
            .says(1, "its format is version 99, and this tracetap reads up to");
    }
}
