//! The signal route: a [clock] interrupts each busy scheduler, the [handler] [captures](capture) its
//! stack, and a thread of ours [names](code) the frames and fires the probes.
//!
//! It reads the VM's private memory. So it only ever reads, and only [through the kernel](memory); it
//! [finds](layout) each offset anew; and it is used only once it has sampled a known chain of calls
//! [rightly](proof).
//!
//! The proof is made each time that sampling starts, and takes a few milliseconds of one scheduler, or some tens
//! with the timer. The handler notes which function lies at each address while the process is still in it, so code
//! that is loaded over purged code never lends it a name.

mod capture;
mod clock;
mod code;
mod handler;
mod layout;
mod proof;

use super::rates;
use super::rates::Tick;
use super::sample::{SampledFrame, Stack};
use crate::enif::Immediate;
pub use clock::Kind;
use clock::Scheduler;
use clock::{Clock, Duty};
use code::Code;
use crossbeam_channel::{Sender, unbounded};
use handler::{Handler, RING};
pub use proof::calibrate;
use std::time::Duration;
use tracetap_host as host;
use tracetap_host::Isolated;

/// The rings are read at least this often, so that code is named while it is still loaded.
const MAX_PAUSE: Duration = Duration::from_millis(20);

/// Sampling ends when it is dropped. The clocks come first, so that they stop before the handler goes.
pub struct Sampler {
    /// `None` once they have been stopped.
    clocks: Option<Isolated<Vec<Clock>>>,
    handler: Handler,
    code: Code,
    period: Duration,
    /// Why the clocks are timers, if they are.
    no_perf: Option<String>,
    /// How long the reader is to pause.
    pauses: Sender<Duration>,
}

impl Sampler {
    /// The error says why the route cannot be taken.
    pub fn start(chosen: Option<Kind>) -> Result<Self, String> {
        if !cfg!(target_arch = "x86_64") {
            return Err("signals can sample only on x86-64".into());
        }
        let (layout, schedulers) = (proof::find_layout()?, Scheduler::all());
        let (handler, (pauses, orders)) = (Handler::install(layout, &schedulers)?, unbounded());
        let mut sampler = Self {
            clocks: None,
            handler,
            code: Code::default(),
            period: Duration::ZERO,
            no_perf: None,
            pauses,
        };
        sampler.no_perf = match chosen {
            Some(Kind::Timer) => Some("TRACETAP_PROFILER says so".into()),
            None if clock::is_filtered() => Some("a seccomp filter may punish perf_event_open".into()),
            _ => sampler.try_clocks(Kind::Perf, &schedulers).err(),
        };
        if sampler.no_perf.is_some() {
            sampler.try_clocks(Kind::Timer, &schedulers)?;
        }
        let read = move || {
            let mut pause = MAX_PAUSE;
            loop {
                match orders.recv_timeout(pause) {
                    Ok(new) => pause = new,
                    Err(error) if error.is_timeout() => super::flush(),
                    Err(_) => return,
                }
            }
        };
        host::spawn("tracetap-sample", read).map_err(|error| format!("cannot start a thread: {error}"))?;
        Ok(sampler)
    }

    fn try_clocks(&mut self, kind: Kind, schedulers: &[Scheduler]) -> Result<(), String> {
        let call = if kind == Kind::Perf { "perf_event_open" } else { "timer_create" };
        self.clocks = None;
        let threads: Vec<_> = schedulers.iter().map(|scheduler| scheduler.thread).collect();
        let open = move |clocks: &mut Vec<Clock>| {
            threads
                .into_iter()
                .try_for_each(|thread| Clock::open(kind, thread).map(|clock| clocks.push(clock)))
        };
        let clocks =
            Isolated::new("tracetap-clocks").map_err(|error| format!("cannot start a thread: {error}"))?;
        clocks.with(open).map_err(|error| format!("{call}: {error}"))?;
        (self.clocks, self.period) = (Some(clocks), Duration::ZERO);
        proof::sample_known_calls(self)
    }

    pub fn set_period(&mut self, period: Duration) -> Result<(), String> {
        if std::mem::replace(&mut self.period, period) == period {
            return Ok(());
        }
        self.handler.set_period(period.as_nanos() as u64);
        let _ = self.pauses.send(MAX_PAUSE.min(period.saturating_mul(RING as u32 / 4)));
        let set = move |clocks: &mut Vec<Clock>| clocks.iter().try_for_each(|clock| clock.set(period));
        self.clocks
            .as_ref()
            .map_or(Ok(()), |clocks| clocks.with(set))
            .map_err(|error| format!("cannot set a clock: {error}"))
    }

    /// Gives each tick that is waiting, with its stack. Returns the nanoseconds that were lost.
    fn drain(&mut self, mut each: impl FnMut(Tick, Stack)) -> u64 {
        self.handler.drain(|place, scheduler, tick| {
            let task = Some(tick.capture.pid).filter(|pid| *pid != 0).map(Immediate::of_task);
            let mut stack = self.code.stack(&tick.capture);
            if tick.capture.is_collecting && scheduler.duty == Duty::DirtyCpu {
                stack.frames.insert(0, SampledFrame::label("[gc]"));
            }
            if scheduler.is_dirty() && !stack.frames.is_empty() && !stack.is_cut {
                stack.frames.push(SampledFrame::label(if scheduler.duty == Duty::DirtyCpu {
                    "[dirty cpu]"
                } else {
                    "[dirty io]"
                }));
            }
            each(Tick { place, time: tick.time, worth: tick.worth, task }, stack);
        })
    }

    pub fn fire(&mut self) {
        rates::lose(self.drain(|tick, stack| rates::fire(&tick, stack)));
        if self.clocks.is_some() && !self.handler.is_installed() {
            self.clocks = None;
            super::warn("the profile ends early: something else in the VM has taken SIGURG");
        }
    }

    pub fn explain(&self) -> &'static str {
        match self.no_perf {
            None => "samples: a signal to each busy scheduler, from perf_event_open",
            Some(_) => "samples: a signal to each busy scheduler, from a timer on its CPU time",
        }
    }

    pub fn warning(&self, period: Duration) -> Option<String> {
        let (why, tick) = (self.no_perf.as_ref()?, clock::kernel_tick());
        (period < tick).then(|| {
            format!(
                "sampling at the kernel's {:.0} Hz and not at {:.0} ({why}), so several samples \
                 in a row have the same stack",
                tick.as_secs_f64().recip(),
                period.as_secs_f64().recip()
            )
        })
    }
}
