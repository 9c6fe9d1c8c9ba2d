//! The span that a process is in, as OpenTelemetry's Erlang library keeps it in the process's dictionary.

use super::peek;
use crate::enif::{Immediate, Term};
use crate::vm::erlang;
use std::sync::OnceLock;
use tracetap_host::Error;
use tracetap_host::requests::OuterSpan;

/// The dictionary's key, and the two parts of the span's key in the context; once the node is known to have the library.
static KEYS: OnceLock<[Immediate; 3]> = OnceLock::new();

/// Requests are about to be followed.
pub fn arm() -> Result<(), Error> {
    if KEYS.get().is_none() {
        erlang::otel_keys()?.try_into().ok().map(|keys| KEYS.set(keys));
    }
    Ok(())
}

/// That of the process that is running on this thread.
#[inline(never)]
pub fn current_span(task: Term) -> Option<OuterSpan> {
    let (env, [context, module, name]) = (task.env, *KEYS.get()?);
    // SAFETY: it is a term of the running process, whose heap stands still.
    let context = unsafe { env.adopt(peek::entry(task.raw() as u64, context.bits())?? as usize) };
    let span = context.get(env.tuple([env.lend(module), env.lend(name)]))?;
    // Some releases have each id's text after it.
    let buffer = &mut [0; 1024];
    let mut ids = span.tuple().take(5).filter(|field| field.type_of() == crate::enif::Type::Integer);
    OuterSpan::new(ids.next()?.written(buffer).parse().ok()?, ids.next()?.as_u64()?)
}
