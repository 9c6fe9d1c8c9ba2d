//! The way to `tracetap_server`, the host's main Erlang process, from the core's threads.

use crate::enif::owned::Owned;
use crate::enif::{Env, Immediate, Term, Type, atoms};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use tracetap_core::Error;
use tracetap_core::host::{is_ending, lock};

pub const GONE: &str = "the process tracetap_server has been killed";

/// A wait is counted in polls, and not timed, so that a VM which was stopped as a whole is not blamed.
const POLL: Duration = Duration::from_millis(10);
const POLLS_A_SECOND: u64 = 100;
/// For how many seconds the server may do no work while a question waits.
const PATIENCE: u64 = 20;

/// The server's pid, or 0 while there is none.
static PID: AtomicU64 = AtomicU64::new(0);
static OWN: [AtomicU64; 256] = [const { AtomicU64::new(0) }; 256];
/// The helper that reports the server's [`progress`] when it is sent any message.
static PULSE: AtomicU64 = AtomicU64::new(0);
/// The server's reductions, as last reported.
static WORK: AtomicU64 = AtomicU64::new(0);
/// Why the last question was given up on, until the server does something again. Other questions fail at once.
static STALL: Mutex<Option<String>> = Mutex::new(None);
static NODE: Mutex<String> = Mutex::new(String::new());
static WAITING: Mutex<BTreeMap<u64, Sender<Result<Owned, Error>>>> = Mutex::new(BTreeMap::new());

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

/// Forgets the server, and stops its tracers. The VM then drops our tracer from each process where it next
/// meets it.
pub fn forget(why: &str) {
    PID.store(0, Relaxed);
    crate::host::fail_all(why);
}

/// The same, unless that server has a successor already.
pub fn give_up(server: Immediate, why: &str) {
    if PID.compare_exchange(server.bits(), 0, Relaxed, Relaxed).is_ok() {
        crate::host::fail_all(why);
    }
}

/// What to tell the user, if the server has stopped working.
pub fn stall() -> Option<String> {
    lock(&STALL).clone()
}

/// `tracetap_nif:serve(Node, Pulse)`: the caller is the server, on a node of this name. It says so again
/// as it takes up each question.
pub fn register([node, pulse]: [Term; 2]) -> Immediate {
    *lock(&NODE) = node.to_text().unwrap_or_default();
    *lock(&STALL) = None;
    PULSE.store(pulse.as_local_task().map_or(0, Immediate::bits), Relaxed);
    hide([node.env.lend(node.env.caller())]);
    let caller = node.env.caller().bits();
    let before = PID.swap(caller, Relaxed);
    if before != caller {
        if before != 0 {
            crate::host::fail_all(GONE);
        }
        crate::host::server_has_changed();
    }
    atoms::ok()
}

/// `tracetap_nif:progress(Reductions)`.
pub fn progress([work]: [Term; 1]) -> Immediate {
    WORK.store(work.as_u64().unwrap_or_default(), Relaxed);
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
    *lock(&STALL) = None;
    let asker = number.as_u64().and_then(|number| lock(&WAITING).remove(&number));
    asker.inspect(|asker| drop(asker.send(outcome())));
    atoms::ok()
}

pub fn tell(message: impl for<'e> FnOnce(Env<'e>) -> Term<'e>) -> bool {
    pid().is_some_and(|server| Owned::make(message).send(server))
}

/// Has the server, or one of its readers, run an exported function, which must not fail.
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

/// Asks, and waits for as long as the server lives and works, and the VM is not ending.
pub fn ask(question: impl for<'e> FnOnce(Env<'e>) -> Term<'e>) -> Result<Owned, Error> {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let server = find()?;
    if let Some(why) = stall() {
        return Err(why.into());
    }
    let (number, (asker, answers), mut subject) = (NEXT.fetch_add(1, Relaxed), bounded(1), Vec::new());
    lock(&WAITING).insert(number, asker);
    Owned::make(|env| {
        let question = question(env);
        let atoms = question.tuple().take(3).filter(|part| part.type_of() == Type::Atom);
        subject.extend(atoms.map(Term::promised_immediate));
        env.tuple([env.name("ask"), env.unsigned(number), question])
    })
    .send(server);
    let outcome = await_answer(server, &answers, &subject);
    lock(&WAITING).remove(&number);
    outcome
}

/// A server has its name a moment before it has made itself known here; and after a cleanup, a new one starts.
fn find() -> Result<Immediate, Error> {
    for _ in 0..1000 {
        match pid() {
            Some(pid) if pid.is_alive() => return Ok(pid),
            Some(_) => crate::host::server_has_changed(),
            None => {}
        }
        tracetap_core::host::sleep(Duration::from_millis(1));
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
    let (mut work, mut idle_seconds) = (WORK.load(Relaxed), 0);
    while idle_seconds < PATIENCE {
        for _ in 0..POLLS_A_SECOND {
            match answers.recv_timeout(POLL) {
                Ok(outcome) => return outcome,
                Err(RecvTimeoutError::Timeout) if server.is_alive() && !is_ending() => {}
                Err(_) => return Err(why_gone()),
            }
        }
        let before = std::mem::replace(&mut work, WORK.load(Relaxed));
        idle_seconds = if work == before { idle_seconds + 1 } else { 0 };
        Owned::make(|env| env.name("look")).send(Immediate::of_task(PULSE.load(Relaxed)));
    }
    let words = subject.iter().filter_map(|atom| Owned::make(|env| env.lend(*atom)).term().to_text());
    let why = format!(
        "the process tracetap_server has not answered for {PATIENCE}s, when asked for {}; it is suspended, or a \
         scheduler is stuck",
        words.filter(|word| word != "apply").collect::<Vec<_>>().join(":")
    );
    *lock(&STALL) = Some(why.clone());
    Err(why.into())
}
