//! A released or an emitted event, as the next segment reads it.

use super::hold::Record;
use crate::event::cursor::Page;
use crate::event::source::Filter;
use crate::event::source::{Source, Values};
use crate::event::values::AnyValues;
use crate::model::text::Bounded;
use std::ffi::CStr;
use std::fmt;
use std::ops::ControlFlow;
use tracetap_abi::Naming;
use tracetap_abi::{Frame, Value};

pub struct Derived<'a> {
    /// The event in whose callback it has been made. That is of the same task or request, and reads the host's values for it.
    pub live: &'a dyn Source,
    pub time: u64,
    pub origin: Origin<'a>,
}

#[derive(Clone, Copy)]
pub enum Origin<'a> {
    Held(Record<'a>),
    Emitted(&'a [Value<'a>]),
}

impl<'a> Derived<'a> {
    /// An event of the present, with these arguments.
    pub fn of(live: &'a dyn Source, arguments: &'a [Value<'a>]) -> Self {
        Self { live, time: 0, origin: Origin::Emitted(arguments) }
    }

    fn record(&self) -> Option<Record<'_>> {
        if let Origin::Held(record) = self.origin { Some(record) } else { None }
    }
}

impl Source for Derived<'_> {
    fn is_deferred(&self) -> bool {
        self.live.is_deferred()
    }

    fn task_id(&self) -> u64 {
        self.record().map_or_else(|| self.live.task_id(), Record::task_id)
    }

    fn task(&self) -> Value<'_> {
        self.record().and_then(Record::task).unwrap_or_else(|| self.live.task())
    }

    fn task_text<'a>(&'a self, task: Value<'a>, which: Naming) -> Value<'a> {
        self.live.task_text(task, which)
    }

    fn passes(&self, filter: &dyn Filter) -> bool {
        self.live.passes(filter)
    }

    fn argument(&self, index: usize) -> Value<'_> {
        match self.origin {
            Origin::Held(record) => record.argument(index),
            Origin::Emitted(arguments) => arguments.get(index).copied().unwrap_or_default(),
        }
    }

    fn field_count(&self) -> usize {
        self.record().map_or(0, |record| record.fields().count())
    }

    fn field(&self, index: usize) -> Option<(&'static CStr, Value<'_>)> {
        self.record()?.fields().nth(index)
    }

    fn time(&self) -> Option<u64> {
        Some(self.time).filter(|time| *time != 0)
    }

    fn weight(&self) -> f64 {
        self.record().map_or(1.0, Record::weight)
    }

    fn caller(&self) -> Value<'_> {
        self.record().map_or_else(|| self.live.caller(), Record::caller)
    }

    fn stack(&self, frames: u32) -> Value<'_> {
        self.record().map_or_else(|| self.live.stack(frames), |record| record.stack(frames))
    }
}

/// Defines functions that are the live event's own.
macro_rules! forward {
    ($(fn $name:ident $(<$lent:lifetime>)? ($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        fn $name $(<$lent>)? (& $($lent)? self, $($argument: $type),*) -> $result {
            self.live.$name($($argument),*)
        }
    )*};
}

impl Values for Derived<'_> {
    forward! {
        fn elements<'a>(cursor: &mut Value<'a>, skip: usize, out: &mut Page<'_, 'a>) -> ();
        fn length(value: Value, limit: usize) -> usize;
        fn lookup<'a>(map: Value<'a>, key: Value) -> Value<'a>;
        fn text<'a>(value: Value<'a>, buffer: &'a mut [u8]) -> Option<&'a [u8]>;
        fn format<'a>(value: Value<'a>, out: &mut Bounded) -> fmt::Result;
        fn task_of(value: Value) -> Option<u64>;
        fn has_own_digests() -> bool;
        fn digest(value: Value) -> Option<u64>;
        fn memory(value: Value) -> Option<u64>;
    }

    fn write_by_parts<'a>(
        &self,
        values: AnyValues<'a>,
        value: Value<'a>,
        is_arguments: bool,
        out: &mut Bounded,
    ) -> fmt::Result {
        self.live.write_by_parts(values, value, is_arguments, out)
    }

    fn text_of_list<'a>(&self, values: AnyValues<'a>, list: Value<'a>, buffer: &mut [u8]) -> Option<usize> {
        self.live.text_of_list(values, list, buffer)
    }

    fn walk_stack(&self, id: u32, visit: &mut dyn FnMut(&Frame) -> ControlFlow<()>) -> ControlFlow<()> {
        match self.origin {
            Origin::Held(record) => record.walk_stack(id, visit),
            Origin::Emitted(_) => self.live.walk_stack(id, visit),
        }
    }
}
