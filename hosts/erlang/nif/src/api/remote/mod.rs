//! Serves the clients that come over distribution, each through the [relay].

mod relay;

use crate::arm;
use crate::enif::export::{Nif, nif};
use crate::enif::owned::Owned;
use crate::enif::{Immediate, Term, atoms};
use crate::functions::Mode;
use crate::plan::flags;
use crate::vm::erlang;
use relay::Client;
use std::collections::BTreeMap;
use std::io;
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_host::control::{self, Connection};
use tracetap_host::{self as host, TracerState, lock};

pub const NIFS: &[Nif] = &[nif!(c"remote", 1, remote)];

static CLIENTS: Mutex<BTreeMap<u32, Client>> = Mutex::new(BTreeMap::new());

/// What another tool has undone of the arming that a tracer relies on.
pub fn losses(tracer: &TracerState) -> Vec<String> {
    let traces_calls =
        tracer.descriptions().any(|description| crate::functions::shapes::mode_of(description) != Mode::Off);
    let has_flags = !flags::of_probes(tracer).is_empty();
    let may_ask = (traces_calls || has_flags) && !host::is_ending();
    let stalled = |why: host::Error| Vec::from_iter(crate::vm::server::stall().map(|_| why.to_string()));
    if may_ask {
        erlang::find_lost_arming(traces_calls, has_flags).unwrap_or_else(stalled)
    } else {
        Vec::new()
    }
}

/// Hangs up on the clients whose relay has ended.
pub fn close_orphans() {
    lock(&CLIENTS).retain(|_, client| client.relay.is_alive());
}

/// `tracetap_nif:remote(Request)`.
fn remote([request]: [Term; 1]) -> Immediate {
    let env = request.env;
    if let Some([number, what]) = request.as_tuple() {
        let number = number.as_u64().unwrap_or_default() as u32;
        match (lock(&CLIENTS).get_mut(&number), what.as_bytes()) {
            (Some(client), Some(bytes)) => client.has_sent(bytes),
            (Some(client), None) if what.is(env.atom("taken")) => client.has_taken_a_piece(),
            (Some(client), None) => client.has_hung_up(),
            _ => {}
        }
    } else if request.is(env.atom("open")) {
        return open(env.caller()).map_or(env.atom("error"), |number| env.small(number));
    } else if request.is(env.atom("is_idle")) {
        return env.atom(if lock(&CLIENTS).is_empty() && control::is_idle() { "true" } else { "false" });
    } else if request.is(env.atom("leave")) {
        arm::dismiss_server();
    } else if request.is(env.atom("listen")) && control::listen().is_err() {
        return env.atom("error");
    }
    atoms::ok()
}

fn open(relay: Immediate) -> io::Result<u32> {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    let number = NEXT.fetch_add(1, Relaxed);
    let (client, stream) = relay::pair(relay, number);
    let connection = Connection::open(stream)?;
    lock(&CLIENTS).insert(number, client);
    let serving = host::spawn("tracetap-serve", move || {
        if control::serve(connection, &[], |_| {}).is_err_and(|error| error.kind() == io::ErrorKind::TimedOut)
        {
            Owned::make(|env| env.tuple([env.name("silent"), env.unsigned(number.into())])).send(relay);
        }
        lock(&CLIENTS).remove(&number);
    });
    serving.map(|_| number).inspect_err(|_| _ = lock(&CLIENTS).remove(&number))
}
