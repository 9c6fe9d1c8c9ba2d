//! OTP 25 and 26 trace an exception that nothing catches only in a process that has a trace flag, and calls are
//! traced with none. So a tracer that may have missed one is told.

use super::flags;
use crate::event::returns::Ended;
use crate::server;
use std::sync::OnceLock;
use tracetap_core::Error;
use tracetap_core::host::Live;

const WARNING: &str = "a process has ended within a traced call; if that was by an exception, this OTP has fired no \
                       function-exception for it. It does once the tracer has process-exit too: give a script \
                       -n 'process-exit {}' as well, or see why processes end with -s exits";

static IS_OLD: OnceLock<bool> = OnceLock::new();

pub fn arm() -> Result<(), Error> {
    if IS_OLD.get().is_none() {
        let release = server::apply("erlang", "system_info", |env| env.list([env.name("otp_release")]))?;
        IS_OLD.get_or_init(|| {
            release.term().to_text().is_some_and(|release| ["25", "26"].contains(&&*release))
        });
    }
    Ok(())
}

/// Whether it is OTP 25 or 26. It is known once anything has been armed.
pub fn is_old() -> bool {
    IS_OLD.get() == Some(&true)
}

/// What to tell a tracer, before these tasks are forgotten.
pub fn warning(tracer: &Live, ended: &Ended) -> Option<String> {
    let may_miss = is_old()
        && tracer.descriptions().any(crate::call_probes::has_exceptions)
        && flags::of_probes(tracer).is_empty();
    (may_miss && ended.has_one_within_a_call()).then(|| WARNING.into())
}
