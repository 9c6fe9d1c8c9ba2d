//! Probes, and a backend's answer to the offer of one.

use super::core_str;
use crate::Value;
use crate::raw::{self, tt_argument, tt_bytes, tt_offer, tt_probe};
use std::ffi::{CStr, c_char};

/// What an argument holds; see [`raw::TT_TYPE_INTEGER`] and those after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is described once, in `raw`")]
pub enum ArgumentType {
    Integer = raw::TT_TYPE_INTEGER,
    Text = raw::TT_TYPE_TEXT,
    Any = raw::TT_TYPE_ANY,
}

impl ArgumentType {
    /// Its name in listings and files.
    pub fn name(self) -> &'static str {
        match self {
            Self::Integer => "integer",
            Self::Text => "text",
            Self::Any => "any",
        }
    }
}

/// A probe's part in a call; see [`raw::TT_INSTANT`] and those after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is described once, in `raw`")]
pub enum Role {
    Instant = raw::TT_INSTANT,
    Entry = raw::TT_ENTRY,
    Return = raw::TT_RETURN,
    Exception = raw::TT_EXCEPTION,
}

/// One argument of a probe.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Argument(&'static tt_argument);

// SAFETY: probes and their arguments never change and are never freed.
unsafe impl Send for Argument {}
// SAFETY: as above.
unsafe impl Sync for Argument {}

impl Argument {
    /// Its name.
    pub fn name(self) -> &'static CStr {
        // SAFETY: a probe's strings are never freed.
        unsafe { CStr::from_ptr(self.0.name) }
    }

    /// What it holds.
    pub fn holds(self) -> ArgumentType {
        match self.0.holds {
            raw::TT_TYPE_INTEGER => ArgumentType::Integer,
            raw::TT_TYPE_TEXT => ArgumentType::Text,
            _ => ArgumentType::Any,
        }
    }
}

/// A probe. It may be kept.
#[derive(Clone, Copy)]
pub struct Probe(pub(crate) &'static tt_probe);

// SAFETY: probes never change and are never freed.
unsafe impl Send for Probe {}
// SAFETY: as above.
unsafe impl Sync for Probe {}

impl Probe {
    fn string(self, field: *const c_char) -> &'static str {
        // SAFETY: called only with this probe's strings, which are never freed.
        unsafe { core_str(field) }
    }

    /// A small number, its own within this process.
    #[inline]
    pub fn id(self) -> u32 {
        self.0.id
    }

    /// `provider:module:function:name`.
    pub fn full_name(self) -> &'static str {
        self.string(self.0.full_name)
    }

    /// The full name as a value that is cheap to use as a key.
    #[inline]
    pub fn as_value(self) -> Value<'static> {
        let name = tt_bytes { start: self.0.full_name.cast(), length: self.0.full_name_length as usize };
        // SAFETY: a probe's strings are never freed.
        Value::text(unsafe { name.get() }.unwrap_or_default()).stable()
    }

    /// The first field.
    pub fn provider(self) -> &'static str {
        self.string(self.0.provider)
    }

    /// The second field.
    pub fn module(self) -> &'static str {
        self.string(self.0.module)
    }

    /// The third field.
    pub fn function(self) -> &'static str {
        self.string(self.0.function)
    }

    /// The fourth field.
    pub fn name(self) -> &'static str {
        self.string(self.0.name)
    }

    /// Another third field that it answers to, such as `seq` for `seq/2`.
    pub fn function_alias(self) -> Option<&'static str> {
        Some(self.string(self.0.function_alias)).filter(|alias| !alias.is_empty())
    }

    /// Whether a description matches it only if that spells out its fourth field.
    pub fn is_by_name_only(self) -> bool {
        self.0.by_name_only
    }

    /// Its part in a call.
    #[inline]
    pub fn role(self) -> Role {
        match self.0.role {
            raw::TT_ENTRY => Role::Entry,
            raw::TT_RETURN => Role::Return,
            raw::TT_EXCEPTION => Role::Exception,
            _ => Role::Instant,
        }
    }

    /// Its arguments.
    #[inline]
    pub fn arguments(self) -> &'static [Argument] {
        // SAFETY: the core gives an array, never NULL and never freed, of pointers to arguments.
        unsafe { std::slice::from_raw_parts(self.0.arguments.cast(), self.0.argument_count as usize) }
    }

    /// The place of the argument of this name.
    pub fn argument_index(self, name: &str) -> Option<usize> {
        self.arguments().iter().position(|argument| argument.name().to_bytes() == name.as_bytes())
    }
}

/// A probe offered to a backend.
pub struct Offer<'a>(pub(crate) &'a tt_offer);

impl Offer<'_> {
    /// Whether a later backend has tables, so that what this one passes on may be aggregated.
    pub fn is_aggregated_later(&self) -> bool {
        self.0.circumstances & raw::TT_AGGREGATED_LATER != 0
    }

    /// Whether the events that reach this backend use up the tracer's `max_events`.
    pub fn is_limited(&self) -> bool {
        self.0.circumstances & raw::TT_LIMITED != 0
    }

    /// Whether the events may have fields, from an earlier backend or from a recording.
    pub fn may_have_fields(&self) -> bool {
        self.0.circumstances & raw::TT_MAY_HAVE_FIELDS != 0
    }

    /// Whether an earlier backend holds, edits or emits events, so that one may not be the host's own.
    pub fn may_be_derived(&self) -> bool {
        self.0.circumstances & raw::TT_MAY_BE_DERIVED != 0
    }

    /// The probe.
    pub fn probe(&self) -> Probe {
        // SAFETY: probes are never freed.
        Probe(unsafe { &*self.0.probe })
    }

    /// The backend's own [selections](crate::Setup::select) that match it, in their order.
    pub fn selections(&self) -> &[crate::Selection] {
        // SAFETY: the core lends the array, never NULL, with the offer; a `Selection` is a `u32`.
        unsafe { std::slice::from_raw_parts(self.0.selections.cast(), self.0.selection_count as usize) }
    }
}

/// A test of a whole number in an event; see [`raw::tt_test`].
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Test(pub(crate) raw::tt_test);

impl Test {
    /// The argument at this place is from `first` to `last`.
    pub const fn within(argument: usize, first: i64, last: i64) -> Self {
        let size = size_of::<raw::tt_test>() as u32;
        Self(raw::tt_test { size, argument: argument as u32, element: -1, divisor: 0, first, last })
    }

    /// Tests one of the argument's elements.
    pub const fn of_element(mut self, index: u16) -> Self {
        self.0.element = index as i32;
        self
    }

    /// Tests the remainder of a division.
    pub const fn of_remainder(mut self, divisor: i64) -> Self {
        self.0.divisor = divisor;
        self
    }
}

/// How often a backend wants a probe's events, and what it will read of them.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Interest {
    pub(crate) when: raw::tt_interest,
    pub(crate) reads: u32,
    pub(crate) arguments: u64,
    pub(crate) word: u64,
    pub(crate) promises: u32,
    pub(crate) test: Option<Test>,
}

impl Interest {
    const fn of(when: raw::tt_interest) -> Self {
        Self { when, reads: 0, arguments: 0, word: 0, promises: 0, test: None }
    }

    /// None of them.
    pub const fn never() -> Self {
        Self::of(raw::TT_NEVER)
    }

    /// Those that [`Backend::enabled`](crate::Backend::enabled) chooses.
    pub const fn sometimes() -> Self {
        Self::of(raw::TT_SOMETIMES)
    }

    /// All of them.
    pub const fn always() -> Self {
        Self::of(raw::TT_ALWAYS)
    }

    /// It will read the argument at this place.
    pub const fn reading_argument(mut self, index: usize) -> Self {
        self.arguments |= 1u64.unbounded_shl(index as u32);
        self
    }

    /// It will read the time.
    pub const fn reading_time(mut self) -> Self {
        self.reads |= raw::TT_READS_TIME;
        self
    }

    /// It will pair returns with their entries.
    pub const fn reading_calls(mut self) -> Self {
        self.reads |= raw::TT_READS_CALLS;
        self
    }

    /// As calls end, it will ask for their [entry times](crate::Event::entry_time).
    pub const fn reading_entry(mut self) -> Self {
        self.reads |= raw::TT_READS_ENTRY;
        self.reading_calls().reading_time()
    }

    /// It will read the caller.
    pub const fn reading_caller(mut self) -> Self {
        self.reads |= raw::TT_READS_CALLER;
        self
    }

    /// It will read the stack.
    pub const fn reading_stack(mut self) -> Self {
        self.reads |= raw::TT_READS_STACK;
        self
    }

    /// It may read every argument and the time, and pair calls.
    pub const fn reading_everything(mut self) -> Self {
        self.arguments = u64::MAX;
        self.reading_time().reading_calls()
    }

    /// It only counts them, so one event may be [many](crate::Event::times).
    pub const fn only_counting(mut self) -> Self {
        self.promises |= raw::TT_ONLY_COUNTS;
        self
    }

    /// They are among those that it will [skip](crate::Event::skip).
    pub const fn skipping(mut self) -> Self {
        self.promises |= raw::TT_SKIPS;
        self
    }

    /// It will [skip](crate::Event::skip) them, by a count of the probe's own.
    pub const fn skipping_apart(mut self) -> Self {
        self.promises |= raw::TT_SKIPS_APART;
        self.skipping()
    }

    /// Only those for which it calls [`spend`](crate::Event::spend) use up the tracer's `max_events`.
    pub const fn spending(mut self) -> Self {
        self.promises |= raw::TT_SPENDS;
        self
    }

    /// It does nothing with those that fail a test, so the host need not fire them.
    pub const fn requiring(mut self, test: Test) -> Self {
        self.test = Some(test);
        self
    }

    /// A word that comes back as [`Event::word`](crate::Event::word).
    pub const fn with_word(mut self, word: u64) -> Self {
        self.word = word;
        self
    }
}
