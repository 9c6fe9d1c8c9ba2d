//! `tracetap profile`: samples stacks, and writes them folded, as flame graph tools read them.

use crate::arguments::{Limits, Target};
use crate::output::{self, say};
use crate::trace::{self, Progress, Session, Tracer};
use anyhow::{Result, ensure};
use clap::Args;
use std::collections::BTreeMap;
use std::fs::OpenOptions;
use std::io::Write;
use std::path::PathBuf;
use tracetap_core::control::Request;
use tracetap_core::results::Output;
use tracetap_core::text::printable;
use tracetap_core::{Datum, Row};

#[derive(Args)]
pub struct Profile {
    #[command(flatten)]
    target: Target,
    /// How many samples to take each second, on each thread that is busy
    #[arg(long, value_name = "N", default_value_t = 997, value_parser = clap::value_parser!(u32).range(1..=5000))]
    hz: u32,
    /// Write the folded stacks to this file, in place of standard output
    #[arg(short = 'o', value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    limits: Limits,
}

/// Returns the exit status.
pub fn run(Profile { target, hz, output, limits }: &Profile) -> Result<u8> {
    ensure!(!target.is_none(), "there is nothing to profile; give -c COMMAND, -p PID or --node NAME");
    let pipeline = format!("profile-{hz} | counter by=stack");
    let tracers = Tracer::all(vec![Request { pipeline, options: trace::options(target, limits)? }], false)?;
    // A file that cannot be written is found out now, but an earlier profile is kept until there is another.
    let mut out = output::open(output.as_deref(), OpenOptions::new().append(true))?;
    let mut session = Session::start(target, limits)?;
    session.attach(tracers);
    while let Some(progress) = session.next(None)? {
        match progress {
            Progress::Attached { attached, .. } if !session.tracers[0].is_quiet() => {
                say(format!("sampling {} at {hz} Hz", attached.node));
            }
            Progress::Outputs { outputs, .. } => {
                for output in outputs {
                    if let Output::Warning(warning) = output {
                        say(warning);
                    }
                }
            }
            _ => {}
        }
    }
    if output.as_deref().is_some_and(|path| path.is_file()) {
        out = output::open(output.as_deref(), OpenOptions::new().write(true).truncate(true))?;
    }
    for (stack, samples) in fold(&session.tracers[0].results.rows()) {
        writeln!(out, "{stack} {samples}")?;
    }
    out.flush()?;
    session.tracers[0].say_account();
    Ok(session.close())
}

/// The samples of each stack of functions, outermost first. Weighted samples count as what they stand for.
fn fold(rows: &[Row]) -> BTreeMap<String, u64> {
    let mut folded = BTreeMap::new();
    for row in rows {
        let stack = match row.key.first() {
            Some((_, Datum::Text(stack))) if !stack.is_empty() => stack,
            _ => "[no stack]",
        };
        let functions: Vec<_> =
            stack.lines().rev().map(|frame| printable(function(frame), &[]).replace(';', ",")).collect();
        *folded.entry(functions.join(";")).or_default() += row.estimate.unwrap_or(row.count as u64);
    }
    folded
}

/// A frame without its ` (file:line)`, so that a function is one box of a flame graph.
fn function(frame: &str) -> &str {
    let located = || {
        let (place, line) = frame.strip_suffix(')')?.rsplit_once(':')?;
        line.parse::<u32>().ok()?;
        // Both a file's name and a function's may have brackets of their own.
        let mut depth = 0;
        let (open, _) = place.char_indices().rev().find(|(_, character)| {
            depth += i32::from(*character == ')') - i32::from(*character == '(');
            depth < 0
        })?;
        place[..open].strip_suffix(' ')
    };
    located().unwrap_or(frame)
}

#[cfg(test)]
mod tests {
    use super::function;

    #[test]
    fn a_frame_loses_its_place_and_nothing_else() {
        for (frame, expected) in [
            ("lists:seq/2 (lists.erl:243)", "lists:seq/2"),
            ("lists:seq/2", "lists:seq/2"),
            ("m:'test (slow)'/0 (my app (copy)/m.erl:7)", "m:'test (slow)'/0"),
            ("main:__ANON__ ((eval 3):1)", "main:__ANON__"),
            ("[vm]", "[vm]"),
        ] {
            assert_eq!(function(frame), expected);
        }
    }
}
