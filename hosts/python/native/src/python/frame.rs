//! Threads, their frames, and the code that those run.

use super::gil::LAST_TAKER;
use super::layout::*;
use super::parallel::Lock;
use super::sys::{Raw, RawThread};
use super::{Gil, Kept, Object, Owned, Text, View, sys};
use std::ffi::{c_int, c_void};
use std::iter;
use std::ptr::NonNull;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::{Duration, Instant};

/// How long the program is held up for a thread that is being made.
const TIMEOUT: Duration = Duration::from_millis(100);
const TAKES_REST: i32 = 0x4;
const TAKES_KEYWORDS: i32 = 0x8;
/// The kinds of variable that are in a cell: the function's own, and those of a function around it.
const LOCAL_IS_IN_CELL: u8 = 0x40 | 0x80;
/// In 3.11, the instructions that suspend a frame and that resume it.
const YIELD_VALUE: u8 = 86;
const RESUMES: [u8; 2] = [150, 151];

/// Why the frame of an `async def` is about to run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Resumption {
    Start,
    AfterYield,
    AfterWait,
}

/// # Safety
/// There must be a `T` there.
#[inline(always)]
unsafe fn read<T>(start: *mut c_void, offset: usize) -> T {
    // SAFETY: the caller vouches for it.
    unsafe { start.byte_add(offset).cast::<T>().read() }
}

/// A thread's state.
#[derive(Clone, Copy)]
pub struct Thread<'g>(RawThread, Gil<'g>);

/// Defines functions that read a thread's fields.
macro_rules! fields {
    ($($(#[$about:meta])* $name:ident: $type:ty = $offset:ident;)*) => {$(
        $(#[$about])*
        #[inline(always)]
        pub fn $name(self) -> $type {
            // SAFETY: the layout says so, and the lock keeps the thread's state alive.
            unsafe { read(self.0, layout().$offset) }
        }
    )*};
}

impl<'g> Thread<'g> {
    #[inline(always)]
    pub fn current(gil: Gil<'g>) -> Self {
        // SAFETY: the lock is held.
        Self(unsafe { sys::PyThreadState_Get() }, gil)
    }

    /// The same for code that may be called with no thread's state. `None` too in another interpreter.
    pub fn running(gil: Gil<'g>) -> Option<Self> {
        Some(Self(sys::PyGILState_GetThisThreadState(), gil))
            .filter(|its| !its.0.is_null() && its.is_of_main_interpreter())
    }

    /// The main interpreter's. No Python code may run while they are gone through. `None` if a new one
    /// has been half made for too long. Only their numbers may be read, unless this thread is [alone](Gil::alone).
    pub fn all(gil: Gil<'g>) -> Option<impl Iterator<Item = Self>> {
        let lock = Lock::of_threads()?;
        // SAFETY: a thread leaves the list only under the lock. One joins it without the lock, at its head.
        // In 3.11 it only then fills in its link to the rest and later its way to its frames, which is waited for.
        unsafe {
            let first = NonNull::new(sys::PyInterpreterState_ThreadHead(sys::PyInterpreterState_Main()))?;
            let frames = first.byte_add(layout().thread_frame).cast::<AtomicUsize>().as_ref();
            let start = Instant::now();
            while layout().minor == 11 && frames.load(Acquire) == 0 {
                (start.elapsed() < TIMEOUT).then_some(())?;
                tracetap_host::sleep(Duration::from_micros(20));
            }
            let all = iter::successors(Some(first), |thread| read(thread.as_ptr(), THREAD_NEXT));
            Some(all.map(move |thread| (&lock, Self(thread.as_ptr(), gil)).1))
        }
    }

    /// Whether the program may have another thread that runs Python. One that is new has no number yet.
    pub fn has_company(self) -> bool {
        let is_another =
            |other: Self| other.0 != self.0 && ![0, LAST_TAKER.load(Relaxed)].contains(&other.native_id());
        Self::all(self.1).is_none_or(|mut all| all.any(is_another))
    }

    pub fn raw(self) -> RawThread {
        self.0
    }

    #[inline(always)]
    pub fn gil(self) -> Gil<'g> {
        self.1
    }

    fields! {
        /// No other thread of the interpreter has ever had it.
        id: u64 = thread_id;
        native_id: u64 = thread_native_id;
        /// It changes whenever the thread enters or leaves a `contextvars` context.
        context_version: u64 = thread_context_version;
        recursion_limit: c_int = thread_recursion_limit;
        recursion_left: c_int = thread_recursion_left;
    }

    /// The child of a `fork` that Python was not told of still has its parent's number.
    pub fn correct_native_id(self, id: u64) {
        // SAFETY: the layout says so, and Python writes it so itself after a `fork`.
        unsafe { self.0.byte_add(layout().thread_native_id).cast::<u64>().write(id) }
    }

    /// What `threading.get_ident` gives on it.
    pub fn ident(self) -> u64 {
        // SAFETY: every version has it just before the kernel's number.
        unsafe { read(self.0, layout().thread_native_id - size_of::<u64>()) }
    }

    /// Hooks that serve the whole process also run in subinterpreters, which may have another lock.
    pub fn is_of_main_interpreter(self) -> bool {
        // SAFETY: every version has it there.
        unsafe { read::<*mut c_void>(self.0, THREAD_INTERPRETER) == sys::PyInterpreterState_Main() }
    }

    /// The innermost frame, which may not yet be whole.
    #[inline(always)]
    pub fn frame(self) -> Option<Frame<'g>> {
        // SAFETY: the layout says so.
        unsafe {
            let first = read::<*mut c_void>(self.0, layout().thread_frame);
            Frame::at(self.1, layout().c_frame_frame.map_or(first, |offset| read(first, offset)))
        }
    }

    /// Those that a traceback would show, innermost first.
    pub fn frames(self) -> impl Iterator<Item = Frame<'g>> {
        self.frame().into_iter().flat_map(Frame::and_callers)
    }
}

/// The properties of coroutines and generators that are read.
struct Getters {
    qualname: Owned<'static>,
    /// Whether it is suspended, and what it awaits.
    coroutine: [Owned<'static>; 2],
    generator: [Owned<'static>; 2],
}

impl Getters {
    fn find(gil: Gil) -> Option<&'static Self> {
        static GETTERS: Kept<Getters> = Kept::new();
        // SAFETY: it is given only classes, and the lookup lends what it finds.
        let find = |class, name| unsafe {
            Some(
                Object::borrow(gil, sys::_PyType_Lookup(class, Owned::text(gil, name).ok()?.raw()))?
                    .own()
                    .kept(),
            )
        };
        let (coroutine, generator) = (&raw mut sys::PyCoro_Type, &raw mut sys::PyGen_Type);
        GETTERS.get_or_find(gil, || {
            Some(Self {
                qualname: find(coroutine, "__qualname__")?,
                coroutine: [find(coroutine, "cr_suspended")?, find(coroutine, "cr_await")?],
                generator: [find(generator, "gi_suspended")?, find(generator, "gi_yieldfrom")?],
            })
        })
    }
}

/// Where a frame was, which can be read while its thread runs on.
pub struct FrameCopy<'g> {
    words: [usize; 10],
    _kept: [Option<Owned<'g>>; 3],
    gil: Gil<'g>,
}

impl FrameCopy<'_> {
    /// It may not be asked for its variables or its callers.
    pub fn frame(&self) -> Frame<'_> {
        Frame(NonNull::from(&self.words).cast(), self.gil)
    }
}

/// A frame on a thread's stack.
#[derive(Clone, Copy)]
pub struct Frame<'g>(NonNull<c_void>, Gil<'g>);

impl<'g> Frame<'g> {
    #[inline(always)]
    fn at(gil: Gil<'g>, address: *mut c_void) -> Option<Self> {
        NonNull::new(address).map(|address| Self(address, gil))
    }

    /// # Safety
    /// It must be a frame object, which outlives the result.
    #[inline(always)]
    pub unsafe fn of_object(gil: Gil<'g>, object: Raw) -> Self {
        // SAFETY: a frame object always leads to a frame.
        Self(unsafe { read(object.cast(), layout().extra_head + FRAME_OBJECT_FRAME) }, gil)
    }

    pub fn and_callers(self) -> impl Iterator<Item = Self> {
        iter::successors(Some(self), |frame| frame.previous()).filter(|frame| frame.is_whole())
    }

    /// The qualified name of a coroutine's function.
    pub fn name_of(coroutine: Object<'g>) -> Option<Owned<'g>> {
        (coroutine.class().raw() == &raw mut sys::PyCoro_Type).then_some(())?;
        Getters::find(coroutine.gil())?.qualname.get_from(coroutine)
    }

    /// The frames of each of these coroutines that is suspended, and of what that awaits: at most `most`, outermost first.
    pub fn awaited_by(
        gil: Gil<'g>,
        coroutines: Vec<Option<Owned<'g>>>,
        most: usize,
    ) -> Vec<Vec<FrameCopy<'g>>> {
        let getters = Getters::find(gil).filter(|_| !coroutines.is_empty());
        let Some(getters) = getters else { return Vec::new() };
        let suspended = |coroutine: Object<'g>| {
            let [is_suspended, awaited] = match coroutine.class().raw() {
                class if class == &raw mut sys::PyCoro_Type => &getters.coroutine,
                class if class == &raw mut sys::PyGen_Type => &getters.generator,
                _ => return None,
            };
            is_suspended.get_from(coroutine).filter(|answer| answer.is(Object::truth(gil, true)))?;
            Some((
                Self::at(gil, coroutine.place(layout().generator_frame))?.copy(),
                awaited.get_from(coroutine),
            ))
        };
        let chain = |first: &Option<Owned<'g>>| {
            let first = first.as_ref().and_then(|first| suspended(**first));
            let all = iter::successors(first, |(_, inner)| suspended(**inner.as_ref()?));
            all.take(most).map(|(frame, _)| frame).collect()
        };
        gil.alone(|| coroutines.iter().map(chain).collect())
    }

    /// Call it while the frame's thread stands still.
    pub fn copy(self) -> FrameCopy<'g> {
        let referred = [Some(self.code().0), self.globals(), self.function()];
        // SAFETY: it copies what comes before the variables, which is no longer than the copy.
        let words = unsafe {
            let mut words = [0; _];
            self.0.cast::<u8>().as_ptr().copy_to(words.as_mut_ptr().cast(), layout().frame_locals);
            words
        };
        FrameCopy { words, _kept: referred.map(|its| its.map(Object::own)), gil: self.1 }
    }

    /// Called only with the offsets of references.
    #[inline(always)]
    fn reference(self, offset: usize) -> Option<Object<'g>> {
        // SAFETY: the frame keeps alive what it refers to.
        unsafe {
            Object::borrow(
                self.1,
                read::<Raw>(self.0.as_ptr(), offset).map_addr(|address| address & !REFERENCE_TAGS),
            )
        }
    }

    fn previous(self) -> Option<Self> {
        // SAFETY: the layout says so.
        Self::at(self.1, unsafe { read(self.0.as_ptr(), layout().frame_previous) })
    }

    fn is_whole(self) -> bool {
        // SAFETY: the layout says so, and any frame but a shim runs a code object.
        unsafe {
            match read::<u8>(self.0.as_ptr(), layout().frame_owner) {
                OWNED_BY_INTERPRETER.. => false,
                OWNED_BY_GENERATOR => true,
                _ => self.offset() >= 2 * self.code().0.field::<c_int>(layout().code_first_traceable),
            }
        }
    }

    /// Whether it is this that it runs. It may be asked of a frame that is not whole.
    pub fn runs(self, code: Code) -> bool {
        self.reference(layout().frame_code).is_some_and(|its| its.is(code.0))
    }

    #[inline(always)]
    pub fn code(self) -> Code<'g> {
        Code(self.reference(layout().frame_code).unwrap_or(Object::none(self.1)))
    }

    pub fn globals(self) -> Option<Object<'g>> {
        self.reference(layout().frame_globals)
    }

    pub fn function(self) -> Option<Object<'g>> {
        self.reference(layout().frame_function)
    }

    /// It is the same for as long as the call lasts, through all its waits.
    #[inline]
    pub fn address(self) -> usize {
        self.0.addr().get()
    }

    /// Whether it is a generator's or a coroutine's.
    pub fn can_be_suspended(self) -> bool {
        // SAFETY: the layout says so.
        unsafe { read::<u8>(self.0.as_ptr(), layout().frame_owner) == OWNED_BY_GENERATOR }
    }

    /// The operation and the argument of an instruction, counted from the one that it is at.
    fn instruction(self, ahead: usize) -> [u8; 2] {
        // SAFETY: it is asked only of a whole frame, and looks ahead only from a `yield`, which is never last.
        unsafe { read(read(self.0.as_ptr(), FRAME_INSTRUCTION), 2 * ahead) }
    }

    /// On 3.11, whether the frame that is being left will be resumed.
    pub fn is_at_yield(self) -> bool {
        self.instruction(0)[0] == YIELD_VALUE
    }

    /// A `RESUME` follows each suspension, and its argument says what that was. Until 3.12, a frame that has an
    /// exception thrown into it is still at the instruction before.
    pub fn resumption(self, is_thrown_into: bool) -> Resumption {
        // SAFETY: the layout says so.
        if self.offset() <= 2 * unsafe { self.code().0.field::<c_int>(layout().code_first_traceable) } {
            return Resumption::Start;
        }
        if self.code().flags() & CODE_IS_COROUTINE != 0 {
            return Resumption::AfterWait;
        }
        let is_before =
            if layout().minor == 11 { self.is_at_yield() } else { layout().minor == 12 && is_thrown_into };
        let [operation, argument] = self.instruction(is_before.into());
        let is_resume = layout().minor > 11 || RESUMES.contains(&operation);
        if is_resume && argument & 3 == 1 { Resumption::AfterYield } else { Resumption::AfterWait }
    }

    /// How many bytes into its code it is.
    #[inline]
    pub fn offset(self) -> c_int {
        let (frame, code) = (self.0.as_ptr(), self.code().0);
        // SAFETY: the layout says so, and code keeps its copies while any frame runs them.
        unsafe {
            let start = match is_free_threaded() {
                true => {
                    *code.field::<*const usize>(CODE_COPIES).add(1 + read::<u32>(frame, FRAME_COPY) as usize)
                }
                false => code.place::<u8>(layout().code_instructions).addr(),
            };
            read::<usize>(frame, FRAME_INSTRUCTION).wrapping_sub(start) as c_int
        }
    }

    /// A parameter's name, and its value unless that has been deleted.
    #[inline(always)]
    pub fn parameter(self, index: usize) -> Option<(Object<'g>, Option<Object<'g>>)> {
        (index < self.code().parameter_count()).then(|| self.variable(index))?
    }

    /// The same for any local variable. The parameters come first.
    #[inline(always)]
    pub fn variable(self, index: usize) -> Option<(Object<'g>, Option<Object<'g>>)> {
        let code = self.code();
        // SAFETY: code always has them.
        let name = unsafe { code.0.member(CODE_LOCAL_NAMES) }?.item(index)?;
        let value = self.reference(layout().frame_locals + index * size_of::<Raw>());
        // SAFETY: code always has the kinds of its variables, and a cell has its contents there.
        unsafe {
            let Some(cell) = value.filter(|value| value.class().raw() == &raw mut sys::PyCell_Type) else {
                return Some((name, value));
            };
            let View::Bytes(kinds) = code.0.member(CODE_LOCAL_KINDS)?.view() else { return None };
            Some((
                name,
                if kinds.get(index)? & LOCAL_IS_IN_CELL == 0 {
                    value
                } else {
                    cell.changing_member(CELL_CONTENTS)
                },
            ))
        }
    }
}

/// A code object.
#[derive(Clone, Copy)]
pub struct Code<'g>(Object<'g>);

impl<'g> Code<'g> {
    #[inline(always)]
    pub fn of(object: Object<'g>) -> Option<Self> {
        (object.class().raw() == &raw mut sys::PyCode_Type).then_some(Self(object))
    }

    #[inline(always)]
    pub fn object(self) -> Object<'g> {
        self.0
    }

    /// Its file, name and qualified name.
    pub fn names(self) -> [Option<Text<'g>>; 3] {
        // SAFETY: every version has them there.
        [CODE_FILE, CODE_NAME, CODE_QUALNAME].map(|offset| unsafe { self.0.member(offset) }?.as_text())
    }

    #[inline(always)]
    fn flags(self) -> c_int {
        // SAFETY: every version has them there.
        unsafe { self.0.field(CODE_FLAGS) }
    }

    /// Whether it is an `async def`.
    #[inline(always)]
    pub fn can_await(self) -> bool {
        self.flags() & CODE_AWAITS != 0
    }

    #[inline]
    pub fn parameter_count(self) -> usize {
        let offsets = [CODE_FLAGS, layout().code_positional_count, layout().code_keyword_count];
        // SAFETY: the layout says so.
        let [flags, positional, keywords] = offsets.map(|offset| unsafe { self.0.field::<c_int>(offset) });
        (positional + keywords) as usize + (flags & (TAKES_REST | TAKES_KEYWORDS)).count_ones() as usize
    }

    /// Its table of lines, and the line that the table counts from.
    pub fn lines(self) -> (&'g [u8], c_int) {
        // SAFETY: the layout says so.
        let (table, first) = unsafe { (self.0.member(CODE_LINES), self.0.field(layout().code_first_line)) };
        (if let Some(View::Bytes(table)) = table.map(Object::view) { table } else { &[] }, first)
    }

    /// The code of the functions and classes that it defines.
    pub fn nested(self) -> impl Iterator<Item = Self> {
        // SAFETY: every version has them there.
        unsafe { self.0.member(CODE_CONSTANTS) }.into_iter().flat_map(Object::items).filter_map(Self::of)
    }

    /// Negative if the instruction belongs to no line. It searches the code's table from the start.
    pub fn line_at(self, offset: c_int) -> c_int {
        // SAFETY: it is code.
        unsafe { sys::PyCode_Addr2Line(self.0.raw(), offset) }
    }

    /// What a tool has stored on it, at the index that the tool was given; or null.
    #[inline(always)]
    pub fn extra(self, index: usize) -> *mut c_void {
        // SAFETY: the field is null, or leads to a count and then that many pointers.
        unsafe {
            let extras = self.0.field::<*mut c_void>(layout().code_extra);
            if extras.is_null() || index >= read(extras, 0) {
                return std::ptr::null_mut();
            }
            read(extras, (1 + index) * size_of::<usize>())
        }
    }
}
