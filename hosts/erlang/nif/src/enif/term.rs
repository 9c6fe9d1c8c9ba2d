//! Live terms, each with the environment that keeps it valid.
//!
//! Each `SAFETY` note here rests on that: a `Term<'e>` is valid in its environment for `'e`, on this
//! thread, and the VM's readers answer 0 for a term of another type.

use super::sys;
use std::ffi::{CStr, c_int};
use std::marker::PhantomData;
use std::{ptr, slice};

/// An atom, a small integer, a local pid or a local port: one word, valid in every environment, for ever.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Immediate(pub(super) sys::Term);

impl Immediate {
    #[inline]
    pub fn bits(self) -> u64 {
        self.0 as u64
    }

    /// A task's number is its pid's word. This is only for those that a `Source` has given.
    pub fn of_task(task: u64) -> Self {
        Self(task as sys::Term)
    }

    /// Of a process or a port.
    pub fn is_alive(self) -> bool {
        // SAFETY: any thread may ask, with no environment; a word of another type is not found.
        [sys::enif_is_process_alive, sys::enif_is_port_alive]
            .into_iter()
            .any(|ask| unsafe { ask(ptr::null_mut(), &self.0) } != 0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Atom,
    Bitstring,
    Float,
    Fun,
    Integer,
    List,
    Map,
    Pid,
    Port,
    /// A native record, of OTP 29.
    Record,
    Reference,
    Tuple,
    /// A kind that a later release has added, or whose [layout](super::layout) is not proven. It may hold
    /// anything, so it is given to no function of the VM that would look into it.
    Unknown,
}

#[derive(Clone, Copy)]
pub struct Env<'e>(pub(super) *mut sys::Env, PhantomData<&'e ()>);

#[derive(Clone, Copy)]
pub struct Term<'e> {
    pub env: Env<'e>,
    pub(super) raw: sys::Term,
}

/// Calls a function of the VM that writes its answer through its last argument.
macro_rules! answer {
    ($function:ident($($argument:expr),*)) => {{
        let mut out = Default::default();
        // SAFETY: see the module's note; `out` outlives the call.
        (unsafe { sys::$function($($argument,)* &mut out) } != 0).then_some(out)
    }};
}

impl<'e> Env<'e> {
    /// # Safety
    /// `raw` must be valid on this thread for `'e`.
    #[inline]
    pub unsafe fn new(raw: *mut sys::Env) -> Self {
        Self(raw, PhantomData)
    }

    /// # Safety
    /// `raw` must be a term that is valid in this environment.
    #[inline]
    pub unsafe fn adopt(self, raw: sys::Term) -> Term<'e> {
        Term { env: self, raw }
    }

    /// For the VM's functions that other modules declare.
    #[inline]
    pub fn raw(self) -> *mut sys::Env {
        self.0
    }

    #[inline]
    pub(super) fn made(self, raw: sys::Term) -> Term<'e> {
        Term { env: self, raw }
    }

    #[inline]
    pub fn lend(self, immediate: Immediate) -> Term<'e> {
        self.made(immediate.0)
    }

    /// An atom with a short ASCII name.
    pub fn atom(self, name: &'static str) -> Immediate {
        // SAFETY: the name outlives the call.
        Immediate(unsafe { sys::enif_make_atom_len(self.0, name.as_ptr(), name.len()) })
    }

    /// An atom of any name. `None` if that is too long, or if it is to exist already and does not.
    pub fn any_atom(self, name: &[u8], existing: bool) -> Option<Term<'e>> {
        if existing && name.is_ascii() {
            let mut term = 0;
            // SAFETY: both buffers outlive the call.
            let found = unsafe {
                sys::enif_make_existing_atom_len(self.0, name.as_ptr(), name.len(), &mut term, sys::LATIN1)
            };
            return (found != 0).then(|| self.made(term));
        }
        // OTP 25 makes atoms beyond Latin-1 only from the external format. Decoding that takes 19 KB of stack,
        // and is not among the few things for which the VM looks at the bounds of its own.
        tracetap_host::with_ample_stack(|| {
            let mut external = [0; 1028];
            external[..2].copy_from_slice(&[131, 118]);
            external[2..4].copy_from_slice(&(name.len() as u16).to_be_bytes());
            external.get_mut(4..4 + name.len())?.copy_from_slice(name);
            self.decode(&external[..4 + name.len()], existing)
        })?
    }

    /// `binary_to_term`. If it is `safe`, it makes no atom and names no unknown function.
    pub fn decode(self, external: &[u8], safe: bool) -> Option<Term<'e>> {
        const SAFE: u32 = 0x2000_0000;
        let (mut term, options) = (0, if safe { SAFE } else { 0 });
        // SAFETY: both buffers outlive the call.
        let read = unsafe {
            sys::enif_binary_to_term(self.0, external.as_ptr(), external.len(), &mut term, options)
        };
        (read != 0).then(|| self.made(term))
    }

    /// Sends from within a NIF call or a trace callback.
    pub fn send(self, to: Immediate, message: Term<'e>) {
        // SAFETY: see the module's note; with no environment of its own, the message is copied.
        unsafe { sys::enif_send(self.0, &to.0, ptr::null_mut(), message.raw) };
    }

    /// Whether a process has this name.
    pub fn whereis(self, name: Term) -> Option<Immediate> {
        let mut pid = 0;
        // SAFETY: see the module's note. With no environment it is the look-up that any thread may do.
        unsafe { sys::enif_whereis_pid(ptr::null_mut(), name.raw, &mut pid) != 0 }.then_some(Immediate(pid))
    }

    pub fn integer(self, number: i64) -> Term<'e> {
        // SAFETY: see the module's note.
        self.made(unsafe { sys::enif_make_long(self.0, number) })
    }

    pub fn small(self, number: u32) -> Immediate {
        Immediate(self.unsigned(number.into()).raw)
    }

    pub fn unsigned(self, number: u64) -> Term<'e> {
        // SAFETY: see the module's note.
        self.made(unsafe { sys::enif_make_ulong(self.0, number) })
    }

    /// `None` for a number that Erlang does not have.
    pub fn float(self, number: f64) -> Option<Term<'e>> {
        // SAFETY: see the module's note.
        number.is_finite().then(|| self.made(unsafe { sys::enif_make_double(self.0, number) }))
    }

    pub fn binary(self, bytes: &[u8]) -> Term<'e> {
        let mut term = 0;
        // SAFETY: the VM gives room for as many bytes as were asked for.
        unsafe {
            sys::enif_make_new_binary(self.0, bytes.len(), &mut term).copy_from(bytes.as_ptr(), bytes.len())
        };
        self.made(term)
    }

    /// The calling process, in the environment of a NIF call.
    pub fn caller(self) -> Immediate {
        let mut pid = 0;
        // SAFETY: see the module's note.
        unsafe { sys::enif_self(self.0, &mut pid) };
        Immediate(pid)
    }
}

impl<'e> Term<'e> {
    #[inline]
    pub fn raw(self) -> sys::Term {
        self.raw
    }

    #[inline]
    pub fn is(self, immediate: Immediate) -> bool {
        self.raw == immediate.0
    }

    pub fn is_true(self) -> bool {
        self.is(super::atoms::r#true())
    }

    /// Whether the term is one word, and points to nothing. Every such word has both low bits set.
    #[inline]
    pub fn is_immediate(self) -> bool {
        self.raw & 3 == 3
    }

    /// The term's word, where an atom, a local pid or a local port is expected. A term that lies on a
    /// heap gives `[]`, so that no pointer outlives its environment.
    #[inline]
    pub fn promised_immediate(self) -> Immediate {
        if self.is_immediate() { Immediate(self.raw) } else { super::atoms::empty_list() }
    }

    /// One of the VM's `enif_is_*` tests.
    #[inline(always)]
    pub(super) fn passes(self, test: unsafe extern "C" fn(*mut sys::Env, sys::Term) -> c_int) -> bool {
        // SAFETY: see the module's note.
        unsafe { test(self.env.0, self.raw) != 0 }
    }

    #[inline]
    pub fn is_port(self) -> bool {
        self.passes(sys::enif_is_port)
    }

    /// It asks about each kind in turn, since `enif_term_type` aborts the VM on one that it does not know.
    #[inline]
    pub fn type_of(self) -> Type {
        match self.raw & 3 {
            1 => Type::List,
            3 if self.passes(sys::enif_is_atom) => Type::Atom,
            3 if self.is_empty_list() => Type::List,
            3 if self.passes(sys::enif_is_pid) => Type::Pid,
            3 if self.passes(sys::enif_is_number) => Type::Integer,
            2 if self.passes(sys::enif_is_tuple) => Type::Tuple,
            _ => self.rarer_type(),
        }
    }

    fn rarer_type(self) -> Type {
        match () {
            () if self.is_bitstring() => Type::Bitstring,
            () if self.passes(sys::enif_is_map) => Type::Map,
            () if self.passes(sys::enif_is_ref) => Type::Reference,
            () if self.as_f64().is_some() => Type::Float,
            () if self.passes(sys::enif_is_number) => Type::Integer,
            () if self.passes(sys::enif_is_fun) => Type::Fun,
            () if self.passes(sys::enif_is_pid) => Type::Pid,
            () if self.is_port() => Type::Port,
            () if self.as_record().is_some() => Type::Record,
            () => Type::Unknown,
        }
    }

    /// An integer that fits in the term's word has all of its four low bits set.
    #[inline(always)]
    pub fn as_small(self) -> Option<i64> {
        (self.raw & 0xf == 0xf).then_some(self.raw as i64 >> 4)
    }

    #[inline]
    pub fn as_i64(self) -> Option<i64> {
        self.as_small()
            .or_else(|| (!self.is_immediate()).then(|| answer!(enif_get_long(self.env.0, self.raw)))?)
    }

    pub fn as_u64(self) -> Option<u64> {
        answer!(enif_get_ulong(self.env.0, self.raw))
    }

    pub fn as_f64(self) -> Option<f64> {
        answer!(enif_get_double(self.env.0, self.raw))
    }

    /// A pid or a port of this node.
    #[inline]
    pub fn as_local_task(self) -> Option<Immediate> {
        answer!(enif_get_local_pid(self.env.0, self.raw))
            .or_else(|| answer!(enif_get_local_port(self.env.0, self.raw)))
            .map(Immediate)
    }

    /// The words of a tuple's elements; none for anything else.
    #[inline]
    pub(super) fn tuple_words(self) -> &'e [sys::Term] {
        let (mut arity, mut start) = (0, ptr::null());
        // SAFETY: see the module's note; the elements lie in the tuple.
        unsafe {
            let is_tuple = sys::enif_get_tuple(self.env.0, self.raw, &mut arity, &mut start) != 0;
            if is_tuple && arity > 0 { slice::from_raw_parts(start, arity as usize) } else { &[] }
        }
    }

    /// The elements of a tuple; none for anything else.
    #[inline]
    pub fn tuple(self) -> impl ExactSizeIterator<Item = Term<'e>> + use<'e> {
        self.tuple_words().iter().map(move |raw| self.env.made(*raw))
    }

    /// A tuple's element, counted from 0.
    #[inline]
    pub fn element(self, index: usize) -> Option<Term<'e>> {
        self.tuple_words().get(index).map(|raw| self.env.made(*raw))
    }

    /// The elements of a tuple of this size.
    #[inline]
    pub fn as_tuple<const N: usize>(self) -> Option<[Term<'e>; N]> {
        let mut elements = self.tuple();
        (elements.len() == N).then(|| [(); N].map(|()| elements.next().unwrap_or(self)))
    }

    /// A list's head and tail. Its word is the address of those two, plus 1.
    #[inline(always)]
    pub fn cell(self) -> Option<(Term<'e>, Term<'e>)> {
        (self.raw & 3 == 1).then(|| {
            // SAFETY: the term is live.  A literal's word may have one more low bit set.
            let [head, tail] =
                unsafe { ptr::with_exposed_provenance::<[sys::Term; 2]>(self.raw & !7).read() };
            (self.env.made(head), self.env.made(tail))
        })
    }

    /// A list's elements, but for an improper tail.
    pub fn list(mut self) -> impl Iterator<Item = Term<'e>> + use<'e> {
        std::iter::from_fn(move || self.cell().map(|(head, tail)| (self = tail, head).1))
    }

    #[inline]
    pub fn list_length(self) -> Option<u32> {
        answer!(enif_get_list_length(self.env.0, self.raw))
    }

    #[inline]
    pub fn is_empty_list(self) -> bool {
        self.is(super::atoms::empty_list())
    }

    /// The length of a proper list that the program has made, unless it is too long to walk.
    pub fn bounded_length(mut self) -> Option<u32> {
        for length in 0..super::extent::MAX_PARTS as u32 {
            match self.cell() {
                Some((_, tail)) => self = tail,
                None => return self.is_empty_list().then_some(length),
            }
        }
        None
    }

    pub fn map_size(self) -> Option<usize> {
        answer!(enif_get_map_size(self.env.0, self.raw))
    }

    /// A map's value. The VM hashes the whole key, so one of the program's must be [small](Self::is_small_key).
    #[inline]
    pub fn get(self, key: Term) -> Option<Term<'e>> {
        answer!(enif_get_map_value(self.env.0, self.raw, key.raw)).map(|value| self.env.made(value))
    }

    /// A map's keys and values; none for anything else.
    pub fn pairs(self) -> Pairs<'e> {
        let mut iterator = sys::MapIterator::default();
        // SAFETY: see the module's note; the iterator holds no pointer into itself.
        let made = unsafe {
            sys::enif_map_iterator_create(self.env.0, self.raw, &mut iterator, sys::MAP_ITERATOR_FIRST)
        };
        Pairs { env: self.env, iterator: (made != 0).then_some(iterator) }
    }

    /// An atom's name. The buffer has room for any.
    pub fn atom_name(self, buffer: &mut [u8; 1024]) -> Option<&str> {
        // SAFETY: see the module's note; the buffer is as long as stated.
        let written =
            unsafe { sys::enif_get_atom(self.env.0, self.raw, buffer.as_mut_ptr(), 256, sys::LATIN1) };
        let length = match (written as usize).checked_sub(1) {
            Some(length) if buffer[..length].is_ascii() => length,
            Some(length) => {
                let (text, latin1) = buffer.split_at_mut(512);
                latin1[..length].copy_from_slice(&text[..length]);
                latin1[..length]
                    .iter()
                    .fold(0, |end, byte| end + char::from(*byte).encode_utf8(&mut text[end..]).len())
            }
            None if self.passes(sys::enif_is_atom) => self.wide_atom_name(buffer)?,
            None => return None,
        };
        str::from_utf8(&buffer[..length]).ok()
    }

    /// OTP 25 gives a name beyond Latin-1 only in the external format.
    #[cold]
    fn wide_atom_name(self, buffer: &mut [u8; 1024]) -> Option<usize> {
        let mut binary = sys::Binary::EMPTY;
        // SAFETY: see the module's note; the binary is ours until it is released.
        unsafe {
            (sys::enif_term_to_binary(self.env.0, self.raw, &mut binary) != 0).then_some(())?;
            let length = match slice::from_raw_parts(binary.data, binary.size) {
                [131, 119, _, name @ ..] | [131, 118, _, _, name @ ..] => {
                    buffer.get_mut(..name.len()).map(|room| room.copy_from_slice(name)).map(|()| name.len())
                }
                _ => None,
            };
            sys::enif_release_binary(&mut binary);
            length
        }
    }

    /// Whether this module has the function in the VM's export table, as a safe `fun M:F/A` must be.
    pub fn exports(self, name: Self, arity: u32) -> bool {
        let mut external = vec![131, 113];
        for atom in [self, name] {
            let buffer = &mut [0; 1024];
            let text = atom.atom_name(buffer).unwrap_or_default().as_bytes();
            external.extend([&[118][..], &(text.len() as u16).to_be_bytes(), text].concat());
        }
        external.extend([97, arity as u8]);
        self.env.decode(&external, true).is_some()
    }

    /// The VM's own text for a term that has no parts to show: a pid, say. Any other is opaque.
    pub fn written(self, buffer: &mut [u8; 1024]) -> &str {
        const OPAQUE: &str = "#Term<...>";
        // SAFETY: see the module's note.
        let against =
            |bound| self.env.float(bound).map(|bound| unsafe { sys::enif_compare(self.raw, bound.raw) });
        let kind = self.type_of();
        match kind {
            // Printing a huge integer takes quadratic time.
            Type::Integer if against(1e300) > Some(0) || against(-1e300) < Some(0) => return "#Integer<...>",
            // The VM reads the whole of a binary, to see whether it is text.
            Type::Bitstring if self.passes(sys::enif_is_binary) => return OPAQUE,
            Type::List | Type::Tuple | Type::Map | Type::Record | Type::Unknown => return OPAQUE,
            _ => {}
        }
        // SAFETY: see the module's note; the buffer is longer than stated, and `%T` takes a term.
        unsafe { sys::enif_snprintf(buffer.as_mut_ptr(), 1000, c"%.500T".as_ptr(), self.raw) };
        let mut length = CStr::from_bytes_until_nul(buffer).map_or(0, CStr::count_bytes);
        if kind == Type::Bitstring && !buffer[..length].ends_with(b">>") {
            // The last number may have lost digits.
            length = buffer[..length].iter().rposition(|byte| *byte == b',').unwrap_or(length);
            buffer[length..][..5].copy_from_slice(b"...>>");
            length += 5;
        }
        let text = buffer[..length].utf8_chunks().next().map_or("", |chunk| chunk.valid());
        if text.contains(char::is_control) { OPAQUE } else { text }
    }
}

pub struct Pairs<'e> {
    env: Env<'e>,
    iterator: Option<sys::MapIterator>,
}

impl<'e> Iterator for Pairs<'e> {
    type Item = [Term<'e>; 2];

    fn next(&mut self) -> Option<Self::Item> {
        let (iterator, mut key) = (self.iterator.as_mut()?, 0);
        let value = answer!(enif_map_iterator_get_pair(self.env.0, iterator, &mut key))?;
        // SAFETY: the iterator was made, and has not been destroyed.
        unsafe { sys::enif_map_iterator_next(self.env.0, iterator) };
        Some([key, value].map(|raw| self.env.made(raw)))
    }

    fn nth(&mut self, skipped: usize) -> Option<Self::Item> {
        let iterator = self.iterator.as_mut()?;
        // SAFETY: as in `next`. At the end it stays there, and says so.
        (0..skipped).all(|_| unsafe { sys::enif_map_iterator_next(self.env.0, iterator) } != 0);
        self.next()
    }
}

impl Drop for Pairs<'_> {
    fn drop(&mut self) {
        if let Some(iterator) = &mut self.iterator {
            // SAFETY: the iterator was made, and is not used again.
            unsafe { sys::enif_map_iterator_destroy(self.env.0, iterator) };
        }
    }
}
