//! OTP 25 traces an exception that nothing catches only in a process that has a trace flag, and calls are
//! traced with none. So a tracer that may have missed one is told.

use super::flags;
use crate::event::{returns, stacks};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_core::host::Live;

const WARNING: &str = "a process has ended within a traced call; if that was by an exception, OTP 25 has fired no \
                       function-exception for it. It does once the tracer has process-exit too";

/// What to tell a tracer, before the ended tasks are [swept](returns::sweep).
pub fn warning(tracer: &Live) -> Option<String> {
    let is_otp_25 = stacks::DEPTH.load(Relaxed) == 0;
    let wants = || tracer.descriptions().any(crate::call_probes::has_exceptions);
    (is_otp_25 && wants() && flags::of_probes(tracer).is_empty() && returns::has_ended_task())
        .then(|| WARNING.into())
}

pub fn warn(tracers: &[Arc<Live>]) {
    tracers.iter().for_each(|tracer| warning(tracer).iter().for_each(|warning| tracer.warn(warning)));
}
