//! What a host gives the event path: an event, a way to read its values, and a filter on tasks.

use super::cursor::Page;
use super::values::AnyValues;
use crate::model::text::Bounded;
use std::any::Any;
use std::ffi::CStr;
use std::fmt;
use std::ops::ControlFlow;
use tracetap_abi::Frame;
use tracetap_abi::Naming;
use tracetap_abi::Value;

/// One event, as its host lends it. Runs on the event path.
///
/// The events of one task must not overlap in time, unless they are deferred.
pub trait Source: Values {
    /// It fires later, on another thread, while its task runs on. So it has no state for the task.
    fn is_deferred(&self) -> bool {
        false
    }

    /// The task's number: neither 0, `u64::MAX` nor the keeper's, `1 << 63`.
    fn task_id(&self) -> u64;

    fn task(&self) -> Value<'_>;

    /// Whether the task of this number is known to have ended.
    fn has_ended(_task: u64) -> bool
    where
        Self: Sized,
    {
        false
    }

    /// See `tt_core::task_text`.
    fn task_text<'a>(&'a self, task: Value<'a>, which: Naming) -> Value<'a> {
        if which == Naming::Group { task } else { Value::NONE }
    }

    fn argument(&self, index: usize) -> Value<'_>;

    /// How many fields it has from the start, as a recorded event may.
    fn field_count(&self) -> usize {
        0
    }

    fn field(&self, _index: usize) -> Option<(&'static CStr, Value<'_>)> {
        None
    }

    /// When it happened, in nanoseconds on the monotonic clock, if that was not just now.
    fn time(&self) -> Option<u64> {
        None
    }

    /// How many events it stands for.
    fn weight(&self) -> f64 {
        1.0
    }

    /// The nanoseconds that the VM and the host spend on it outside `fire`, for `--max-overhead`.
    fn cost(&self) -> u32 {
        0
    }

    /// Whether it is in the host's own [`Host::counts`], so that tracers which only count must not see it.
    fn is_counted(&self) -> bool {
        false
    }

    /// It is a second name for a call's entry, which has just been fired under its first.
    fn is_alias(&self) -> bool {
        false
    }

    fn passes(&self, filter: &dyn Filter) -> bool {
        filter.admits(self.task_id())
    }

    /// On the probes of a call: how many of the task's calls around this one have their ends
    /// pending. `None` on an entry whose end will not fire.
    fn level(&self) -> Option<u32> {
        None
    }

    /// A tracer has taken this entry, and wants the call's end. A host need not trace the end of any other.
    fn want_end(&self) {}

    /// Whether the tracer that has the event now is to see what the program hides from its own printing.
    fn reveal(&self, _is_revealed: bool) {}

    fn caller(&self) -> Value<'_> {
        Value::NONE
    }

    /// See `tt_core::stack`. A host that has one returns [`stack`](super::stacks::stack).
    fn stack(&self, _frames: u32) -> Value<'_> {
        Value::NONE
    }
}

/// Reads a host's live values. The core deals with plain ones itself. Runs on the event path.
pub trait Values {
    /// See `tt_core::elements`.
    fn elements<'a>(&'a self, _cursor: &mut Value<'a>, _skip: usize, _out: &mut Page<'_, 'a>) {}

    /// See `tt_core::length`.
    fn length(&self, _value: Value, _limit: usize) -> usize {
        0
    }

    /// See `tt_core::lookup`. The key may be plain.
    fn lookup<'a>(&'a self, _map: Value<'a>, _key: Value) -> Value<'a> {
        Value::NONE
    }

    /// See `tt_core::text`.
    fn text<'a>(&'a self, _value: Value<'a>, _buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        None
    }

    /// Writes the value as its language would, stopping at the first error.
    fn format<'a>(&'a self, _value: Value<'a>, _out: &mut Bounded) -> fmt::Result {
        Ok(())
    }

    /// The same as `Host::notation`.
    fn notation(&self) -> &str {
        ""
    }

    /// Writes a collection or a string that the core has made, whose parts may be anyone's. A host whose language has a
    /// [notation](Self::notation) needs nothing else.
    fn write_by_parts<'a>(
        &self,
        values: AnyValues<'a>,
        value: Value<'a>,
        _is_arguments: bool,
        out: &mut Bounded,
    ) -> fmt::Result {
        values.write_in(self.notation(), value, out)
    }

    /// If the language takes such a list for a string, writes as much of it as fits, and returns the length.
    fn text_of_list<'a>(
        &self,
        _values: AnyValues<'a>,
        _list: Value<'a>,
        _buffer: &mut [u8],
    ) -> Option<usize> {
        None
    }

    /// Visits the frames of a [stack](super::stacks::stack), innermost first. Breaks if `visit` does, or if the
    /// stack has more frames than the host can see.
    fn walk_stack(&self, _id: u32, _visit: &mut dyn FnMut(&Frame) -> ControlFlow<()>) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    /// The number of the task that a value is, if [`Host::name_tasks`] may know it.
    fn task_of(&self, _value: Value) -> Option<u64> {
        None
    }

    /// Whether it has [`Self::digest`]. Otherwise the core makes one by reading every part of the value.
    fn has_own_digests(&self) -> bool {
        false
    }

    /// See `tt_core::digest`.
    fn digest(&self, _value: Value) -> Option<u64> {
        None
    }

    /// See `tt_core::memory`.
    fn memory(&self, _value: Value) -> Option<u64> {
        None
    }
}

/// A host's own record of which events a tracer is to be offered.
pub trait Filter: Any + Send + Sync {
    /// Runs on the event path.
    fn admits(&self, task: u64) -> bool;

    /// What the user must be told as the tracer ends.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }
}
