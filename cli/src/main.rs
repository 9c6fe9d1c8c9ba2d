//! The `tracetap` command: starts a target, attaches tracers, shows their results, and reads traces.

mod arguments;
mod calls;
mod doctor;
mod dump;
mod follow;
mod installation;
mod profile;
mod scripts;
mod status;
mod top;
mod trace;

use arguments::Command;
use std::io::Write;
use std::process::ExitCode;
use tracetap_client::output;
use tracetap_core::backend::monitor::CallMonitor;
use tracetap_kit as kit;
use tracetap_report as report;

/// Ends without exit handlers, since those would wait for a backend that is stuck.
fn fail(why: impl std::fmt::Display) -> ! {
    output::say(why);
    signal_hook::low_level::exit(1)
}

/// Presenters run on this thread, and so do all backends in a replay. One that gets stuck ends the command.
fn watch_backends() {
    let watch = CallMonitor::default();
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
        Command::Dump(dump) => dump::run(&dump),
        Command::Follow(follow) => follow::run(&follow),
        Command::Top(top) => top::run(&top),
        Command::Status(status) => status::status(&status),
        Command::Read(read) => status::read(&read),
        Command::Set(set) => status::set(&set),
        Command::Stop(stop) => status::stop(&stop),
        Command::Report(report) => report::run(&report),
        Command::Doctor(doctor) => doctor::run(&doctor),
        Command::Scripts(scripts) => scripts::run(&scripts),
        Command::Backend(command) => kit::run(&command),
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
