//! Runs the text cases in `cases/`.
//!
//! A case is `=== its name`, a script, and then any of these sections:
//!
//! | Section | Holds |
//! |---|---|
//! | `--- with` | words: an option, `$value` for a macro argument, `targets=N`, `json`, or `loud` for not quiet |
//! | `--- events` | a line each: `[target/]task probe name=value ...`, or `task ends` |
//! | `--- output` | standard output, without an empty last line; a `$` guards the spaces that end a line |
//! | `--- warnings` | standard error |
//! | `--- totals` | those that are not 0 of `status=N errors=N drops=N passed=N` |

mod standalone;

use crate::standalone::{Occurrence, Standalone, Transcript};
use tracetap_abi::Value;
use tracetap_dlang::Script;

fn section(case: &'static str, name: &str) -> &'static str {
    let body = case.split_once(&format!("\n--- {name}\n")).map_or("", |(_, body)| body);
    body.find("\n--- ").map_or(body, |end| &body[..=end])
}

fn value(word: &'static str) -> Value<'static> {
    let number = word.parse::<i64>().map(Value::from).or(word.parse::<u64>().map(Value::from));
    let scalar = number.or(word.parse::<f64>().map(Value::from)).or(word.parse::<bool>().map(Value::from));
    scalar.unwrap_or(if word == "none" {
        Value::NONE
    } else {
        Value::text(word.replace("\\e", "\x1b").replace("\\n", "\n").leak())
    })
}

fn fire(standalone: &mut Standalone, line: &'static str) {
    let words: Vec<_> = line.split_whitespace().collect();
    let (target, task) = words[0].split_once('/').unwrap_or(("0", words[0]));
    let (target, task) = (target.parse().unwrap(), task.parse().unwrap());
    if words[1] == "ends" {
        return standalone.end_task(target, task);
    }
    let mut probe = ["demo", "m", "f", ""];
    probe.iter_mut().rev().zip(words[1].rsplit(':')).for_each(|(field, given)| *field = given);
    let named = |word: &&'static str| word.split_once('=').unwrap_or(("", word));
    let arguments: Vec<_> = words[2..].iter().map(named).map(|(name, word)| (name, value(word))).collect();
    standalone.fire(&Occurrence { target, task, probe, arguments: &arguments });
}

fn run(case: &'static str, code: &str) -> Result<Transcript, String> {
    let (mut script, mut targets, mut json) = (Script::of(code).with_option("quiet"), 1, false);
    (script.process.pid, script.process.node, script.process.execname) =
        (4321, "app@host".into(), "beam".into());
    for word in section(case, "with").split_whitespace() {
        match (word, word.strip_prefix('$'), word.strip_prefix("targets=")) {
            ("loud", ..) => drop(script.options.remove(0)),
            ("json", ..) => json = true,
            (_, Some(argument), _) => script.arguments.push(argument.into()),
            (.., Some(count)) => targets = count.parse().unwrap(),
            _ => script.options.push(word.into()),
        }
    }
    let mut standalone =
        Standalone::start(&script, targets, json).map_err(|error| error.render(&script.sources))?;
    section(case, "events")
        .lines()
        .filter(|line| !line.is_empty())
        .for_each(|line| fire(&mut standalone, line));
    let mut transcript = standalone.finish();
    if transcript.output == "\n" || transcript.output.ends_with("\n\n") {
        transcript.output.pop();
    }
    Ok(transcript)
}

fn sections(transcript: Transcript) -> String {
    let Transcript { output, warnings, status, errors, drops, passed } = transcript;
    let totals =
        [("status", status.unwrap_or(0) as u64), ("errors", errors), ("drops", drops), ("passed", passed)];
    let totals =
        totals.iter().filter(|(_, total)| *total != 0).map(|(name, total)| format!("{name}={total}\n"));
    format!(
        "{}--- warnings\n{warnings}--- totals\n{}",
        output.replace(" \n", " $\n"),
        totals.collect::<String>()
    )
}

/// Each case runs twice: as it is, and as an editor on Windows would save it.
fn check(file: &'static str) {
    let mut failures = String::new();
    for case in file.split("\n=== ").skip(1) {
        let (name, rest) = case.split_once('\n').unwrap();
        let code = rest.split("\n--- ").next().unwrap();
        let totals: String =
            section(case, "totals").split_whitespace().map(|total| format!("{total}\n")).collect();
        let (output, warnings) = (section(case, "output"), section(case, "warnings"));
        let expected = format!("{output}--- warnings\n{warnings}--- totals\n{totals}");
        for code in [code.to_owned(), format!("\u{feff}{}", code.replace('\n', "\r\n"))] {
            let actual = run(case, &code).map_or_else(|refusal| refusal, sections);
            if actual != expected {
                failures += &format!("=== {name}\nexpected:\n{expected}\nactual:\n{actual}\n");
                break;
            }
        }
    }
    assert!(file.contains("\n=== ") && failures.is_empty(), "{failures}");
}

macro_rules! files {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            check(include_str!(concat!("cases/", stringify!($name), ".txt")));
        }
    )*};
}

files!(
    aggregations,
    arguments,
    faults,
    formatting,
    histograms,
    json,
    numbers,
    programs,
    speculation,
    strings,
    targets,
    types,
    variables
);
