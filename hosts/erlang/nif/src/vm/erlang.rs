//! Every Erlang function that Rust calls, and every message that it sends to the server.
//!
//! Each function has the type of its `-spec`, and its module says what it does. A call waits for the server, so
//! none may be made on a scheduler. It fails if the server has gone or has stalled.

use super::terms::{Atom, Binary, FromTerm};
use super::{Mfa, server};
use crate::enif::owned::Owned;
use crate::enif::{Env, Immediate, Term};
use crate::vm::terms::ToTerm;
use tracetap_host::Error;
use tracetap_host::origins::Note;

/// A module, whether all of its functions could be listed, and those: each a name, an arity, and one of the atoms
/// `local`, `exported`, `bif` and `nif`.
pub type Listing = (Immediate, bool, Vec<(Immediate, u32, Immediate)>);
/// Whether a `tasks=` has the new processes, the existing ones, and its members' children; and what it names.
pub type Selector = (bool, bool, bool, Vec<Root>);
/// `name` or `application`, which one, its text, whether with children, and whether it exists.
pub type Root = (String, Immediate, String, bool, bool);
/// The module and the name that a clause of `match=` is for, or `'_'`; its arity; its guards; and whether a call
/// that matches it fires.
pub type Clause = (Immediate, Immediate, Option<u32>, Owned, bool);
/// A module's chunk `Code`, the numbers of its imports that are BIFs which call no code, and its atoms.
pub type Code = (Binary, Vec<u64>, Vec<Immediate>);
/// A process's sizes, name, what it was started as, and the processes that it may be waiting on.
pub type Details = (Vec<Option<u64>>, String, Option<Mfa>, Vec<String>);
/// A function of the profiler's known chain of calls: its name, file and line.
pub type KnownFrame = (String, String, u32);

macro_rules! functions {
    ($($(#[$about:meta])* fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty = $module:ident:$function:ident;)*) => {$(
        $(#[$about])*
        pub fn $name($($argument: $type),*) -> Result<$result, Error> {
            call(stringify!($module), stringify!($function), |env| env.list([$($argument.to_term(env)),*]))
        }
    )*};
}

functions! {
    // Code.
    fn system_info(item: Atom) -> String = erlang:system_info;
    fn loaded_modules() -> Vec<String> = erlang:loaded;
    fn available_modules() -> Vec<String> = tracetap_code:available;
    fn list_functions(modules: &[String]) -> Vec<Listing> = tracetap_code:listings;

    /// `None` if the file of the code that is loaded cannot be found.
    fn read_code(module: Immediate) -> Option<Code> = tracetap_code:code;

// Elixir's structs.
    fn has_elixir() -> bool = tracetap_structs:has_elixir;
    /// Returns the hash of the code path; and for each struct with an `Inspect`, its version and whether that is Elixir's own.
    fn inspect_implementations(searched_path: u64, known: &[Immediate]) -> (u64, Vec<(Immediate, u64, bool)>) = tracetap_structs:implementations;
    /// `None` if its `Inspect` has given no answer.
    fn hidden_fields(name: Immediate) -> Option<Vec<Immediate>> = tracetap_structs:hidden_fields;

    /// The same for any struct.
    fn fields_to_mask(name: &str) -> Option<Vec<String>> = tracetap_structs:fields_to_mask;

    // Calls.
    /// Takes a `tracetap_vm:plan()`. Returns the functions that another tool has, and `None` if it has `on_load`.
    fn arm_calls(changes: &Owned) -> Vec<Option<Mfa>> = tracetap_vm:arm;
    fn armed_on_load() -> Vec<Immediate> = tracetap_vm:armed_on_load;
    fn compile_match(text: &str) -> Result<Vec<Clause>, String> = tracetap_match:compile;
    /// The functions, of these, that another tool has disarmed or taken; and `None` if it has `on_load`.
    fn find_displaced(functions: &[Mfa]) -> Vec<Option<Mfa>> = tracetap_vm:displaced;
    /// The depth at which a match spec's stack is cut.
    fn stack_depth() -> u32 = tracetap_stack:depth;
    fn arm_samples(on: bool) -> () = tracetap_direct:arm;
    /// Returns the size of the sample's heap, and its stack trace.
    fn run_samples(step: Atom) -> (u64, Owned) = tracetap_direct:run;

    // Processes and ports.
    /// Takes a `tracetap_flags:plan()`, and returns warnings.
    fn arm_flags(plan: &Owned) -> Vec<String> = tracetap_flags:arm;
    fn check_selector(text: &str, waits: bool) -> Result<Selector, String> = tracetap_tasks:check;
    /// The members whose children are not members, and those whose children are.
    fn find_members(text: &str) -> (Vec<Option<Immediate>>, Vec<Option<Immediate>>) = tracetap_tasks:find;
    /// The atoms by which OpenTelemetry keeps a process's span. There are none unless the node has that, and it can be read.
    fn otel_keys() -> Vec<Immediate> = tracetap_dictionary:otel_keys;
    fn all_tasks() -> Vec<Immediate> = tracetap_tasks:all;
    fn registered_names() -> Vec<(Immediate, Immediate)> = tracetap_tasks:registrations;
    fn task_names(tasks: &[Immediate]) -> Vec<Option<String>> = tracetap_tasks:names;
    /// Each one's name, which may be empty, and what it was started as.
    fn describe_tasks(tasks: &[Immediate]) -> Vec<(String, Option<Mfa>)> = tracetap_tasks:describe;
    fn find_mailbox(name: Binary) -> Immediate = tracetap_tracer:find;
    fn queue_length(pid: Immediate) -> i64 = tracetap_tracer:backlog;

    // States.
    fn all_processes() -> Vec<Immediate> = tracetap_state:processes;
    /// A list of `tracetap_state:task()`, whose frames are too many to be copied one by one.
    fn task_states(pids: &[Immediate], with_details: bool) -> Owned = tracetap_state:tasks;
    /// The process, the words of its stack, and how many atoms there are. It is `None` unless the process can be [peeked](super::peek) at.
    fn prepare_peek(pid: &str) -> Option<(Immediate, u64, u64)> = tracetap_state:prepare_peek;
    /// Each one's name, owner, objects and bytes.
    fn table_states() -> Vec<(Immediate, Immediate, u64, u64)> = tracetap_state:tables;

    // The other probes.
    fn watch_system(subjects: &[Atom]) -> () = tracetap_system:watch;
    /// Returns `ok`, or `another` if another tool is in the way.
    fn filter_messages(event: Atom, on: bool) -> String = tracetap_probes:messages;
    fn send_known_messages() -> () = tracetap_probes:calibrate;
    /// Returns how many ports another tool traces.
    fn trace_ports(on: bool) -> u64 = tracetap_probes:trace_ports;
    /// Each port, its name or `[]`, and its owner.
    fn open_ports(max_atoms: u64) -> Vec<Option<(Immediate, Immediate, Immediate)>> = tracetap_probes:ports;
    fn announce_declared_probes() -> () = tracetap_probe:announce;
    fn refresh_switches(switches: &[Immediate]) -> () = tracetap_probe:refresh;

    // The profiler.
    fn profiler_setting() -> String = tracetap_profile:setting;
    fn start_stack_asker() -> Immediate = tracetap_profile:start_asker;
    /// Returns how many visits there will be, or `None` if the VM has no JIT.
    fn visit_schedulers() -> Option<u64> = tracetap_profile:start_survey;
    fn run_known_calls(work: Atom) -> Vec<KnownFrame> = tracetap_profile:outer;

    // Clients.
    fn answer(question: &[String]) -> Result<Vec<Vec<Option<String>>>, String> = tracetap_calls:answer;
    /// The nanoseconds of a call that is traced, and that the library declines.
    fn measure_event_cost() -> u32 = tracetap_remote_cost:measure;
    fn find_lost_arming(of_calls: bool, of_flags: bool) -> Vec<String> = tracetap_remote_losses:find;
}

fn call<T: FromTerm>(
    module: &'static str,
    function: &'static str,
    arguments: impl for<'e> FnOnce(Env<'e>) -> Term<'e>,
) -> Result<T, Error> {
    let answer = server::ask(|env| {
        env.tuple([env.name("apply"), env.name(module), env.name(function), arguments(env)])
    })?;
    T::from_term(answer.term())
        .ok_or_else(|| format!("{module}:{function} has given an answer of the wrong type").into())
}

/// Has the server print this tracer's output on a group leader.
pub fn open_printer(tracer: u64, leader: Term) -> Result<(), Error> {
    server::ask(|env| env.tuple([env.name("open"), env.unsigned(tracer), env.copy(leader)])).map(drop)
}

/// The server calls `tracetap_nif:printed/1` when it has done so.
pub fn print(tracer: u64, text: &str) {
    server::tell(|env| env.tuple([env.name("print"), env.unsigned(tracer), env.text(text)]));
}

/// Returns when all that the tracer has printed is on its way to the terminal.
pub fn close_printer(tracer: u64) {
    let _ = server::ask(|env| env.tuple([env.name("close"), env.unsigned(tracer)]));
}

/// Has the server detach a tracer when either of these processes ends.
pub fn detach_on_exit(tracer: u64, owners: [Term; 2]) {
    server::tell(|env| {
        env.tuple([env.name("watch"), env.unsigned(tracer), env.list(owners.map(|pid| env.copy(pid)))])
    });
}

/// Has the server pass these on to `tracetap_nif:learn_origins/1` in another node, in parts that keep no scheduler there for long.
pub fn send_notes(node: Immediate, notes: &[Note]) {
    for part in notes.chunks(1000) {
        let words =
            part.iter().flat_map(|(token, its)| [*token, its.request, its.pid, its.trace[0], its.trace[1]]);
        let bytes: Vec<_> = words.flat_map(u64::to_be_bytes).collect();
        server::tell(|env| env.tuple([env.name("origins"), env.lend(node), env.binary(&bytes)]));
    }
}

/// Ends the node in an orderly way.
pub fn quit() {
    server::tell(|env| env.name("quit"));
}
