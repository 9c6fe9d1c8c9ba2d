//! The command line. Where dtrace has a flag for something, this has the same one.

use crate::{backend, calls, profile, report, roster, scripts, top};
use clap::error::ErrorKind;
use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use std::convert::Infallible;
use std::path::PathBuf;
use std::time::Duration;

const EXAMPLES: &str = "\
Examples:
  tracetap -c 'erlc big.erl' -t 'erlang:lists::function-entry | counter'
  tracetap -c 'erlc big.erl' -t 'erlang:::message-send | sampler every=10 | file path=sends.tap'
  tracetap -c 'erlc big.erl' -n 'erlang:::gc_minor-end { @ = quantize(args.reclaimed); }'
  tracetap --node app@host --duration 10s -t 'erlang:::message-send | counter by=task'
  tracetap report sends.tap";

/// Traces a program on a stock VM, until ^C, a limit, or the program's end.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true, arg_required_else_help = true, disable_help_subcommand = true, after_help = EXAMPLES)]
struct Line {
    #[command(subcommand)]
    other: Option<Command>,
    #[command(flatten)]
    trace: Trace,
}

#[derive(Subcommand)]
pub enum Command {
    #[command(skip)]
    Trace(Box<Trace>),
    /// Print the calls that match a pattern, safely limited
    Calls(Box<calls::Calls>),
    /// Sample stacks
    Profile(Box<profile::Profile>),
    /// Show a live table of what is busiest
    Top(Box<top::Top>),
    /// List the tracers on a running target: owner, age and cost
    Status(roster::Status),
    /// Stop a tracer on a running target, and collect its results
    Stop(roster::Stop),
    /// Make a report from recorded events, or run tracers over them
    Report(Box<report::Report>),
    /// List the ready scripts, which -s runs by name, or print one
    Scripts(scripts::Scripts),
    /// List, make, test and check backends
    #[command(subcommand)]
    Backend(backend::Kit),
}

// What to trace. Every command that traces has these.
#[derive(Args, Clone, Default)]
pub struct Target {
    /// Start this command, traced before its own code runs
    #[arg(short = 'c', value_name = "COMMAND", value_parser = command, help_heading = "Target")]
    pub commands: Vec<Words>,
    /// Attach to a running process; repeatable
    #[arg(short = 'p', value_name = "PID", value_parser = clap::value_parser!(i32).range(1..), help_heading = "Target")]
    pub pids: Vec<i32>,
    /// Attach to a running Erlang node: NAME, NAME@HOST or NAME@HOST:PORT; repeatable
    #[arg(long = "node", value_name = "NAME", help_heading = "Target")]
    pub nodes: Vec<String>,
    /// The nodes' cookie; by default TRACETAP_COOKIE, or else Erlang's cookie file
    #[arg(long, value_name = "COOKIE", allow_hyphen_values = true, help_heading = "Target")]
    pub cookie: Option<String>,
    /// Attach to the nodes' peers too
    #[arg(long, help_heading = "Target")]
    pub cluster: bool,
    #[arg(skip)]
    pub purpose: crate::trace::Purpose,
}

// When to stop, and what to spare. `trace::options` turns them into a tracer's options.
#[derive(Args, Clone, Default)]
pub struct Limits {
    /// Stop after this long, such as 10s or 500ms
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub duration: Option<Duration>,
    /// Stop each tracer when this many events have reached its last backend
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub max_events: Option<u64>,
    /// Stop the costliest tracer when tracing takes this much of any one thread over a second;
    /// 25 when attaching, and off under -c
    #[arg(long, value_name = "PERCENT|off", value_parser = overhead)]
    pub max_overhead: Option<Overhead>,
    /// Trace only these tasks, in each tracer that has no tasks= of its own
    #[arg(long, value_name = "SELECTOR")]
    pub tasks: Option<String>,
    /// Say how each tracer is armed
    #[arg(long)]
    pub explain: bool,
    /// Change a setting, such as aggsize=64m
    #[arg(short = 'x', value_name = "NAME[=VALUE]", value_parser = setting)]
    pub settings: Vec<(String, String)>,
}

#[derive(Clone, Copy)]
pub enum Overhead {
    Off,
    Percent(f64),
}

#[derive(Args, Default)]
pub struct Trace {
    #[command(flatten)]
    pub target: Target,

    #[command(flatten)]
    pub tracers: Tracers,
    /// The D program's macro arguments: $1, $2 and so on
    #[arg(value_name = "ARGUMENT", allow_negative_numbers = true)]
    pub operands: Vec<String>,

    #[command(flatten)]
    pub limits: Limits,
    /// Leave the tracers on a running target for their --duration; tracetap stop collects the results
    #[arg(long, requires = "duration", conflicts_with_all = ["commands", "list"])]
    pub background: bool,
    /// Write results as JSON Lines
    #[arg(long)]
    pub json: bool,
    /// Add the results to this file, in place of standard output
    #[arg(short = 'o', value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// List the probes that match, and do not trace
    #[arg(short = 'l')]
    pub list: bool,
    /// Check the tracers, and do not trace
    #[arg(short = 'e')]
    pub check: bool,
}

// What to run, live or over a recording.
#[derive(Args, Clone, Default)]
pub struct Tracers {
    /// A tracer: 'PROBES | BACKEND key=value ... | BACKEND ...'; repeatable
    #[arg(short = 't', value_name = "PIPELINE", help_heading = "Tracers")]
    pipelines: Vec<String>,
    /// A D program; every -n and -s together form one
    #[arg(short = 'n', value_name = "PROGRAM", help_heading = "Tracers")]
    programs: Vec<String>,
    /// A D program in a file, or a ready script by its name
    #[arg(short = 's', value_name = "SCRIPT", help_heading = "Tracers")]
    scripts: Vec<PathBuf>,
    /// Print only what the tracers print, and warnings
    #[arg(short = 'q')]
    quiet: bool,
    /// Indent a D program's output by the flow of calls
    #[arg(short = 'F')]
    flow: bool,
    /// Allow descriptions that match no probe yet
    #[arg(short = 'Z')]
    zero: bool,

    /// Every -t, -n and -s, in the order given.
    #[arg(skip)]
    pub parts: Vec<Part>,
}

/// A command, split as a shell would.
#[derive(Clone)]
pub struct Words(pub Vec<String>);

#[derive(Clone)]
pub enum Part {
    Pipeline(String),
    Program(String),
    Script(PathBuf),
}

fn command(text: &str) -> Result<Words, String> {
    let words = shell_words::split(text).map_err(|error| error.to_string())?;
    if words.is_empty() { Err("the command is empty".into()) } else { Ok(Words(words)) }
}

pub fn duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).ok().filter(|duration| !duration.is_zero());
    duration.ok_or_else(|| "expected a time above 0 with its unit, such as 10s or 500ms".into())
}

fn overhead(text: &str) -> Result<Overhead, String> {
    match text.strip_suffix('%').unwrap_or(text).parse() {
        Ok(percent) if percent > 0.0 && percent <= 100.0 => Ok(Overhead::Percent(percent)),
        _ if text == "off" => Ok(Overhead::Off),
        _ => Err("expected a percentage above 0 and up to 100, or off".into()),
    }
}

pub fn setting(text: &str) -> Result<(String, String), Infallible> {
    let (name, value) = text.split_once('=').unwrap_or((text, ""));
    Ok((name.into(), value.into()))
}

impl Target {
    /// Whether any of it was running before tracetap came.
    pub fn attaches(&self) -> bool {
        !self.pids.is_empty() || !self.nodes.is_empty()
    }

    pub fn is_none(&self) -> bool {
        self.commands.is_empty() && !self.attaches()
    }
}

impl Trace {
    /// Every -x, and the flags that stand for one.
    pub fn settings(&self) -> Vec<(String, String)> {
        let Tracers { quiet, flow, zero, .. } = self.tracers;
        let flags = [(quiet, "quiet"), (flow, "flowindent"), (zero, "zdefs")];
        let given = flags.into_iter().filter(|(given, _)| *given);
        given.map(|(_, name)| (name.into(), String::new())).chain(self.limits.settings.clone()).collect()
    }

    pub fn has_program(&self) -> bool {
        !self.tracers.programs.is_empty() || !self.tracers.scripts.is_empty()
    }
}

impl Tracers {
    /// A ready script is quiet only for the sake of its layout. Its user still wants to know that it runs.
    pub fn tells_of_progress(&self) -> bool {
        !self.quiet && self.scripts.iter().any(|path| scripts::is_ready(path))
    }

    /// Fills in `parts`.
    fn order(&mut self, matches: &ArgMatches) {
        let places = |name| matches.indices_of(name).into_iter().flatten();
        let mut parts: Vec<_> =
            places("pipelines").zip(self.pipelines.iter().cloned().map(Part::Pipeline)).collect();
        parts.extend(places("programs").zip(self.programs.iter().cloned().map(Part::Program)));
        parts.extend(places("scripts").zip(self.scripts.iter().cloned().map(Part::Script)));
        parts.sort_by_key(|(place, _)| *place);
        self.parts = parts.into_iter().map(|(_, part)| part).collect();
    }
}

/// Exits with status 2 if the line makes no sense.
pub fn parse() -> Command {
    let matches = Line::command().get_matches();
    let Line { other, mut trace } = Line::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    if let Some(mut other) = other {
        if let (Command::Report(report), Some((_, its))) = (&mut other, matches.subcommand()) {
            report.tracers.order(its);
        }
        return other;
    }
    trace.tracers.order(&matches);
    let complaint = match trace.operands.first() {
        Some(operand) if !trace.has_program() => {
            format!("unexpected '{operand}'; quote a command or a pipeline as one word")
        }
        _ if trace.background && !trace.target.attaches() => {
            "--background needs --node NAME or -p PID".into()
        }
        _ if trace.tracers.parts.is_empty() && !trace.list => {
            "give a tracer: -t PIPELINE, -n PROGRAM or -s FILE".into()
        }
        _ => return Command::Trace(Box::new(trace)),
    };
    Line::command().error(ErrorKind::InvalidValue, complaint).exit()
}
