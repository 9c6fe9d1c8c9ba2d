//! Messages, as they are sent and as they arrive. See `tracetap_probes:spec/1` for what the match
//! specs say of each.

use super::table::Id;
use super::{message_queue, queue_layout, system, tags};
use crate::enif::external_format;
use crate::enif::{Immediate, Term, Traced, Type};
use crate::event::lend;
use crate::event::source::{Event, EventKind};
use crate::vm::server;
use std::cell::LazyCell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_abi::Value;

/// Whether the match spec is ours. Before OTP 27 it may be another tool's.
pub static SEND_SPEC: AtomicBool = AtomicBool::new(false);
pub static RECEIVE_SPEC: AtomicBool = AtomicBool::new(false);

/// How the nodes that the command connects as are named.
const COMMAND_NODE: &str = "tracetap_";

/// A message's sequential trace token.
#[derive(Clone, Copy)]
enum Token<'e> {
    Unknown,
    Absent,
    /// `{Flags, Label, Serial, From, LastCount}`. The VM numbers a message to another node before
    /// it fires the probe, and a local one after.
    Held {
        token: Term<'e>,
        is_numbered: bool,
    },
}

impl<'e> Token<'e> {
    fn of(token: Option<Term<'e>>, is_numbered: bool) -> Self {
        token
            .filter(|token| token.type_of() == Type::Tuple)
            .map_or(Self::Absent, |token| Self::Held { token, is_numbered })
    }

    /// The label, the previous number or the current one.
    fn field(self, index: usize) -> Value<'static> {
        match self {
            Self::Absent => 0.into(),
            Self::Held { token, is_numbered } if index == 0 || is_numbered => {
                token.tuple().nth([1, 4, 2][index]).and_then(Term::as_i64).into()
            }
            _ => Value::NONE,
        }
    }
}

#[inline]
fn is_own(term: Term) -> bool {
    server::is_own(term.promised_immediate())
}

#[inline(never)]
fn is_command(node: Term) -> bool {
    node.atom_name(&mut [0; 1024]).is_some_and(|name| name.starts_with(COMMAND_NODE))
}

pub fn send(event: &Traced) -> Option<()> {
    // What is sent to one of tracetap's processes is an answer to it, and no part of the program.
    let receiver = event.extra().filter(|receiver| !is_own(*receiver))?;
    if !SEND_SPEC.load(Relaxed) {
        let is_remote = receiver.type_of() == Type::Pid && receiver.as_local_task().is_none();
        if is_remote {
            send_remote(event, receiver, None, Token::Unknown)
        } else {
            send_local(event, receiver, Token::Unknown)
        }
        return Some(());
    }
    let said = event.match_spec_result();
    match said.and_then(Term::as_tuple) {
        Some([peer, _, _]) if is_command(peer) => {}
        Some([peer, node, token]) => {
            send_remote(event, receiver, Some([peer, node]), Token::of(Some(token), true))
        }
        None => send_local(event, receiver, Token::of(said, false)),
    }
    Some(())
}

fn send_local(event: &Traced, receiver: Term, token: Token) {
    event.fire(Id::Send.probe(), &|index| match index {
        0 => lend::local_task(event.task),
        1 => lend::term(receiver),
        2 => event.message.words().into(),
        3..=5 => token.field(index - 3),
        _ => lend::term(event.message),
    });
}

/// `nodes` is the peer and this node, if they are known.
fn send_remote(event: &Traced, receiver: Term, nodes: Option<[Term; 2]>, token: Token) {
    let [peer, node] = nodes.map_or([Value::NONE; 2], |nodes| nodes.map(lend::term));
    event.fire(Id::SendRemote.probe(), &|index| match index {
        0 => lend::local_task(event.task),
        1 => peer,
        2 => lend::term(receiver.as_tuple().map_or(receiver, |[name, _]| name)),
        3 => event.message.words().into(),
        4..=6 => token.field(index - 4),
        _ => lend::term(event.message),
    });
    let port = || {
        let port = Some(system::CONNECTIONS.get(nodes?[0].promised_immediate())).filter(|port| *port != 0)?;
        Some(lend::local_task(event.task.env.lend(Immediate::of_task(port))))
    };
    event.fire(Id::DistOutput.probe(), &|index| match index {
        0 => node,
        1 => port().unwrap_or_default(),
        2 => peer,
        _ => external_format::size(event.message).into(),
    });
}

pub fn arrive(event: &Traced) -> Option<()> {
    let (message, weight) = (event.message, super::cheap::message_weight());
    let sender = event.match_spec_result().filter(|_| RECEIVE_SPEC.load(Relaxed));
    if message.tuple().next().is_some_and(|first| first.is(tags::tracetap_nif())) {
        return queue_layout::sample(event);
    }
    if sender.is_some_and(|sender| is_own(sender) || sender.type_of() == Type::Atom && is_command(sender)) {
        return None;
    }
    let is_timeout =
        message.is(tags::timeout()) && sender.is_some_and(|sender| sender.is(tags::clock_service()));
    let token = LazyCell::new(|| match is_timeout {
        true => Token::Absent,
        false => message_queue::token(event).map_or(Token::Unknown, |token| Token::of(Some(token), true)),
    });
    let argument = |index| match index {
        0 => lend::local_task(event.task),
        1 => message.words().into(),
        2 if !is_timeout => message_queue::length(event).into(),
        2 => Value::NONE,
        3..=5 => token.field(index - 3),
        6 => sender.filter(|sender| !sender.is(tags::undefined())).map_or(Value::NONE, lend::term),
        _ => lend::term(message),
    };
    if let Some(weight) = weight.filter(|_| !is_timeout) {
        let ends = |index| argument(if index == 0 { 0 } else { 6 });
        tracetap_host::fire(Id::Sample.probe(), &Event::new(*event, EventKind::Weighted(&ends, &weight)));
    }
    if !is_timeout {
        event.fire(Id::Queued.probe(), &argument);
    }
    event.fire(Id::Receive.probe(), &argument);
    Some(())
}
