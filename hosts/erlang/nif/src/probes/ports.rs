//! Ports and their drivers. The task of these events is the port.
//!
//! The VM names a port and its owner only as it opens, so both are kept here.
//!
//! The VM makes an atom of the name of each port that opens while it is traced, and a program's name is its
//! whole command line. Atoms are never freed, so the new ones are counted, and there is a limit.

use super::table::{Id, Need};
use super::{fire, tags};
use crate::enif::owned::with_env;
use crate::enif::{Immediate, Term, Traced, Type, atoms};
use crate::event::lend;
use crate::vm::{erlang, server};
use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_abi::Value;
use tracetap_host::{Error, Tasks};

/// The words kept for each port: immediates, or 0. `CLOSER` has just asked it to close.
const NAME: usize = 0;
const OWNER: usize = 1;
const CLOSER: usize = 2;

/// What is kept while ports are traced.
struct Ports {
    /// It has room for some 300,000 ports. The names and owners of any more are unknown.
    table: LazyLock<Tasks<()>>,
    /// How many have been made since ports were armed.
    new_atoms: AtomicU64,
    /// The newest atom that has named a port. The VM numbers atoms in order, so a later one has a larger word.
    newest_atom: AtomicU64,
}

static PORTS: Ports = Ports {
    table: LazyLock::new(|| Tasks::new(3, 32 << 20)),
    new_atoms: AtomicU64::new(0),
    newest_atom: AtomicU64::new(0),
};

/// How many atoms may be made for the names of the ports that open, and as many for those that were open.
const MAX_ATOMS: u64 = 1000;

thread_local! {
    /// The port whose driver is starting on this thread, and its name. If that works, it is linked next.
    static OPENING: Cell<Option<[Immediate; 2]>> = const { Cell::new(None) };
}

/// Returns how many ports another tool traces.
pub fn arm(on: bool) -> Result<u64, Error> {
    let lacking = erlang::trace_ports(on)?;
    if on {
        let ports = erlang::open_ports(MAX_ATOMS)?.into_iter().flatten();
        with_env(|env| {
            ports.for_each(|(port, name, owner)| remember(env.lend(port), env.lend(name), env.lend(owner)))
        });
    } else {
        forget();
    }
    Ok(lacking)
}

pub fn forget() {
    PORTS
        .table
        .tasks()
        .into_iter()
        .filter_map(|port| PORTS.table.hold(port, false))
        .for_each(|mut port| port.clear());
    PORTS.new_atoms.store(0, Relaxed);
}

/// Whether `enabled/3` is being asked about the tracer of new ports, and must have it removed. The VM asks as
/// it makes each port, before it makes the atom; so the limit holds however late the armer comes.
#[inline]
pub fn spares_new_ports(state: Term, tracee: Term) -> bool {
    state.is(atoms::port()) && tracee.is(tags::undefined()) && PORTS.new_atoms.load(Relaxed) >= MAX_ATOMS
}

/// Why the tracers of ports must stop, if they must.
pub fn reason_to_stop() -> Option<String> {
    (PORTS.new_atoms.load(Relaxed) >= MAX_ATOMS).then(|| {
        format!("ports have opened under {MAX_ATOMS} new names, and the VM makes an atom of each while ports are traced")
    })
}

fn remember(port: Term, name: Term, owner: Term) {
    if let Some(entry) = PORTS.table.hold(port.raw() as u64, true) {
        entry.words()[NAME].set(if name.is_empty_list() { 0 } else { name.raw() as u64 });
        entry.words()[OWNER].set(owner.as_local_task().map_or(0, Immediate::bits));
    }
}

/// A call whose argument at this place is a socket that the caller has accepted. A driver makes
/// those ports itself, and the VM says nothing of it.
pub fn accepted(call: &Traced, place: usize) {
    let socket = call.message.list().nth(place).filter(|socket| socket.type_of() == Type::Port);
    if let Some(socket) = socket.filter(|socket| socket.as_local_task().is_some() && Need::Ports.is_wanted())
        && PORTS.table.hold(socket.raw() as u64, false).is_none()
    {
        remember(socket, call.task.env.lend(tags::tcp_inet()), call.task);
    }
}

/// `inet_db:register_socket(Socket, Module)`, which follows an asynchronous accept too.
pub fn registered(call: &Traced) {
    let buffer = &mut [0; 1024];
    let module = call.message.list().nth(1).and_then(|module| module.atom_name(buffer));
    if module.is_some_and(|module| module.ends_with("_tcp")) {
        accepted(call, 0);
    }
}

/// Changes what is kept of the event's port, and returns it as it was.
fn recall<'e>(event: &Traced<'e>, change: impl FnOnce(&mut [u64; 3])) -> [Value<'e>; 3] {
    let Some(entry) = PORTS.table.hold(event.task.raw() as u64, false) else { return [Value::NONE; 3] };
    let old = [NAME, OWNER, CLOSER].map(|word| entry.words()[word].get());
    let mut new = [old[NAME], old[OWNER], 0];
    change(&mut new);
    entry.words().iter().zip(new).for_each(|(word, new)| word.set(new));
    old.map(
        |word| {
            if word == 0 { Value::NONE } else { lend::term(event.task.env.lend(Immediate::of_task(word))) }
        },
    )
}

pub fn on_event(tag: Term, event: &Traced) -> Option<()> {
    let port = lend::local_task(event.task);
    if tag.is(tags::receive()) && event.message.is(tags::timeout()) {
        let [name, owner, _] = recall(event, |_| {});
        fire(event, Id::DriverTimeout, &[owner, port, name]);
    } else if tag.is(tags::receive()) {
        let [caller, request] = event.message.as_tuple()?;
        receive(event, caller, request);
    } else if tag.is(tags::open()) {
        let name = event.extra()?;
        let word = name.raw() as u64;
        if word > PORTS.newest_atom.load(Relaxed) {
            PORTS.newest_atom.fetch_max(word, Relaxed);
            PORTS.new_atoms.fetch_add(1, Relaxed);
        }
        OPENING.set(Some([event.task, name].map(Term::promised_immediate)));
        fire(event, Id::DriverStart, &[lend::term(event.message), lend::term(name), port]);
    } else if tag.is(tags::getting_linked()) {
        let [_, name] = OPENING.take().filter(|[opening, _]| event.task.is(*opening))?;
        let name = event.task.env.lend(name);
        remember(event.task, name, event.message);
        fire(event, Id::PortOpen, &[lend::term(event.message), lend::term(name), port]);
    } else if tag.is(tags::closed()) {
        let [name, owner, closer] = recall(event, |words| *words = [0; 3]);
        // A port that nobody has asked to close is closing itself.
        let closer = if closer.identity() == Value::NONE.identity() { port } else { closer };
        fire(event, Id::PortExit, &[closer, port, name, lend::term(event.message)]);
        fire(event, Id::DriverStop, &[owner, name, port]);
    }
    Some(())
}

fn receive(event: &Traced, caller: Term, request: Term) -> Option<()> {
    let word = |task: Term| task.as_local_task().map_or(0, Immediate::bits);
    if request.is(tags::close()) {
        recall(event, |words| words[CLOSER] = word(caller));
        return Some(());
    }
    let [kind, content] = request.as_tuple().filter(|_| !server::is_own(caller.promised_immediate()))?;
    let is_connect = kind.is(tags::connect());
    let [name, owner, _] =
        recall(event, |words| words[OWNER] = if is_connect { word(content) } else { words[OWNER] });
    let (process, port) = (lend::term(caller), lend::local_task(event.task));
    if is_connect {
        fire(event, Id::PortConnect, &[owner, port, name, lend::term(content)]);
    } else if kind.is(tags::command()) {
        fire(event, Id::PortCommand, &[process, port, name, Value::text("command").stable()]);
        event.fire(Id::DriverOutput.probe(), &|index| match index {
            0..3 => [process, port, name][index],
            _ => bytes(content).into(),
        });
    } else {
        let [command, data] = content.as_tuple()?;
        let arguments = [process, port, name, lend::term(command), bytes(data).into()];
        if kind.is(tags::control()) {
            fire(event, Id::PortControl, &arguments);
            fire(event, Id::DriverControl, &arguments);
        } else if kind.is(tags::call()) {
            fire(event, Id::DriverCall, &arguments);
        }
    }
    Some(())
}

/// The size of a binary, or of a list of them.
pub fn bytes(data: Term) -> Option<usize> {
    data.binary_size()
        .or_else(|| data.bounded_length().and_then(|_| data.list().map(Term::binary_size).sum()))
}
