//! Up to OTP 27: sends the process the VM's own signal for running a function, which then copies the
//! entries that are small. Each reader asks one process at a time.

use super::MAX_SIZE;
use crate::enif::owned::Owned;
use crate::enif::sys::exported;
use crate::enif::{Env, Immediate, Term, atoms, sys};
use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::panic::catch_unwind;
use std::ptr;
use std::sync::{Mutex, OnceLock};
use tracetap_host::lock;

/// The VM's `Process`, whose first word is its pid.
type Process = *mut sys::Term;
type Visitor = unsafe extern "C" fn(Process, *mut c_void, *mut c_int, *mut c_void) -> sys::Term;

struct Functions {
    send: unsafe extern "C" fn(Process, sys::Term, c_int, Visitor, *mut c_void) -> sys::Term,
    get: unsafe extern "C" fn(Process, sys::Term) -> sys::Term,
}

static FUNCTIONS: OnceLock<Functions> = OnceLock::new();

struct Request {
    pid: Immediate,
    keys: Vec<Immediate>,
    values: Option<Owned>,
}

/// By the process that has asked.
static REQUESTS: Mutex<BTreeMap<Immediate, Request>> = Mutex::new(BTreeMap::new());

/// # Safety
/// The VM must be OTP 25 to 27, and `env` that of a NIF call.
unsafe fn caller(env: Env) -> Process {
    // SAFETY: there, the second word of an environment is its process.
    unsafe { env.raw().cast::<Process>().add(1).read() }
}

/// `tracetap_nif:prove_signal(Key, Value)`, on OTP 25 to 27 alone: the caller's dictionary has this entry.
pub fn prove([key, value]: [Term; 2]) -> Immediate {
    // SAFETY: these are the functions' types in those releases, and the caller may read its own dictionary.
    let proven = || unsafe {
        let (send, get) = (exported(c"erts_proc_sig_send_rpc_request")?, exported(c"erts_pd_hash_get")?);
        let (functions, process) = (Functions { send, get }, caller(key.env));
        let is_right = process.read() as u64 == key.env.caller().bits()
            && (functions.get)(process, key.raw()) == value.raw();
        is_right.then(|| FUNCTIONS.get_or_init(|| functions))
    };
    if proven().is_some() { atoms::r#true() } else { atoms::r#false() }
}

/// `tracetap_nif:ask_entries(Pid, Keys)`. They have been read once the process has answered a later signal.
pub fn ask([pid, keys]: [Term; 2]) -> Immediate {
    if let (Some(functions), Some(task)) = (FUNCTIONS.get(), pid.as_local_task().filter(|_| !pid.is_port())) {
        let keys = keys.list().map(Term::promised_immediate).collect();
        let (asker, mut requests) = (pid.env.caller(), lock(&REQUESTS));
        requests.retain(|asker, _| asker.is_alive());
        requests.insert(asker, Request { pid: task, keys, values: None });
        drop(requests);
        // SAFETY: the functions are proven, and this is a NIF call. No reply is asked for, and the library
        // stays loaded for as long as the signal may wait.
        unsafe {
            (functions.send)(
                caller(pid.env),
                pid.raw(),
                0,
                visit,
                ptr::without_provenance_mut(asker.bits() as usize),
            )
        };
    }
    atoms::ok()
}

/// Runs with the process locked, so its heap stands still.
unsafe extern "C" fn visit(
    process: Process,
    asker: *mut c_void,
    reductions: *mut c_int,
    _: *mut c_void,
) -> sys::Term {
    // SAFETY: the VM passes the process, and a place for what the visit has cost.
    let pid = unsafe { (reductions.write(1), process.read()).1 };
    let _ = catch_unwind(|| {
        let mut requests = lock(&REQUESTS);
        let request = requests.get_mut(&Immediate::of_task(asker.addr() as u64));
        let (request, functions) = (request.filter(|its| its.pid.bits() == pid as u64)?, FUNCTIONS.get()?);
        request.values = Some(Owned::make(|env| {
            env.list(request.keys.iter().map(|key| {
                // SAFETY: the value is on the process's heap, and is only read and copied.
                let value = unsafe { env.adopt((functions.get)(process, key.bits() as sys::Term)) };
                let is_small = value.extent(MAX_SIZE).is_some_and(|extent| extent.bytes <= MAX_SIZE * 8);
                if is_small { env.copy(value) } else { env.name("undefined") }
            }))
        }));
        Some(())
    });
    atoms::ok().bits() as sys::Term
}

/// `tracetap_nif:take_entries(Tag)`: sends the caller `{Tag, Values}`, with no values if none were read.
pub fn take([tag]: [Term; 1]) -> Immediate {
    let (env, values) =
        (tag.env, lock(&REQUESTS).remove(&tag.env.caller()).and_then(|request| request.values));
    env.send(env.caller(), env.tuple([tag, values.map_or(env.list([]), |values| env.copy(values.term()))]));
    atoms::ok()
}
