//! The way to `tracetap_server`, the one Erlang process of the host, from the core's threads.

use crate::enif::owned::Owned;
use crate::enif::{Env, Immediate, Term, atoms};
use crossbeam_channel::{RecvTimeoutError, Sender, bounded};
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use tracetap_core::Error;
use tracetap_core::host::{is_ending, lock};

const GONE: &str = "the process tracetap_server has been killed";

/// The server's pid, or 0 while there is none.
static PID: AtomicU64 = AtomicU64::new(0);
static OWN: [AtomicU64; 256] = [const { AtomicU64::new(0) }; 256];
static NODE: Mutex<String> = Mutex::new(String::new());
static WAITING: Mutex<BTreeMap<u64, Sender<Owned>>> = Mutex::new(BTreeMap::new());

#[inline]
pub fn pid() -> Option<Immediate> {
    Some(PID.load(Relaxed)).filter(|pid| *pid != 0).map(Immediate::of_task)
}

/// Whether it is one of tracetap's own processes, which fire no probes.
#[inline]
pub fn is_own(task: Immediate) -> bool {
    let mut own = OWN.iter().map(|own| own.load(Relaxed)).take_while(|own| *own != 0);
    own.any(|own| own == task.bits())
}

/// `tracetap_nif:hide(Pid)`. It takes the place of one that has ended, if there is one.
pub fn hide([pid]: [Term; 1]) -> Immediate {
    let Some(pid) = pid.as_local_task().filter(|pid| !is_own(*pid)) else { return atoms::ok() };
    let take = |own: u64| (own == 0 || !Immediate::of_task(own).is_alive()).then_some(pid.bits());
    OWN.iter().any(|own| own.fetch_update(Relaxed, Relaxed, take).is_ok());
    atoms::ok()
}

/// The node's name when the server last answered.
pub fn node() -> String {
    lock(&NODE).clone()
}

/// Forgets a server that has died, if it has had no successor. The VM then drops our tracer wherever
/// it next meets it.
pub fn forget(dead: Immediate) {
    if PID.compare_exchange(dead.bits(), 0, Relaxed, Relaxed).is_ok() {
        crate::host::fail_all(GONE);
    }
}

/// `tracetap_nif:serve(Node)`: the caller is the server, on a node of this name.
pub fn register([node]: [Term; 1]) -> Immediate {
    *lock(&NODE) = node.to_text().unwrap_or_default();
    hide([node.env.lend(node.env.caller())]);
    let caller = node.env.caller().bits();
    if ![0, caller].contains(&PID.swap(caller, Relaxed)) {
        crate::host::fail_all(GONE);
    }
    atoms::ok()
}

/// `tracetap_nif:answer(Number, Answer)`.
pub fn answer([number, answer]: [Term; 2]) -> Immediate {
    let asker = number.as_u64().and_then(|number| lock(&WAITING).remove(&number));
    asker.inspect(|asker| drop(asker.send(Owned::copy(answer))));
    atoms::ok()
}

pub fn tell(message: impl for<'e> FnOnce(Env<'e>) -> Term<'e>) -> bool {
    pid().is_some_and(|server| Owned::make(message).send(server))
}

/// Has the server run an exported function, which must neither fail nor wait long.
pub fn apply(
    module: &'static str,
    function: &'static str,
    arguments: impl for<'e> FnOnce(Env<'e>) -> Term<'e>,
) -> Result<Owned, Error> {
    ask(|env| env.tuple([env.name("apply"), env.name(module), env.name(function), arguments(env)]))
}

/// The value of `{ok, Value}`; or the message of `{error, Message}`, said of `subject`.
pub fn outcome<'a>(answer: &'a Owned, subject: &str) -> Result<Term<'a>, Error> {
    match answer.term().as_tuple() {
        Some([tag, value]) if tag.is(atoms::ok()) => Ok(value),
        other => {
            Err(format!("{subject}: {}", other.and_then(|[_, why]| why.to_text()).unwrap_or_default()).into())
        }
    }
}

/// Asks, and waits for as long as the server lives and the VM is not ending.
pub fn ask(question: impl for<'e> FnOnce(Env<'e>) -> Term<'e>) -> Result<Owned, Error> {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    // A server has its name a moment before it has made itself known here.
    let server = (0..1000).find_map(|_| {
        pid().filter(|pid| pid.is_alive()).or_else(|| (std::thread::sleep(Duration::from_millis(1)), None).1)
    });
    let (server, number, (asker, answers)) = (server.ok_or(GONE)?, NEXT.fetch_add(1, Relaxed), bounded(1));
    lock(&WAITING).insert(number, asker);
    Owned::make(|env| env.tuple([env.name("ask"), env.unsigned(number), question(env)])).send(server);
    loop {
        match answers.recv_timeout(Duration::from_millis(10)) {
            Ok(answer) => return Ok(answer),
            Err(RecvTimeoutError::Timeout) if server.is_alive() && !is_ending() => {}
            Err(_) => {
                lock(&WAITING).remove(&number);
                return Err(GONE.into());
            }
        }
    }
}
