//! A tracer over recorded events. It has no thread and no clock: whoever replays does the keeper's
//! work between two events, at the recorded times. So nothing races, and nothing is dropped for haste.

use super::Estimates;
use super::Keeper;
use crate::event::dispatch::fire_at;
use crate::event::source::Source;
use crate::event::state::TracerState;
use crate::event::thread::ReplayThread;
use crate::model::batch::Attached;
use crate::model::batch::Batch;
use crate::model::error::Result;
use crate::model::options::Request;
use crate::model::probe::Probe;
use crate::model::summary::Stopped;
use crate::sys::Process;
use crate::tracer::Client;
use crate::tracer::registry;
use crate::tracer::setup::TracerSetup;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;

/// Buffers and tables that the user has not sized: there is no traced program to spare.
const ROOM: usize = 256 << 20;

/// The attach that is replayed.
pub struct RecordedAttach {
    pub process: Process,
    pub start_time: u64,
    pub start_wall_time: u64,
    pub estimates: Estimates,
}

/// All its times are on the recorded program's monotonic clock.
pub struct Replay {
    /// It borrows from `live`, and is dropped first.
    keeper: Keeper<'static>,
    live: Arc<TracerState>,
    /// Each timer's next time, its route and its period.
    ticks: Vec<(u64, usize, u64)>,
    deadline: Option<u64>,
}

impl Client for mpsc::Sender<Batch> {
    fn receive(&mut self, batch: &mut Batch) {
        let _ = self.send(std::mem::take(batch));
    }
}

impl Replay {
    /// Creates the backends, and fires `BEGIN` at this time. The keeper's own events have the seat.
    pub fn attach(
        request: &Request,
        past: RecordedAttach,
        time: u64,
        seat: ReplayThread,
    ) -> Result<(Self, Attached)> {
        let mut tracer_setup = TracerSetup::read(&request.pipeline, &request.options)?;
        (tracer_setup.start_time, tracer_setup.start_wall_time) = (past.start_time, past.start_wall_time);
        tracer_setup.process = past.process;
        let is_given = |name: &str| request.options.settings.iter().any(|(given, _)| given == name);
        for name in
            ["aggsize", "bufsize", "dynvarsize", "holdsize"].into_iter().filter(|name| !is_given(name))
        {
            tracer_setup.settings.set(name, &ROOM.to_string())?;
        }
        let live = Arc::new(TracerState::create(tracer_setup)?);
        // SAFETY: the keeper never leaves this struct, which holds the tracer for longer.
        let mut keeper =
            Keeper::new(unsafe { &*Arc::as_ptr(&live) }, seat.0, live.keeper_routes(), Arc::default());
        (keeper.time, keeper.estimates) = (Some(time), past.estimates.min(keeper.estimates));
        let nanos = |span: std::time::Duration| span.as_nanos().try_into().unwrap_or(u64::MAX);
        let tick = |(route, period)| (time.saturating_add(nanos(period)), route, nanos(period));
        let ticks = keeper.periods().map(tick).collect();
        let deadline = request.options.duration.map(|duration| time.saturating_add(nanos(duration)));
        let mut replay = Self { keeper, live, ticks, deadline };
        registry::register(&replay.live);
        if let Some(Stopped::Failed(why)) = replay.live.stopped() {
            return Err(why.into());
        }
        replay.keeper.begin();
        replay.live.wake_keeper();
        let attached = replay.live.describe();
        Ok((replay, attached))
    }

    pub fn live(&self) -> &TracerState {
        &self.live
    }

    /// When it next has a tick, or its time is up.
    pub fn next_timer(&self) -> Option<u64> {
        self.ticks.iter().map(|(due, ..)| *due).chain(self.deadline).min()
    }

    /// Does what is due at [`Self::next_timer`].
    pub fn fire_timer(&mut self) {
        self.keeper.time = self.next_timer();
        match self.ticks.iter_mut().find(|(due, ..)| Some(*due) == self.keeper.time) {
            Some((due, route, period)) => {
                *due = due.saturating_add(*period);
                self.keeper.fire(&self.keeper.routes[*route]);
            }
            None => self.live.stop(Stopped::Duration),
        }
    }

    /// Offers it an event, as of the thread whose seat was last taken.
    pub fn fire(&self, probe: &'static Probe, source: &impl Source) {
        fire_at(Arc::as_ptr(&self.live).addr(), probe, source);
    }

    /// Whether it has something to say, is short of room, or has stopped.
    pub fn wants_reading(&self) -> bool {
        self.live.woken.load(Relaxed) || self.live.gate.open_side().is_none()
    }

    pub fn read(&mut self, time: u64) -> Batch {
        self.keeper.time = Some(time);
        self.keeper.read();
        std::mem::take(&mut self.keeper.outbox().batch)
    }

    /// Frees the state of the tasks that the host says have ended.
    pub fn sweep(&mut self, time: u64) {
        self.keeper.time = Some(time);
        self.keeper.sweep();
        self.keeper.sweep();
    }

    /// Fires `END`, and gives its last batches. If it has stopped already, that reason stands.
    pub fn finish(mut self, time: u64, why: Stopped) -> Vec<Batch> {
        let (client, batches) = mpsc::channel();
        self.keeper.outbox().client = Some(Box::new(client));
        self.keeper.time = Some(time);
        self.live.stop(why);
        self.keeper.finish();
        batches.try_iter().collect()
    }
}

impl Drop for Replay {
    fn drop(&mut self) {
        self.live.stop(Stopped::Detached);
        self.keeper.retire(&self.live);
    }
}
