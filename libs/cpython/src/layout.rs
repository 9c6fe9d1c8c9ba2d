//! Where each version of CPython keeps what tracetap reads, in bytes from the start of a struct.
//!
//! The public interface would make a frame object for each call, and cannot be used without the interpreter lock, as
//! a sampler must.
//!
//! The offsets within an object leave out the [extra head](Layout::extra_head) of a free-threaded build.

pub const CLASS: usize = 8;
pub const SIZE: usize = 16;
pub const FLOAT_VALUE: usize = 16;
pub const INT_DIGITS: usize = 24;
pub const CELL_CONTENTS: usize = 16;
pub const TEXT_STATE: usize = 32;
pub const EXCEPTION_ARGUMENTS: usize = 24;
pub const FUNCTION_QUALNAME: usize = 40;
pub const FUNCTION_CODE: usize = 48;
pub const BUILTIN_DEFINITION: usize = 16;
pub const BUILTIN_BOUND: usize = 24;
pub const BUILTIN_MODULE: usize = 32;
pub const BUILTIN_VECTORCALL: usize = 48;
pub const DESCRIPTOR_CLASS: usize = 16;
pub const DESCRIPTOR_DEFINITION: usize = 40;
/// What an asynchronous generator yields, within the object that tells that from a wait.
pub const YIELDED_VALUE: usize = 16;
pub const REFERENT: usize = 16;
pub const TRACEBACK_FRAME: usize = 24;
pub const FRAME_OBJECT_FRAME: usize = 24;
pub const MODULE_DICT: usize = 16;
pub const CLASS_NAME: usize = 24;
pub const CLASS_INSTANCE_SIZE: usize = 32;
pub const CLASS_FLAGS: usize = 168;
pub const CLASS_MEMBERS: usize = 240;
pub const CLASS_BASE: usize = 256;
pub const CLASS_DICT: usize = 264;
pub const CLASS_MRO: usize = 344;
/// Before an instance whose dict CPython manages. The second is only in 3.11.
pub const MANAGED_DICT: isize = -24;
pub const MANAGED_VALUES: isize = -32;
/// From 3.13, a byte of the values within an instance, which is 0 once they have moved to a dict.
pub const VALUES_ARE_VALID: usize = 3;
pub const SET_SIZE: usize = 24;
pub const SET_MASK: usize = 32;
pub const SET_TABLE: usize = 40;
/// Until 3.13, a number that changes whenever the dict does.
pub const DICT_VERSION: usize = 24;
pub const DICT_KEYS: usize = 32;
pub const DICT_VALUES: usize = 40;
pub const KEYS_LOG_SIZE: usize = 8;
pub const KEYS_LOG_INDEX_BYTES: usize = 9;
pub const KEYS_KIND: usize = 10;
pub const KEYS_ENTRY_COUNT: usize = 24;
pub const KEYS_INDEXES: usize = 32;
pub const CODE_CONSTANTS: usize = 24;
pub const CODE_FLAGS: usize = 48;
pub const CODE_LOCAL_NAMES: usize = 96;
pub const CODE_LOCAL_KINDS: usize = 104;
pub const CODE_FILE: usize = 112;
pub const CODE_NAME: usize = 120;
pub const CODE_QUALNAME: usize = 128;
pub const CODE_LINES: usize = 136;
pub const FRAME_INSTRUCTION: usize = 56;
pub const THREAD_NEXT: usize = 8;
pub const THREAD_INTERPRETER: usize = 16;
/// From 3.13 `_PyRuntime` starts with a table. These are places in that.
pub const RUNTIME_IS_FREE_THREADED: usize = 16;
pub const RUNTIME_FIRST_INTERPRETER: usize = 40;
pub const RUNTIME_FIRST_THREAD: usize = 72;
/// A free-threaded build copies the instructions for each thread. Code leads to a count and then the copies, and
/// a frame has the number of its own.
pub const CODE_COPIES: usize = 208;
pub const FRAME_COPY: usize = 72;
/// Only in 3.11.
pub const THREAD_PROFILE_HOOK: usize = 64;
pub const THREAD_TRACE_HOOK: usize = 72;

/// The flags of a coroutine's code, and of an asynchronous generator's.
pub const CODE_IS_COROUTINE: i32 = 0x80;
pub const CODE_AWAITS: i32 = CODE_IS_COROUTINE | 0x200;
/// A generator's frame is whole from the start. Owners from this one on are the interpreter's shims.
pub const OWNED_BY_GENERATOR: u8 = 1;
pub const OWNED_BY_INTERPRETER: u8 = 3;
/// Since 3.14 a frame's references may be marked in their low bits.
pub const REFERENCE_TAGS: usize = 3;

#[derive(Clone, Copy)]
pub struct Layout {
    pub minor: u8,
    /// The bytes by which an object's head is longer than in a build that has the interpreter lock.
    pub extra_head: usize,
    pub ascii_text: usize,
    pub other_text: usize,
    pub class_shared_keys: usize,
    /// Where the first of the values is, in those that go with shared keys.
    pub values_start: usize,
    pub code_positional_count: usize,
    pub code_keyword_count: usize,
    pub code_first_line: usize,
    pub code_first_traceable: usize,
    pub code_extra: usize,
    pub code_instructions: usize,
    pub frame_code: usize,
    pub frame_function: usize,
    pub frame_globals: usize,
    pub frame_previous: usize,
    pub frame_owner: usize,
    pub frame_locals: usize,
    /// From 3.13 this changes between releases, and the runtime has a table that says.
    pub interpreter_threads: Option<usize>,
    pub thread_frame: usize,
    /// Until 3.12 the thread leads to a struct on the C stack, which has the frame here.
    pub c_frame_frame: Option<usize>,
    pub thread_recursion_left: usize,
    pub thread_recursion_limit: usize,
    pub thread_native_id: usize,
    pub thread_context_version: usize,
    pub thread_id: usize,
    /// From 3.14, the head of the ring of its asyncio tasks.
    pub thread_tasks: usize,
    pub generator_frame: usize,
}

const PYTHON_3_11: Layout = Layout {
    minor: 11,
    extra_head: 0,
    ascii_text: 48,
    other_text: 72,
    class_shared_keys: 872,
    values_start: 0,
    code_positional_count: 56,
    code_keyword_count: 64,
    code_first_line: 72,
    code_first_traceable: 168,
    code_extra: 176,
    code_instructions: 184,
    frame_code: 32,
    frame_function: 0,
    frame_globals: 8,
    frame_previous: 48,
    frame_owner: 69,
    frame_locals: 72,
    interpreter_threads: Some(16),
    thread_frame: 56,
    c_frame_frame: Some(8),
    thread_recursion_left: 32,
    thread_recursion_limit: 36,
    thread_native_id: 160,
    thread_context_version: 232,
    thread_id: 240,
    thread_tasks: 0,
    generator_frame: 80,
};

const PYTHON_3_12: Layout = Layout {
    minor: 12,
    ascii_text: 40,
    other_text: 56,
    class_shared_keys: 880,
    code_positional_count: 52,
    code_keyword_count: 60,
    code_first_line: 68,
    code_first_traceable: 176,
    code_extra: 184,
    code_instructions: 192,
    frame_code: 0,
    frame_function: 16,
    frame_globals: 24,
    frame_previous: 8,
    frame_owner: 70,
    interpreter_threads: Some(72),
    c_frame_frame: Some(0),
    thread_recursion_left: 28,
    thread_recursion_limit: 32,
    thread_native_id: 144,
    thread_context_version: 216,
    thread_id: 224,
    generator_frame: 72,
    ..PYTHON_3_11
};

const PYTHON_3_13: Layout = Layout {
    minor: 13,
    values_start: 8,
    code_first_traceable: 184,
    code_extra: 192,
    code_instructions: 200,
    interpreter_threads: None,
    thread_frame: 72,
    c_frame_frame: None,
    thread_recursion_left: 44,
    thread_recursion_limit: 48,
    thread_native_id: 160,
    ..PYTHON_3_12
};

const PYTHON_3_14: Layout = Layout {
    minor: 14,
    code_first_traceable: 192,
    code_extra: 200,
    code_instructions: 208,
    frame_owner: 74,
    frame_locals: 80,
    thread_recursion_left: 48,
    thread_recursion_limit: 52,
    thread_tasks: 880,
    ..PYTHON_3_13
};

const PYTHON_3_15: Layout = Layout {
    minor: 15,
    class_shared_keys: 888,
    thread_recursion_left: 52,
    thread_recursion_limit: 56,
    thread_native_id: 184,
    thread_context_version: 240,
    thread_id: 248,
    thread_tasks: 1040,
    ..PYTHON_3_14
};

const PYTHON_3_14T: Layout =
    Layout { extra_head: 16, code_instructions: 216, frame_owner: 78, ..PYTHON_3_14 };

/// The oldest first.
pub const KNOWN: [Layout; 6] =
    [PYTHON_3_11, PYTHON_3_12, PYTHON_3_13, PYTHON_3_14, PYTHON_3_14T, PYTHON_3_15];
pub const NOT_KNOWN: &str =
    "tracetap needs CPython 3.11 to 3.15, or the free-threaded 3.14, and this is another";

impl Layout {
    /// That of the version that `Py_Version` gives. `read` gives a word of `_PyRuntime`.
    pub fn of(version: u64, read: impl FnOnce(usize) -> Option<usize>) -> Option<Self> {
        let is_free_threaded = version >> 16 >= 0x30d && read(RUNTIME_IS_FREE_THREADED)? != 0;
        KNOWN.into_iter().find(|known| {
            version >> 16 == 0x300 + u64::from(known.minor) && known.is_free_threaded() == is_free_threaded
        })
    }

    #[inline(always)]
    pub fn is_free_threaded(&self) -> bool {
        self.extra_head != 0
    }

    /// What the offsets within an object count from. Its address may be garbage.
    #[inline(always)]
    pub fn body(&self, object: usize) -> usize {
        object.wrapping_add(self.extra_head)
    }
}
