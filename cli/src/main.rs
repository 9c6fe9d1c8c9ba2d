//! The `tracetap` command: starts a target, attaches tracers, shows their results, and reads traces.

mod arguments;
mod backend;
mod calls;
mod doctor;
mod installation;
mod json;
mod output;
mod parts;
mod profile;
mod program;
mod report;
mod roster;
mod scripts;
mod table;
mod top;
mod trace;

use arguments::Command;
use std::io::Write;
use std::process::ExitCode;
use tracetap_core::watch::Watch;

/// Ends without exit handlers, since those would wait for a backend that is stuck.
fn fail(why: impl std::fmt::Display) -> ! {
    output::say(why);
    signal_hook::low_level::exit(1)
}

/// Presenters run on this thread, and so do all backends in a replay. One that gets stuck ends the command.
fn watch_backends() {
    let watch = Watch::default();
    watch.adopt();
    std::thread::spawn(move || {
        if let Err(stuck) = watch.wait(&crossbeam_channel::never::<()>()) {
            fail(stuck);
        }
    });
}

fn main() -> ExitCode {
    watch_backends();
    let outcome = match arguments::parse() {
        Command::Trace(trace) => trace::run(&trace),
        Command::Calls(calls) => calls::run(&calls),
        Command::Profile(profile) => profile::run(&profile),
        Command::Top(top) => top::run(&top),
        Command::Status(status) => roster::status(&status),
        Command::Stop(stop) => roster::stop(&stop),
        Command::Report(report) => report::run(&report),
        Command::Doctor(doctor) => doctor::run(&doctor),
        Command::Scripts(scripts) => scripts::run(&scripts),
        Command::Backend(kit) => backend::run(&kit),
        Command::Installation(question) => installation::run(&question),
    };
    match outcome {
        Ok(status) => status.into(),
        Err(error) if output::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = std::io::stdout().flush();
            fail(format_args!("{error:#}"))
        }
    }
}
