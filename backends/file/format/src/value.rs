//! Values, stored as structure. Numbers, texts and bytes are MessagePack's own, and a list is an
//! array. Names are extensions that hold their text. *Marks* say the rest.

use rmp::{Marker, encode};

/// The deepest that values nest.
pub const DEEPEST: u32 = 64;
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
    fn by_library<T, E>(&mut self, write: impl FnOnce(&mut &mut [u8]) -> Result<T, E>) {
        let (whole, mut rest) = (self.buffer.len(), &mut self.buffer[self.at..]);
        assert!(write(&mut rest).is_ok(), "the buffer has room");
        self.at = whole - rest.len();
    }

    #[inline(always)]
    pub fn nothing(&mut self) {
        self.raw(&[Marker::Null.to_u8()]);
    }

    pub fn bool(&mut self, truth: bool) {
        self.by_library(|out| encode::write_bool(out, truth));
    }

    #[inline(always)]
    pub fn int(&mut self, number: i64) {
        match number {
            -32..128 => self.raw(&[number as u8]),
            _ => self.by_library(|out| encode::write_sint(out, number)),
        }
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
            self.buffer[opened] = Marker::Array16.to_u8();
            self.raw(&length.to_be_bytes());
            self.buffer[opened + 1..self.at].rotate_right(2);
        }
    }
}

/// A value, read back.
#[derive(Clone, Debug, PartialEq)]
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
    Array(Vec<Stored<'a>>),
}

impl<'a> Stored<'a> {
    /// Reads one value off the front. `None` if it is not one that [`Writer`] writes.
    pub fn read(input: &mut &'a [u8]) -> Option<Self> {
        Self::read_nested(input, DEEPEST + 8)
    }

    fn read_nested(input: &mut &'a [u8], depth: u32) -> Option<Self> {
        use Marker as M;
        let take = |input: &mut &'a [u8], length: u32| input.split_off(..length as usize);
        Some(match Marker::from_u8(*input.first()?) {
            M::Null => take(input, 1).map(|_| Self::Nothing)?,
            M::True | M::False => Self::Bool(rmp::decode::read_bool(input).ok()?),
            M::F64 => Self::Float(rmp::decode::read_f64(input).ok()?),
            M::FixStr(_) | M::Str8 | M::Str16 | M::Str32 => {
                let length = rmp::decode::read_str_len(input).ok()?;
                Self::Text(str::from_utf8(take(input, length)?).ok()?)
            }
            M::Bin8 | M::Bin16 | M::Bin32 => {
                let length = rmp::decode::read_bin_len(input).ok()?;
                Self::Bytes(take(input, length)?)
            }
            M::FixArray(_) | M::Array16 => {
                let (length, depth) = (rmp::decode::read_array_len(input).ok()?, depth.checked_sub(1)?);
                Self::Array((0..length).map(|_| Self::read_nested(input, depth)).collect::<Option<_>>()?)
            }
            M::FixExt1
            | M::FixExt2
            | M::FixExt4
            | M::FixExt8
            | M::FixExt16
            | M::Ext8
            | M::Ext16
            | M::Ext32 => {
                let meta = rmp::decode::read_ext_meta(input).ok()?;
                Self::extension(meta.typeid, take(input, meta.size)?)?
            }
            _ => Self::Int(rmp::decode::read_int(input).ok()?),
        })
    }

    fn extension(type_id: i8, data: &'a [u8]) -> Option<Self> {
        if type_id == MARK {
            let marks = [Mark::Tuple, Mark::Map, Mark::Prefix, Mark::Tail, Mark::Cut];
            return marks.into_iter().find(|mark| data == [*mark as u8]).map(Self::Mark);
        }
        let name = [Name::Symbol, Name::Task, Name::Function, Name::Stack]
            .into_iter()
            .find(|name| *name as i8 == type_id);
        Some(Self::Name(name.unwrap_or(Name::Other), str::from_utf8(data).ok()?))
    }
}
