//! `tracetap top`: a live table of what is busiest.
//!
//! Each measure has a tracer of its own, so that when one costs too much the others go on.

mod gauge;
mod page;
mod screen;
mod tables;

use anyhow::Result;
use anyhow::ensure;
use clap::Args;
use clap::ValueEnum;
use gauge::Gauge;
use gauge::SUBJECTS;
use page::Page;
use screen::Screen;
use std::io;
use std::io::IsTerminal;
use std::io::Write;
use std::time::Duration;
use std::time::Instant;
use tables::Reading;
use tracetap_client::Progress;
use tracetap_client::Session;
use tracetap_client::Tracer;
use tracetap_client::flags::Limits;
use tracetap_client::flags::Target;
use tracetap_client::output::say;
use tracetap_client::reach;
use tracetap_client::request;
use tracetap_core::Stopped;
use tracetap_core::control::Request;
use tracetap_core::results::Output;

/// How often the keyboard is looked at.
const GLANCE: Duration = Duration::from_millis(40);
/// The columns, and the lines of each table, where there is no terminal.
const PLAIN_SIZE: (usize, usize) = (110, 15);
const IDLE: &str =
    "a process that has been idle since the attach is not listed, however large it or its queue is";
pub const ONE_VM: &str = "top shows one VM; for the sums of several, use -t with counter";

#[derive(Args)]
pub struct Top {
    /// Count the calls of this module's functions too; '*' stands for anything; repeatable
    #[arg(short = 'm', long = "module", value_name = "MODULE")]
    modules: Vec<String>,
    /// Sort the processes by this
    #[arg(long, value_enum, value_name = "COLUMN", default_value = "cpu")]
    sort: Column,
    /// Update this often
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = interval)]
    interval: Duration,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    pub target: Target,
}

/// In the order of the table's numbers.
#[derive(Clone, Copy, ValueEnum)]
enum Column {
    Cpu,
    Gc,
    In,
    Out,
    Queue,
    Memory,
}

fn interval(text: &str) -> Result<Duration, String> {
    let time = humantime::parse_duration(text).ok().filter(|time| (1..=3600).contains(&time.as_secs()));
    time.ok_or_else(|| "expected a time from 1s to 1h".into())
}

/// Returns the exit status.
pub fn run(top: &Top) -> Result<u8> {
    reach::require_erlang(&top.target)?;
    let options = request::options(&top.target, &top.limits)?;
    let request = |pipeline| Request { pipeline, options: options.clone() };
    let tracers = Tracer::all(gauge::pipelines(&top.modules).into_iter().map(request).collect(), false)?;
    let mut session = Session::start(&top.target, &top.limits)?;
    let (target, language) = session.first_target()?;
    anyhow::ensure!(language == "erlang", "this needs an Erlang node, and the target is {language}");
    session.attach(tracers);

    let mut watch = TopSession { target, session, gauges: Vec::new(), page: Page::default(), screen: None };
    watch.page.orders[0].column = top.sort as isize;
    watch.run(top.interval)?;
    let TopSession { session, .. } = watch;
    let stopped = session.tracers[0].results.summary().stopped;
    say(format_args!("stopped: {}", stopped.as_ref().map_or("detached", Stopped::name)));
    Ok(session.close())
}

struct TopSession {
    session: Session,
    target: usize,
    /// One for each tracer that has been attached.
    gauges: Vec<Gauge>,
    page: Page,
    screen: Option<Screen>,
}

impl TopSession {
    fn run(&mut self, interval: Duration) -> Result<()> {
        let (mut update, mut glance) = (None, Instant::now());
        while let Some(progress) =
            self.session.next(if self.screen.is_some() { Some(glance) } else { update })?
        {
            match progress {
                Progress::Attached { target, attached, .. } => {
                    ensure!(target == self.target, ONE_VM);
                    self.gauges.push(Gauge::new());
                    if self.gauges.len() == self.session.tracers.len() {
                        self.open(attached.node)?;
                        update = Some(Instant::now() + interval);
                    }
                }
                Progress::Outputs { tracer, outputs } => self.receive(tracer, outputs),
                _ if update.is_some_and(|update| update <= Instant::now()) => {
                    self.update()?;
                    update = Some(Instant::now() + interval);
                }
                _ => {
                    glance = Instant::now() + GLANCE;
                    if let Some(screen) = &self.screen
                        && !screen.handle_keys(&mut self.page)?
                    {
                        self.close_screen();
                        self.session.stop(Stopped::Interrupted);
                        update = None;
                    }
                }
            }
        }
        self.report_drops();
        self.close_screen();
        Ok(())
    }

    fn open(&mut self, node: String) -> Result<()> {
        (self.page.node, self.page.totals) = (node, "measuring...".into());
        if io::stdout().is_terminal() {
            self.screen.insert(Screen::open()?).draw(&self.page)?;
        }
        if self.page.orders[0].column >= Column::Queue as isize {
            self.show_warning(IDLE.into());
        }
        Ok(())
    }

    fn close_screen(&mut self) {
        if self.screen.take().is_some() {
            self.page.warnings.iter().for_each(say);
        }
    }

    /// A warning replaces an earlier one that differs only in its numbers.
    fn warn(&mut self, tracer: usize, warning: &str) {
        self.show_warning(format!("{}: {warning}", SUBJECTS[tracer]));
    }

    fn show_warning(&mut self, warning: String) {
        let gist = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
        if self.screen.is_none() {
            return say(warning);
        }
        self.page.warnings.retain(|earlier| gist(earlier) != gist(&warning));
        self.page.warnings.push(warning);
    }

    fn receive(&mut self, tracer: usize, outputs: Vec<Output>) {
        self.gauges.get_mut(tracer).into_iter().for_each(Gauge::note_batch);
        for output in outputs {
            if let Output::Warning(warning) = output {
                self.warn(tracer, &warning);
            }
        }
    }

    fn report_drops(&mut self) {
        for tracer in 0..self.session.tracers.len() {
            self.session.tracers[tracer]
                .unreported_warnings()
                .iter()
                .for_each(|warning| self.warn(tracer, warning));
        }
    }

    fn update(&mut self) -> Result<()> {
        self.report_drops();
        let tracers = self.gauges.iter_mut().zip(&mut self.session.tracers);
        let reading = Reading(tracers.map(|(gauge, tracer)| gauge.read(&mut tracer.results)).collect());
        // The tracers' time runs out for one after another.
        let is_due = |tracer: &Tracer| tracer.results.summary().stopped == Some(Stopped::Duration);
        if self.page.is_paused
            || reading.0.iter().all(Option::is_none)
            || self.session.tracers.iter().any(is_due)
        {
            return Ok(());
        }
        // If the node does not answer, queues and memory are unknown, and the session says why.
        let examine_node = |pids: Vec<&str>| {
            self.session.ask(self.target, &[vec!["processes"], pids].concat()).unwrap_or_default()
        };
        let processes = reading.processes(self.page.tables.first(), examine_node);
        self.page.tables = [processes, reading.pairs()].into_iter().chain(reading.functions()).collect();
        self.page.totals = reading.totals();
        Ok(match &self.screen {
            Some(screen) => screen.draw(&self.page),
            None => io::stdout().write_all(self.page.text(PLAIN_SIZE.0, PLAIN_SIZE.1).as_bytes()),
        }?)
    }
}
