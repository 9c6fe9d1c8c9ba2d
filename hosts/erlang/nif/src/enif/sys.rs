//! The VM's functions and structs.

use std::ffi::{c_char, c_int, c_uint, c_void};

pub type Env = c_void;
pub type Term = usize;

pub const LATIN1: c_int = 1;
pub const MAP_ITERATOR_FIRST: c_int = 1;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Function {
    pub name: *const c_char,
    pub arity: c_uint,
    pub call: unsafe extern "C" fn(*mut Env, c_int, *const Term) -> Term,
    pub flags: c_uint,
}

#[repr(C)]
pub struct Entry {
    pub major: c_int,
    pub minor: c_int,
    pub name: *const c_char,
    pub function_count: c_int,
    pub functions: *const Function,
    pub load: unsafe extern "C" fn(*mut Env, *mut *mut c_void, Term) -> c_int,
    pub reload: *const c_void,
    pub upgrade: unsafe extern "C" fn(*mut Env, *mut *mut c_void, *mut *mut c_void, Term) -> c_int,
    pub unload: unsafe extern "C" fn(*mut Env, *mut c_void),
    pub vm_variant: *const c_char,
    pub options: c_uint,
    pub resource_init_size: usize,
    pub least_erts: *const c_char,
}

#[repr(C)]
pub struct Binary {
    pub size: usize,
    pub data: *const u8,
    private: [usize; 3],
}

impl Binary {
    pub const EMPTY: Self = Self { size: 0, data: std::ptr::null(), private: [0; 3] };
}

pub type MapIterator = [usize; 7];

unsafe extern "C" {
    pub fn enif_is_atom(env: *mut Env, term: Term) -> c_int;
    pub fn enif_is_binary(env: *mut Env, term: Term) -> c_int;
    pub fn enif_is_fun(env: *mut Env, term: Term) -> c_int;
    pub fn enif_is_map(env: *mut Env, term: Term) -> c_int;
    pub fn enif_is_number(env: *mut Env, term: Term) -> c_int;
    pub fn enif_is_pid(env: *mut Env, term: Term) -> c_int;
    pub fn enif_is_port(env: *mut Env, term: Term) -> c_int;
    pub fn enif_is_ref(env: *mut Env, term: Term) -> c_int;
    pub fn enif_is_tuple(env: *mut Env, term: Term) -> c_int;
    pub fn enif_is_identical(left: Term, right: Term) -> c_int;
    pub fn enif_hash(kind: c_int, term: Term, salt: u64) -> u64;
    pub fn enif_compare(left: Term, right: Term) -> c_int;
    pub fn enif_get_long(env: *mut Env, term: Term, out: *mut i64) -> c_int;
    pub fn enif_get_ulong(env: *mut Env, term: Term, out: *mut u64) -> c_int;
    pub fn enif_get_double(env: *mut Env, term: Term, out: *mut f64) -> c_int;
    pub fn enif_get_atom(env: *mut Env, term: Term, out: *mut u8, size: c_uint, encoding: c_int) -> c_int;
    pub fn enif_get_local_pid(env: *mut Env, term: Term, out: *mut Term) -> c_int;
    pub fn enif_get_local_port(env: *mut Env, term: Term, out: *mut Term) -> c_int;
    pub fn enif_get_tuple(env: *mut Env, term: Term, arity: *mut c_int, elements: *mut *const Term) -> c_int;
    pub fn enif_get_list_length(env: *mut Env, term: Term, length: *mut c_uint) -> c_int;
    pub fn enif_inspect_binary(env: *mut Env, term: Term, out: *mut Binary) -> c_int;
    pub fn enif_get_map_size(env: *mut Env, term: Term, size: *mut usize) -> c_int;
    pub fn enif_get_map_value(env: *mut Env, map: Term, key: Term, out: *mut Term) -> c_int;
    pub fn enif_map_iterator_create(
        env: *mut Env,
        map: Term,
        iterator: *mut MapIterator,
        start: c_int,
    ) -> c_int;
    pub fn enif_map_iterator_get_pair(
        env: *mut Env,
        iterator: *mut MapIterator,
        key: *mut Term,
        value: *mut Term,
    ) -> c_int;
    pub fn enif_map_iterator_next(env: *mut Env, iterator: *mut MapIterator) -> c_int;
    pub fn enif_map_iterator_destroy(env: *mut Env, iterator: *mut MapIterator);
    pub fn enif_snprintf(out: *mut u8, size: usize, format: *const c_char, ...) -> c_int;

    pub fn enif_make_long(env: *mut Env, number: i64) -> Term;
    pub fn enif_make_ulong(env: *mut Env, number: u64) -> Term;
    pub fn enif_make_double(env: *mut Env, number: f64) -> Term;
    pub fn enif_make_atom_len(env: *mut Env, name: *const u8, length: usize) -> Term;
    pub fn enif_make_existing_atom_len(
        env: *mut Env,
        name: *const u8,
        length: usize,
        out: *mut Term,
        encoding: c_int,
    ) -> c_int;
    pub fn enif_make_new_binary(env: *mut Env, size: usize, out: *mut Term) -> *mut u8;
    pub fn enif_make_tuple_from_array(env: *mut Env, elements: *const Term, count: c_uint) -> Term;
    pub fn enif_make_list_from_array(env: *mut Env, elements: *const Term, count: c_uint) -> Term;
    pub fn enif_make_list_cell(env: *mut Env, head: Term, tail: Term) -> Term;
    pub fn enif_make_sub_binary(env: *mut Env, binary: Term, start: usize, size: usize) -> Term;
    pub fn enif_make_new_map(env: *mut Env) -> Term;
    pub fn enif_make_map_put(env: *mut Env, map: Term, key: Term, value: Term, out: *mut Term) -> c_int;
    pub fn enif_make_copy(env: *mut Env, term: Term) -> Term;
    pub fn enif_term_to_binary(env: *mut Env, term: Term, out: *mut Binary) -> c_int;
    pub fn enif_binary_to_term(
        env: *mut Env,
        data: *const u8,
        size: usize,
        out: *mut Term,
        options: c_uint,
    ) -> usize;
    pub fn enif_release_binary(binary: *mut Binary);

    pub fn enif_alloc_env() -> *mut Env;
    pub fn enif_clear_env(env: *mut Env);
    pub fn enif_free_env(env: *mut Env);
    pub fn enif_self(env: *mut Env, out: *mut Term) -> *mut Term;
    pub fn enif_send(caller: *mut Env, to: *const Term, env: *mut Env, message: Term) -> c_int;
    pub fn enif_whereis_pid(env: *mut Env, name: Term, out: *mut Term) -> c_int;
    pub fn enif_is_process_alive(env: *mut Env, pid: *const Term) -> c_int;
    pub fn enif_is_port_alive(env: *mut Env, port: *const Term) -> c_int;
}

/// One of the VM's private functions, if this release exports it.
///
/// # Safety
/// `F` must be the type of the VM's function of this name.
pub unsafe fn exported<F: Copy>(name: &std::ffi::CStr) -> Option<F> {
    // SAFETY: the caller's promise.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        (!address.is_null()).then(|| std::mem::transmute_copy(&address))
    }
}
