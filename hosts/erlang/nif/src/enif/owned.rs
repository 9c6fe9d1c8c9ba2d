//! Terms that outlive a NIF call, for the threads that the VM does not know.

use super::layout::Bits;
use super::{Env, Immediate, Term, sys};
use std::ptr;

/// Character data of more bytes, or of more parts, is taken for no text.
const MAX_TEXT: usize = 16 << 20;

/// A term in an environment of its own.
pub struct Owned {
    env: *mut sys::Env,
    term: sys::Term,
}

// SAFETY: such an environment may be used by any one thread at a time.
unsafe impl Send for Owned {}

impl Owned {
    pub fn make(build: impl for<'e> FnOnce(Env<'e>) -> Term<'e>) -> Self {
        // SAFETY: the environment is new, and lives until this is dropped.
        unsafe {
            let env = sys::enif_alloc_env();
            Self { env, term: build(Env::new(env)).raw }
        }
    }

    pub fn copy(term: Term) -> Self {
        Self::make(|env| env.copy(term))
    }

    pub fn term(&self) -> Term<'_> {
        // SAFETY: the term was made in this environment, which lives as long as `self`.
        unsafe { Env::new(self.env).adopt(self.term) }
    }

    /// Not for a trace callback but a call's, in which the VM may hold a process's locks. False if the process has ended.
    pub fn send(self, to: Immediate) -> bool {
        // SAFETY: the message is in this environment, which is only freed afterwards.
        unsafe { sys::enif_send(ptr::null_mut(), &to.0, self.env, self.term) != 0 }
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: it is ours, and no term of it is borrowed.
        unsafe { sys::enif_free_env(self.env) };
    }
}

/// An environment in which one thread reads a process's terms, again and again. Little is ever made in it.
pub struct Scratch {
    env: *mut sys::Env,
    /// Its [marks](Self::marks) while it is empty.
    empty: std::cell::Cell<[usize; 4]>,
}

impl Scratch {
    pub fn new() -> Self {
        // SAFETY: any thread may make an environment.
        let scratch = Self { env: unsafe { sys::enif_alloc_env() }, empty: Default::default() };
        scratch.clear();
        scratch
    }

    /// The words in which an environment notes what has been made in it. Clearing it would take much longer than
    /// looking at these.
    #[inline(always)]
    fn marks(&self) -> [usize; 4] {
        // SAFETY: an environment is larger than this.
        unsafe { self.env.cast::<usize>().add(2).cast::<[usize; 4]>().read() }
    }

    #[cold]
    fn clear(&self) {
        // SAFETY: no term of it is borrowed.
        unsafe { sys::enif_clear_env(self.env) };
        self.empty.set(self.marks());
    }

    /// The work must not use it again.
    #[inline(always)]
    pub fn with<T>(&self, work: impl for<'e> FnOnce(Env<'e>) -> T) -> T {
        // SAFETY: it is cleared only after the work, whose result holds no term.
        let result = work(unsafe { Env::new(self.env) });
        if self.marks() != self.empty.get() {
            self.clear();
        }
        result
    }

    /// Whether it notices what is made in it, in this VM.
    pub fn is_sound(&self) -> bool {
        let makers: [fn(Env); 2] = [|env| _ = env.tuple([env.list([])]), |env| _ = env.binary(&[0; 100])];
        makers.into_iter().all(|make| self.with(|env| (make(env), self.marks() != self.empty.get()).1))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // SAFETY: it is ours, and no term of it is borrowed.
        unsafe { sys::enif_free_env(self.env) };
    }
}

/// A term that any number of threads may read at once.
pub struct Constant(Owned);

// SAFETY: nothing is made in its environment again, and reading a term changes nothing.
unsafe impl Sync for Constant {}

impl Constant {
    pub fn copy(term: Term) -> Self {
        Self(Owned::copy(term))
    }

    /// It must not become part of a term that the VM keeps.
    pub fn lend<'e>(&'e self, env: Env<'e>) -> Term<'e> {
        env.made(self.0.term)
    }
}

/// Does some work in an environment of its own.
pub fn with_env<T>(work: impl for<'e> FnOnce(Env<'e>) -> T) -> T {
    work(Owned::make(|env| env.list([])).term().env)
}

impl Immediate {
    /// An atom's name.
    pub fn to_text(self) -> String {
        with_env(|env| env.lend(self).to_text().unwrap_or_default())
    }

    /// A pid or a port, as the VM writes it.
    pub fn written(self) -> String {
        with_env(|env| env.lend(self).written(&mut [0; 1024]).into())
    }

    /// The process that has this name.
    pub fn registered(name: &'static str) -> Option<Self> {
        let (name, mut pid) = (Owned::make(|env| env.name(name)), 0);
        // SAFETY: with no environment it is the look-up that any thread may do.
        (unsafe { sys::enif_whereis_pid(ptr::null_mut(), name.term, &mut pid) } != 0).then_some(Self(pid))
    }
}

impl<'e> Env<'e> {
    /// `fun Module:Name/Arity`, for short ASCII names. The VM makes one only from the external format.
    pub fn external_fun(self, module: &str, name: &str, arity: u8) -> Term<'e> {
        const VERSION: u8 = 131;
        const EXPORT: u8 = 113;
        const SMALL_ATOM: u8 = 119;
        const SMALL_INTEGER: u8 = 97;
        let atom = |name: &str| [&[SMALL_ATOM, name.len() as u8], name.as_bytes()].concat();
        let bytes = [vec![VERSION, EXPORT], atom(module), atom(name), vec![SMALL_INTEGER, arity]].concat();
        let mut fun = self.list([]).raw;
        // SAFETY: the bytes outlive the call, and `fun` is a term of this environment before and after it.
        unsafe { sys::enif_binary_to_term(self.0, bytes.as_ptr(), bytes.len(), &mut fun, 0) };
        self.made(fun)
    }

    pub fn copy(self, term: Term) -> Term<'e> {
        // SAFETY: both environments are valid on this thread.
        self.made(unsafe { sys::enif_make_copy(self.0, term.raw) })
    }

    /// An atom with a short ASCII name.
    pub fn name(self, name: &'static str) -> Term<'e> {
        self.lend(self.atom(name))
    }

    pub fn boolean(self, truth: bool) -> Term<'e> {
        self.name(if truth { "true" } else { "false" })
    }

    pub fn text(self, text: &str) -> Term<'e> {
        self.binary(text.as_bytes())
    }

    pub fn tuple<const N: usize>(self, elements: [Term<'e>; N]) -> Term<'e> {
        // SAFETY: the elements are of this environment, and the array outlives the call.
        self.made(unsafe {
            sys::enif_make_tuple_from_array(self.0, elements.map(Term::raw).as_ptr(), N as u32)
        })
    }

    /// `None` for more than 32 elements.
    pub fn short_tuple(self, elements: &[Term<'e>]) -> Option<Term<'e>> {
        let mut words = [0; 32];
        words.get_mut(..elements.len())?.iter_mut().zip(elements).for_each(|(word, term)| *word = term.raw);
        // SAFETY: as in `tuple`.
        Some(
            self.made(unsafe {
                sys::enif_make_tuple_from_array(self.0, words.as_ptr(), elements.len() as u32)
            }),
        )
    }

    pub fn cell(self, head: Term<'e>, tail: Term<'e>) -> Term<'e> {
        // SAFETY: both are of this environment.
        self.made(unsafe { sys::enif_make_list_cell(self.0, head.raw, tail.raw) })
    }

    pub fn list(self, elements: impl IntoIterator<Item = Term<'e>>) -> Term<'e> {
        let elements: Vec<_> = elements.into_iter().map(Term::raw).collect();
        // SAFETY: the elements are of this environment, and the array outlives the call.
        self.made(unsafe { sys::enif_make_list_from_array(self.0, elements.as_ptr(), elements.len() as u32) })
    }

    pub fn map(self, pairs: impl IntoIterator<Item = (Term<'e>, Term<'e>)>) -> Term<'e> {
        // SAFETY: the keys and values are of this environment, and `map` is always a map.
        unsafe {
            let mut map = sys::enif_make_new_map(self.0);
            pairs.into_iter().for_each(|(key, value)| {
                _ = sys::enif_make_map_put(self.0, map, key.raw, value.raw, &mut map)
            });
            self.made(map)
        }
    }
}

impl Term<'_> {
    /// The text of an atom, an integer, or Unicode character data.
    pub fn to_text(self) -> Option<String> {
        if let Some(scalar) = self
            .atom_name(&mut [0; 1024])
            .map(String::from)
            .or(self.as_i64().map(|number| number.to_string()))
        {
            return Some(scalar);
        }
        let (mut text, mut pending, mut parts) = (String::new(), vec![self], 0);
        while let Some(term) = pending.pop() {
            parts += 1;
            let bits = term.bits();
            if parts > MAX_TEXT || text.len() + bits.map_or(0, Bits::byte_size) > MAX_TEXT {
                return None;
            }
            match (term.cell(), bits) {
                (Some((head, tail)), _) => pending.extend([tail, head]),
                (_, Some(bits)) => {
                    text += str::from_utf8(bits.start(&mut vec![0; bits.byte_size()])?).ok()?
                }
                _ if term.is_empty_list() => {}
                _ => text.push(char::from_u32(term.as_u64()?.try_into().ok()?)?),
            }
        }
        Some(text)
    }
}
