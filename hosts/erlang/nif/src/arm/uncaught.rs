//! OTP 25 and 26 trace an exception that nothing catches only in a process that has a tracer, and calls are traced
//! with none. The direct route sees to that. On the public route, a tracer that may have missed one is told.

use super::direct;
use crate::event::returns::Ended;
use crate::plan::flags;
use tracetap_host::TracerState;

const WARNING: &str = "a process has ended within a traced call; if that was by an exception, this OTP has fired no \
                       function-exception for it. It does once the tracer has process-exit too: give a script \
                       -n 'process-exit {}' as well, or see why processes end with -s exits";

/// What to tell a tracer, before these tasks are forgotten.
pub fn warning(tracer: &TracerState, ended: &Ended) -> Option<String> {
    let may_miss = !direct::sees_uncaught()
        && tracer.descriptions().any(crate::functions::shapes::has_exceptions)
        && flags::of_probes(tracer).is_empty();
    (may_miss && !ended.is_empty()).then(|| WARNING.into())
}
