//! `tracetap profile`: samples stacks, and writes them in one of the formats of `report`.

use anyhow::Result;
use anyhow::bail;
use anyhow::ensure;
use clap::Args;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use std::collections::BTreeSet;
use std::path::Path;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread;
use std::time::Duration;
use std::time::SystemTime;
use std::time::UNIX_EPOCH;
use tracetap_client::Progress;
use tracetap_client::Session;
use tracetap_client::Tracer;
use tracetap_client::flags::Limits;
use tracetap_client::flags::Target;
use tracetap_client::json;
use tracetap_client::output::say;
use tracetap_client::outside::{self, Stuck};
use tracetap_client::request;
use tracetap_core::Datum;
use tracetap_core::Row;
use tracetap_core::control::Request;
use tracetap_core::results::Output;
use tracetap_report::Destination;
use tracetap_report::Format;
use tracetap_report::profile;
use tracetap_report::profile::Render;
use tracetap_report::profile::Unit;

const FORMATS: &str = "folded, flamegraph, html, pprof, callgrind or summary";

#[derive(Args)]
pub struct Profile {
    #[command(flatten)]
    pub target: Target,
    /// Take this many samples each second, on each thread that is busy [default: 997, or 19 with --wall]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=5000))]
    hz: Option<u32>,
    /// Sample the tasks that wait too
    #[arg(long)]
    wall: bool,
    #[arg(long, value_enum, hide_possible_values = true)]
    #[arg(help = format!("Write this format: {FORMATS} [default: what -o's extension stands for, or folded]"))]
    format: Option<Format>,
    /// Write to this file, in place of standard output
    #[arg(short = 'o', value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    limits: Limits,
}

/// Returns the exit status.
pub fn run(Profile { target, hz, wall, format, output, limits }: &Profile) -> Result<u8> {
    let render = renderer(*format, output.as_deref())?;
    let (probe, hz) = if *wall { ("wall", &hz.unwrap_or(19)) } else { ("profile", &hz.unwrap_or(997)) };
    let pipeline = format!("{probe}-{hz} | counter by=frames");
    let tracers = Tracer::all(vec![Request { pipeline, options: request::options(target, limits)? }], false)?;
    let mut destination = Destination::open(output.as_deref(), [])?;
    let period = 1_000_000_000 / u64::from(*hz);
    let mut profile =
        profile::Profile::new(if *wall { Unit::WallSamples(period) } else { Unit::Samples(period) });
    let (stuck, stop) = (outside::find_stuck(target), Arc::new(AtomicBool::new(false)));
    let others = Target { left_out: stuck.iter().map(Stuck::pid).collect(), ..target.clone() };
    for signal in [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|_| !stuck.is_empty()) {
        signal_hook::flag::register(signal, stop.clone())?;
    }
    let wall = *wall;
    let sample = |stuck: Stuck| {
        say(format_args!(
            "process {} is in one long call to C code, so it is sampled from outside",
            stuck.pid()
        ));
        let (stop, duration) = (stop.clone(), limits.duration);
        thread::spawn(move || stuck.profile(Duration::from_nanos(period), wall, duration, &stop))
    };
    let samplers: Vec<_> = stuck.into_iter().map(sample).collect();
    let session = Session::start(&others, limits)?;
    let status = if session.has_no_target() { 0 } else { from_inside(session, tracers, *hz, &mut profile)? };
    for (stack, nanoseconds) in samplers.into_iter().flat_map(|sampler| sampler.join().unwrap_or_default()) {
        profile.add_stack(&stack, (nanoseconds as f64 / period as f64).round());
    }
    if profile.is_empty() {
        ensure!(
            status != 0,
            "there is no profile, since no sample was taken; for a program that waits, give --wall"
        );
    } else {
        render(&profile, &mut destination.out)?;
        destination.commit()?;
    }
    Ok(status)
}

/// Adds the samples that the targets' hosts take, and returns the exit status.
fn from_inside(
    mut session: Session,
    tracers: Vec<Tracer>,
    hz: u32,
    profile: &mut profile::Profile,
) -> Result<u8> {
    let (mut warnings, mut nodes, began) = (Vec::new(), BTreeSet::new(), SystemTime::now());
    session.attach(tracers);
    while let Some(progress) = session.next(None)? {
        match progress {
            Progress::Attached { attached, .. }
                if nodes.insert(attached.node.clone()) && !session.tracers[0].is_quiet() =>
            {
                say(format!("sampling {} at {hz} Hz", attached.node));
            }
            Progress::Outputs { outputs, .. } => {
                for output in outputs {
                    if let Output::Warning(warning) = output {
                        say(&warning);
                        warnings.push(warning);
                    }
                }
            }
            _ => {}
        }
    }
    profile.translate = session.tracers[0].results.spelling.translate;
    let nodes = nodes.into_iter().collect::<Vec<_>>().join(", ");
    let (began, lasted) =
        (json::time(began.duration_since(UNIX_EPOCH)?.as_nanos() as u64), began.elapsed()?.as_secs_f64());
    profile.about = Some([nodes, format!("{lasted:.1} s from {} UTC", began[..19].replace('T', " "))]);
    for Row { key, count, estimate, .. } in session.tracers[0].results.rows() {
        let stack = if let Some((_, Datum::Text(stack))) = key.first() { stack } else { "" };
        profile.add_stack(stack, estimate.unwrap_or(count as u64) as f64);
    }
    session.tracers[0].say_account();
    profile.notes.iter().for_each(say);
    warnings.into_iter().for_each(|warning| profile.note(warning));
    Ok(session.close())
}

/// `.txt` stands for events in a report, and for folded stacks here.
fn renderer(format: Option<Format>, output: Option<&Path>) -> Result<Render> {
    Format::note_default(output.filter(|_| format.is_none()), "folded stacks");
    let implied = || Format::of_path(output?).filter(|format| *format != Format::Text);
    Ok(match format.or_else(implied).unwrap_or(Format::Folded) {
        Format::Summary => tracetap_report::functions,
        Format::Flamegraph => profile::flamegraph,
        Format::Html => tracetap_report::html::profile_page,
        Format::Folded => profile::folded,
        Format::Pprof => profile::pprof,
        Format::Callgrind => profile::callgrind,
        _ => bail!("that format is of events, and a profile has none; choose a --format of {FORMATS}"),
    })
}
