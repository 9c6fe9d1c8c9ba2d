//! What the shim calls: `tt_host` of `Devel-Tracetap/src/host.h`, behind the library's one symbol.

use crate::api::{self, Attached};
use crate::calls::Record;
use crate::event::EventKind;
use crate::interpreter::Interpreter;
use crate::interpreters::{self, CALLS, registry};
use crate::probes::Global;
use crate::shim::{Call, INTERFACE, Made, Name, Perl, SHIM, Shim, Sv, Text};
use crate::user::Site;
use crate::{loops, process, subs, values};
use std::ffi::{CStr, OsStr, c_char};
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{self, NonNull};
use std::slice;
use tracetap_abi::Value;
use tracetap_host::control::Start;
use tracetap_host::{self as host, Error};

/// Defines the functions, and the table of them. A panic in one stops the tracers, and not the program.
macro_rules! entries {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? $body:block)*) => {
        #[repr(C)]
        pub struct Table {
            interface: u32,
            $($name: extern "C" fn($($type),*) $(-> $result)?,)*
        }

        #[unsafe(export_name = "tracetap_perl_host")]
        pub static TABLE: Table = Table { interface: INTERFACE, $($name),* };

        $(extern "C" fn $name($($argument: $type),*) $(-> $result)? {
            catch_unwind(AssertUnwindSafe(|| $body)).unwrap_or_else(|_| {
                host::fail_all("tracetap's Perl host has panicked");
                Default::default()
            })
        })*
    };
}

/// A C string that the shim lends, or null.
#[repr(transparent)]
struct LentString(*const c_char);

impl LentString {
    fn get(&self) -> Option<&[u8]> {
        // SAFETY: only the shim makes one.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }
}

/// The first of some items that the shim lends.
#[repr(transparent)]
struct Items<T>(*const T);

impl<T> Items<T> {
    fn get(&self, count: usize) -> &[T] {
        // SAFETY: only the shim makes one, and it gives the count beside it.
        if count == 0 { &[] } else { unsafe { slice::from_raw_parts(self.0, count) } }
    }
}

fn owned(words: &[Text]) -> Vec<String> {
    words.iter().map(|word| Text::to_owned(*word)).collect()
}

/// The result, or else the reason in `why`.
fn tell<T>(interpreter: &Interpreter, why: &mut Made, result: Result<T, Error>) -> Option<T> {
    result.map_err(|error| *why = api::text(interpreter.perl, &error.to_string())).ok()
}

entries! {
    fn install(shim: &'static Shim, backend_folder: LentString, is_late: bool, other_loop: Option<NonZeroUsize>) {
        SHIM.get_or_init(|| shim);
        // Its functions are in perl's tables and the kernel's, so it must outlive an embedder's `dlclose`.
        host::pin(ptr::from_ref(shim).cast());
        let folder = OsStr::from_bytes(backend_folder.get().unwrap_or_default());
        if crate::host::install(folder.into(), is_late, other_loop) {
process::watch_forks();
}
    }

    fn interpreter_begins(perl: Perl) -> Option<Box<Interpreter>> {
        Some(Interpreter::begin(perl))
    }

    fn interpreter_moves(interpreter: &Interpreter) {
        interpreter.moves();
    }

    fn interpreter_ends(interpreter: Box<Interpreter>) {
        crate::host::check_loop();
        drop(interpreter);
    }

    fn serve(interpreter: &Interpreter) -> bool {
        interpreter.attend(None);
        if std::env::var_os(tracetap_host::control::SOCKET_VARIABLE).is_some() || tracetap_host::permanent::is_in_environment() {
            subs::list_subs(interpreter.perl);
        }
        process::serve() == Start::Abandon
    }

    fn program_ends() {
        host::program_ends();
    }

    fn attend(interpreter: &Interpreter, xs: Option<&Name>) {
        interpreter.attend(xs);
    }

    fn meets_coro(run_switch: usize, old_loop: usize, new_loop: usize) -> bool {
        registry().coroutines.get_or_insert_default();
        crate::host::rearm();
        // SAFETY: perl is within Coro's module, and both are run loops.
        unsafe { loops::redirect(run_switch, old_loop, new_loop) }
    }

    fn misses(why: LentString) {
        crate::host::miss_coroutines(&String::from_utf8_lossy(why.get().unwrap_or_default()));
    }

    fn coroutine_begins() -> u64 {
        let task = interpreters::new_task();
        registry().coroutines.get_or_insert_default().insert(task);
        task
    }

    fn coroutine_ends(task: u64) {
        registry().coroutines.get_or_insert_default().remove(&task);
    }

    fn find(interpreter: &Interpreter, name: &Name, xs_file: LentString) -> Option<NonNull<Record>> {
        let mut records = interpreter.records.borrow_mut();
        let record = records.find(interpreter.shared.task, name);
        xs_file.get().inspect(|file| _ = record.sub.xs_file.get_or_init(|| (*file).into()));
        Some(record.into())
    }

    fn call(interpreter: &Interpreter, record: &Record, which: u32, call: &Call) {
        let (sub, which) = (record.sub, which as usize);
        if let Some(probes) = sub.probes {
            interpreter.fire(&probes[which], EventKind::Call(sub, call, record.level(which, call.level)));
        }
    }

    fn mark(interpreter: &Interpreter, which: u32, text: &Text) {
        let mark = Global::ALL[which as usize];
        let text = match mark {
            Global::OpEntry => Value::text(text.bytes()),
            _ => values::lend_text(*text),
        };
        interpreter.fire(mark.probe(), EventKind::Plain(&[text]));
    }

    fn phase(interpreter: &Interpreter, new: LentString, old: LentString) {
        let phases = [&new, &old].map(|phase| Value::text(phase.get().unwrap_or_default()));
        interpreter.fire(Global::PhaseChange.probe(), EventKind::Plain(&phases));
        let is_last = new.get() == Some(b"DESTRUCT") && interpreter.shared.attention() & CALLS != 0;
        if is_last || new.get() == Some(b"RUN") {
            crate::host::note_subs(interpreter.perl);
        }
    }

    fn declare(interpreter: &Interpreter, words: Items<Text>, count: usize, why: &mut Made) -> Option<&'static Site> {
        tell(interpreter, why, Site::declare(owned(words.get(count))))
    }

    fn fire(interpreter: &Interpreter, site: &'static Site, arguments: Items<Sv>, count: usize) {
        interpreter.fire(&site.family[0], EventKind::User(site, arguments.get(count)));
    }

    fn attach(interpreter: &Interpreter, words: Items<Text>, count: usize, why: &mut Made) -> Option<Box<Attached>> {
        interpreter.attend(None);
        subs::list_subs(interpreter.perl);
        tell(interpreter, why, Attached::attach(&owned(words.get(count))))
    }

    fn read(interpreter: &Interpreter, tracer: &mut Attached, reset: bool, why: &mut Made) -> Made {
        tell(interpreter, why, tracer.read(interpreter.perl, reset)).unwrap_or_default()
    }

    fn detach(interpreter: &Interpreter, tracer: &mut Attached, why: &mut Made) -> Made {
        tell(interpreter, why, tracer.detach(interpreter.perl)).unwrap_or_default()
    }

    fn release(tracer: Box<Attached>) {
        drop(tracer);
    }
}
