//! The way to `tracetap_server`, the host's main Erlang process, from the core's threads.

use crate::enif::owned::Owned;
use crate::enif::{Env, Immediate, Term, Type, atoms};
use crate::vm::wakeup::ARMER;
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tracetap_host::{Error, is_ending, lock};

pub const GONE: &str = "the process tracetap_server has been killed";

/// A wait is counted in polls, and not timed, so that a VM which was stopped as a whole is not blamed.
const POLL: Duration = Duration::from_millis(10);
const POLLS_A_SECOND: u64 = 100;
/// For how many seconds the server may do no work while a question waits.
const TIMEOUT: u64 = 20;

/// What is known of the server. None of the atomics orders other memory.
struct Server {
    /// The server's pid, or 0 while there is none.
    pid: AtomicU64,
    own_processes: [AtomicU64; 256],
    /// A bit for each that has ever been among those, which spares most tasks the search.
    own_bits: AtomicU64,
    /// The helper that reports the server's [`progress`] when it is sent any message.
    pulse: AtomicU64,
    /// The server's reductions, as last reported.
    reductions: AtomicU64,
    /// Why the last question was given up on, until the server does something again. Other questions fail at once.
    stall: Mutex<Option<String>>,
    node_name: Mutex<String>,
    waiting: Mutex<BTreeMap<u64, Sender<Result<Owned, Error>>>>,
}

static SERVER: Server = Server {
    pid: AtomicU64::new(0),
    own_processes: [const { AtomicU64::new(0) }; 256],
    own_bits: AtomicU64::new(0),
    pulse: AtomicU64::new(0),
    reductions: AtomicU64::new(0),
    stall: Mutex::new(None),
    node_name: Mutex::new(String::new()),
    waiting: Mutex::new(BTreeMap::new()),
};

#[inline]
pub fn pid() -> Option<Immediate> {
    Some(SERVER.pid.load(Relaxed)).filter(|pid| *pid != 0).map(Immediate::of_task)
}

/// Whether it is one of tracetap's own processes, which fire no probes.
#[inline]
pub fn is_own(task: Immediate) -> bool {
    let mut own = SERVER.own_processes.iter().map(|own| own.load(Relaxed)).take_while(|own| *own != 0);
    SERVER.own_bits.load(Relaxed) & own_bit(task) != 0 && own.any(|own| own == task.bits())
}

#[inline(always)]
fn own_bit(task: Immediate) -> u64 {
    1 << (tracetap_host::scatter(task.bits()) >> 58)
}

/// `tracetap_nif:hide(Pid)`. It takes the place of one that has ended, if there is one.
pub fn hide([pid]: [Term; 1]) -> Immediate {
    let Some(pid) = pid.as_local_task().filter(|pid| !is_own(*pid)) else { return atoms::ok() };
    SERVER.own_bits.fetch_or(own_bit(pid), Relaxed);
    let take = |own: u64| (own == 0 || !Immediate::of_task(own).is_alive()).then_some(pid.bits());
    SERVER.own_processes.iter().any(|own| own.fetch_update(Relaxed, Relaxed, take).is_ok());
    atoms::ok()
}

/// The node's name when the server last answered.
pub fn node() -> String {
    lock(&SERVER.node_name).clone()
}

/// Forgets the server, and stops its tracers. The VM then drops our tracer from each process where it next
/// meets it.
pub fn forget(why: &str) {
    SERVER.pid.store(0, Relaxed);
    tracetap_host::fail_all(why);
}

/// The same, unless that server has a successor already.
pub fn give_up(server: Immediate, why: &str) {
    // A VM that halts leaves its last question unanswered, and nothing is missed by that.
    let has_only_halted = is_ending() && server.is_alive();
    if !has_only_halted && SERVER.pid.compare_exchange(server.bits(), 0, Relaxed, Relaxed).is_ok() {
        tracetap_host::fail_all(why);
    }
}

/// What to tell the user, if the server has stopped working.
pub fn stall() -> Option<String> {
    lock(&SERVER.stall).clone()
}

/// `tracetap_nif:serve(Node, Pulse)`: the caller is the server, on a node of this name. It says so again
/// as it takes up each question.
pub fn register([node, pulse]: [Term; 2]) -> Immediate {
    *lock(&SERVER.node_name) = node.to_text().unwrap_or_default();
    *lock(&SERVER.stall) = None;
    SERVER.pulse.store(pulse.as_local_task().map_or(0, Immediate::bits), Relaxed);
    hide([node.env.lend(node.env.caller())]);
    let caller = node.env.caller().bits();
    let before = SERVER.pid.swap(caller, Relaxed);
    if before != caller {
        if before != 0 {
            tracetap_host::fail_all(GONE);
        }
        ARMER.unpark();
    }
    atoms::ok()
}

/// `tracetap_nif:progress(Reductions)`.
pub fn progress([work]: [Term; 1]) -> Immediate {
    SERVER.reductions.store(work.as_u64().unwrap_or_default(), Relaxed);
    atoms::ok()
}

/// `tracetap_nif:answer(Number, Answer)`.
pub fn answer([number, answer]: [Term; 2]) -> Immediate {
    conclude(number, || Ok(Owned::copy(answer)))
}

/// `tracetap_nif:fail(Number, Why)`.
pub fn fail([number, why]: [Term; 2]) -> Immediate {
    conclude(number, || Err(why.to_text().unwrap_or_default().into()))
}

fn conclude(number: Term, outcome: impl FnOnce() -> Result<Owned, Error>) -> Immediate {
    *lock(&SERVER.stall) = None;
    let asker = number.as_u64().and_then(|number| lock(&SERVER.waiting).remove(&number));
    asker.inspect(|asker| drop(asker.send(outcome())));
    atoms::ok()
}

pub(super) fn tell(message: impl for<'e> FnOnce(Env<'e>) -> Term<'e>) -> bool {
    pid().is_some_and(|server| Owned::make(message).send(server))
}

/// Asks, and waits for as long as the server lives and works, and the VM is not ending.
pub(super) fn ask(question: impl for<'e> FnOnce(Env<'e>) -> Term<'e>) -> Result<Owned, Error> {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let server = find()?;
    if let Some(why) = stall() {
        return Err(why.into());
    }
    let (number, (asker, answers), mut subject) = (NEXT.fetch_add(1, Relaxed), bounded(1), Vec::new());
    lock(&SERVER.waiting).insert(number, asker);
    Owned::make(|env| {
        let question = question(env);
        let atoms = question.tuple().take(3).filter(|part| part.type_of() == Type::Atom);
        subject.extend(atoms.map(Term::promised_immediate));
        env.tuple([env.name("ask"), env.unsigned(number), question])
    })
    .send(server);
    let outcome = await_answer(server, &answers, &subject);
    lock(&SERVER.waiting).remove(&number);
    outcome
}

/// A server has its name a moment before it has made itself known here; and after a cleanup, a new one starts.
fn find() -> Result<Immediate, Error> {
    for _ in 0..1000 {
        match pid() {
            Some(pid) if pid.is_alive() => return Ok(pid),
            Some(_) => ARMER.unpark(),
            None => {}
        }
        tracetap_host::sleep(Duration::from_millis(1));
    }
    Err(why_gone())
}

/// A server that has stalled is killed by the cleanup, and the stall is then the cause.
fn why_gone() -> Error {
    stall().unwrap_or(GONE.into()).into()
}

fn await_answer(
    server: Immediate,
    answers: &Receiver<Result<Owned, Error>>,
    subject: &[Immediate],
) -> Result<Owned, Error> {
    let (mut work, mut idle_seconds) = (SERVER.reductions.load(Relaxed), 0);
    while idle_seconds < TIMEOUT {
        for _ in 0..POLLS_A_SECOND {
            match answers.recv_timeout(POLL) {
                Ok(outcome) => return outcome,
                Err(RecvTimeoutError::Timeout) if server.is_alive() && !is_ending() => {}
                Err(_) => return Err(why_gone()),
            }
        }
        let before = std::mem::replace(&mut work, SERVER.reductions.load(Relaxed));
        idle_seconds = if work == before { idle_seconds + 1 } else { 0 };
        Owned::make(|env| env.name("look")).send(Immediate::of_task(SERVER.pulse.load(Relaxed)));
    }
    let words = subject.iter().map(|atom| atom.to_text());
    let why = format!(
        "the process tracetap_server has not answered for {TIMEOUT}s, when asked for {}; it is suspended, or a \
         scheduler is stuck",
        words.filter(|word| word != "apply").collect::<Vec<_>>().join(":")
    );
    *lock(&SERVER.stall) = Some(why.clone());
    Err(why.into())
}
