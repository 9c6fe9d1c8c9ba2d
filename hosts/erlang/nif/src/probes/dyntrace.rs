//! The probes of OTP's module `dyntrace`, whose NIFs are only stubs on a stock VM.

use super::table::Id;
use super::text::Texts;
use super::{table, tags};
use crate::enif::{Term, Traced};
use crate::event::lend;
use tracetap_abi::Value;
use tracetap_host::Probe;

pub fn wants_numbered() -> bool {
    table::numbered().iter().any(|family| family[0].is_wanted())
}

/// `user_trace_s1(Message)`.
pub fn one_text(call: &Traced) {
    let texts = Texts::default();
    call.fire(Id::UserS1.probe(), &|_| {
        call.message.list().next().map_or(Value::NONE, |message| texts.lend(0, message))
    });
}

/// `user_trace_i4s4(Tag, I1, I2, I3, I4, S1, S2, S3, S4)`.
pub fn unnumbered(call: &Traced) {
    fire(call, Id::UserI4s4.probe(), call.message);
}

/// `user_trace_n(Number, Tag, ...)`.
pub fn numbered(call: &Traced) {
    if let Some((number, arguments)) = call.message.cell()
        && let Some(family) = number.as_u64().and_then(|number| table::numbered().get(number as usize))
    {
        fire(call, &family[0], arguments);
    }
}

/// As in OTP's NIFs, an integer that was not given is 0, and a text NULL.
fn fire(call: &Traced, probe: &'static Probe, arguments: Term) {
    let texts = Texts::default();
    let given = |index| {
        arguments
            .list()
            .nth(index)
            .filter(|term: &Term| !term.is(tags::undef()) && !term.is(tags::undefined()))
    };
    call.fire(probe, &|index| match index {
        0 => lend::local_task(call.task),
        2..=5 => given(index - 1).map_or(Some(0), Term::as_i64).into(),
        _ => given(index - 1).map_or(Value::NONE, |text| texts.lend(index, text)),
    });
}
