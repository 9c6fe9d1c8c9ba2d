//! Serves the clients that come over distribution. The core serves each on one end of a socket pair,
//! and two threads pump between the other end and the relay, `tracetap_remote`.

use crate::enif::owned::Owned;
use crate::enif::{Immediate, Term, atoms};
use crate::entry::{Nif, nif};
use crate::functions::Mode;
use crate::plan::flags;
use crate::server;
use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;
use tracetap_core::control;
use tracetap_core::host::{self, EventCost, Live, lock};

pub const NIFS: &[Nif] = &[nif!(c"remote", 1, remote)];

/// At most `WINDOW` pieces are on their way to a client. That is half of what makes a connection busy.
const PIECE: usize = 64 << 10;
const WINDOW: usize = 8;

/// The relay keeps each client's lease. This is for when the relay itself has stopped.
const RELAY_LEASE: Duration = Duration::from_secs(10);

static CLIENTS: Mutex<BTreeMap<u32, Client>> = Mutex::new(BTreeMap::new());

struct Client {
    /// `None` once it has hung up.
    input: Option<Sender<Vec<u8>>>,
    /// Has a token for each piece that it has yet to take.
    window: Receiver<()>,
}

/// Only a discarded event can be measured unseen by every tracer. On OTP 25 and 29 alike, one that fires
/// costs the VM 1.6 times as much.
pub fn event_cost() -> EventCost {
    static DISCARDED: OnceLock<f64> = OnceLock::new();
    let measure =
        || server::apply("tracetap_remote_cost", "measure", |env| env.list([])).ok()?.term().as_u64();
    let discarded =
        DISCARDED.get().copied().or_else(|| measure().map(|cost| *DISCARDED.get_or_init(|| cost as f64)));
    discarded.map_or_else(EventCost::default, |discarded| EventCost { fired: discarded * 1.6, discarded })
}

/// What another tool has undone of the arming that a tracer relies on.
pub fn losses(tracer: &Live) -> Vec<String> {
    let traces_calls =
        tracer.descriptions().any(|description| crate::call_probes::mode_of(description) != Mode::Off);
    let has_flags = !flags::of_probes(tracer).is_empty();
    let wants = [traces_calls, has_flags];
    let ask = || {
        server::apply("tracetap_remote_losses", "find", |env| env.list(wants.map(|want| env.boolean(want))))
            .ok()
    };
    let answer = if host::is_ending() || !(traces_calls || has_flags) { None } else { ask() };
    answer.iter().flat_map(|answer| answer.term().list().filter_map(Term::to_text)).collect()
}

/// `tracetap_nif:remote(Request)`.
fn remote([request]: [Term; 1]) -> Immediate {
    let env = request.env;
    if let Some([number, what]) = request.as_tuple() {
        let number = number.as_u64().unwrap_or_default() as u32;
        match (lock(&CLIENTS).get_mut(&number), what.as_bytes()) {
            (Some(Client { input: Some(input), .. }), Some(bytes)) => _ = input.send(bytes.into()),
            (Some(client), None) if what.is(env.atom("taken")) => _ = client.window.try_recv(),
            (Some(client), None) => client.input = None,
            _ => {}
        }
    } else if request.is(env.atom("open")) {
        return open(env.caller()).map_or(env.atom("error"), |number| env.small(number));
    } else if request.is(env.atom("is_idle")) {
        return env.atom(if lock(&CLIENTS).is_empty() && control::is_idle() { "true" } else { "false" });
    } else if request.is(env.atom("listen")) && control::listen().is_err() {
        return env.atom("error");
    }
    atoms::ok()
}

fn open(relay: Immediate) -> io::Result<u32> {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    let (number, (served, pumped)) = (NEXT.fetch_add(1, Relaxed), UnixStream::pair()?);
    served.set_read_timeout(Some(RELAY_LEASE))?;
    let ((input, inbox), (tokens, window)) = (unbounded::<Vec<u8>>(), bounded(WINDOW));
    let (inward, outward) = {
        let pumped = Arc::new(pumped);
        (pumped.clone(), pumped)
    };
    host::spawn("tracetap-in", move || {
        let _ = inbox.iter().try_for_each(|bytes| (&*inward).write_all(&bytes));
        inward.shutdown(Shutdown::Write)
    })?;
    host::spawn("tracetap-out", move || pump_out(&outward, &tokens, relay, number))?;
    lock(&CLIENTS).insert(number, Client { input: Some(input), window });
    let serving = host::spawn("tracetap-serve", move || {
        if control::serve(served, &[], |_| {}).is_err_and(|error| error.kind() == io::ErrorKind::TimedOut) {
            Owned::make(|env| env.tuple([env.name("silent"), env.unsigned(number.into())])).send(relay);
        }
        lock(&CLIENTS).remove(&number);
    });
    serving.map(|_| number).inspect_err(|_| _ = lock(&CLIENTS).remove(&number))
}

fn pump_out(mut stream: &UnixStream, tokens: &Sender<()>, relay: Immediate, number: u32) {
    let tell = |piece: Option<&[u8]>| {
        Owned::make(|env| {
            let output = piece.map_or(env.name("closed"), |piece| env.binary(piece));
            env.tuple([env.name("output"), env.unsigned(number.into()), output])
        })
        .send(relay)
    };
    let mut buffer = vec![0; PIECE];
    while tokens.send(()).is_ok()
        && let Ok(length @ 1..) = stream.read(&mut buffer)
        && tell(Some(&buffer[..length]))
    {}
    let _ = stream.shutdown(Shutdown::Both);
    tell(None);
}
