//! Changing what later backends see of an event.

use crate::raw::tt_edit;
use crate::{Event, Kind, Result, Setup, Value};

/// Makes values, and puts them in place of an event's own; see [`tt_edit`]. The program's values are never changed.
#[derive(Clone, Copy)]
pub struct Editor(pub(crate) &'static tt_edit);

impl Editor {
    /// Says that the backend edits events.
    pub fn open(setup: &mut Setup) -> Result<Self> {
        // SAFETY: the extension of this name is such a table, and the setup is lent.
        unsafe {
            let core: &tt_edit = setup.require(c"tracetap.edit")?;
            (core.open)(setup.raw);
            setup.editor = Some(Self(core));
            Ok(Self(core))
        }
    }

    /// From now on the argument at this place is `value`; [`Value::NONE`] hides it. The places after the probe's last
    /// argument are those of the event's fields.
    pub fn replace(self, event: &Event, index: usize, value: Value) {
        // SAFETY: the event is lent, and the core copies a plain text.
        unsafe { (self.0.replace)(event.raw, narrow(index), value.raw()) }
    }

    /// A list, tuple or map like `whole`, but with `part` as one element. In a map, the value of pair N is at 2N + 1.
    #[must_use]
    pub fn with_element<'e>(
        self,
        event: &Event<'e>,
        whole: Value<'e>,
        index: usize,
        part: Value,
    ) -> Value<'e> {
        // SAFETY: as in `replace`. The result lasts as long as the event.
        unsafe { Value::from_raw((self.0.with_element)(event.raw, whole.raw(), narrow(index), part.raw())) }
    }

    /// A list, tuple or map like `whole`, but cut after `count` elements.
    #[must_use]
    pub fn cut<'e>(self, event: &Event<'e>, whole: Value<'e>, count: usize) -> Value<'e> {
        // SAFETY: as in `with_element`.
        unsafe { Value::from_raw((self.0.cut)(event.raw, whole.raw(), narrow(count))) }
    }

    /// A new list.
    #[must_use]
    pub fn list<'e>(self, event: &Event<'e>, elements: &[Value]) -> Value<'e> {
        self.build(event, Kind::List, elements)
    }

    /// A new tuple.
    #[must_use]
    pub fn tuple<'e>(self, event: &Event<'e>, elements: &[Value]) -> Value<'e> {
        self.build(event, Kind::Tuple, elements)
    }

    /// A new map, of these keys and values.
    #[must_use]
    pub fn map<'e>(self, event: &Event<'e>, pairs: &[[Value; 2]]) -> Value<'e> {
        self.build(event, Kind::Map, pairs.as_flattened())
    }

    /// A copy of a plain text, which lasts as long as the event. Any other value is given back as it is.
    #[must_use]
    pub fn keep<'e>(self, event: &Event<'e>, value: Value) -> Value<'e> {
        event.element(self.list(event, &[value]), 0)
    }

    fn build<'e>(self, event: &Event<'e>, kind: Kind, elements: &[Value]) -> Value<'e> {
        let (start, count) = (elements.as_ptr().cast(), narrow(elements.len()));
        // SAFETY: as in `with_element`, and there are at least so many elements.
        unsafe { Value::from_raw((self.0.build)(event.raw, kind as u8, start, count)) }
    }
}

fn narrow(number: usize) -> u32 {
    number.try_into().unwrap_or(u32::MAX)
}
