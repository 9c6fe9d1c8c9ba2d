//! `backend check`: puts a backend through trials, each in a process of its own, which this one watches.
//!
//! A trial says what it is about to do, so a crash or a silence can be laid at that door.

mod allocation;
mod borrowing;
mod cost;
mod depth;
mod leaks;
mod locks;
mod odd;
mod trials;

use crate::made_up::events;
use anyhow::Context;
use anyhow::Result;
use clap::Args;
use crossbeam_channel::RecvTimeoutError;
use crossbeam_channel::unbounded;
use std::env;
use std::fmt::Display;
use std::fs::File;
use std::io;
use std::io::BufRead;
use std::io::BufReader;
use std::io::Seek;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Command;
use std::process::Stdio;
use std::thread;
use std::time::Duration;
use tracetap_client::flags::duration;
use tracetap_client::output;
use tracetap_client::output::say;
use tracetap_core::model::text::printable;
use trials::TRIALS;
use trials::Trial;

const ORDINARY_EVENTS: &str = include_str!("ordinary.events");
/// What begins each line of a trial's, so that it is told from what the backend prints.
const MARK: char = '\u{1e}';

#[derive(Args)]
pub struct Check {
    /// The backend's file, or its name
    #[arg(value_name = "FILE.so")]
    backend: String,
    /// The options to create it with
    #[arg(value_name = "KEY=VALUE", value_parser = option)]
    options: Vec<(String, String)>,
    /// Give it these events, written as for feed, in place of a sample of each language's
    #[arg(long, value_name = "FILE")]
    events: Option<PathBuf>,
    /// Take it to have hung after this long with no progress
    #[arg(long, value_name = "TIME", value_parser = duration, default_value = "10s")]
    timeout: Duration,
    /// Be the process of this trial.
    #[arg(long, hide = true)]
    trial: Option<String>,
}

fn option(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("expected key=value")
}

/// A trial's word to the process that watches it: `doing`, and at last `ok` or `failed`.
fn report(kind: &str, text: impl Display) {
    let _ = writeln!(io::stdout(), "\n{MARK}{kind} {}", text.to_string().replace('\n', &MARK.to_string()));
}

fn doing(what: impl Display) {
    report("doing", what);
}

pub fn run(check: &Check) -> Result<u8> {
    if let Some(trial) = TRIALS.iter().find(|trial| Some(trial.name) == check.trial.as_deref()) {
        rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
        match trials::Subject::load(check).and_then(|subject| (trial.run)(&subject)) {
            Ok(finding) => report("ok", finding),
            Err(error) => report("failed", format_args!("{error:#}")),
        }
        return Ok(0);
    }
    tracetap_client::stale::warn(check.backend.as_ref());
    let lines = check.events.as_deref().map_or_else(|| events::parse(ORDINARY_EVENTS), events::read)?;
    let mut input = tempfile::tempfile().context("cannot make a temporary file")?;
    lines.iter().try_for_each(|line| writeln!(input, "{}", line.text))?;
    let mut out = output::stdout();
    for (done, trial) in (1..).zip(TRIALS) {
        input.rewind()?;
        let outcome = watch(check, trial, input.try_clone()?)?;
        let (word, text) = outcome.as_ref().map_or_else(|why| ("FAILED", why), |finding| ("ok", finding));
        writeln!(out, "{word:6}  {:17}  {}", trial.name, printable(text, &['\n']))?;
        out.flush()?;
        if outcome.is_err() {
            if done < TRIALS.len() {
                say("the later trials were not run");
            }
            return Ok(1);
        }
    }
    Ok(0)
}

/// Runs a trial, and returns its finding or why it failed.
fn watch(check: &Check, trial: &Trial, events: File) -> Result<Result<String, String>> {
    let mut command = Command::new(env::current_exe()?);
    command.args(["backend", "check", "--trial", trial.name, "--", &check.backend]);
    command.args(check.options.iter().map(|(name, value)| format!("{name}={value}")));
    if trial.spoils_memory {
        // With no cache of freed blocks, each is spoilt at once, and none counts as being in use.
        command.env("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0:glibc.malloc.perturb=165");
    }
    let mut child = command.stdin(events).stdout(Stdio::piped()).spawn().context("cannot start a trial")?;
    let (stdout, (sender, words)) = (child.stdout.take().context("a trial has no output")?, unbounded());
    thread::spawn(move || {
        let lines = BufReader::new(stdout).split(b'\n').map_while(Result::ok);
        let mut told =
            lines.filter_map(|line| Some(str::from_utf8(&line).ok()?.strip_prefix(MARK)?.to_owned()));
        told.try_for_each(|word| sender.send(word.replace(MARK, "\n")))
    });

    let (mut activity, mut outcome) = (String::from("starting"), None);
    loop {
        match words.recv_timeout(check.timeout).as_ref().map(|word| word.split_once(' ')) {
            Ok(Some(("doing", what))) => activity = what.into(),
            Ok(Some((kind, text))) => {
                activity = "the program was ending".into();
                outcome = Some(if kind == "ok" { Ok(text.into()) } else { Err(text.into()) });
            }
            Ok(None) => {}
            Err(RecvTimeoutError::Disconnected) => break,
            Err(RecvTimeoutError::Timeout) => {
                child.kill().and_then(|()| child.wait())?;
                let timeout = humantime::format_duration(check.timeout);
                return Ok(Err(format!("it hung for {timeout} while {activity}")));
            }
        }
    }
    let status = child.wait()?;
    Ok(match (status.signal(), outcome) {
        (_, Some(Err(why))) => Err(why),
        (Some(signal), _) => {
            let name = signal_hook::low_level::signal_name(signal).unwrap_or("a signal");
            Err(format!("{}it crashed with {name} while {activity}", trial.crash_means))
        }
        (None, Some(finding)) if status.success() => finding,
        _ => Err(format!("it ended the program ({status}) while {activity}")),
    })
}
