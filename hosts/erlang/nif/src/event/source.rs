//! One event of the VM, as the core reads it. Each argument is dug out only when it is asked for.

use super::lend;
use super::message::Message;
use super::stacks::Frame;
use crate::call_probes::{ALIAS, ENTRY, RETURN};
use crate::enif::{Term, atoms};
use crate::filter::Filter;
use crate::functions::Function;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_abi::Value;
use tracetap_core::host::{self, Source};
use tracetap_core::probe::Probe;

/// What the VM gives `trace/5`.
#[derive(Clone, Copy)]
pub struct Traced<'e> {
    pub task: Term<'e>,
    pub message: Term<'e>,
    pub options: Term<'e>,
}

impl<'e> Traced<'e> {
    pub fn extra(&self) -> Option<Term<'e>> {
        self.options.get(self.task.env.lend(atoms::extra()))
    }

    pub fn match_spec_result(&self) -> Option<Term<'e>> {
        self.options.get(self.task.env.lend(atoms::match_spec_result()))
    }

    /// Fires a probe in this task, if it is wanted. `arguments` gives the one at a place.
    #[inline]
    pub fn fire<'a>(&'a self, probe: &'static Probe, arguments: &'a dyn Fn(usize) -> Value<'a>) {
        if probe.is_wanted() {
            host::fire(probe, &Event::new(*self, What::Other(arguments)));
        }
    }

    /// The same, for the one tracer at this address.
    pub fn fire_at<'a>(
        &'a self,
        tracer: usize,
        probe: &'static Probe,
        arguments: &'a dyn Fn(usize) -> Value<'a>,
    ) {
        host::fire_at(tracer, probe, &Event::new(*self, What::Other(arguments)));
    }
}

#[derive(Clone, Copy)]
pub enum What<'e> {
    /// A function, and the place of the probe in its family. On an entry the message is its arguments.
    Call(&'static Function, usize),
    Other(&'e dyn Fn(usize) -> Value<'e>),
}

#[derive(Clone, Copy)]
pub struct Event<'e> {
    pub traced: Traced<'e>,
    pub what: What<'e>,
    pub level: Option<u32>,
    pub message: Message<'e>,
}

impl<'e> Event<'e> {
    #[inline]
    pub fn new(traced: Traced<'e>, what: What<'e>) -> Self {
        Self { traced, what, level: None, message: Message::None }
    }

    /// The function, if this is the start of a call.
    #[inline]
    pub fn entered(&self) -> Option<&'static Function> {
        if let What::Call(function, ENTRY | ALIAS) = self.what { Some(function) } else { None }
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
            (What::Other(arguments), _) => arguments(index),
            (_, 0) => self.task(),
            (What::Call(function, _), 1) => lend::function(function),
            (What::Call(_, ENTRY | ALIAS), _) => lend::arguments(self.traced.message),
            (What::Call(_, RETURN), _) => self.traced.extra().map(lend::term).into(),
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
        matches!(self.what, What::Call(_, ALIAS))
    }

    fn passes(&self, filter: &dyn host::Filter) -> bool {
        let matches = |filter: &Filter| {
            self.entered().is_none_or(|function| {
                filter.matches(function.mfa, self.message.matches(), self.traced.task, self.traced.message)
            })
        };
        filter.admits(self.task_id()) && Filter::of(filter).is_none_or(matches)
    }

    fn caller(&self) -> Value<'_> {
        let lend = |caller| Frame::of(caller).map_or(lend::term(caller), lend::frame);
        self.message.caller().map(lend).into()
    }

    fn stack(&self, frames: u32) -> Value<'_> {
        self.entered().map(|_| lend::stack(frames)).into()
    }
}
