//! CPython's C interface. The interpreter that loads the library provides it.

use std::ffi::{CStr, c_char, c_int, c_void};

/// The head that every build's objects have at least.
#[repr(C)]
pub struct PyObject([usize; 2]);

pub type Raw = *mut PyObject;
pub type RawThread = *mut c_void;
pub type AuditHook = extern "C" fn(*const c_char, Raw, *mut c_void) -> c_int;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct PyMethodDef {
    pub name: *const c_char,
    pub function: *const (),
    pub flags: c_int,
    pub doc: *const c_char,
}

#[repr(C)]
pub struct PyMemberDef {
    pub name: *const c_char,
    pub holds: c_int,
    pub offset: isize,
    pub flags: c_int,
    pub doc: *const c_char,
}

/// In a free-threaded build it starts at the `extra_head`, and otherwise at the `head`.
#[repr(C)]
pub struct PyModuleDef {
    pub extra_head: [usize; 2],
    pub head: [usize; 2],
    pub private: [usize; 3],
    pub name: *const c_char,
    pub doc: *const c_char,
    pub size: isize,
    pub hooks: [usize; 5],
}

#[repr(C)]
pub struct AuditEntry {
    pub next: *mut AuditEntry,
    pub hook: AuditHook,
}

#[repr(C)]
pub struct PyHashFuncDef {
    pub hash: unsafe extern "C" fn(*const u8, isize) -> isize,
}

pub const API_VERSION: c_int = 1013;
/// The slot of a class that has its `__get__`.
pub const DESCRIPTOR_GET: c_int = 54;
pub const METH_FASTCALL: c_int = 0x80;
/// The kinds of member that hold an object.
pub const OBJECT_MEMBERS: [c_int; 2] = [6, 16];

/// Bits of a class's flags.
pub mod flags {
    /// From 3.13.
    pub const INLINE_VALUES: u64 = 1 << 2;
    pub const MANAGED_DICT: u64 = 1 << 4;
    pub const IMMUTABLE: u64 = 1 << 8;
    pub const HEAP_TYPE: u64 = 1 << 9;
    pub const INT: u64 = 1 << 24;
    pub const LIST: u64 = 1 << 25;
    pub const TUPLE: u64 = 1 << 26;
    pub const BYTES: u64 = 1 << 27;
    pub const TEXT: u64 = 1 << 28;
    pub const DICT: u64 = 1 << 29;
    pub const EXCEPTION: u64 = 1 << 30;
    pub const CLASS: u64 = 1 << 31;
}

unsafe extern "C" {
    pub static mut _PyRuntime: c_void;
    pub static mut _Py_NoneStruct: PyObject;
    pub static mut _Py_TrueStruct: PyObject;
    pub static mut _Py_FalseStruct: PyObject;
    pub static mut PyByteArray_Type: PyObject;
    pub static mut PyCFunction_Type: PyObject;
    pub static mut PyCell_Type: PyObject;
    pub static mut PyCoro_Type: PyObject;
    pub static mut PyGen_Type: PyObject;
    pub static mut _PyWeakref_RefType: PyObject;
    pub static mut PyCode_Type: PyObject;
    pub static mut PyFloat_Type: PyObject;
    pub static mut PyFrozenSet_Type: PyObject;
    pub static mut PyFunction_Type: PyObject;
    pub static mut PyCMethod_Type: PyObject;
    pub static mut PyMethodDescr_Type: PyObject;
    pub static mut PyModule_Type: PyObject;
    pub static mut PySet_Type: PyObject;
    pub static mut PyTraceBack_Type: PyObject;
    pub static mut PyGetSetDescr_Type: PyObject;
    pub safe static Py_Version: std::ffi::c_ulong;
    pub static PyExc_DeprecationWarning: Raw;
    pub static PyExc_ImportError: Raw;
    pub static PyExc_RuntimeError: Raw;
    pub static PyExc_TypeError: Raw;
    pub static PyExc_ValueError: Raw;

    pub fn Py_IncRef(object: Raw);
    pub fn Py_DecRef(object: Raw);
    pub fn Py_AddPendingCall(call: extern "C" fn(*mut c_void) -> c_int, argument: *mut c_void) -> c_int;
    pub fn PyCapsule_New(
        pointer: *mut c_void,
        name: *const std::ffi::c_char,
        destructor: extern "C" fn(Raw),
    ) -> Raw;
    pub fn PySys_SetObject(name: *const std::ffi::c_char, value: Raw) -> c_int;
    pub fn Py_AtExit(function: extern "C" fn()) -> c_int;
    pub fn Py_GetRecursionLimit() -> c_int;
    pub fn PyModule_Create2(definition: *mut c_void, version: c_int) -> Raw;
    pub fn PyModule_New(name: *const c_char) -> Raw;
    pub fn PyModule_AddObjectRef(module: Raw, name: *const c_char, value: Raw) -> c_int;
    pub fn PyCMethod_New(definition: *const PyMethodDef, bound: Raw, module: Raw, class: Raw) -> Raw;
    pub fn PyImport_GetModuleDict() -> Raw;
    pub fn PySys_AddAuditHook(hook: AuditHook, data: *mut c_void) -> c_int;

    pub fn PyErr_Fetch(class: *mut Raw, value: *mut Raw, traceback: *mut Raw);
    pub fn PyErr_Restore(class: Raw, value: Raw, traceback: Raw);
    pub fn PyErr_SetObject(class: Raw, value: Raw);
    pub fn PyGC_Disable() -> c_int;
    pub fn PyGC_Enable() -> c_int;

    pub fn PyEval_SaveThread() -> RawThread;
    pub fn PyFrame_GetCode(frame: Raw) -> Raw;
    pub fn PyFrame_GetGlobals(frame: Raw) -> Raw;
    pub fn PyThreadState_GetFrame(thread: RawThread) -> Raw;
    pub fn PyInterpreterState_GetDict(interpreter: *mut c_void) -> Raw;
    pub fn PyFrame_GetLineNumber(frame: Raw) -> c_int;
    pub safe fn PyGILState_GetThisThreadState() -> RawThread;
    pub fn PyGILState_Release(state: c_int);
    pub safe fn PyInterpreterState_Main() -> *mut c_void;
    pub fn PyInterpreterState_ThreadHead(interpreter: *mut c_void) -> RawThread;
    pub fn PyThreadState_Get() -> RawThread;
    pub fn PyThreadState_GetID(thread: RawThread) -> u64;
    pub fn PyThreadState_EnterTracing(thread: RawThread);
    pub fn PyThreadState_LeaveTracing(thread: RawThread);
    pub fn PyCode_Addr2Line(code: Raw, offset: c_int) -> c_int;

    pub fn PyType_IsSubtype(class: Raw, base: Raw) -> c_int;
    pub fn _PyType_Lookup(class: Raw, name: Raw) -> Raw;
    pub fn PyType_GetSlot(class: Raw, slot: c_int) -> *mut c_void;
    pub fn PySet_Add(set: Raw, key: Raw) -> c_int;
    pub fn PySet_Discard(set: Raw, key: Raw) -> c_int;
    pub fn _PyObject_GetDictPtr(object: Raw) -> *mut Raw;
    pub fn PyContextVar_Get(variable: Raw, default: Raw, value: *mut Raw) -> c_int;
    pub fn PyWeakref_NewRef(object: Raw, callback: Raw) -> Raw;
    pub fn PyLong_AsLongLongAndOverflow(number: Raw, overflow: *mut c_int) -> i64;
    pub fn PyLong_FromString(text: *const c_char, end: *mut *mut c_char, base: c_int) -> Raw;
    pub fn PyLong_FromSize_t(number: usize) -> Raw;
    pub safe fn PyHash_GetFuncDef() -> &'static PyHashFuncDef;
    pub fn PyFloat_FromDouble(number: f64) -> Raw;
    pub fn PyUnicode_DecodeUTF8(bytes: *const u8, length: isize, errors: *const c_char) -> Raw;
    pub fn PyBytes_FromStringAndSize(bytes: *const u8, length: isize) -> Raw;
    pub fn PyBytes_AsString(bytes: Raw) -> *const u8;
    pub fn PyByteArray_AsString(bytes: Raw) -> *const u8;
    pub fn PyTuple_New(length: isize) -> Raw;
    pub fn PyTuple_GetItem(tuple: Raw, index: isize) -> Raw;
    pub fn PyTuple_SetItem(tuple: Raw, index: isize, item: Raw) -> c_int;
    pub fn PyList_GetItem(list: Raw, index: isize) -> Raw;
    pub fn PyList_Insert(list: Raw, index: isize, item: Raw) -> c_int;
    pub fn PyList_SetSlice(list: Raw, start: usize, end: usize, items: Raw) -> c_int;
    pub fn PyDict_SetItem(dict: Raw, key: Raw, value: Raw) -> c_int;
    pub fn PyDict_Next(dict: Raw, position: *mut isize, key: *mut Raw, value: *mut Raw) -> c_int;
}

// Each of these may end a daemon thread, by unwinding it, if the interpreter is finalizing.
unsafe extern "C-unwind" {
    pub fn PyGILState_Ensure() -> c_int;
    pub fn PyEval_RestoreThread(thread: RawThread);
    pub fn PyObject_Vectorcall(callable: Raw, arguments: *const Raw, count: usize, names: Raw) -> Raw;
}

/// The first of these functions that the interpreter has: they are new, or have been renamed.
///
/// # Safety
/// `F` must be the function's type.
pub unsafe fn find<F: Copy>(names: &[&CStr]) -> Option<F> {
    // SAFETY: the names end in NUL, and the caller vouches for the type.
    unsafe {
        let mut found = names.iter().map(|name| libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()));
        found.find(|address| !address.is_null()).map(|address| std::mem::transmute_copy(&address))
    }
}
