//! What is wrong with a command line, in one line that says what to do.

use super::Command;
use super::Line;
use clap::CommandFactory;
use clap::error::ContextKind;
use clap::error::Error;
use std::path::Path;
use tracetap_client::flags::Part;
use tracetap_client::flags::Target;
use tracetap_client::flags::Trace;
use tracetap_client::scripts;
use tracetap_core::model::text::suggestion;

/// Clap's own complaint, worded as the rest are.
pub fn reword(error: &Error) -> String {
    let text = error.to_string();
    let complaint = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
    let kinds = [ContextKind::SuggestedArg, ContextKind::SuggestedSubcommand, ContextKind::SuggestedValue];
    let meant = kinds.into_iter().find_map(|kind| error.get(kind));
    let advice = match error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default() {
        word if word.contains('@') => "; a node goes after --node",
        word if word == "--pid" || word.parse::<u32>().is_ok() => "; a process id goes after -p",
        _ => "",
    };
    let hint = meant.map_or(advice.into(), |meant| format!("; did you mean '{meant}'?"));
    complaint.lines().map(str::trim).collect::<Vec<_>>().join(" ") + &hint
}

/// What clap cannot see.
pub fn find(name: &str, command: &Command) -> Option<String> {
    let (target, must_run) = match command {
        Command::Trace(trace) => return in_trace(trace),
        Command::Dump(dump) => (&dump.target, true),
        Command::Follow(follow) => (&follow.target, false),
        Command::Calls(calls) => (&calls.target, false),
        Command::Profile(profile) => (&profile.target, false),
        Command::Top(top) => (&top.target, false),
        Command::Status(status) => (&status.target, true),
        Command::Read(read) => (&read.target, true),
        Command::Set(set) => (&set.target, true),
        Command::Stop(stop) => (&stop.target, true),
        _ => return None,
    };
    match must_run {
        true => (!target.attaches() || !target.commands.is_empty()).then(|| needs_running(name)),
        false => target.is_none().then(|| format!("{name} needs a target; {}", Target::WAYS)),
    }
}

fn needs_running(what: &str) -> String {
    format!("{what} needs a running target; give --node NAME or -p PID")
}

fn in_trace(trace: &Trace) -> Option<String> {
    let Trace { target, tracers, .. } = trace;
    Some(match trace.operands.first() {
        Some(operand) if !tracers.has_program() => stray(operand, target),
        _ if trace.background && !target.attaches() => needs_running("--background"),
        _ if target.cluster && !target.attaches() => needs_running("--cluster"),
        _ if tracers.parts.is_empty() && !trace.list => {
            "there is no tracer; give -t PIPELINE, -n PROGRAM or -s SCRIPT".into()
        }
        _ if tracers.flow && !tracers.has_program() => "-F needs a D program; give -n or -s".into(),
        _ => return tracers.parts.iter().find_map(misplaced),
    })
}

/// A word that follows no flag.
fn stray(word: &str, target: &Target) -> String {
    let line = Line::command();
    let near = suggestion(word, line.get_subcommands().map(|command| command.get_name()));
    let advice = match word {
        "help" => "; write --help, after any command".into(),
        _ if line.find_subcommand(word).is_some() => format!("; write it first: tracetap {word} ..."),
        _ if scripts::is_ready(word.as_ref()) || word.ends_with(".d") => "; a script goes after -s".into(),
        _ if tracetap_format::is_trace(Path::new(word)) => "; a trace is read by tracetap report".into(),
        _ if !target.commands.is_empty() => "; quote a command or a pipeline as one word".into(),
        _ if !near.is_empty() => near,
        _ => "; a target goes after --node, -p or -c, and a tracer, quoted, after -t, -n or -s".into(),
    };
    format!("unexpected argument '{word}'{advice}")
}

/// A tracer that belongs to another flag.
fn misplaced(part: &Part) -> Option<String> {
    let begins_clause = |text: &str| {
        let mut probes =
            text.split_whitespace().take_while(|word| !word.contains(['|', '=']) || word.starts_with('{'));
        probes.any(|word| word.starts_with('{')) && !text.contains(['"', '\''])
    };
    match part {
        Part::Pipeline(text) | Part::Program(text) if scripts::is_ready(text.as_ref()) => {
            Some(format!("'{text}' is a ready script; give it to -s"))
        }
        Part::Pipeline(text) if begins_clause(text) => {
            Some("-t takes a pipeline; give a D program to -n".into())
        }
        Part::Program(text) if text.contains('@') && !text.contains(['{', ':', ' ']) => {
            Some(format!("-n takes a D program; for a node, write --node {text}"))
        }
        _ => None,
    }
}
