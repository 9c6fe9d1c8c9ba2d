//! What `calls` and `top` ask of a node, and the relay that carries it. The node may have another release's
//! host, so no question, cell or message here may change.

use crate::frozen;
use std::fs;
use tracetap_core::control::{self, Command, Report};
use tracetap_tests::{Scratch, built};

type Answer = Result<Vec<Vec<String>>, String>;

fn ask<const N: usize>(questions: [&[&str]; N]) -> [Answer; N] {
    let (scratch, mut asked) = (Scratch::default(), Vec::new());
    let commands = questions.map(|words| Command::Ask(words.iter().map(|word| word.to_string()).collect()));
    commands.iter().chain([&Command::Status]).for_each(|command| control::send(&mut asked, command).unwrap());
    scratch.write("asked", asked);
    let (client, lib) = (frozen("control/client.erl"), built("lib"));
    let script = format!(
        "erlc -Werror +debug_info '{}' && ERL_LIBS='{}' erl +sbwt none -noshell -s client main",
        client.display(),
        lib.display()
    );
    scratch.shell(&script).ok();
    let told = fs::read(scratch.path("told")).unwrap();
    let answers = control::messages(&told[..]).filter_map(|report| match report {
        Report::Answer(answer) => Some(answer),
        _ => None,
    });
    answers.collect::<Vec<_>>().try_into().unwrap()
}

#[test]
fn a_node_tells_of_its_code() {
    let [modules, functions, no_functions, records, fields, no_fields] = ask([
        &["modules", ""],
        &["functions", "client"],
        &["functions", "nowhere"],
        &["records", "client"],
        &["struct", "client"],
        &["struct", "lists"],
    ])
    .map(Result::unwrap);
    assert!(modules.concat().contains(&"client".into()));
    assert_eq!(functions[0], ["true"]);
    assert!(functions.iter().any(|row| *row == ["listen", "1"]), "{functions:?}");
    assert_eq!(records, [["order", "item", "count"]]);
    assert_eq!(fields, [["last"]]);
    assert_eq!((no_functions, no_fields), (vec![], vec![]));
}

#[test]
fn a_node_tells_of_its_living_processes() {
    let [none, some] = ask([&["processes"], &["processes", "<0.32000.0>", "<0.0.0>"]]).map(Result::unwrap);
    assert_eq!((none.len(), some.len()), (0, 1));
    let [pid, queue, memory, name] = &some[0][..] else { panic!("{some:?}") };
    assert_eq!([pid, name], ["<0.0.0>", "init"]);
    assert!(queue.parse::<u64>().unwrap() < memory.parse().unwrap());
}

#[test]
fn a_later_question_is_refused_and_the_next_is_answered() {
    let [later, next] = ask([&["later"], &["processes"]]);
    assert!(later.unwrap_err().contains("cannot answer"));
    assert_eq!(next, Ok(vec![]));
}
