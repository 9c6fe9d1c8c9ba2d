//! The supervisor: a thread that starts a tracer's keeper and waits for it. If the keeper gets stuck in a backend, or
//! panics, the supervisor disarms the tracer and tells the client why.

use super::keeper;
use super::keeper::KeeperCommand;
use super::keeper::Shared;
use super::setup::TracerSetup;
use crate::backend::monitor::CallMonitor;
use crate::backend::monitor::prepare_to_wait;
use crate::event::state::TracerState;
use crate::model::error::Error;
use crate::model::error::Result;
use crate::model::summary::Ending;
use crate::sys;
use crate::tracer::host;
use crate::tracer::registry;
use crossbeam_channel::Receiver;
use crossbeam_channel::Sender;
use crossbeam_channel::bounded;
use std::sync::Arc;
use std::sync::TryLockError;

pub fn supervise(
    tracer_setup: TracerSetup,
    created: Sender<Result<Arc<TracerState>>>,
    orders: Receiver<KeeperCommand>,
) {
    let (watch, shared, (end, ended)) = (CallMonitor::default(), Arc::<Shared>::default(), bounded(1));
    let keep = {
        let (watch, shared, created) = (watch.clone(), shared.clone(), created.clone());
        move || {
            watch.adopt();
            keeper::run(tracer_setup, &created, &orders, &shared);
            let _ = end.send(());
        }
    };
    prepare_to_wait();
    let outcome = match sys::spawn("tracetap", keep) {
        Ok(keeper) => watch.wait(&ended).map(|()| drop(keeper.join())),
        Err(error) => Err(format!("cannot start the tracer's thread: {error}").into()),
    };
    match (outcome, shared.live.get()) {
        (Ok(()), _) => {}
        (Err(why), Some(live)) => give_up(live, &shared, &why),
        (Err(why), None) => _ = created.try_send(Err(why)),
    }
}

/// The keeper may yet come back, and then frees the tracer as usual. What is still in the lanes is its own to read.
fn give_up(live: &Arc<TracerState>, shared: &Shared, why: &Error) {
    live.fail_because(None, format!("{why}; the last results are missing"));
    registry::unregister(live);
    host::current().rearm();
    // If the keeper holds it, the keeper is stuck in the client.
    let outbox = match shared.outbox.try_lock() {
        Ok(outbox) => Some(outbox),
        Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => None,
    };
    if let Some(mut outbox) = outbox {
        outbox.end(live.stopped().map(|stopped| Ending { stopped, unmatched: Vec::new() }));
    }
    live.announce_results();
    let _ = host::current().settle();
}
