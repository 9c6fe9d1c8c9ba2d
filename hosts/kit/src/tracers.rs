//! Ways to reach the tracers that something concerns.

use std::sync::Arc;
use tracetap_core::host::{Description, Stopped, TracerState, tracers};

/// The tracers that have not stopped. These are the ones to arm the VM for.
pub fn running_tracers() -> Vec<Arc<TracerState>> {
    tracers().into_iter().filter(|tracer| tracer.stopped().is_none()).collect()
}

/// The tracers that have a description of this kind.
pub fn tracers_with(is_of_kind: impl Fn(&Description) -> bool) -> impl Iterator<Item = Arc<TracerState>> {
    tracers().into_iter().filter(move |tracer| tracer.descriptions().any(&is_of_kind))
}

pub fn warn_all(warning: &str) {
    tracers().iter().for_each(|tracer| tracer.warn(warning));
}

/// Stops every tracer, for a fault that makes all of their results doubtful.
#[cold]
pub fn fail_all(why: &str) {
    tracers().iter().for_each(|tracer| tracer.stop(Stopped::Failed(why.into())));
}
