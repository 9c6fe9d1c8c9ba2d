//! `process`: hands events to an Erlang process, as the trace messages that the VM would have sent it.
//!
//! A queue's length cannot be read on the event path. So a timer reads it, and allows as many more
//! messages as would fill the queue if none were taken meanwhile.

use std::ffi::CStr;
use std::num::NonZeroU32;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use tracetap_abi::{
    Backend, Event, Interest, Mailbox, Offer, OptionInfo, Result, Setup, Verdict, export_backend,
};

const TIMER: &str = "tick-20ms";
const IS_TIMER: u64 = 1;
const DEFAULT_LIMIT: u64 = 10_000;

struct Process {
    name: String,
    mailbox: Mailbox,
    limit: u64,
    /// Both only grow. They order no other memory.
    sent: AtomicU64,
    allowed: AtomicU64,
    has_warned: AtomicBool,
}

impl Process {
    fn allow_more(&self, event: &Event) {
        // Read first, so that a message which the backlog has missed is counted against the allowance.
        let sent = self.sent.load(Relaxed);
        if self.allowed.load(Relaxed) == sent + self.limit {
            return;
        }
        match self.mailbox.backlog() {
            Some(backlog) => _ = self.allowed.fetch_max(sent + self.limit.saturating_sub(backlog), Relaxed),
            None => {
                event.warn(&format!("process: {} has ended, so the tracer stops", self.name));
                event.stop(0);
            }
        }
    }
}

impl Backend for Process {
    const NAME: &CStr = c"process";
    const ABOUT: &CStr = c"sends events to an Erlang process, as trace messages";
    const OPTIONS: &[OptionInfo] = &[
        OptionInfo::new(c"to", c"the process: a pid or a registered name"),
        OptionInfo::new(c"limit", c"drop events while this many messages wait for it; 10000 by default"),
    ];
    type Thread = ();

    fn create(setup: &mut Setup) -> Result<Self> {
        setup.keeps_events();
        setup.select(TIMER)?;
        let limit = setup.parse("limit", "a whole number above 0")?;
        let limit = limit.map_or(DEFAULT_LIMIT, |limit: NonZeroU32| limit.get().into());
        let name = setup.option("to").ok_or("give to=PID or to=NAME")?;
        let mailbox = Mailbox::find(setup, name)?;
        let allowed = limit.saturating_sub(mailbox.backlog().unwrap_or(0)).into();
        Ok(Self { name: name.into(), mailbox, limit, sent: 0.into(), allowed, has_warned: false.into() })
    }

    fn probe(&self, offer: &Offer) -> Result<Interest> {
        match offer.probe() {
            _ if !offer.selections().is_empty() => Ok(Interest::always().with_word(IS_TIMER)),
            _ if offer.may_be_derived() => Err("it sends the VM's own messages, so it cannot follow a backend that holds, edits or emits events".into()),
probe if ["erlang", "erl_tracer"].contains(&probe.provider()) => Ok(Interest::sometimes()),
            // They may be a script's, earlier in the pipeline.
            probe
                if ["BEGIN", "END", "ERROR"].contains(&probe.name()) || probe.name().starts_with("tick-") =>
            {
                Ok(Interest::never())
            }
            probe => Err(format!("the VM has no trace message for {}", probe.full_name()).into()),
        }
    }

    /// As in the VM's own tracing, the receiver is not traced: each message would cause another.
    fn enabled(&self, (): &mut (), event: &Event) -> bool {
        event.task_id() != self.mailbox.task_id()
    }

    fn trace(&self, (): &mut (), event: &Event) -> Verdict {
        let next = |sent: u64| (sent < self.allowed.load(Relaxed)).then_some(sent + 1);
        if event.word() == IS_TIMER {
            self.allow_more(event);
        } else if self.sent.fetch_update(Relaxed, Relaxed, next).is_err() {
            event.lose(1);
            if !self.has_warned.load(Relaxed) && !self.has_warned.swap(true, Relaxed) {
                event.warn("process: events come faster than they are taken; sample, or raise limit=");
            }
        } else if !self.mailbox.deliver(event) {
            event.lose(1);
        }
        Verdict::Keep
    }
}

export_backend!(Process);
