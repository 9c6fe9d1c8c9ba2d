//! The trials, and the backend as each has it in its own process.
//!
//! | Trial | The backend is | It fails on |
//! |---|---|---|
//! | Every one | | A crash, a panic, a failure, or `--timeout` (10s) with no progress |
//! | version | Loaded | Another ABI version, or a table that lacks something |
//! | life cycle | Attached with events and with none, offered probes late, destroyed unstarted, and attached twice at once | Wanting none of the events |
//! | borrowed values | Made to give back each event, value, text and option as its callback returns | Any later use of one |
//! | stack | Given each event on a painted stack | Taking more than it has asked for |
//! | options | Created with each option empty, huge, negative, odd and missing, in a temporary folder | An option with no description, or a refusal with no reason |
//! | odd values | Given 35 odd values in each argument of each probe and within each, and calls that nest deeply or end unseen | |
//! | many threads, detach under load | Called by eight threads at once, and detached meanwhile | |
//! | leaks | Attached again and again | Growth in memory from `malloc`, open files or threads |
//! | allocation | Given the same events again and again | Allocating for most of them |
//! | locks | Frozen at random points on one thread, while another fires | Holding the other up |
//! | cost | Timed over the events that it takes, beside a backend that does nothing | |

use super::Check;
use super::borrowing;
use super::cost;
use super::doing;
use super::leaks;
use super::odd;
use super::{allocation, depth, locks};
use crate::made_up;
use crate::made_up::Attachment;
use crate::made_up::Pass;
use crate::made_up::THREADS;
use crate::made_up::events;
use crate::made_up::events::Event;
use crate::made_up::events::Line;
use anyhow::Result;
use anyhow::anyhow;
use anyhow::bail;
use anyhow::ensure;
use std::path;
use std::path::Path;
use std::sync::Barrier;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;
use tracetap_abi::raw::TT_ABI_VERSION;
use tracetap_core::Options;
use tracetap_core::Stopped;
use tracetap_core::Summary;
use tracetap_core::backend::loader::Backend;
use tracetap_core::model::pipeline::quote;
use tracetap_core::model::text::counted;
use tracetap_core::tracer;

/// How long one run of the load lasts.
const LOAD_TIME: Duration = Duration::from_millis(40);
const IDLE: Duration = Duration::from_millis(1);
const DETACHES: usize = 8;

pub struct Trial {
    pub name: &'static str,
    /// Returns what it has found.
    pub run: fn(&Subject) -> Result<String>,
    /// Whether `malloc` is to overwrite what is new and what is freed.
    pub spoils_memory: bool,
    /// What a crash here shows, the trials before it having passed.
    pub crash_means: &'static str,
}

const fn trial(name: &'static str, run: fn(&Subject) -> Result<String>) -> Trial {
    Trial { name, run, spoils_memory: true, crash_means: "" }
}

pub const TRIALS: &[Trial] = &[
    trial("version", version),
    trial("life cycle", life_cycle),
    Trial { crash_means: borrowing::KEPT, ..trial("borrowed values", borrowing::run) },
    trial("stack", depth::run),
    trial("options", odd::options),
    trial("odd values", odd::values),
    trial("many threads", many_threads),
    trial("detach under load", detach_under_load),
    trial("leaks", leaks::run),
    trial("allocation", allocation::run),
    trial("locks", locks::run),
    Trial { spoils_memory: false, ..trial("cost", cost::run) },
];

pub struct Subject<'a> {
    pub backend: &'static Backend,
    /// What a pipeline calls it.
    pub word: String,
    pub given: &'a [(String, String)],
    pub options: Options,
    pub lines: Vec<Line>,
}

impl<'a> Subject<'a> {
    pub fn load(check: &'a Check) -> Result<Self> {
        let lines = events::read(Path::new("-"))?;
        let options = made_up::install(&lines)?;
        let is_file = check.backend.contains('/') || check.backend.ends_with(".so");
        let word = if is_file {
            path::absolute(&check.backend)?.display().to_string()
        } else {
            check.backend.clone()
        };
        doing("it was being loaded");
        let backend = Backend::find(&word, Path::new("."), &options.backend_path)?;
        backend.check_options(&check.options).map_err(|why| anyhow!("the options are mistyped: {why}"))?;
        Ok(Self { backend, word, given: &check.options, options, lines })
    }

    /// Its part of a pipeline, with the options that the user gave.
    pub fn stage(&self) -> String {
        stage(&self.word, self.given)
    }

    pub fn attach(&self) -> Result<Attachment> {
        attach(&self.stage(), &self.options)
    }
}

pub fn stage(word: &str, options: &[(String, String)]) -> String {
    options
        .iter()
        .fold(quote(word), |stage, (name, value)| format!("{stage} {}", quote(&format!("{name}={value}"))))
}

pub fn attach(backends: &str, options: &Options) -> Result<Attachment> {
    doing("it was being attached");
    Attachment::new(backends, options)
}

pub fn detach(attachment: &mut Attachment) -> Result<Summary> {
    doing("it was being detached");
    let summary = attachment.tracer.detach();
    if let Some(Stopped::Failed(why)) = &summary.stopped {
        bail!("{why}");
    }
    Ok(summary)
}

/// Those of the events that an attached tracer wants, if only to pair calls.
pub fn wanted(events: &[Event]) -> impl Iterator<Item = &Event> {
    events.iter().filter(|event| event.probe.is_wanted())
}

pub fn giving(event: &Event) {
    doing(format_args!("it was given {}", event.text));
}

/// Fires each event once, saying which. A failure is laid at the event that caused it.
pub fn give(attachment: &Attachment, events: &[Event]) -> Result<()> {
    let pass = Pass::new(0, Some(attachment.attached.start_time));
    for event in wanted(events) {
        giving(event);
        pass.fire(event, &());
        if let Some(Stopped::Failed(why)) = attachment.tracer.live().stopped() {
            bail!("{why}, when it was given {}", event.text);
        }
    }
    Ok(())
}

fn version(subject: &Subject) -> Result<String> {
    Ok(format!("{}, for ABI version {TT_ABI_VERSION}", subject.backend.name))
}

fn life_cycle(subject: &Subject) -> Result<String> {
    // The probes appear after the attach, as those of code that is loaded later do.
    let mut first = subject.attach()?;
    doing("it was being offered probes");
    let events = events::prepare(&subject.lines)?;
    give(&first, &events)?;
    let taken = detach(&mut first)?.offered;
    ensure!(taken > 0, "it wants none of the events; give it some that it does, with --events FILE");

    let again = "it is attached many times here, and was refused after the first";
    detach(&mut subject.attach().map_err(|why| why.context(again))?)?;
    doing("it was being created for an attach that is then refused, and destroyed");
    drop(tracer::prepare(&made_up::pipeline(&subject.stage()), &subject.options)?);

    // It may well refuse to share something with a second instance.
    let (mut one, other) = (subject.attach()?, subject.attach());
    give(&one, &events)?;
    detach(&mut one)?;
    if let Ok(mut other) = other {
        give(&other, &events)?;
        detach(&mut other)?;
    }
    Ok(format!("it takes {taken} of {}", counted(events.len() as u64, "event")))
}

/// Does some work while every thread fires the events over and over.
fn under_load<T>(subject: &Subject, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let (events, start, done) =
        (events::prepare(&subject.lines)?, Barrier::new(THREADS + 1), AtomicBool::new(false));
    let load = |thread| {
        start.wait();
        while !done.load(Relaxed) {
            let pass = Pass::new(thread, Some(tracetap_core::host::now()));
            events.iter().take_while(|_| !done.load(Relaxed)).for_each(|event| pass.fire(event, &()));
            // Between tracers there is nothing to load.
            if wanted(&events).next().is_some() { thread::yield_now() } else { thread::sleep(IDLE) }
        }
    };
    thread::scope(|scope| {
        for thread in 0..THREADS {
            scope.spawn(move || load(thread));
        }
        start.wait();
        let outcome = work();
        doing("the threads that were in it were being waited for");
        done.store(true, Relaxed);
        outcome
    })
}

/// Lets the load run for a time, and until some of it has reached the backend.
fn run_load(attachment: &Attachment, time: Duration) {
    doing(format_args!("{THREADS} threads were giving it events"));
    let is_idle = |summary: Summary| summary.offered == 0 && summary.stopped.is_none();
    thread::sleep(time);
    while is_idle(attachment.tracer.summary()) {
        thread::sleep(time);
    }
}

fn many_threads(subject: &Subject) -> Result<String> {
    under_load(subject, || {
        let mut attachment = subject.attach()?;
        run_load(&attachment, LOAD_TIME);
        Ok(format!("{} on {THREADS} threads", counted(detach(&mut attachment)?.offered, "event")))
    })
}

fn detach_under_load(subject: &Subject) -> Result<String> {
    under_load(subject, || {
        for _ in 0..DETACHES {
            let mut attachment = subject.attach()?;
            run_load(&attachment, LOAD_TIME / DETACHES as u32);
            detach(&mut attachment)?;
        }
        Ok(format!("{DETACHES} times"))
    })
}
