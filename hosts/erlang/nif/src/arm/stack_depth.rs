//! How deep the VM's stacks go, and what a tracer must be told if it can have none.

use crate::event::stacks::STACKS;
use crate::probes;
use crate::vm::erlang;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_abi::raw::{TT_READS_CALLER, TT_READS_STACK};
use tracetap_host::{Error, TracerState};

pub fn arm(tracers: &[Arc<TracerState>]) -> Result<(), Error> {
    let frames = tracers.iter().filter_map(|tracer| tracer.settings.ustackframes).max().unwrap_or(0);
    STACKS.depth.store(erlang::set_stack_depth(frames.into())?, Relaxed);
    for tracer in tracers.iter().filter(|tracer| !tracer.has_started()) {
        let reads = |probe| {
            tracer.demand(probe).is_some_and(|its| its.reads & (TT_READS_CALLER | TT_READS_STACK) != 0)
        };
        if let Some((probe, _)) = probes::flags().into_iter().find(|(probe, _)| reads(probe)) {
            tracer.warn(&format!(
                "{} has no caller or stack; only the entry of a call and profile-N do",
                probe.full_name
            ));
        }
        if tracer.may_read() & TT_READS_STACK != 0
            && STACKS.depth.load(Relaxed) == 0
            && !STACKS.can_walk.load(Relaxed)
        {
            tracer.warn(
                "this build of OTP 25 gives no stacks, so each is cut after its first frame; use caller",
            );
        }
    }
    Ok(())
}
