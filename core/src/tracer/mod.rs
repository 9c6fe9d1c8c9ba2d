//! The end of a tracer that lives in the traced program.
//!
//! Attaching has two steps. [`prepare`] does all that can be refused, and changes nothing that
//! another tracer could see. [`arm`] arms the probes of several tracers, and only then are their
//! gates opened, so that each sees the same events and none sees the others being armed.

pub(crate) mod core_probes;
mod counted;
pub(crate) mod create;
mod export;
mod extensions;
mod following;
pub mod host;
mod keeper;
mod names;
pub(crate) mod overhead;
mod reconfigure;
pub(crate) mod registry;
pub(crate) mod setup;
mod subscribe;
mod supervisor;
mod survey;

pub use core_probes::period;

use crate::backend::monitor::prepare_to_wait;
use crate::backend::monitor::watched;
use crate::event::state::TracerState;
use crate::model::batch::Attached;
use crate::model::batch::Batch;
use crate::model::error::Result;
use crate::model::options::Options;
use crate::model::probe::Listing;
use crate::model::summary::Stopped;
use crate::sys;
use crossbeam_channel::Receiver;
use crossbeam_channel::Sender;
use crossbeam_channel::bounded;
use crossbeam_channel::select;
use crossbeam_channel::unbounded;
pub use keeper::Estimates;
use keeper::KeeperCommand;
pub use keeper::replay::{RecordedAttach, Replay};
use std::sync::Arc;
use std::thread::JoinHandle;

/// Where a tracer's batches go. Called on its keeper.
pub trait Client: Send + 'static {
    /// Takes what it has room for, and the last batch whole. What it leaves is offered again, merged
    /// with what has come since.
    fn receive(&mut self, batch: &mut Batch);

    /// It has been offered all that has happened, because someone is about to read the results.
    fn flushed(&mut self) {}
}

/// A tracer in this process. Dropping it detaches it.
pub struct Handle {
    live: Arc<TracerState>,
    orders: Option<Sender<KeeperCommand>>,
    supervisor: Option<JoinHandle<()>>,
    /// It is disconnected when the keeper has ended, or has been given up on.
    ended: Receiver<()>,
}

/// A tracer is refused unless the program could spare this much: enough for its threads, its backends' code and
/// its first buffers. Those cannot fail softly, as later growth does.
const MIN_MEMORY: usize = 48 << 20;

/// Creates the backends and finds the probes.
pub fn prepare(pipeline: &str, options: &Options) -> Result<Handle> {
    if sys::is_forked() {
        return Err("the child of a fork cannot be traced".into());
    }
    if !sys::has_memory(MIN_MEMORY) {
        return Err(format!("the program is within {} MB of its limit of memory", MIN_MEMORY >> 20).into());
    }
    let tracer_setup = setup::TracerSetup::read(pipeline, options)?;
    let ((orders, inbox), (created, outcome), (running, ended)) = (unbounded(), bounded(1), bounded(0));
    prepare_to_wait();
    let supervisor = sys::spawn("tracetap-guard", move || {
        supervisor::supervise(tracer_setup, created, inbox);
        drop::<Sender<()>>(running);
    });
    let supervisor = supervisor.map_err(|error| format!("cannot start the tracer's thread: {error}"))?;
    let live = outcome.recv().map_err(|_| "the tracer's thread has failed")??;
    Ok(Handle { live, orders: Some(orders), supervisor: Some(supervisor), ended })
}

/// Arms the tracers' probes. If one is refused, none is to be started, and this says which.
pub fn arm(tracers: &[Handle]) -> std::result::Result<(), (usize, crate::model::error::Error)> {
    for (index, tracer) in tracers.iter().enumerate() {
        following::check(&tracer.live, &registry::tracers()).map_err(|error| (index, error))?;
        overhead::calibrate(&tracer.live);
        let live = tracer.live.clone();
        let has_routes = watched(move || registry::register(&live)).map_err(|error| (index, error))?;
        if let Some(Stopped::Failed(why)) = tracer.live.stopped() {
            return Err((index, why.into()));
        }
        if !has_routes {
            tracer.live.warn_if_idle();
        }
    }
    overhead::watch().map_err(|error| (0, format!("cannot start the watchdog's thread: {error}").into()))?;
    host::current().rearm();
    host::current().settle().map_err(|error| (0, error))
}

impl Handle {
    /// The probes that its descriptions match.
    pub fn list(&self) -> Vec<Listing> {
        self.live.descriptions().for_each(|description| host::current().discover_all(description));
        registry::probes()
            .into_iter()
            .filter(|probe| self.live.lists(probe))
            .map(|probe| probe.listing())
            .collect()
    }

    pub fn live(&self) -> &Arc<TracerState> {
        &self.live
    }

    pub fn describe(&self) -> Attached {
        self.live.describe()
    }

    /// Gives the keeper an order, and waits until it has been carried out or the tracer has ended.
    fn order(&self, order: impl FnOnce(Sender<()>) -> KeeperCommand) {
        let (done, waiting) = bounded(0);
        if !sys::is_forked() && self.orders.as_ref().is_some_and(|orders| orders.send(order(done)).is_ok()) {
            self.live.keeper.unpark();
            select! { recv(waiting) -> _ => {}, recv(self.ended) -> _ => {} }
        }
    }

    /// Fires `BEGIN` and opens the gate of an armed tracer.
    pub fn start(&self, client: impl Client) {
        self.order(|done| KeeperCommand::Start(Box::new(client), done));
    }

    /// Offers the client all that has happened until now.
    pub fn flush(&self) {
        self.order(KeeperCommand::Flush);
    }

    /// Whether its keeper has ended, or has been given up on.
    pub(crate) fn has_ended(&self) -> bool {
        self.ended.try_recv().is_err_and(|error| error.is_disconnected())
    }

    pub(crate) fn warn(&self, warning: &str) {
        self.live.warn(warning);
    }

    /// Asks it to stop, without waiting.
    pub fn stop(&self, why: Stopped) {
        if self.live.stopped().is_none() && !sys::is_forked() {
            host::current().flush();
        }
        self.live.stop(why);
    }

    /// Waits until the client has had its last batch, and its probes are disarmed.
    pub fn detach(&mut self) {
        self.stop(Stopped::Detached);
        self.orders = None;
        match self.supervisor.take() {
            Some(thread) if sys::is_forked() => std::mem::forget((thread, self.live.clone())),
            Some(thread) => drop(thread.join()),
            None => {}
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.detach();
    }
}
