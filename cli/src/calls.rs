//! `tracetap calls`: prints the calls that match a pattern.

use anyhow::{Result, bail};
use clap::Args;
use std::io;
use std::io::Write;
use std::time::Duration;
use tracetap_client::Progress;
use tracetap_client::Session;
use tracetap_client::Tracer;
use tracetap_client::flags::Limits;
use tracetap_client::flags::Target;
use tracetap_client::flags::Writing;
use tracetap_client::flags::duration;
use tracetap_client::inject::Purpose;
use tracetap_client::json;
use tracetap_client::output::Out;
use tracetap_client::output::say;
use tracetap_client::reach;
use tracetap_client::request;
use tracetap_core::control::Request;
use tracetap_core::model::batch::label;
use tracetap_core::model::options::Settings;
use tracetap_core::results::Output;
use tracetap_pattern::Patterns;
use tracetap_pattern::Showing;
use tracetap_pattern::Watch;
use tracetap_pattern::{Language, compile_named};

const HELP: &str = "\
It stops after 100 events or 15 seconds, unless --max-events or --duration says otherwise.

Examples:
  tracetap calls --node app 'lists:seq/2'
  tracetap calls --node app 'm:f(_, #{id := Id}) when Id > 5 -> return'
  tracetap calls --node app 'MyApp.Repo.get(%MyApp.User{}, _) -> return, stack'
  tracetap calls --node app 'my_server -> count, time'
  tracetap calls --node app 'gen_server:call' --slower-than 50ms
  tracetap calls -p 4242 'shop.Cart.add(_, qty > 5) -> return'
  tracetap calls -p 4242 'Shop::Cart::add -> time'";

#[derive(Args)]
#[command(after_help = HELP)]
pub struct Calls {
    /// MODULE[:FUNCTION[/ARITY | (ARGUMENTS)]] [when GUARD] [-> return, exception, stack, time, count], or the like
    /// in the syntax of Elixir, Python or Perl
    #[arg(value_name = "PATTERN", required = true)]
    patterns: Vec<String>,
    /// Show only the calls that take at least this long, such as 50ms, as each ends
    #[arg(long, value_name = "TIME", value_parser = duration)]
    slower_than: Option<Duration>,
    /// Open this many levels of each term [default: 8]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=64))]
    depth: Option<u64>,
    /// Cut each term at this many bytes [default: 1024]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(8..=32768))]
    width: Option<u64>,
    #[command(flatten)]
    writing: Writing,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    pub target: Target,
}

/// Returns the exit status.
pub fn run(calls: &Calls) -> Result<u8> {
    let patterns = Patterns::parse(&calls.patterns);
    let could_be =
        |language| calls.target.nodes.is_empty() && tracetap_pattern::are_named(&calls.patterns, language);
    if reach::is_erlang(&calls.target) && !could_be(Language::Python) && !could_be(Language::Perl) {
        patterns.as_ref().map_err(Clone::clone)?;
    }
    let names_perl = calls
        .patterns
        .iter()
        .any(|pattern| pattern.split(['(', ' ']).next().is_some_and(|name| name.contains("::")));
    let purpose = Purpose { pipelines: if names_perl { "perl:" } else { "" }.into(), lists: false };
    let options = request::options(&calls.target, &calls.limits)?;
    let is_quiet = Settings::of(&options)?.quiet;
    let mut out = calls.writing.open()?;

    let mut session = Session::start(&Target { purpose, ..calls.target.clone() }, &calls.limits)?;
    let (first, language) = session.first_target()?;
    let showing = Showing { slower_than: calls.slower_than, depth: calls.depth, width: calls.width };
    let mut ask =
        |question: &[&str]| session.ask(first, question).map_err(|error| format!("{error:#}").into());
    let watch = match language.as_str() {
        "erlang" => patterns?.compile(showing, options, &mut ask)?,
        "python" => compile_named(&calls.patterns, Language::Python, showing, options, &mut ask)?,
        "perl" => compile_named(&calls.patterns, Language::Perl, showing, options, &mut ask)?,
        _ => bail!("this needs Erlang, Python or Perl, and the target is {language}"),
    };
    if calls.limits.explain {
        say(format_args!("the tracer is {}", watch.pipeline));
    }
    let request = Request { pipeline: watch.pipeline.clone(), options: watch.options.clone() };
    session.attach(Tracer::all(vec![request], calls.writing.json)?);

    let mut greeting = Some(watch.greeting()).filter(|_| !is_quiet);
    while let Some(progress) = session.next(None)? {
        match progress {
            Progress::Attached { .. } => greeting.take().into_iter().for_each(say),
            Progress::Outputs { outputs, .. } => {
                let names_nodes = session.has_many_targets();
                outputs.iter().try_for_each(|output| calls.show(&watch, output, names_nodes, &mut out))?;
                out.flush()?;
            }
            _ => {}
        }
    }
    let tracer = &mut session.tracers[0];
    calls.show_results(&watch, tracer, &mut out)?;
    tracer.unreported_warnings().iter().for_each(say);
    if !is_quiet {
        say(watch.stop_message(&tracer.results.summary(), ["--max-events", "--duration"]));
    }
    Ok(session.close())
}

impl Calls {
    fn show(&self, watch: &Watch, output: &Output, names_nodes: bool, out: &mut Out) -> io::Result<()> {
        match output {
            Output::Warning(warning) => out.flush().map(|()| say(warning)),
            Output::Event(event) if self.writing.json => json::event(out, 1, event),
            Output::Event(event) if names_nodes => {
                write!(out, "{} {}", label(&event.node, event.pid), watch.lines(event))
            }
            Output::Event(event) => out.write_all(watch.lines(event).as_bytes()),
            _ => out.write_all(output.to_text().as_bytes()),
        }
    }

    fn show_results(&self, watch: &Watch, tracer: &Tracer, out: &mut Out) -> io::Result<()> {
        let rows = tracer.results.rows();
        if self.writing.json {
            rows.iter().try_for_each(|row| json::row(out, 1, row))?;
            json::summary(out, 1, &tracer.results.summary())?;
        } else {
            out.write_all(watch.counts(&rows).as_bytes())?;
        }
        out.flush()
    }
}
