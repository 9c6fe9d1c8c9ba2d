//! The life of the process: its start under the command, its forks, and its ways of ending.

#![allow(unsafe_code, reason = "it steps in before some of CPython's functions")]

use crate::hooks::audit;
use crate::hooks::audit::Need;
use crate::python::builtin::{Builtin, Diverted, Outcome, builtin, exactly, none, require_main_interpreter};
use crate::python::sys::Raw;
use crate::python::{Gil, Object, Owned, Quiet, Raised, Set, Thread, View, sys};
use crate::{api, armer, event, forks, tasks};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{fs, mem, ptr};
use tracetap_host as host;
use tracetap_host::control::Start;
use tracetap_host::{control, permanent};

/// Whether the command started this program, or the one that it was forked from.
static HAS_STARTER: AtomicBool = AtomicBool::new(false);

static EXIT: Diverted = Diverted::new();
static EXEC: [Diverted; 2] = [const { Diverted::new() }; 2];
static SIGNAL: Diverted = Diverted::new();
static FORK: [Diverted; 2] = [const { Diverted::new() }; 2];

/// Sees to it that the last results leave, however the program ends, and that its children can be traced. It is given
/// `os.register_at_fork` and `atexit.register`.
pub fn install(at_fork: Object, at_exit: Object) -> Result<(), Raised> {
    let gil = at_fork.gil();
    let bind = |function: &'static Builtin| function.bind(Object::none(gil));
    let names = Owned::tuple(
        gil,
        ["before", "after_in_parent", "after_in_child"].map(|name| Owned::text(gil, name)),
    )?;
    let hooks = [
        bind(builtin!(c"forking", forks::forking))?,
        bind(builtin!(c"has_forked", forks::has_forked))?,
        bind(builtin!(c"forked", forked))?,
    ];
    at_fork.call_naming(&hooks.each_ref().map(|hook| **hook), Some(*names))?;
    at_exit.call(&[*bind(builtin!(c"exiting", exiting))?])?;
    forks::revive_by(revive);
    // After an uncaught `KeyboardInterrupt`, Python kills itself and runs no exit handler of C's.
    extern "C" fn finalized() {
        let _ = std::panic::catch_unwind(host::program_ends);
    }
    // SAFETY: the handler is never unloaded.
    unsafe { sys::Py_AtExit(finalized) };
    let functions: [(&[u8], &Diverted, crate::python::builtin::AnyFunction); 5] = [
        (b"_exit", &EXIT, exit),
        (b"execv", &EXEC[0], exec::<0>),
        (b"execve", &EXEC[1], exec::<1>),
        (b"fork", &FORK[0], fork::<0>),
        (b"forkpty", &FORK[1], fork::<1>),
    ];
    for (name, diverted, ours) in functions {
        let function = Object::module(gil, b"posix").and_then(|posix| posix.attribute(name));
        let Some(function) = function else { continue };
        // A function that is diverted hashes otherwise, and `os` has some in a set.
        match Object::module(gil, b"os").and_then(|os| Set::of(os.attribute(b"supports_fd")?)) {
            Some(set) => set.without(function, || diverted.divert(function, ours)),
            None => diverted.divert(function, ours),
        }
    }
    let setter = Object::module(gil, b"_signal").and_then(|module| module.attribute(b"signal"));
    setter.inspect(|function| SIGNAL.divert(*function, signal));
    Ok(())
}

/// The program may have gone back to dying of `SIGTERM`, as a server does that raises it again after its shutdown.
fn guard_against_termination() {
    if !host::is_forked() && !host::tracers().is_empty() {
        host::finish_before(libc::SIGTERM);
    }
}

extern "C-unwind" fn signal(module: Raw, arguments: *const Raw, count: usize, names: Raw) -> Raw {
    let previous = SIGNAL.original()(module, arguments, count, names);
    // SAFETY: CPython holds the lock, and lends so many arguments.
    let first = unsafe { (count > 0).then(|| Object::borrow(Gil::assume(), *arguments)).flatten() };
    if first.and_then(Object::as_int) == Some(libc::SIGTERM.into()) {
        guard_against_termination();
    }
    previous
}

/// A call that Python will refuse, such as `os._exit(None)`, is not the end.
extern "C-unwind" fn exit(module: Raw, arguments: *const Raw, count: usize, names: Raw) -> Raw {
    // SAFETY: CPython holds the lock, and lends an argument for each of the count and of the names.
    let status = unsafe {
        let count = count + Object::borrow(Gil::assume(), names).map_or(0, Object::size);
        (count == 1).then(|| Object::borrow(Gil::assume(), *arguments)).flatten()
    };
    if matches!(status.map(Object::view), Some(View::Int(_) | View::Bool(_) | View::Other)) {
        host::program_ends();
    }
    EXIT.original()(module, arguments, count, names)
}

/// The audit hook hears of it once Python has accepted the arguments, and ends the tracers if it will succeed.
extern "C-unwind" fn exec<const WHICH: usize>(
    module: Raw,
    arguments: *const Raw,
    count: usize,
    names: Raw,
) -> Raw {
    let exec = || EXEC[WHICH].original()(module, arguments, count, names);
    if host::is_forked() || host::tracers().is_empty() {
        host::program_ends();
        return exec();
    }
    // SAFETY: CPython holds the lock.
    let gil = unsafe { Gil::assume() };
    audit::arm(gil, Need::Exec, true);
    let failure = exec();
    audit::arm(gil, Need::Exec, false);
    failure
}

/// Ours are known by their blocking every signal.
fn has_other_threads_of_its_own() -> bool {
    const ORDINARY_SIGNALS: u64 = 0x7ffb_feff;
    let takes_signals = |status: &String| {
        let blocked = status
            .lines()
            .find_map(|line| u64::from_str_radix(line.strip_prefix("SigBlk:")?.trim(), 16).ok());
        blocked.is_some_and(|blocked| blocked & ORDINARY_SIGNALS != ORDINARY_SIGNALS)
    };
    let threads = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let statuses = threads.filter_map(|thread| fs::read_to_string(thread.path().join("status")).ok());
    statuses.filter(takes_signals).nth(1).is_some()
}

/// Since 3.12, Python warns of a `fork` in a process that has threads. It must not on account of ours.
extern "C-unwind" fn fork<const WHICH: usize>(module: Raw, a: *const Raw, b: usize, c: Raw) -> Raw {
    // SAFETY: CPython holds the lock.
    let gil = unsafe { Gil::assume() };
    let is_filtered = crate::python::layout::layout().minor > 11 && !has_other_threads_of_its_own();
    gil.scope(|| {
        let _filter = is_filtered.then(|| WarningFilter::begin(gil));
        forks::in_os_fork(|| FORK[WHICH].original()(module, a, b, c))
    })
}

/// While it lives, the first of the filters of `warnings` ignores a `DeprecationWarning`. It is not written
/// in Python, which would run the handler of a signal that had come meanwhile, and lose its exception.
struct WarningFilter<'g> {
    filters: Owned<'g>,
    ours: Owned<'g>,
}

impl<'g> WarningFilter<'g> {
    fn begin(gil: Gil<'g>) -> Option<Self> {
        let _quiet = Quiet::begin(gil);
        let module = Object::module(gil, b"warnings").or_else(|| Object::module(gil, b"_warnings"))?;
        // From 3.14 a context may have filters of its own.
        let context = module.attribute(b"_warnings_context").and_then(Object::value_in_context);
        let filters = context.and_then(|its| its.attribute(b"_filters").map(Object::own));
        let filters = filters.or_else(|| module.attribute(b"filters").map(Object::own))?;
        // SAFETY: the class is never freed.
        let class = unsafe { Object::borrow(gil, sys::PyExc_DeprecationWarning) }?.own();
        let parts = [Owned::text(gil, "ignore"), none(gil), Ok(class), none(gil), Owned::int(gil, 0)];
        let ours = Owned::tuple(gil, parts).ok()?;
        filters.insert(0, *ours).ok().map(|()| Self { filters, ours })
    }
}

impl Drop for WarningFilter<'_> {
    fn drop(&mut self) {
        if let Some(place) = self.filters.items().position(|filter| filter.is(*self.ours)) {
            let _ = self.filters.remove(place);
        }
    }
}

/// ^C reaches Python by itself, as it does the command. A pool may end a worker that is still being
/// attached to, which would look like a loss of results, so `SIGTERM` waits until that is over.
fn await_client<T: Send>(gil: Gil, serve: fn() -> T) -> T {
    host::finish_before(libc::SIGTERM);
    // SAFETY: a zeroed set is valid, both outlive the calls, and the old mask is put back.
    gil.released(|| unsafe {
        let (mut held, mut old) = (mem::zeroed(), mem::zeroed());
        libc::sigaddset(&mut held, libc::SIGTERM);
        libc::pthread_sigmask(libc::SIG_BLOCK, &held, &mut old);
        let start = serve();
        libc::pthread_sigmask(libc::SIG_SETMASK, &old, ptr::null_mut());
        start
    })
}

fn serve_starter(gil: Gil) -> Start {
    await_client(gil, || control::serve_starter(Vec::new(), |_| {}))
}

pub fn start_permanent_tracers(gil: Gil) {
    if permanent::is_in_environment() {
        host::finish_before(libc::SIGTERM);
        gil.released(|| permanent::start_from_environment(permanent::to_stderr));
    }
}

/// `connect()`: serves the command that started the program, and says whether that is to run.
pub fn connect<'g>(module: Object<'g>, _: &[Object<'g>]) -> Outcome<'g> {
    let gil = module.gil();
    require_main_interpreter(gil)?;
    HAS_STARTER.store(true, Relaxed);
    event::is_still_starting(Thread::current(gil));
    Ok(Object::truth(gil, serve_starter(gil) == Start::Proceed).own())
}

/// `forked()`: this is the child of a `fork`.
fn forked<'g>(module: Object<'g>, arguments: &[Object<'g>]) -> Outcome<'g> {
    let gil = module.gil();
    let [] = exactly(gil, arguments)?;
    forks::in_child(|| revive(gil));
    none(gil)
}

/// Makes the child a program of its own, unless it is only on its way to an `exec`.
pub fn revive(gil: Gil) {
    let forker = Thread::current(gil).frames().next().and_then(crate::functions::Record::of);
    if forker.is_none_or(|forker| forker.function.name.module != "subprocess") && host::revive() {
        api::forget_tracers(gil);
        tasks::forget_current();
        let _ = control::listen();
        start_permanent_tracers(gil);
        if HAS_STARTER.load(Relaxed) {
            serve_starter(gil);
        }
        if control::has_followers() {
            await_client(gil, control::serve_followers);
        }
        if host::tracers().is_empty() {
            let _ = armer::arm(gil);
        }
    }
}

/// `exiting()`: the interpreter is about to be taken apart.
fn exiting<'g>(module: Object<'g>, _: &[Object<'g>]) -> Outcome<'g> {
    extern "C" fn handlers_are_gone(_: Raw) {
        let _ = std::panic::catch_unwind(guard_against_termination);
    }
    armer::close(module.gil());
    let (_quiet, tracers) =
        (Quiet::begin(module.gil()), if host::is_forked() { Vec::new() } else { host::tracers() });
    tracers.iter().for_each(|tracer| tracer.wake_keeper());
    if !tracers.is_empty() {
        // Python is about to take away the program's handlers of signals. Soon after that, and before it finalizes
        // any module, it clears `sys.ps2`, which only an interactive prompt reads.
        // SAFETY: the lock is held, the pointer is never followed, and the function is never unloaded.
        unsafe {
            let capsule = sys::PyCapsule_New(ptr::dangling_mut(), ptr::null(), handlers_are_gone);
            Owned::steal(module.gil(), capsule)
                .map(|capsule| sys::PySys_SetObject(c"ps2".as_ptr(), capsule.raw()))
                .ok();
        }
    }
    none(module.gil())
}
