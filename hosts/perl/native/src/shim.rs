//! The shim's types and functions, as `Devel-Tracetap/src/host.h` declares them.
//!
//! What the shim lends lasts until the library returns to it, since no Perl code runs meanwhile.

use std::ffi::{c_char, c_void};
use std::marker::PhantomData;
use std::num::NonZeroUsize;
use std::sync::OnceLock;
use std::{fmt, ptr, slice};
use tracetap_host::text::write_escaped;

pub const INTERFACE: u32 = 3;

pub static SHIM: OnceLock<&'static Shim> = OnceLock::new();

/// The most that is read of a file's name, which a `#line` can make up.
const MAX_PATH: usize = 4096;

/// A perl interpreter, which only its own thread may use.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Perl(*mut c_void);

/// A Perl value. It may be null, which reads as `undef`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Sv<'a>(*const c_void, PhantomData<&'a ()>);

/// A hash that is not tied.
#[derive(Clone, Copy)]
pub struct Hash<'a>(u64, PhantomData<&'a ()>);

/// A new Perl value, to be handed to the shim. Null is none.
#[repr(transparent)]
pub struct Made(*mut c_void);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Text<'a> {
    start: *const u8,
    length: usize,
    pub hash: u32,
    is_utf8: bool,
    lent: PhantomData<&'a [u8]>,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Name<'a> {
    pub package: Text<'a>,
    pub name: Text<'a>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(C)]
#[allow(dead_code, reason = "the shim makes some of them")]
pub enum Type {
    #[default]
    Undef,
    Int,
    Uint,
    Float,
    String,
    Array,
    Hash,
    Code,
    Reference,
    Glob,
    Magical,
}

#[derive(Default)]
#[repr(C)]
pub struct Scalar<'a> {
    pub is: Type,
    pub bits: u64,
    items: *const Sv<'a>,
    pub count: usize,
    pub text: Text<'a>,
    pub name: Name<'a>,
    pub class: Text<'a>,
}

#[repr(C)]
pub struct Call<'a> {
    file: *const c_char,
    pub line: u32,
    pub level: u32,
    pub is_xs: bool,
    pub is_list: bool,
    pub has_raised: bool,
    values: *const Sv<'a>,
    count: usize,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Frame<'a> {
    pub name: Name<'a>,
    file: *const c_char,
    pub line: u32,
}

/// A place among a hash's entries.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct HashCursor {
    pub bucket: usize,
    pub place: usize,
    /// How many more empty buckets and deleted keys may be passed over.
    pub patience: usize,
}

type Visit<T> = unsafe extern "C" fn(*mut c_void, &T) -> bool;

#[repr(C)]
pub struct Shim {
    read: for<'a> unsafe extern "C" fn(Sv<'a>, &mut Scalar<'a>),
    next_entry: for<'a> unsafe extern "C" fn(u64, &mut HashCursor, &mut Text<'a>) -> Sv<'a>,
    fetch: unsafe extern "C" fn(u64, &Text) -> Sv<'static>,
    frames: unsafe extern "C" fn(Perl, *mut c_void, Visit<Frame<'static>>),
    subs: unsafe extern "C" fn(Perl, *mut c_void, Visit<Name<'static>>),
    make: unsafe extern "C" fn(Perl, &Scalar) -> Made,
    put: unsafe extern "C" fn(Perl, *mut c_void, &Text, Made),
    pub watch_callbacks: extern "C" fn(bool),
    other_loop: unsafe extern "C" fn(usize) -> Option<NonZeroUsize>,
}

#[inline]
pub fn shim() -> &'static Shim {
    SHIM.wait()
}

impl Default for Text<'_> {
    fn default() -> Self {
        "".into()
    }
}

impl<'a> From<&'a str> for Text<'a> {
    fn from(text: &'a str) -> Self {
        Self::of(text.as_bytes(), true)
    }
}

impl<'a> Text<'a> {
    pub fn of(bytes: &'a [u8], is_utf8: bool) -> Self {
        Self { start: bytes.as_ptr(), length: bytes.len(), hash: 0, is_utf8, lent: PhantomData }
    }

    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        // SAFETY: it lends `length` bytes for `'a`.
        if self.length == 0 { &[] } else { unsafe { slice::from_raw_parts(self.start, self.length) } }
    }

    /// Whether it can be lent as UTF-8. A Perl string that is not marked so holds either encoded text
    /// or anything else, and its beginning is taken to show which.
    pub fn is_text(self) -> bool {
        let sample = &self.bytes()[..self.length.min(4096)];
        let is_cut = |error: std::str::Utf8Error| error.error_len().is_none() && sample.len() < self.length;
        self.is_utf8 || str::from_utf8(sample).err().is_none_or(is_cut)
    }

    /// What is not UTF-8 is Latin-1, as it is to Perl.
    pub fn chars(self) -> impl Iterator<Item = char> {
        let (utf8, latin) = if self.is_text() { (self.bytes(), &[][..]) } else { (&[][..], self.bytes()) };
        // In pieces, so that showing the beginning of a long text does not check the whole of it.
        let mut rest = utf8;
        let pieces = std::iter::from_fn(move || {
            let end = (256..rest.len().min(260)).find(|end| rest[*end] & 0xc0 != 0x80);
            let piece = rest.split_off(..end.unwrap_or(rest.len().min(260)))?;
            (!piece.is_empty()).then_some(piece)
        });
        let decode = |chunk: std::str::Utf8Chunk<'a>| {
            chunk.valid().chars().chain(chunk.invalid().iter().copied().map(char::from))
        };
        pieces.flat_map(<[u8]>::utf8_chunks).flat_map(decode).chain(latin.iter().copied().map(char::from))
    }

    pub fn is(self, text: &str) -> bool {
        self.bytes() == text.as_bytes() || self.chars().eq(text.chars())
    }

    pub fn to_owned(self) -> String {
        self.chars().collect()
    }
}

/// Safe on a terminal.
impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match str::from_utf8(self.bytes()) {
            Ok(plain) if plain.bytes().all(|byte| matches!(byte, b' '..=b'~')) => f.write_str(plain),
            _ => self.chars().try_for_each(|c| write_escaped(f, c.encode_utf8(&mut [0; 4]).as_bytes())),
        }
    }
}

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.package.fmt(f)?;
        if self.name.length > 0 {
            write!(f, "::{}", self.name)?;
        }
        Ok(())
    }
}

/// # Safety
/// It must be null, or a string that lasts for `'a`.
#[inline]
unsafe fn c_bytes<'a>(text: *const c_char) -> &'a [u8] {
    if text.is_null() {
        return &[];
    }
    // SAFETY: the caller's promise.
    unsafe { slice::from_raw_parts(text.cast(), libc::strnlen(text, MAX_PATH)) }
}

impl<'a> Call<'a> {
    #[inline]
    pub fn file(&self) -> &'a [u8] {
        // SAFETY: the shim lends it.
        unsafe { c_bytes(self.file) }
    }

    #[inline]
    pub fn values(&self) -> Option<&'a [Sv<'a>]> {
        // SAFETY: the shim lends `count` of them.
        (!self.values.is_null()).then(|| unsafe { slice::from_raw_parts(self.values, self.count) })
    }
}

impl<'a> Frame<'a> {
    /// A frame that is in no file.
    pub fn of(name: Name<'a>) -> Self {
        Self { name, file: ptr::null(), line: 0 }
    }

    /// The same frame, at the start of the sub.
    pub fn at(self, call: &Call<'a>) -> Self {
        Self { file: call.file, line: call.line, ..self }
    }

    pub fn file(&self) -> &'a [u8] {
        // SAFETY: the shim lends it.
        unsafe { c_bytes(self.file) }
    }
}

impl<'a> Sv<'a> {
    /// # Safety
    /// It must be the [address](Self::address) of a value that is lent for `'a`.
    pub unsafe fn at(address: u64) -> Self {
        Self(ptr::with_exposed_provenance(address as usize), PhantomData)
    }

    pub fn address(self) -> u64 {
        self.0.expose_provenance() as u64
    }

    #[inline]
    pub fn read(self) -> Scalar<'a> {
        let mut scalar = Scalar::default();
        // SAFETY: the value is lent, or null.
        unsafe { (shim().read)(self, &mut scalar) };
        scalar
    }
}

impl<'a> Scalar<'a> {
    /// Those of an array.
    pub fn items(&self) -> &'a [Sv<'a>] {
        // SAFETY: the shim lends `count` of them.
        if self.items.is_null() { &[] } else { unsafe { slice::from_raw_parts(self.items, self.count) } }
    }

    /// The hash that it refers to.
    pub fn hash(&self) -> Option<Hash<'a>> {
        (self.is == Type::Hash).then_some(Hash(self.bits, PhantomData))
    }
}

impl<'a> Hash<'a> {
    /// The entry at the cursor, which moves on. `None` at the end, or when it has no patience left.
    pub fn next_entry(self, cursor: &mut HashCursor) -> Option<(Text<'a>, Sv<'a>)> {
        let mut key = Text::default();
        // SAFETY: the hash is lent, and so are its entries.
        let value = unsafe { (shim().next_entry)(self.0, cursor, &mut key) };
        (!value.0.is_null()).then_some((key, value))
    }

    /// What it holds under a key. The program may keep that decoded, or as the bytes that it read.
    pub fn fetch(self, key: &[u8]) -> Option<Sv<'a>> {
        let fetch = |is_utf8| {
            // SAFETY: the hash is lent, and so are its values. A key that is said to be UTF-8 is so.

            Some(unsafe { (shim().fetch)(self.0, &Text::of(key, is_utf8)) }).filter(|sv| !sv.0.is_null())
        };
        fetch(false).or_else(|| (!key.is_ascii() && str::from_utf8(key).is_ok()).then(|| fetch(true))?)
    }
}

unsafe extern "C" fn visit<T, F: FnMut(&T) -> bool>(visitor: *mut c_void, item: &T) -> bool {
    // SAFETY: the shim passes back the visitor that it was given.
    unsafe { (*visitor.cast::<F>())(item) }
}

impl Perl {
    pub fn address(self) -> usize {
        self.0.expose_provenance()
    }

    /// The run loop that has replaced the shim's, in the interpreter at this address. Any thread may ask.
    ///
    /// # Safety
    /// The interpreter must not have ended.
    pub unsafe fn other_loop(address: usize) -> Option<NonZeroUsize> {
        // SAFETY: the caller's promise.
        unsafe { (shim().other_loop)(address) }
    }

    /// Visits its frames, innermost first, until the visitor says false.
    pub fn frames(self, mut visitor: impl FnMut(&Frame) -> bool) {
        self.walk(shim().frames, |frame| visitor(frame));
    }

    /// Visits each sub in its symbol tables.
    pub fn subs(self, mut visitor: impl FnMut(&Name)) {
        self.walk(shim().subs, |name| (visitor(name), true).1);
    }

    fn walk<T, F: FnMut(&T) -> bool>(
        self,
        walk: unsafe extern "C" fn(Perl, *mut c_void, Visit<T>),
        mut visitor: F,
    ) {
        // SAFETY: this is the interpreter's thread, and the visitor outlives the call.
        unsafe { walk(self, (&raw mut visitor).cast(), visit::<T, F>) }
    }

    /// A number, a string, `undef`, or a reference to an empty array or hash.
    pub fn make(self, is: Type, bits: u64, text: &str) -> Made {
        // SAFETY: this is the interpreter's thread.
        unsafe { (shim().make)(self, &Scalar { is, bits, text: text.into(), ..Scalar::default() }) }
    }

    /// An array of the values, or a hash of them by their keys.
    pub fn collect<'k>(self, is: Type, entries: impl IntoIterator<Item = (&'k str, Made)>) -> Made {
        let container = self.make(is, 0, "");
        for (key, value) in entries {
            // SAFETY: both were made by this interpreter, on this thread.
            unsafe { (shim().put)(self, container.0, &key.into(), value) };
        }
        container
    }
}

impl Default for Made {
    fn default() -> Self {
        Self(ptr::null_mut())
    }
}
