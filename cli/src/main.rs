//! The `tracetap` command: starts a target, attaches tracers, shows their results, and reads traces.

mod arguments;
mod json;
mod output;
mod report;
mod table;
mod trace;

use arguments::Command;
use std::process::ExitCode;

fn main() -> ExitCode {
    let outcome = match arguments::parse() {
        Command::Trace(trace) => trace::run(&trace),
        Command::Report(report) => report::run(&report).map(|()| 0),
    };
    match outcome {
        Ok(status) => status.into(),
        Err(error) if output::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            output::say(format_args!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}
