//! `tracetap doctor`: what can be traced, and what stands in the way.
//!
//! It takes the paths that tracing takes, as far as they change nothing in a target, so its problems are
//! worded as theirs are.

mod command;
mod node;
mod parts;
mod running;
mod vm;

use anyhow::Result;
use clap::Args;
use serde_json::json;
use std::io;
use std::io::Write;
use tracetap_client::flags::Target;
use tracetap_client::json;
use tracetap_client::output;
use tracetap_client::output::Out;
use tracetap_client::output::plain;
use tracetap_core::model::text::printable;

#[derive(Args)]
pub struct Doctor {
    #[command(flatten)]
    target: Target,
    /// Write JSON Lines
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Ok,
    /// Tracing works, within a limit; or it cannot be told whether it does.
    Note,
    Problem,
}

struct Finding {
    /// A word for what was checked, which scripts may rely on.
    check: &'static str,
    verdict: Verdict,
    text: String,
}

impl Finding {
    fn of(check: &'static str, outcome: Result<String>) -> Self {
        match outcome {
            Ok(text) => Self::ok(check, text),
            Err(error) => Self { check, verdict: Verdict::Problem, text: plain(format_args!("{error:#}")) },
        }
    }

    fn ok(check: &'static str, text: impl Into<String>) -> Self {
        Self { check, verdict: Verdict::Ok, text: text.into() }
    }

    fn note(check: &'static str, text: impl Into<String>) -> Self {
        Self { check, verdict: Verdict::Note, text: text.into() }
    }
}

/// Shows findings as they come, since some take seconds.
struct FindingPrinter {
    out: Out,
    json: bool,
    has_problem: bool,
}

impl FindingPrinter {
    fn add(&mut self, subject: &str, findings: Vec<Finding>) -> io::Result<()> {
        if !self.json {
            writeln!(self.out, "{}", printable(subject, &[]))?;
        }
        for Finding { check, verdict, text } in findings {
            self.has_problem |= verdict == Verdict::Problem;
            let verdict = match verdict {
                Verdict::Ok => "ok",
                Verdict::Note => "note",
                Verdict::Problem => "problem",
            };
            if self.json {
                let members = json!({"subject": subject, "check": check, "verdict": verdict, "text": text});
                json::write(&mut self.out, "finding", None, members)?;
            } else {
                let text = printable(&text, &['\n']).replace('\n', &format!("\n{:11}", ""));
                writeln!(self.out, "  {verdict:9}{text}")?;
            }
        }
        self.out.flush()
    }
}

/// The exit status is 1 if there is a problem.
pub fn run(Doctor { target, json }: &Doctor) -> Result<u8> {
    let mut sheet = FindingPrinter { out: output::stdout(), json: *json, has_problem: false };
    sheet.add(concat!("tracetap ", env!("CARGO_PKG_VERSION")), parts::examine())?;
    if target.is_none() {
        vm::examine_path(&mut sheet)?;
        sheet.add("this machine", running::survey(target))?;
    }
    running::examine(target, &mut sheet)?;
    target.commands.iter().try_for_each(|words| command::examine(&words.0, &mut sheet))?;
    Ok(sheet.has_problem.into())
}
