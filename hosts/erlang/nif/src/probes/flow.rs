//! How [requests] pass between processes: by the calls and casts of OTP's behaviours, and by spawning.
//!
//! The JIT makes every send a call of `erlang:send`, so a tap sees it with no trace flag. A call is known at both ends by
//! its reference, and a cast by its receiver and its contents.

use super::tags;
use crate::enif::{Immediate, Term, Traced, Type, atoms, external_format};
use crate::event::lend;
use crate::event::source::{Event, EventKind};
use crate::vm::server;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use tracetap_abi::{Origin, Value};
use tracetap_host::requests::{self, Clock, Way, Work};
use tracetap_host::{origins, scatter};

fn source<'e>(traced: &Traced<'e>) -> Event<'e> {
    Event::new(*traced, EventKind::Other(&|_| Value::NONE))
}

/// `From` is `{Pid, Reference}` or `{Pid, [alias | Reference]}`.
fn parts(from: Term) -> Option<[Term; 2]> {
    let [pid, tag] = from.as_tuple()?;
    Some([pid, tag.cell().map_or(tag, |(_, reference)| reference)])
        .filter(|[_, its]| its.type_of() == Type::Reference)
}

/// Each node writes a reference alike, but for its first number.
#[inline(never)]
fn shared_token(reference: Term) -> Option<u64> {
    let buffer = &mut [0; 1024];
    let (_, numbers) = reference.written(buffer).split_once('.')?;
    Some(requests::shared_token(BuildHasherDefault::<DefaultHasher>::new().hash_one(numbers)))
}

fn cast_token(receiver: Immediate, contents: Term) -> u64 {
    (contents.digest().unwrap_or(0) ^ scatter(receiver.bits())) >> 1 | 1
}

/// A call of `erlang:send`.
pub fn send(call: &Traced) -> Option<()> {
    let (receiver, rest) = call.message.cell()?;
    let (message, task) = (rest.cell()?.0, call.task.promised_immediate().bits());
    let (label, first) = (message.element(0)?, message.element(1)?);
    let is_call = label.is(tags::gen_call());
    (is_call && requests::is_followed(task) || label.is(tags::gen_cast())).then_some(())?;
    let local = receiver.as_local_task().or_else(|| receiver.env.whereis(receiver));
    match (local, is_call) {
        (Some(_), true) => requests::hand_over(task, parts(first)?[1].digest()? >> 1 | 1),
        (Some(pid), false) => requests::hand_over(task, cast_token(pid, first)),
        (None, _) => {
            let node = receiver.element(1).or_else(|| external_format::node(receiver))?;
            let atom = (node.type_of() == Type::Atom).then(|| node.promised_immediate())?;
            let token = parts(first).filter(|_| is_call).and_then(|[_, reference]| shared_token(reference));
            requests::hand_over_to_node(&source(call), token, lend::term(node), atom.bits());
        }
    }
    Some(())
}

/// `from` is present for a call.
fn take(event: &Traced, from: Option<Term>, contents: Term) -> Option<()> {
    let (source, way) = (source(event), if from.is_some() { Way::Call } else { Way::Cast });
    let work = Work { way, clock: Clock::Switches, what: lend::term(contents) };
    match from.map(parts) {
        None => requests::take(&source, cast_token(event.task.promised_immediate(), contents), work),
        Some(parts) => match parts? {
            [pid, reference] if pid.as_local_task().is_some() => {
                requests::take(&source, reference.digest()? >> 1 | 1, work)
            }
            [_, reference] => requests::take_from_node(&source, shared_token(reference)?, work),
        },
    }
    Some(())
}

/// A `gen_server` is about to handle the message at this place among the call's arguments.
pub fn serve(call: &Traced, place: usize) -> Option<()> {
    let message = call.message.list().nth(place)?;
    match message.element(0)? {
        label if label.is(tags::gen_call()) => take(call, message.element(1), message.element(2)?),
        label if label.is(tags::gen_cast()) => take(call, None, message.element(1)?),
        _ => None,
    }
}

/// A `gen_statem` is about to handle an event.
pub fn serve_event(call: &Traced) -> Option<()> {
    let [sort, contents] = call.message.list().nth(3)?.as_tuple()?;
    match sort.as_tuple() {
        Some([label, from]) if label.is(tags::call()) => take(call, Some(from), contents),
        _ => sort.is(tags::cast()).then(|| take(call, None, contents))?,
    }
}

/// `tracetap_nif:learn_origins(Notes)`.
pub fn learn_origins([notes]: [Term; 1]) -> Immediate {
    let (words, _) = notes.as_bytes().unwrap_or_default().as_chunks();
    origins::learn(words.as_chunks::<5>().0.iter().map(|note| {
        let [token, request, pid, trace @ ..] = note.map(u64::from_be_bytes);
        (token, Origin { request, pid, trace })
    }));
    atoms::ok()
}

/// A server is back in its loop.
pub fn release(call: &Traced) {
    requests::release(&source(call));
}

pub fn spawn(event: &Traced, parent: Term, child: Term, call: Term) -> Option<()> {
    let child = child.as_local_task().filter(|child| !server::is_own(*child))?;
    requests::spawn(&source(event), parent.as_local_task()?.bits(), child.bits(), lend::initial_call(call));
    Some(())
}

pub fn exit(event: &Traced) {
    requests::close(&source(event));
}
