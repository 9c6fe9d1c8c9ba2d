//! A host with no VM behind it. It fires made-up events at the real core, which calls a backend just as
//! it would in a traced program.

#![allow(unsafe_code, reason = "it gives the core tables of functions, as a host or a backend does")]

pub mod events;
mod lend;
pub mod term;
pub mod verdicts;

pub use lend::ValueObserver;

use anyhow::Result;
use crossbeam_channel::Receiver;
use crossbeam_channel::Sender;
use crossbeam_channel::unbounded;
use events::Event;
use events::Line;
use std::ffi::c_void;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_abi::raw::tt_bytes;
use tracetap_abi::raw::tt_event;
use tracetap_abi::raw::tt_mailboxes;
use tracetap_client::request;
use tracetap_core::Error;
use tracetap_core::Options;
use tracetap_core::Tracer;
use tracetap_core::host;
use tracetap_core::host::Discovery;
use tracetap_core::host::Host;
use tracetap_core::host::Listener;
use tracetap_core::model::batch::Attached;
use tracetap_core::model::description::Description;
use tracetap_core::results::Output;

/// The backend that the core adds to a pipeline that passes events on.
pub const IMPLIED: &str = "print";
pub const THREADS: usize = 8;

/// How many passes each thread has finished.
static PASSES: [AtomicU64; THREADS] = [const { AtomicU64::new(0) }; THREADS];

struct MadeUp {
    language: &'static str,
}

/// Becomes the process's host, with the language of the first event. Returns a tracer's options.
pub fn install(lines: &[Line]) -> Result<Options> {
    let is_first = |language: &&str| lines.first().is_some_and(|line| line.probe[0] == *language);
    let language = ["erlang", "python", "perl"].into_iter().find(is_first).unwrap_or("native");
    host::install(Box::leak(Box::new(MadeUp { language })));
    let mut options = request::options(&Default::default(), &Default::default())?;
    if std::env::var_os("RUST_BACKTRACE").is_some_and(|asked| asked != "0") {
        options.settings.push(("backtrace".into(), String::new()));
    }
    Ok(options)
}

/// A tracer on every made-up probe.
pub struct Attachment {
    pub tracer: Tracer,
    pub attached: Attached,
    pub outputs: Receiver<Output>,
}

struct Collector(Sender<Attached>, Sender<Output>);

impl Listener for Collector {
    fn begin(&mut self, attached: &Attached) {
        let _ = self.0.send(attached.clone());
    }

    fn receive(&mut self, outputs: Vec<Output>) {
        outputs.into_iter().for_each(|output| drop(self.1.send(output)));
    }
}

impl Attachment {
    pub fn new(backends: &str, options: &Options) -> Result<Self> {
        let ((began, attached), (heard, outputs)) = (unbounded(), unbounded());
        // There is no program to spare.
        let mut options = options.clone();
        options.max_overhead = None;
        let tracer = Tracer::attach(&pipeline(backends), &options, Collector(began, heard))?;
        Ok(Self { tracer, attached: attached.recv()?, outputs })
    }
}

pub fn pipeline(backends: &str) -> String {
    format!("::: | {backends}")
}

/// One thread's run through some events. Each thread has its own tasks, and a task that ends does so
/// with the pass, and is a new task in the next.
pub struct Pass {
    thread: usize,
    /// What the events' times are added to; without it they happen when they fire.
    origin: Option<u64>,
}

impl Pass {
    pub fn new(thread: usize, origin: Option<u64>) -> Self {
        Self { thread, origin }
    }

    pub fn fire(&self, event: &Event, observer: &impl ValueObserver) {
        let life = if event.task_ends { PASSES[self.thread].load(Relaxed) + 1 } else { 0 };
        let task_id = life << 32 | (self.thread as u64) << 24 | u64::from(event.task_number);
        let time = self.origin.map(|origin| origin + event.time);
        let lent = lend::EventValues { event, task_id, time, observer };
        event.opener.into_iter().chain([event.probe]).for_each(|probe| host::fire(probe, &lent));
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        PASSES[self.thread].fetch_add(1, Relaxed);
    }
}

impl Host for MadeUp {
    fn language(&self) -> &'static str {
        self.language
    }

    fn notation(&self) -> &'static str {
        term::NOTATION
    }

    fn node(&self) -> String {
        "nonode@nohost".into()
    }

    fn backend_folder(&self) -> Option<PathBuf> {
        None
    }

    fn discover(&self, _: &Description) -> Result<Discovery, Error> {
        Ok(Discovery::MayGrow)
    }

    fn extension(&self, name: &str) -> *const c_void {
        if name == "tracetap.mailboxes" { (&raw const MAILBOXES).cast() } else { std::ptr::null() }
    }

    fn retain_ended(&self, tasks: &mut Vec<u64>) {
        let passes = |task: u64| PASSES[(task >> 24) as usize % THREADS].load(Relaxed);
        tasks.retain(|task| (1..=passes(*task)).contains(&(task >> 32)));
    }
}

/// Every name has a mailbox, which takes all that it is sent.
static MAILBOXES: tt_mailboxes = {
    extern "C" fn find(_: tt_bytes) -> u64 {
        1
    }
    extern "C" fn backlog(_: u64) -> i64 {
        0
    }
    extern "C" fn deliver(_: *const tt_event, _: u64) -> bool {
        true
    }
    tt_mailboxes { size: size_of::<tt_mailboxes>() as u32, find, backlog, deliver }
};
