//! Evaluates code that gives a string, a live value or a dynamic number.
//!
//! A live value stays a handle, even after `copyinstr`, until something needs its bytes.

use super::frame::{Frame, Outcome};
use super::numbers::{self, Number};
use super::{Firing, cut};
use crate::limits;
use crate::program::{Argument, Data, Expr};
use crate::record::Fault;
use std::io::Write;
use tracetap_abi::{Kind, Value};

/// In place of the digest of a value that cannot be read whole.
pub(super) const TOO_LARGE: &[u8] = b"#too-large";
/// The room that a frame of a stack is given.
const FRAME_BYTES: usize = 200;

#[derive(Clone, Copy)]
pub(super) enum Datum<'a> {
    Value(Value<'a>),
    /// A range of the scratch strings.
    Made(usize, usize),
}

/// A string whose bytes are at hand.
#[derive(Clone, Copy)]
pub(super) enum Text<'a> {
    Lent(&'a [u8]),
    Made(usize, usize),
}

/// What is left of a value once its event is over.
pub(super) enum Scalar<'a> {
    Unknown,
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    Text(Text<'a>),
}

impl<'a> Datum<'a> {
    #[inline]
    pub fn value(self, strings: &'a [u8]) -> Value<'a> {
        match self {
            Self::Value(value) => value,
            Self::Made(start, end) => Value::text(&strings[start..end]),
        }
    }

    #[inline]
    pub fn plain_number(self) -> Option<Number> {
        if let Self::Value(value) = self { numbers::plain(value) } else { None }
    }

    #[inline]
    pub fn is_missing(self) -> bool {
        matches!(self, Self::Value(value) if value.kind() == Kind::None)
    }

    pub fn is_true(self) -> bool {
        self.plain_number().is_none_or(|number| numbers::float(number).is_some_and(|float| float != 0.0))
    }
}

impl Scalar<'_> {
    pub fn of(number: Number) -> Self {
        let whole = number.as_int().map(Self::Signed).or(number.as_uint().map(Self::Unsigned));
        whole.or(number.as_float().map(Self::Float)).unwrap_or(Self::Unknown)
    }
}

impl<'a> Text<'a> {
    pub const EMPTY: Self = Self::Lent(b"");

    #[inline]
    pub fn bytes(self, strings: &'a [u8]) -> &'a [u8] {
        match self {
            Self::Lent(bytes) => bytes,
            Self::Made(start, end) => &strings[start..end],
        }
    }

    pub fn slice(self, range: std::ops::Range<usize>) -> Self {
        match self {
            Self::Lent(bytes) => Self::Lent(&bytes[range]),
            Self::Made(start, _) => Self::Made(start + range.start, start + range.end),
        }
    }
}

impl<'a> From<Text<'a>> for Datum<'a> {
    fn from(text: Text<'a>) -> Self {
        match text {
            Text::Lent(bytes) => Self::Value(Value::text(bytes)),
            Text::Made(start, end) => Self::Made(start, end),
        }
    }
}

/// Whether a table, given this value itself, keys it by the string that D reads it as. Such a key
/// is found by its identity, and formatted only when it is new.
#[inline]
pub(super) fn is_key_as_it_is(value: Value, string_bytes: usize) -> bool {
    match value.kind() {
        // A script that lowers `strsize` must see even these short texts cut.
        Kind::Task | Kind::Function => string_bytes >= 255,
        Kind::Text => value.as_plain_bytes().is_some_and(|bytes| bytes.len() <= string_bytes),
        _ => false,
    }
}

impl<'a, F: Firing<'a>> Frame<'a, '_, F> {
    pub fn string_bytes(&self) -> usize {
        self.runtime.program.options.string_bytes()
    }

    pub fn data(&mut self, code: &'a Data) -> Outcome<Datum<'a>> {
        Ok(Datum::Value(match code {
            Data::Literal(bytes) => Value::text(bytes).stable(),
            Data::ProbeField(place) => Value::text(self.site.fields[*place]).stable(),
            Data::Joined(place) => Value::text(&self.site.joined[*place]).stable(),
            Data::Task => self.firing.task(),
            Data::TaskText(which, task) => match self.data(task)? {
                Datum::Value(task) => self.firing.task_text(task, *which),
                _ => Value::NONE,
            },
            Data::Caller => self.given(self.firing.caller(), Fault::NoCaller)?,
            Data::Stack(frames) => self.given(self.firing.stack(*frames), Fault::NoStack)?,
            Data::Argument(argument) => self.argument(*argument)?,
            Data::Int(ty, code) if ty.signed => self.int(code)?.into(),
            Data::Int(_, code) => (self.int(code)? as u64).into(),
            Data::Float(number) => (*number).into(),
            Data::Number(code) => self.number_of(code)?,
            Data::ToFloat(code) => numbers::float(self.number_of(code)?).into(),
            Data::Arithmetic(operator, pair) => self.compute_number(*operator, pair)?,
            Data::Update(update) => self.update_number(update)?,
            Data::Measure(subroutine, code) => self.measure(*subroutine, code)?,
            Data::Whole(code) => return self.whole(code),
            Data::TextOf(code) => {
                let datum = self.data(code)?;
                return if datum.plain_number().is_some() {
                    self.text(datum).map(Datum::from)
                } else {
                    Ok(datum)
                };
            }
            Data::Element(base, key, member) => self.element(base, key, *member)?,
            Data::Load(place, unset) => return self.load_data(place, *unset),
            Data::Store(place, value) => {
                let datum = self.data(value)?;
                return self.store_data(place, datum).map(|()| datum);
            }
            Data::Choose(condition, pair) => {
                let branch = &pair[usize::from(self.int(condition)? == 0)];
                return self.data(branch);
            }
            Data::Then(first, last) => return self.evaluate(first).and_then(|()| self.data(last)),
            Data::Call(subroutine, arguments) => {
                return self.text_subroutine(*subroutine, arguments).map(Datum::from);
            }
        }))
    }

    /// An empty stack would pass for a true one, so its absence is a fault.
    fn given(&mut self, value: Value<'a>, absent: Fault) -> Outcome<Value<'a>> {
        if value.kind() == Kind::None { self.fault(absent, 0) } else { Ok(value) }
    }

    #[inline]
    fn argument(&mut self, argument: Argument) -> Outcome<Value<'a>> {
        let arguments = &self.site.plan.arguments;
        match (argument, &self.error_arguments) {
            (Argument::Numbered(index) | Argument::Indexed(index), Some(numbers)) => {
                Ok(numbers.get(index).copied().unwrap_or(0).into())
            }
            (Argument::Numbered(index) | Argument::Indexed(index), None) if index < arguments.count => {
                Ok(self.firing.argument(index))
            }
            (Argument::Numbered(_), _) => Ok(0.into()),
            (Argument::Indexed(index), _) => self.fault(Fault::NoIndexedArgument, index as u64),
            (Argument::Named(name), _) => {
                let own = arguments.named[name].map(|index| self.firing.argument(index));
                match own.or_else(|| self.firing.field(&self.runtime.program.argument_names[name])) {
                    Some(value) => Ok(value),
                    None => self.fault(Fault::NoNamedArgument, name as u64),
                }
            }
        }
    }

    #[inline(never)]
    fn element(&mut self, base: &'a Data, key: &'a Expr, member: Option<usize>) -> Outcome<Value<'a>> {
        let (base, key) = (self.data(base)?, self.datum_of(key)?);
        let Datum::Value(base) = base else { return Ok(Value::NONE) };
        let part = self.look_into(base, key.value(&self.scratch.strings));
        if let Some(member) = member.filter(|_| base.kind() != Kind::None) {
            self.runtime.warnings.sought(member, part.kind() != Kind::None);
        }
        Ok(part)
    }

    fn look_into(&self, base: Value<'a>, key: Value) -> Value<'a> {
        let has_attribute = base.kind() == Kind::Other && key.as_plain_bytes().is_some();
        if base.kind() != Kind::Map && !has_attribute {
            let index = key.as_uint().filter(|index| *index < limits::ELEMENTS as u64);
            return index.map_or(Value::NONE, |index| self.firing.element(base, index as usize));
        }
        let Some(name) = key.as_plain_bytes() else { return self.firing.lookup(base, key) };
        // D has one kind of string, and the traced language may have three.
        let spellings =
            [str::from_utf8(name).ok().map(Value::symbol), Some(Value::bytes(name)), Some(Value::text(name))];
        let mut found = spellings.into_iter().flatten().map(|key| self.firing.lookup(base, key));
        found.find(|value| value.kind() != Kind::None).unwrap_or(Value::NONE)
    }

    pub fn datum_of(&mut self, code: &'a Expr) -> Outcome<Datum<'a>> {
        match code {
            Expr::Int(code) => Ok(Datum::Value(self.int(code)?.into())),
            Expr::Data(code) => self.data(code),
        }
    }

    pub fn text_of(&mut self, code: &'a Data) -> Outcome<Text<'a>> {
        let datum = self.data(code)?;
        self.text(datum)
    }

    pub fn scalar_of(&mut self, code: &'a Expr) -> Outcome<Scalar<'a>> {
        let datum = self.datum_of(code)?;
        self.scalar(datum)
    }

    #[inline]
    pub fn scalar(&mut self, datum: Datum<'a>) -> Outcome<Scalar<'a>> {
        let is_truth = matches!(datum, Datum::Value(value) if value.kind() == Kind::Bool);
        match datum.plain_number().filter(|_| !is_truth) {
            Some(number) => Ok(Scalar::of(number)),
            None => self.text(datum).map(Scalar::Text),
        }
    }

    /// A live value as a key.
    #[inline(never)]
    fn whole(&mut self, code: &'a Data) -> Outcome<Datum<'a>> {
        match self.data(code)? {
            Datum::Value(value)
                if numbers::plain(value).is_none() && !is_key_as_it_is(value, self.string_bytes()) =>
            {
                self.whole_text(Datum::Value(value)).map(Datum::from)
            }
            datum => Ok(datum),
        }
    }

    /// A value's string, and after it a digest of the whole value if the string may leave anything out.
    pub fn whole_text(&mut self, datum: Datum<'a>) -> Outcome<Text<'a>> {
        let text = self.text(datum)?;
        let Datum::Value(value) = datum else { return Ok(text) };
        let (bytes, most) = (text.bytes(&self.scratch.strings), self.string_bytes());
        let is_whole = match value.kind() {
            Kind::Text | Kind::Bytes | Kind::Symbol => {
                bytes.len() + 4 <= most || self.firing.length(value, most + 1) == bytes.len()
            }
            _ => bytes.len() + 4 <= most && memchr::memmem::find(bytes, b"...").is_none(),
        };
        if is_whole {
            return Ok(text);
        }
        let digest = self.firing.digest(value);
        let (start, scratch) = (self.scratch.strings.len(), &mut *self.scratch);
        scratch.staging.clear();
        scratch.staging.extend(text.bytes(&scratch.strings));
        let _ = match digest {
            Some(digest) => write!(scratch.staging, "#{digest:016x}"),
            None => scratch.staging.write_all(TOO_LARGE),
        };
        scratch.strings.extend(&scratch.staging);
        self.made_since(start)
    }

    /// The string that a value is read as: its contents if it has such, or else how it is written.
    #[inline]
    pub fn text(&mut self, datum: Datum<'a>) -> Outcome<Text<'a>> {
        match datum {
            Datum::Made(start, end) => Ok(Text::Made(start, end)),
            Datum::Value(value) => match value.as_plain_bytes() {
                Some(bytes) => Ok(Text::Lent(cut(bytes, self.string_bytes()))),
                None => self.read_text(value, self.string_bytes()),
            },
        }
    }

    pub fn stack_text(&mut self, frames: usize) -> Outcome<Text<'a>> {
        let stack = self.given(self.firing.stack(frames), Fault::NoStack)?;
        self.read_text(stack, frames * FRAME_BYTES)
    }

    #[inline(never)]
    fn read_text(&mut self, value: Value<'a>, most: usize) -> Outcome<Text<'a>> {
        if value.kind() == Kind::None {
            return Ok(Text::EMPTY);
        }
        let (start, scratch) = (self.scratch.strings.len(), &mut *self.scratch);
        if scratch.staging.len() < most {
            scratch.staging.resize(most, 0);
        }
        let buffer = &mut scratch.staging[..most];
        match self.firing.text(value, buffer) {
            Some(text) => scratch.strings.extend(cut(text, most)),
            None => scratch.strings.extend(self.firing.format(value, buffer).as_bytes()),
        }
        self.made_since(start)
    }

    /// The string that has been appended to the scratch strings since `start`.
    pub fn made_since(&mut self, start: usize) -> Outcome<Text<'a>> {
        match self.scratch.strings.len() {
            end @ ..=limits::SCRATCH_BYTES => Ok(Text::Made(start, end)),
            _ => self.fault(Fault::NoScratch, 0),
        }
    }
}
