//! What an event costs the thread that fires it.

#![allow(unsafe_code, reason = "it gives the core tables of functions")]

use super::doing;
use super::trials::Subject;
use super::trials::attach;
use super::trials::detach;
use super::trials::stage;
use super::trials::wanted;
use crate::made_up::Attachment;
use crate::made_up::IMPLIED;
use crate::made_up::Pass;
use crate::made_up::events;
use crate::made_up::events::Event;
use anyhow::Result;
use anyhow::ensure;
use std::ffi::CStr;
use std::time::Duration;
use std::time::Instant;
use tracetap_abi::Interest;
use tracetap_abi::Offer;
use tracetap_abi::Setup;
use tracetap_abi::Verdict;
use tracetap_core::Stopped;
use tracetap_core::Summary;
use tracetap_core::backend::loader::Backend;

const TIMED_ROUNDS: usize = 10;
const TIMED_ROUND: Duration = Duration::from_millis(2);
/// Its own name will not do, since it may be `print`.
const SUBJECT: &str = "(subject)";

/// Alone it shows what the core costs, and after a backend it stands in for `print`.
struct Empty;

impl tracetap_abi::Backend for Empty {
    const NAME: &CStr = c"empty";
    const ABOUT: &CStr = c"does nothing";
    type Thread = ();

    fn create(setup: &mut Setup) -> tracetap_abi::Result<Self> {
        setup.keeps_events();
        Ok(Self)
    }

    fn probe(&self, _: &Offer) -> tracetap_abi::Result<Interest> {
        Ok(Interest::always())
    }

    fn trace(&self, (): &mut (), _: &tracetap_abi::Event) -> Verdict {
        Verdict::Keep
    }
}

/// The nanoseconds for each event in the quickest of some rounds, which the machine disturbed least.
fn time(attachment: &Attachment, events: &[&Event]) -> f64 {
    let round = |_| {
        doing("it was being timed");
        // Each round starts with room for its output.
        let before = attachment.tracer.summary().offered;
        attachment.outputs.try_iter().for_each(drop);
        let (pass, start, mut count) = (Pass::new(0, None), Instant::now(), 0);
        // The batches double, so that the clock is seldom read.
        while count == 0 || start.elapsed() < TIMED_ROUND {
            let batch = count.max(events.len());
            events.iter().cycle().take(batch).for_each(|event| pass.fire(event, &()));
            count += batch;
        }
        start.elapsed().as_nanos() as f64 / (attachment.tracer.summary().offered - before) as f64
    };
    (0..TIMED_ROUNDS).map(round).fold(f64::INFINITY, f64::min)
}

pub fn run(subject: &Subject) -> Result<String> {
    let mut options = subject.options.clone();
    // The SDK takes over the reporting of panics, as suits a library.
    let (hook, empty) = (std::panic::take_hook(), tracetap_abi::export::backend::<Empty>());
    std::panic::set_hook(hook);
    // SAFETY: the SDK has made one table, and the other is a loaded backend's.
    unsafe {
        Backend::build_in(IMPLIED, empty, &mut options)?;
        Backend::build_in(SUBJECT, &subject.backend.table, &mut options)?;
    }
    let events = events::prepare(&subject.lines)?;
    let mut attachment = attach(&stage(SUBJECT, subject.given), &options)?;
    let events: Vec<_> = wanted(&events).collect();
    ensure!(!events.is_empty(), "this time it wants none of the events");
    let its = time(&attachment, &events);
    let summary = detach(&mut attachment)?;
    let floor = time(&attach(IMPLIED, &options)?, &events);
    Ok(match summary {
        Summary { stopped: Some(Stopped::Exit(_)), .. } => "unknown, since it stopped its tracer".into(),
        Summary { dropped: 0, .. } => format!("{its:.0} ns an event; an empty backend takes {floor:.0}"),
        Summary { dropped, offered, .. } => {
            format!(
                "{its:.0} ns an event, but {dropped} of {offered} were dropped; an empty backend takes {floor:.0}"
            )
        }
    })
}
