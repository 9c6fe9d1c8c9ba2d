//! One event of the VM, as the core reads it. Each argument is dug out only when it is asked for.

use super::lend;
use super::spec_result::SpecResult;
use super::stacks::{self, CallSite};
use crate::enif::{Traced, atoms};
use crate::filter::Filter;
use crate::functions::Function;
use crate::functions::shapes::{ALIAS, ENTRY, RETURN};
use std::cell::Cell;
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
    /// A function, and the place of the probe in its family. The event's message is the list of the arguments, the
    /// value that was returned, or `{Class, Reason}`.
    Call(&'static Function, usize),
    Other(&'e dyn Fn(usize) -> Value<'e>),
    /// The same, for one that stands for so many.
    Weighted(&'e dyn Fn(usize) -> Value<'e>, &'e f64),
}

/// Where a call's caller and stack are to be found.
#[derive(Clone, Copy)]
pub enum Callers<'e> {
    None,
    /// On the direct route: the process's stack, from the call outwards.
    Stack(&'e [usize]),
    Spec(SpecResult<'e>),
}

pub struct Event<'e> {
    pub traced: Traced<'e>,
    pub what: EventKind<'e>,
    pub level: Option<u32>,
    pub callers: Callers<'e>,
    /// See `Source::cost`. It is 0 for the events that are [charged](tracetap_host::charge).
    pub cost: u32,
    /// Of an entry: whether any tracer that it has been given to wants the call's end.
    pub is_end_wanted: Cell<bool>,
    /// See `Source::reveal`.
    pub is_revealed: Cell<bool>,
    pub large_map: Cell<Option<MapCursor<'e>>>,
}

/// Where a backend has got to among the keys and values of a map. The VM can only go through them in order.
pub struct MapCursor<'e> {
    pub map: usize,
    pub next: usize,
    pub rest: std::iter::Flatten<crate::enif::Pairs<'e>>,
}

impl<'e> Event<'e> {
    #[inline(always)]
    pub fn new(traced: Traced<'e>, what: EventKind<'e>) -> Self {
        Self {
            traced,
            what,
            level: None,
            callers: Callers::None,
            cost: 0,
            is_end_wanted: Cell::new(false),
            is_revealed: Cell::new(false),
            large_map: Cell::new(None),
        }
    }

    /// The function, if this is the start of a call.
    #[inline]
    pub fn entered(&self) -> Option<&'static Function> {
        if let EventKind::Call(function, ENTRY | ALIAS) = self.what { Some(function) } else { None }
    }
}

impl Source for Event<'_> {
    fn has_ended(task: u64) -> bool {
        !crate::enif::Immediate::of_task(task).is_alive()
    }

    #[inline]
    fn task_id(&self) -> u64 {
        self.traced.task.promised_immediate().bits()
    }

    #[inline]
    fn task(&self) -> Value<'_> {
        lend::local_task(self.traced.task)
    }

    fn task_text<'a>(&'a self, task: Value<'a>, which: tracetap_abi::Naming) -> Value<'a> {
        crate::vm::known_tasks::lend(task, tracetap_host::Values::task_of(self, task), which)
    }

    #[inline(always)]
    fn argument(&self, index: usize) -> Value<'_> {
        match (self.what, index) {
            (EventKind::Other(arguments) | EventKind::Weighted(arguments, _), _) => arguments(index),
            (_, 0) => self.task(),
            (EventKind::Call(function, _), 1) => lend::function(function),
            (EventKind::Call(_, ENTRY | ALIAS), _) => lend::arguments(self.traced.message),
            (EventKind::Call(_, RETURN), _) => lend::term(self.traced.message),
            _ => self.traced.message.element(index - 3).map(lend::term).into(),
        }
    }

    #[inline(always)]
    fn weight(&self) -> f64 {
        if let EventKind::Weighted(_, weight) = self.what { *weight } else { 1.0 }
    }

    #[inline]
    fn level(&self) -> Option<u32> {
        self.level
    }

    #[inline(always)]
    fn cost(&self) -> u32 {
        self.cost
    }

    #[inline]
    fn want_end(&self) {
        self.is_end_wanted.set(true);
    }

    #[inline]
    fn reveal(&self, is_revealed: bool) {
        self.is_revealed.set(is_revealed);
    }

    fn is_alias(&self) -> bool {
        matches!(self.what, EventKind::Call(_, ALIAS))
    }

    fn passes(&self, filter: &dyn host::Filter) -> bool {
        let matches = |filter: &Filter| {
            self.entered()
                .is_none_or(|function| filter.matches(function.mfa, self.traced.task, self.traced.message))
        };
        filter.admits(self.task_id()) && Filter::of(filter).is_none_or(matches)
    }

    fn caller(&self) -> Value<'_> {
        let nobody = || lend::term(self.traced.task.env.lend(atoms::undefined()));
        match self.callers {
            Callers::None => Value::NONE,
            Callers::Stack(stack) => stacks::caller(stack).map_or_else(nobody, lend::frame),
            Callers::Spec(result) => {
                result.caller().map(|its| CallSite::of(its).map_or_else(nobody, lend::frame)).into()
            }
        }
    }

    fn stack(&self, frames: u32) -> Value<'_> {
        (!matches!(self.callers, Callers::None)).then(|| host::stack(0, frames)).into()
    }
}
