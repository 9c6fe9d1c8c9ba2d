//! The groups of flags that several commands share.

mod values;

use crate::output;
use crate::output::Out;
use crate::scripts;
use clap::ArgMatches;
use clap::Args;
use std::path::PathBuf;
use std::time::Duration;
use values::command;
use values::overhead;
use values::pid;
pub use values::{Overhead, Words, count, duration, setting};

// What to trace.
#[derive(Args, Clone, Default)]
pub struct Target {
    /// Attach to a running Erlang node: NAME, NAME@HOST or NAME@HOST:PORT; repeatable
    #[arg(long = "node", value_name = "NAME", help_heading = "Target")]
    pub nodes: Vec<String>,
    /// Attach to a running process, and to its children, present and future; repeatable
    #[arg(short = 'p', value_name = "PID", value_parser = pid, help_heading = "Target")]
    pub pids: Vec<i32>,
    /// Leave out the children of -p
    #[arg(long, help_heading = "Target")]
    pub no_children: bool,
    /// Start this command, traced before its own code runs; repeatable
    #[arg(short = 'c', value_name = "COMMAND", value_parser = command, help_heading = "Target")]
    pub commands: Vec<Words>,
    /// Use this cookie [default: TRACETAP_COOKIE, or Erlang's cookie file]
    #[arg(long, value_name = "COOKIE", allow_hyphen_values = true, help_heading = "Target")]
    pub cookie: Option<String>,
    /// For TLS distribution: the authorities to trust
    #[arg(long, value_name = "FILE", help_heading = "Target")]
    pub ca: Option<PathBuf>,
    /// For TLS distribution: the certificate to show
    #[arg(long, value_name = "FILE", requires = "tls_key", help_heading = "Target")]
    pub cert: Option<PathBuf>,
    /// That certificate's private key
    #[arg(long, value_name = "FILE", requires = "cert", help_heading = "Target")]
    pub tls_key: Option<PathBuf>,
    /// Attach to the nodes' peers too
    #[arg(long, help_heading = "Target")]
    pub cluster: bool,
    #[arg(skip)]
    pub purpose: crate::inject::Purpose,
    /// The processes that are dealt with in another way.
    #[arg(skip)]
    pub left_out: Vec<i32>,
}

impl Target {
    /// What to tell a user who has given none.
    pub const WAYS: &str = "give --node NAME, -p PID or -c COMMAND";

    /// Whether any of it was running before tracetap came.
    pub fn attaches(&self) -> bool {
        !self.pids.is_empty() || !self.nodes.is_empty()
    }

    pub fn is_none(&self) -> bool {
        self.commands.is_empty() && !self.attaches()
    }

    /// Whether it may stand for more than one.
    pub fn is_several(&self) -> bool {
        self.cluster || self.commands.len() + self.pids.len() + self.nodes.len() > 1
    }
}

// When to stop, and what to spare. `trace::options` turns them into a tracer's options.
#[derive(Args, Clone, Default)]
pub struct Limits {
    /// Stop after this long, such as 10s or 500ms
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub duration: Option<Duration>,
    /// Stop each tracer when this many events have reached its last backend
    #[arg(long, value_name = "N", value_parser = count)]
    pub max_events: Option<u64>,
    /// Stop the costliest tracer when tracing takes this much of any one thread over a second
    /// [default: 25 when attaching, off under -c]
    #[arg(long, value_name = "PERCENT|off", value_parser = overhead)]
    pub max_overhead: Option<Overhead>,
    /// Trace only these tasks, in each tracer that has no tasks= of its own
    #[arg(long, value_name = "SELECTOR")]
    pub tasks: Option<String>,
    /// Make each call of this function a request, whose id goes with all that it causes
    #[arg(long, value_name = "FUNCTION")]
    pub request: Option<String>,
    /// Wait for modules and tasks that are not there yet
    #[arg(short = 'Z')]
    pub waits: bool,
    /// Say how each tracer is armed
    #[arg(long)]
    pub explain: bool,
    /// Change a setting, such as aggsize=64m; repeatable
    #[arg(short = 'x', value_name = "NAME[=VALUE]", value_parser = setting)]
    pub settings: Vec<(String, String)>,
}

// How and where a tracer's results are written.
#[derive(Args, Default)]
pub struct Writing {
    /// Write JSON Lines
    #[arg(long)]
    pub json: bool,
    /// Add the results to this file, in place of standard output
    #[arg(short = 'o', value_name = "FILE")]
    pub output: Option<PathBuf>,
}

impl Writing {
    pub fn open(&self) -> anyhow::Result<Out> {
        output::open(self.output.as_deref(), std::fs::OpenOptions::new().append(true))
    }
}

// What to run, live or over a recording.
#[derive(Args, Clone, Default)]
pub struct Tracers {
    /// Run a tracer: 'PROBES | BACKEND key=value ... | BACKEND ...'; repeatable
    #[arg(short = 't', value_name = "PIPELINE", help_heading = "Tracers")]
    pipelines: Vec<String>,
    /// Run a D program; every -n and -s together form one
    #[arg(short = 'n', value_name = "PROGRAM", help_heading = "Tracers")]
    programs: Vec<String>,
    /// Run a D program from a file, or a ready script by its name
    #[arg(short = 's', value_name = "SCRIPT", help_heading = "Tracers")]
    scripts: Vec<PathBuf>,
    /// Print only what the tracers print, and warnings
    #[arg(short = 'q', help_heading = "Tracers")]
    pub quiet: bool,
    /// Indent a D program's output by the flow of calls
    #[arg(short = 'F', help_heading = "Tracers")]
    pub flow: bool,

    /// Every -t, -n and -s, in the order given.
    #[arg(skip)]
    pub parts: Vec<Part>,
}

#[derive(Clone)]
pub enum Part {
    Pipeline(String),
    Program(String),
    Script(PathBuf),
}

impl Tracers {
    pub fn has_program(&self) -> bool {
        !self.programs.is_empty() || !self.scripts.is_empty()
    }

    /// A ready script is quiet only for the sake of its layout. Its user still wants to know that it runs.
    pub fn tells_of_progress(&self) -> bool {
        !self.quiet && self.scripts.iter().any(|path| scripts::is_ready(path))
    }

    /// Fills in `parts`.
    pub fn order(&mut self, matches: &ArgMatches) {
        let places = |name| matches.indices_of(name).into_iter().flatten();
        let mut parts: Vec<_> =
            places("pipelines").zip(self.pipelines.iter().cloned().map(Part::Pipeline)).collect();
        parts.extend(places("programs").zip(self.programs.iter().cloned().map(Part::Program)));
        parts.extend(places("scripts").zip(self.scripts.iter().cloned().map(Part::Script)));
        parts.sort_by_key(|(place, _)| *place);
        self.parts = parts.into_iter().map(|(_, part)| part).collect();
    }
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
    #[command(flatten)]
    pub writing: Writing,
    /// List the probes that match, and do not trace
    #[arg(short = 'l')]
    pub list: bool,
    /// Check the tracers, and do not trace
    #[arg(short = 'e')]
    pub check: bool,
}

impl Trace {
    /// Every -x, and the flags that stand for one.
    pub fn settings(&self) -> Vec<(String, String)> {
        let flags = [(self.tracers.quiet, "quiet"), (self.tracers.flow, "flowindent")];
        let given = flags.into_iter().filter(|(given, _)| *given);
        given.map(|(_, name)| (name.into(), String::new())).chain(self.limits.settings.clone()).collect()
    }
}
