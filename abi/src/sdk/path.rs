//! The way to a part of an event, as a user writes it in an option.

use crate::{Event, Kind, Probe, Value};

/// `args.NAME`, which is an argument or else a field; and then any `.KEY` or `.N`, for a member or an element.
#[derive(Clone, Debug)]
pub struct ArgumentPath {
    name: String,
    parts: Vec<Part>,
}

#[derive(Clone, Debug)]
enum Part {
    Element(usize),
    Member(String),
}

impl ArgumentPath {
    /// `None` if the text is no such path.
    pub fn parse(text: &str) -> Option<Self> {
        let mut words =
            text.strip_prefix("args.").filter(|path| !path.split('.').any(str::is_empty))?.split('.');
        let part = |word: &str| word.parse().map_or_else(|_| Part::Member(word.into()), Part::Element);
        Some(Self { name: words.next()?.into(), parts: words.map(part).collect() })
    }

    /// The name of the argument.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it goes on into the argument.
    pub fn has_parts(&self) -> bool {
        !self.parts.is_empty()
    }

    /// The place of the argument in a probe, which the backend must say that it reads.
    pub fn place(&self, probe: Probe) -> Option<usize> {
        probe.argument_index(&self.name)
    }

    /// The value, given the argument's [place](Self::place) in the event's probe.
    #[inline]
    pub fn read<'e>(&self, event: &Event<'e>, place: Option<usize>) -> Value<'e> {
        let field = || event.fields().find(|(name, _)| name.to_bytes() == self.name.as_bytes());
        let whole =
            place.map_or_else(|| field().map(|(_, value)| value).into(), |place| event.argument(place));
        self.parts.iter().fold(whole, |whole, part| part.of(whole, event))
    }
}

impl Part {
    fn of<'e>(&self, whole: Value<'e>, event: &Event<'e>) -> Value<'e> {
        match self {
            Self::Element(index) if whole.kind() == Kind::Map => event.lookup(whole, (*index as u64).into()),
            Self::Element(index) => event.element(whole, *index),
            // The traced language may have three kinds of string.
            Self::Member(name) => [Value::symbol(name), Value::bytes(name.as_bytes()), Value::text(name)]
                .into_iter()
                .map(|key| event.lookup(whole, key))
                .find(|found| found.kind() != Kind::None)
                .into(),
        }
    }
}
