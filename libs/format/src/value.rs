//! Values, stored as structure. Numbers, texts and bytes are MessagePack's own, and a list is an
//! array. Names are extensions that hold their text. *Marks* say the rest.

use rmp::{Marker, encode};

/// The deepest that values nest.
pub const MAX_DEPTH: u32 = 64;
/// The extension type of a [`Mark`].
const MARK: i8 = 0;

/// A value that is stored as its text, in an extension of this type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i8)]
pub enum Name {
    Symbol = 1,
    Task = 2,
    Function = 3,
    Stack = 4,
    Other = 5,
}

/// An extension of one byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Mark {
    /// First in an array: the rest is a tuple.
    Tuple = b't',
    /// First in an array: the rest is a map's keys and values in turn.
    Map = b'm',
    /// First in an array of two: the other is only the start of a text or bytes.
    Prefix = b'p',
    /// In a list: the next element is its improper tail.
    Tail = b'|',
    /// In place of a value, or of all the remaining elements: they were not stored.
    Cut = b'.',
}

/// Writes values into a buffer that is known to have room, and panics if it has not. Its methods are
/// inlined, so that the position stays in a register.
pub struct Writer<'a> {
    pub buffer: &'a mut [u8],
    pub at: usize,
}

impl Writer<'_> {
    #[inline(always)]
    pub fn raw(&mut self, bytes: &[u8]) {
        self.buffer[self.at..][..bytes.len()].copy_from_slice(bytes);
        self.at += bytes.len();
    }

    #[inline(always)]
    fn byte(&mut self, byte: u8) {
        self.buffer[self.at] = byte;
        self.at += 1;
    }

    /// The next bytes, to be filled in.
    #[inline(always)]
    pub(crate) fn take<const N: usize>(&mut self) -> &mut [u8; N] {
        let start = self.at;
        self.at += N;
        self.buffer[start..].first_chunk_mut().expect("the buffer has room")
    }

    #[inline(always)]
    fn marked(&mut self, marker: Marker, bytes: &[u8]) {
        let room = &mut self.buffer[self.at..][..1 + bytes.len()];
        room[0] = marker.to_u8();
        room[1..].copy_from_slice(bytes);
        self.at += room.len();
    }

    #[inline(always)]
    fn by_library<T, E>(&mut self, write: impl FnOnce(&mut &mut [u8]) -> Result<T, E>) {
        let (whole, mut rest) = (self.buffer.len(), &mut self.buffer[self.at..]);
        assert!(write(&mut rest).is_ok(), "the buffer has room");
        self.at = whole - rest.len();
    }

    #[inline(always)]
    pub fn nothing(&mut self) {
        self.byte(Marker::Null.to_u8());
    }

    pub fn bool(&mut self, truth: bool) {
        self.by_library(|out| encode::write_bool(out, truth));
    }

    #[inline(always)]
    pub fn int(&mut self, number: i64) {
        match number {
            -32..128 => self.byte(number as u8),
            128..=0xff => self.marked(Marker::U8, &[number as u8]),
            0x100..=0xffff => self.marked(Marker::U16, &(number as u16).to_be_bytes()),
            0x1_0000..=0xffff_ffff => self.marked(Marker::U32, &(number as u32).to_be_bytes()),
            0x1_0000_0000.. => self.marked(Marker::U64, &number.to_be_bytes()),
            _ => self.at = Self::negative(self.buffer, self.at, number),
        }
    }

    #[inline(never)]
    fn negative(buffer: &mut [u8], at: usize, number: i64) -> usize {
        let mut out = Writer { buffer, at };
        out.by_library(|out| encode::write_sint(out, number));
        out.at
    }

    pub fn uint(&mut self, number: u64) {
        self.by_library(|out| encode::write_uint(out, number));
    }

    #[inline(always)]
    pub fn float(&mut self, number: f64) {
        self.by_library(|out| encode::write_f64(out, number));
    }

    pub fn text(&mut self, text: &str) {
        self.by_library(|out| encode::write_str(out, text));
    }

    /// Writes it as a text if it is ASCII, and of fewer than 256 bytes. If not, it writes nothing.
    #[inline(always)]
    pub fn short_ascii(&mut self, text: &[u8]) -> bool {
        match text.len() {
            _ if !text.is_ascii() => return false,
            length @ ..32 => self.byte(Marker::FixStr(length as u8).to_u8()),
            length @ ..256 => self.marked(Marker::Str8, &[length as u8]),
            _ => return false,
        }
        self.raw(text);
        true
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.by_library(|out| encode::write_bin(out, bytes));
    }

    pub fn name(&mut self, name: Name, text: &[u8]) {
        self.by_library(|out| encode::write_ext_meta(out, text.len() as u32, name as i8));
        self.raw(text);
    }

    #[inline(always)]
    pub fn mark(&mut self, mark: Mark) {
        self.raw(&[Marker::FixExt1.to_u8(), MARK as u8, mark as u8]);
    }

    /// Begins an array whose length is not yet known. Give the result to [`Self::close`].
    #[inline(always)]
    pub fn open(&mut self) -> usize {
        self.at += 1;
        self.at - 1
    }

    #[inline(always)]
    pub fn close(&mut self, opened: usize, length: u16) {
        if length < 16 {
            self.buffer[opened] = Marker::FixArray(length as u8).to_u8();
        } else {
            self.at += 2;
            Self::widen(&mut self.buffer[opened..self.at], length);
        }
    }

    #[inline(never)]
    fn widen(array: &mut [u8], length: u16) {
        array.copy_within(1..array.len() - 2, 3);
        Writer { buffer: array, at: 0 }.marked(Marker::Array16, &length.to_be_bytes());
    }
}

/// A value, still encoded. Equal bytes are equal values, so it is a cheap key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value<'a>(&'a [u8]);

/// The elements of an array, still encoded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Values<'a>(&'a [u8]);

/// The outermost level of a value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stored<'a> {
    Nothing,
    Bool(bool),
    Int(i128),
    Float(f64),
    Text(&'a str),
    Bytes(&'a [u8]),
    Name(Name, &'a str),
    Mark(Mark),
    /// With its marks.
    Array(Values<'a>),
}

/// The bytes of the marker and its length; and that length, of bytes or of an array's elements.
#[inline(always)]
fn measure(input: &[u8]) -> Option<(usize, usize)> {
    use Marker as M;
    let length = |width: usize| {
        Some((1 + width, input.get(1..=width)?.iter().fold(0, |sum, byte| sum << 8 | usize::from(*byte))))
    };
    let with_type = |(head, length)| (head, length + 1);
    Some(match Marker::from_u8(*input.first()?) {
        M::FixPos(_) | M::FixNeg(_) | M::Null | M::True | M::False => (1, 0),
        M::FixStr(length) | M::FixArray(length) => (1, length.into()),
        M::U8 | M::I8 => (1, 1),
        M::U16 | M::I16 | M::FixExt1 => (1, 2),
        M::U32 | M::I32 => (1, 4),
        M::U64 | M::I64 | M::F64 => (1, 8),
        M::FixExt2 => (1, 3),
        M::FixExt4 => (1, 5),
        M::FixExt8 => (1, 9),
        M::FixExt16 => (1, 17),
        M::Str8 | M::Bin8 => length(1)?,
        M::Str16 | M::Bin16 | M::Array16 => length(2)?,
        M::Str32 | M::Bin32 => length(4)?,
        M::Ext8 => with_type(length(1)?),
        M::Ext16 => with_type(length(2)?),
        M::Ext32 => with_type(length(4)?),
        _ => return None,
    })
}

#[inline(always)]
fn is_array(marker: u8) -> bool {
    matches!(Marker::from_u8(marker), Marker::FixArray(_) | Marker::Array16)
}

/// What follows the value at the front.
#[inline(always)]
fn after(input: &[u8], depth: u32) -> Option<&[u8]> {
    let (head, length) = measure(input)?;
    if is_array(input[0]) {
        after_elements(&input[head..], length, depth)
    } else {
        input.get(head + length..)
    }
}

fn after_elements(input: &[u8], count: usize, depth: u32) -> Option<&[u8]> {
    let depth = depth.checked_sub(1)?;
    (0..count).try_fold(input, |rest, _| after(rest, depth))
}

impl<'a> Value<'a> {
    /// Takes one value off the front. `None` if it is not one that [`Writer`] writes.
    #[inline]
    pub fn read(input: &mut &'a [u8]) -> Option<Self> {
        let length = input.len() - after(input, MAX_DEPTH + 8)?.len();
        input.split_off(..length).map(Self)
    }

    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    /// A text or a name that is not UTF-8 is given as bytes, and a mark that is not known as a cut.
    #[inline]
    pub fn decode(self) -> Stored<'a> {
        use Marker as M;
        let body = &self.0[measure(self.0).map_or(0, |(head, _)| head)..];
        let bits = || body.iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte));
        match Marker::from_u8(self.0[0]) {
            M::Null => Stored::Nothing,
            M::True => Stored::Bool(true),
            M::False => Stored::Bool(false),
            M::FixPos(number) => Stored::Int(number.into()),
            M::FixNeg(number) => Stored::Int(number.into()),
            M::U8 | M::U16 | M::U32 | M::U64 => Stored::Int(bits().into()),
            M::I8 | M::I16 | M::I32 | M::I64 => {
                let unused = 64 - 8 * body.len();
                Stored::Int(((bits() << unused) as i64 >> unused).into())
            }
            M::F64 => Stored::Float(f64::from_bits(bits())),
            M::FixStr(_) | M::Str8 | M::Str16 | M::Str32 => {
                str::from_utf8(body).map_or(Stored::Bytes(body), Stored::Text)
            }
            M::Bin8 | M::Bin16 | M::Bin32 => Stored::Bytes(body),
            M::FixArray(_) | M::Array16 => Stored::Array(Values(body)),
            _ => extension(body[0] as i8, &body[1..]),
        }
    }

    #[inline]
    pub fn as_int(self) -> Option<i64> {
        if let Stored::Int(number) = self.decode() { number.try_into().ok() } else { None }
    }

    /// The characters of a whole text, or of a name: a symbol, a task, a stack and so on.
    #[inline]
    pub fn as_text(self) -> Option<&'a str> {
        if let Stored::Text(text) | Stored::Name(_, text) = self.decode() { Some(text) } else { None }
    }

    #[inline]
    pub fn as_array(self) -> Option<Values<'a>> {
        let (head, _) = measure(self.0).filter(|_| is_array(self.0[0]))?;
        Some(Values(&self.0[head..]))
    }

    #[inline]
    pub fn as_mark(self) -> Option<Mark> {
        let &[0xd4, 0, letter] = self.0 else { return None };
        Some(mark(&[letter]))
    }
}

fn mark(data: &[u8]) -> Mark {
    let known = [Mark::Tuple, Mark::Map, Mark::Prefix, Mark::Tail];
    known.into_iter().find(|mark| data == [*mark as u8]).unwrap_or(Mark::Cut)
}

fn extension(type_id: i8, data: &[u8]) -> Stored<'_> {
    if type_id == MARK {
        return Stored::Mark(mark(data));
    }
    let known = [Name::Symbol, Name::Task, Name::Function, Name::Stack];
    let name = known.into_iter().find(|name| *name as i8 == type_id).unwrap_or(Name::Other);
    str::from_utf8(data).map_or(Stored::Bytes(data), |text| Stored::Name(name, text))
}

impl<'a> Values<'a> {
    /// The values that lie end to end in these bytes.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// Those that have not been taken yet.
    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    /// Takes this mark off the front, if it is there.
    pub fn strip(self, mark: Mark) -> Option<Self> {
        self.0.strip_prefix(&[Marker::FixExt1.to_u8(), MARK as u8, mark as u8]).map(Self)
    }
}

impl<'a> Iterator for Values<'a> {
    type Item = Value<'a>;

    #[inline]
    fn next(&mut self) -> Option<Value<'a>> {
        Value::read(&mut self.0)
    }
}
