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
use page::Page;
use screen::Screen;
use std::collections::BTreeMap;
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
use tracetap_client::request;
use tracetap_core::Stopped;
use tracetap_core::control::Request;
use tracetap_core::results::Output;
use tracetap_core::results::Spelling;

/// How often the keyboard is looked at.
const GLANCE: Duration = Duration::from_millis(40);
/// The columns, and the lines of each table, where there is no terminal.
const PLAIN_SIZE: (usize, usize) = (110, 15);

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
    Binaries,
}

fn interval(text: &str) -> Result<Duration, String> {
    let time = humantime::parse_duration(text).ok().filter(|time| (1..=3600).contains(&time.as_secs()));
    time.ok_or_else(|| "expected a time from 1s to 1h".into())
}

/// Returns the exit status.
pub fn run(top: &Top) -> Result<u8> {
    let options = request::options(&top.target, &top.limits)?;
    let mut session = Session::start(&top.target, &top.limits)?;
    let (_, language) = session.first_target()?;
    ensure!(
        ["erlang", "python"].contains(&language.as_str()),
        "this needs Erlang or Python, and the target is {language}"
    );
    let is_erlang = language == "erlang";
    ensure!(
        is_erlang || top.sort as u8 <= Column::Gc as u8,
        "Python's threads can be sorted only by cpu or gc"
    );
    let (subjects, pipelines): (Vec<_>, Vec<_>) =
        gauge::pipelines(is_erlang, &top.modules).into_iter().unzip();
    let request = |pipeline| Request { pipeline, options: options.clone() };
    session.attach(Tracer::all(pipelines.into_iter().map(request).collect(), false)?);
    let (targets, gauges, page) = Default::default();
    let mut watch = TopSession { session, is_erlang, subjects, targets, gauges, page, screen: None };
    watch.page.orders[0].column = top.sort as isize;
    watch.run(top.interval)?;
    let TopSession { session, .. } = watch;
    let stopped = session.tracers[0].results.summary().stopped;
    say(format_args!("stopped: {}", stopped.as_ref().map_or("detached", Stopped::name)));
    Ok(session.close())
}

struct TopSession {
    session: Session,
    is_erlang: bool,
    /// What each tracer measures.
    subjects: Vec<&'static str>,
    /// By what the scripts' rows call them.
    targets: BTreeMap<String, usize>,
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
                Progress::Attached { target, attached, tracer } => {
                    self.targets
                        .insert(attached.pid.map_or(attached.node.clone(), |pid| pid.to_string()), target);
                    self.page.node = match self.targets.len() {
                        1 => tracetap_core::model::batch::label(&attached.node, attached.pid),
                        count => format!("{count} {}", if self.is_erlang { "nodes" } else { "processes" }),
                    };
                    self.gauges.extend((tracer == self.gauges.len()).then(Gauge::new));
                    if self.gauges.len() == self.subjects.len() && self.page.totals.is_empty() {
                        self.open()?;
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
                    if matches!(self.page.opened, Some((_, None))) {
                        self.describe_task();
                        self.screen.iter().try_for_each(|screen| screen.draw(&self.page))?;
                    }
                }
            }
        }
        self.report_drops();
        self.close_screen();
        Ok(())
    }

    fn open(&mut self) -> Result<()> {
        self.page.totals = "measuring...".into();
        if io::stdout().is_terminal() {
            self.screen.insert(Screen::open()?).draw(&self.page)?;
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
        self.show_warning(format!("{}: {warning}", self.subjects[tracer]));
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
            // The page marks its own estimates.
            if let Output::Warning(warning) = output
                && !warning.contains("is an estimate")
            {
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

    /// If the target does not answer, there are no rows, and the session says why.
    fn ask(&mut self, target: &str, question: &[&str]) -> Vec<Vec<String>> {
        self.targets
            .get(target)
            .and_then(|target| self.session.ask(*target, question).ok())
            .unwrap_or_default()
    }

    fn describe_task(&mut self) {
        let Some((task, _)) = self.page.opened.take() else { return };
        let rows = self.ask(&task.0, &["task", &task.1]);
        let lines = crate::dump::task::lines(&rows, &self.session.tracers[0].results.spelling);
        self.page.opened = Some((
            task,
            Some(if lines.is_empty() { vec!["  It has ended, or is no one task.".into()] } else { lines }),
        ));
    }

    /// The sums of the targets' memory by kind, and of their run queues.
    fn memory(&mut self) -> String {
        let mut sums = Vec::<(String, f64)>::new();
        for row in self.targets.clone().keys().flat_map(|target| self.ask(target, &["memory"])) {
            let [what, amount] = &row[..] else { continue };
            let place = sums
                .iter()
                .position(|(its, _)| its == what)
                .unwrap_or_else(|| (sums.len(), sums.push((what.clone(), 0.0))).0);
            sums[place].1 += amount.parse().unwrap_or(0.0);
        }
        let fact = |(what, sum): &(String, f64)| match what.as_str() {
            "run_queue" => format!("run queue {sum}"),
            _ => format!("{what} {}", tables::Unit::Bytes.write(Some(*sum))),
        };
        sums.iter().map(fact).collect::<Vec<_>>().join("   ")
    }

    fn update(&mut self) -> Result<()> {
        self.report_drops();
        let tracers = self.subjects.iter().zip(&mut self.gauges).zip(&mut self.session.tracers);
        let rates: BTreeMap<_, _> = tracers
            .filter_map(|((subject, gauge), tracer)| Some((*subject, gauge.read(&mut tracer.results)?)))
            .collect();
        // The tracers' time runs out for one after another.
        let is_due = |tracer: &Tracer| tracer.results.summary().stopped == Some(Stopped::Duration);
        if self.page.is_paused || rates.is_empty() || self.session.tracers.iter().any(is_due) {
            return Ok(());
        }
        let spelling = &Spelling {
            translate: self.session.tracers[0].results.spelling.translate,
            ..Spelling::default()
        };
        let targets: &Vec<_> = &self.targets.keys().cloned().collect();
        let reading = Reading { rates, is_erlang: self.is_erlang, targets, spelling };
        let last = std::mem::take(&mut self.page.tables);
        let examine = |node: &str, pids: Vec<&str>| {
            ["processes", "binaries"].map(|what| self.ask(node, &[&[what], &pids[..]].concat())).concat()
        };
        self.page.tables = match reading.is_erlang {
            true => {
                vec![reading.processes(last.first(), examine), reading.pairs(), reading.tables(last.get(2))]
            }
            false => vec![reading.threads(), reading.hottest(), reading.waiting()],
        };
        self.page.tables.extend(self.subjects.contains(&"functions").then(|| reading.functions()));
        (self.page.totals, self.page.memory) = (reading.totals(), self.memory());
        self.page.largest = self.page.tables[0].largest();
        self.describe_task();
        Ok(match &self.screen {
            Some(screen) => screen.draw(&self.page),
            None => io::stdout().write_all(self.page.text(PLAIN_SIZE.0, PLAIN_SIZE.1).as_bytes()),
        }?)
    }
}
