//! The command line. Where dtrace has a flag for something, this has the same one.

mod mistakes;

use crate::calls;
use crate::doctor;
use crate::dump;
use crate::follow;
use crate::profile;
use crate::scripts;
use crate::status;
use crate::top;
use clap::ArgAction;
use clap::CommandFactory;
use clap::FromArgMatches;
use clap::Parser;
use clap::Subcommand;
use tracetap_client::flags::Trace;
use tracetap_client::output::say;
use tracetap_kit as kit;
use tracetap_report as report;

const USAGE: &str = "\
tracetap [TARGET]... TRACER... [OPTIONS] [ARGUMENT]...
       tracetap COMMAND ...";

const EXAMPLES: &str = "\
Examples:
  tracetap doctor --node app
  tracetap --node app --duration 10s -s latency 'shop:*'
  tracetap --node app --duration 10s -t 'erlang:::message-send | counter by=task'
  tracetap -c 'python3 app.py' -t 'python:json::function-entry | file path=calls.tap'
  tracetap -c 'erlc big.erl' -n 'erlang:::gc_minor-end { @ = quantize(args.reclaimed); }'
  tracetap report calls.tap";

/// Trace an Erlang, Python or Perl program, until ^C, a limit, or the program's end
#[derive(Parser)]
#[command(version, override_usage = USAGE, after_help = EXAMPLES, max_term_width = 110)]
#[command(args_conflicts_with_subcommands = true, arg_required_else_help = true, disable_help_flag = true)]
#[command(disable_help_subcommand = true)]
pub struct Line {
    #[command(subcommand)]
    other: Option<Command>,
    #[command(flatten)]
    trace: Trace,
    /// Print help
    #[arg(short, long, global = true, action = ArgAction::HelpShort, display_order = 100)]
    help: Option<bool>,
}

#[derive(Subcommand)]
pub enum Command {
    #[command(skip)]
    Trace(Box<Trace>),
    /// Print the calls that match a pattern, safely limited
    #[command(override_usage = "tracetap calls TARGET... [OPTIONS] PATTERN...")]
    Calls(Box<calls::Calls>),
    /// Sample stacks, for a flame graph or another profile
    #[command(override_usage = "tracetap profile TARGET... [OPTIONS]")]
    Profile(Box<profile::Profile>),
    /// Show what every task is doing now, and who waits on whom
    #[command(override_usage = "tracetap dump TARGET... [OPTIONS]", mut_arg("commands", hidden))]
    Dump(Box<dump::Dump>),
    /// Show where each request's time went, through processes and nodes
    #[command(override_usage = "tracetap follow TARGET... [OPTIONS] FUNCTION", mut_arg("request", hidden))]
    Follow(Box<follow::Follow>),
    /// Show a live table of what is busiest and biggest
    #[command(override_usage = "tracetap top TARGET... [OPTIONS]")]
    #[command(mut_arg("max_events", hidden), mut_arg("request", hidden))]
    Top(Box<top::Top>),
    /// List the tracers on a running target: owner, age and cost
    #[command(override_usage = "tracetap status TARGET... [OPTIONS]", mut_arg("commands", hidden))]
    Status(status::Status),
    /// Show a background tracer's results so far, and leave it running
    #[command(override_usage = "tracetap read TARGET... [OPTIONS] ID", mut_arg("commands", hidden))]
    Read(status::Read),
    /// Change a running tracer's options, and keep its results
    #[command(override_usage = "tracetap set TARGET... ID KEY=VALUE...", mut_arg("commands", hidden))]
    Set(status::Set),
    /// Stop a tracer on a running target, and collect its results
    #[command(override_usage = "tracetap stop TARGET... [OPTIONS] ID|--all", mut_arg("commands", hidden))]
    Stop(status::Stop),
    /// Make a report from recorded events, or run tracers over them
    #[command(override_usage = "tracetap report SOURCE... [OPTIONS] [TRACER]...")]
    Report(Box<report::Report>),
    /// Say what can be traced, and what stands in the way; it changes nothing in a target
    #[command(override_usage = "tracetap doctor [TARGET]... [OPTIONS]")]
    #[command(mut_arg("nodes", |flag| flag.help("Check a running Erlang node: NAME, NAME@HOST or NAME@HOST:PORT; repeatable")))]
    #[command(mut_arg("pids", |flag| flag.help("Check a running process; repeatable")))]
    #[command(mut_arg("commands", |flag| flag.help("Check this command's VM, without running the command; repeatable")))]
    #[command(mut_arg("cluster", |flag| flag.help("Check the nodes' peers too")))]
    Doctor(doctor::Doctor),
    /// List the ready scripts, which -s runs by name, or print one
    Scripts(scripts::Scripts),
    /// List, make, test and check backends
    #[command(subcommand)]
    Backend(kit::Kit),
    /// Print where tracetap's parts are, or completions for a shell
    #[command(subcommand, name = "self")]
    Installation(crate::installation::Installation),
}

/// For a flag of a shared group that one command has no use for.
fn hidden(flag: clap::Arg) -> clap::Arg {
    flag.hide(true)
}

/// Exits with status 2 if the line makes no sense.
pub fn parse() -> Command {
    let first = std::env::args_os().nth(1).unwrap_or_default();
    let name = Line::command().find_subcommand(first).map(|command| command.get_name().to_string());
    let complaint = match read() {
        Ok(command) => match mistakes::find(name.as_deref().unwrap_or_default(), &command) {
            Some(complaint) => complaint,
            None => return command,
        },
        Err(error) if error.to_string().starts_with("error: ") => mistakes::reword(&error),
        Err(help) => help.exit(),
    };
    say(complaint);
    say(format_args!("see tracetap {}--help", name.map_or(String::new(), |name| name + " ")));
    std::process::exit(2)
}

fn read() -> Result<Command, clap::Error> {
    let matches = Line::command().try_get_matches()?;
    let Line { other, trace, .. } = Line::from_arg_matches(&matches)?;
    let mut command = other.unwrap_or(Command::Trace(Box::new(trace)));
    match (&mut command, matches.subcommand()) {
        (Command::Trace(trace), _) => trace.tracers.order(&matches),
        (Command::Report(report), Some((_, its))) => report.tracers.order(its),
        _ => {}
    }
    Ok(command)
}
