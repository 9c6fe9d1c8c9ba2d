//! What the runtime needs of the world while a probe fires.

use std::cell::Cell;
use std::hash::BuildHasher;
use tracetap_abi::Naming;
use tracetap_abi::Value;

/// One firing of a probe. Its values are lent for `'a`.
///
/// Each function means what its namesake on [`tracetap_abi::Event`] does, and none may block. The
/// defaults are right for a world of one thread and plain values.
pub trait Firing<'a> {
    fn argument(&self, index: usize) -> Value<'a>;
    fn task(&self) -> Value<'a>;
    fn task_id(&self) -> u64;
    fn time(&self) -> u64;
    fn format<'b>(&self, value: Value, buffer: &'b mut [u8]) -> &'b str;

    /// The task's [words](crate::Program::task_words). If they cannot be made, the drop is counted.
    fn task_state(&self, create: bool) -> Option<&'a [Cell<u64>]>;
    /// Adds to one of the program's aggregations, or counts the drop.
    fn aggregate(&self, table: usize, keys: &[Value], value: Value, times: i64);
    /// Sends a message to the [`Printer`](crate::output::Printer), or counts the drop.
    fn send(&self, message: &[u8]);
    fn count_error(&self);
    fn count_drop(&self);
    fn stop(&self, status: i32);

    /// What an earlier backend added under this name.
    fn field(&self, _name: &str) -> Option<Value<'a>> {
        None
    }

    /// A clause is about to run. False if the tracer has had all its events. Only the first call of a firing counts.
    fn spend(&self) -> bool {
        true
    }

    fn entry_time(&self) -> Option<u64> {
        None
    }

    fn inner_time(&self) -> u64 {
        0
    }

    fn request(&self) -> Option<u64> {
        None
    }

    fn task_text(&self, _task: Value<'a>, _which: Naming) -> Value<'a> {
        Value::NONE
    }

    fn is_recursive(&self) -> bool {
        false
    }

    fn digest(&self, value: Value) -> Option<u64> {
        value.as_plain_bytes().map(|bytes| foldhash::fast::FixedState::default().hash_one(bytes))
    }

    fn thread_id(&self) -> u32 {
        1
    }

    fn cpu(&self) -> u32 {
        0
    }

    fn times(&self) -> u64 {
        1
    }

    fn weight(&self) -> f64 {
        1.0
    }

    fn caller(&self) -> Value<'a> {
        Value::NONE
    }

    /// Its text is the frames, innermost first, with newlines between them.
    fn stack(&self, _frames: usize) -> Value<'a> {
        Value::NONE
    }

    fn element(&self, _value: Value<'a>, _index: usize) -> Value<'a> {
        Value::NONE
    }

    fn lookup(&self, _map: Value<'a>, _key: Value) -> Value<'a> {
        Value::NONE
    }

    fn length(&self, value: Value, limit: usize) -> usize {
        value.as_plain_bytes().map_or(0, <[u8]>::len).min(limit)
    }

    fn memory(&self, _value: Value) -> Option<u64> {
        None
    }

    fn text<'b>(&self, value: Value<'b>, _buffer: &'b mut [u8]) -> Option<&'b [u8]> {
        value.as_plain_bytes()
    }
}
