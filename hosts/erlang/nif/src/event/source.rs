//! One event of the VM, as the core reads it. Each argument is dug out only when it is asked for.

use super::lend;
use super::spec_result::SpecResult;
use super::stacks::CallSite;
use crate::enif::Traced;
use crate::filter::Filter;
use crate::functions::Function;
use crate::functions::shapes::{ALIAS, ENTRY, RETURN};
use std::sync::atomic::Ordering::Relaxed;
use tracetap_abi::Value;
use tracetap_host::{self as host, Probe, Source};

impl<'e> Traced<'e> {
    /// Fires a probe in this task, if it is wanted. `arguments` gives the one at a place.
    #[inline]
    pub fn fire<'a>(&'a self, probe: &'static Probe, arguments: &'a dyn Fn(usize) -> Value<'a>) {
        if probe.is_wanted() {
            host::fire(probe, &Event::new(*self, EventKind::Other(arguments)));
        }
    }

    /// The same, for the one tracer at this address.
    pub fn fire_at<'a>(
        &'a self,
        tracer: usize,
        probe: &'static Probe,
        arguments: &'a dyn Fn(usize) -> Value<'a>,
    ) {
        host::fire_at(tracer, probe, &Event::new(*self, EventKind::Other(arguments)));
    }
}

#[derive(Clone, Copy)]
pub enum EventKind<'e> {
    /// A function, and the place of the probe in its family. On an entry the message is its arguments.
    Call(&'static Function, usize),
    Other(&'e dyn Fn(usize) -> Value<'e>),
}

#[derive(Clone, Copy)]
pub struct Event<'e> {
    pub traced: Traced<'e>,
    pub what: EventKind<'e>,
    pub level: Option<u32>,
    pub spec_result: SpecResult<'e>,
}

impl<'e> Event<'e> {
    #[inline]
    pub fn new(traced: Traced<'e>, what: EventKind<'e>) -> Self {
        Self { traced, what, level: None, spec_result: SpecResult::None }
    }

    /// The function, if this is the start of a call.
    #[inline]
    pub fn entered(&self) -> Option<&'static Function> {
        if let EventKind::Call(function, ENTRY | ALIAS) = self.what { Some(function) } else { None }
    }
}

impl Source for Event<'_> {
    #[inline]
    fn task_id(&self) -> u64 {
        self.traced.task.promised_immediate().bits()
    }

    #[inline]
    fn task(&self) -> Value<'_> {
        lend::local_task(self.traced.task)
    }

    #[inline(always)]
    fn argument(&self, index: usize) -> Value<'_> {
        match (self.what, index) {
            (EventKind::Other(arguments), _) => arguments(index),
            (_, 0) => self.task(),
            (EventKind::Call(function, _), 1) => lend::function(function),
            (EventKind::Call(_, ENTRY | ALIAS), _) => lend::arguments(self.traced.message),
            (EventKind::Call(_, RETURN), _) => self.traced.extra().map(lend::term).into(),
            _ => self.traced.extra().and_then(|raised| raised.tuple().nth(index - 3)).map(lend::term).into(),
        }
    }

    #[inline]
    fn level(&self) -> Option<u32> {
        self.level
    }

    #[inline]
    fn is_counted(&self) -> bool {
        self.entered().is_some_and(|function| function.counted.load(Relaxed))
    }

    fn is_alias(&self) -> bool {
        matches!(self.what, EventKind::Call(_, ALIAS))
    }

    fn passes(&self, filter: &dyn host::Filter) -> bool {
        let matches = |filter: &Filter| {
            self.entered().is_none_or(|function| {
                filter.matches(
                    function.mfa,
                    self.spec_result.matches(),
                    self.traced.task,
                    self.traced.message,
                )
            })
        };
        filter.admits(self.task_id()) && Filter::of(filter).is_none_or(matches)
    }

    fn caller(&self) -> Value<'_> {
        let lend = |caller| CallSite::of(caller).map_or(lend::term(caller), lend::frame);
        self.spec_result.caller().map(lend).into()
    }

    fn stack(&self, frames: u32) -> Value<'_> {
        self.entered().map(|_| host::stack(0, frames)).into()
    }
}
