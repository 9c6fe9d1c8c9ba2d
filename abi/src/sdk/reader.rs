//! The ways to read a value, for tracetap's own code that does so both within backends and within the core.

use crate::{Event, Value};

/// Each function is that of [`Event`].
#[allow(missing_docs)]
pub trait Reader<'e> {
    /// Takes one element off the front of a list, tuple or map. What is left is of use only to this function.
    fn next(&self, cursor: &mut Value<'e>) -> Option<Value<'e>>;
    fn length(&self, value: Value<'e>, limit: usize) -> usize;
    fn lookup(&self, map: Value<'e>, key: Value) -> Value<'e>;
    fn text<'b>(&self, value: Value<'e>, buffer: &'b mut [u8]) -> Option<&'b [u8]>
    where
        'e: 'b;
    fn format<'b>(&self, value: Value<'e>, buffer: &'b mut [u8]) -> &'b str;
}

impl<'e> Reader<'e> for Event<'e> {
    fn next(&self, cursor: &mut Value<'e>) -> Option<Value<'e>> {
        self.next_elements(cursor, &mut [std::mem::MaybeUninit::uninit()]).first().copied()
    }

    fn length(&self, value: Value<'e>, limit: usize) -> usize {
        self.length(value, limit)
    }

    fn lookup(&self, map: Value<'e>, key: Value) -> Value<'e> {
        self.lookup(map, key)
    }

    fn text<'b>(&self, value: Value<'e>, buffer: &'b mut [u8]) -> Option<&'b [u8]>
    where
        'e: 'b,
    {
        self.text(value, buffer)
    }

    fn format<'b>(&self, value: Value<'e>, buffer: &'b mut [u8]) -> &'b str {
        self.format(value, buffer)
    }
}
