//! The public route, for where the signal route cannot run. The flag `running` says which process each
//! scheduler has, and at each tick a process of ours asks those for their stacks.
//!
//! A process answers only when it next yields, so the stack is from there, and one that runs briefly has
//! gone back to waiting.

use super::rates::{self, Tick};
use super::sample::{SampledFrame, Stack};
use crate::enif::atoms::atoms;
use crate::enif::owned::Owned;
use crate::enif::{Env, Immediate, Term, Traced};
use crate::event::stacks::SPEC_DEPTH;
use crate::vm::erlang;
use crossbeam_channel::{Receiver, Sender, bounded, select, unbounded};
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};
use tracetap_host::{self as host, Error};

pub const EXPLANATION: &str = "samples: the flag running on every process, and process_info at each tick";

/// The VM's default `backtrace_depth`, for where the real one is not known.
const USUAL_DEPTH: u32 = 8;
const TIMEOUT: Duration = Duration::from_secs(10);
/// As many schedulers, normal and dirty, as a VM can have.
const MAX_SCHEDULERS: usize = 3 * 1024;

atoms! { mod tags: r#in out out_exiting out_exited exit }

/// What the sampler shares with the schedulers and with its process.
struct Public {
    is_on: AtomicBool,
    schedulers: AtomicUsize,
    answers: LazyLock<(Sender<Owned>, Receiver<Owned>)>,
}

static PUBLIC: Public = Public {
    is_on: AtomicBool::new(false),
    schedulers: AtomicUsize::new(0),
    answers: LazyLock::new(|| bounded(4)),
};

/// The process that each scheduler is running, or 0. A cache line holds few of them.
static RUNNING: [[AtomicU64; 4]; MAX_SCHEDULERS] =
    [const { [const { AtomicU64::new(0) }; 4] }; MAX_SCHEDULERS];

thread_local! {
    static PLACE: usize = PUBLIC.schedulers.fetch_add(1, Relaxed);
}

pub fn install(env: Env) {
    tags::make(env);
}

/// Sees every event but a call's. Runs on the event path.
#[inline]
pub fn on_event(tag: Term, traced: &Traced) {
    if PUBLIC.is_on.load(Relaxed) {
        note(tag, traced.task.promised_immediate());
    }
}

fn note(tag: Term, task: Immediate) {
    let leaves = [tags::out(), tags::out_exiting(), tags::out_exited(), tags::exit()]
        .into_iter()
        .any(|out| tag.is(out));
    if (leaves || tag.is(tags::r#in()))
        && let Some([running, ..]) = RUNNING.get(PLACE.with(|place| *place))
    {
        running.store(if leaves { 0 } else { task.bits() }, Relaxed);
    }
}

/// `tracetap_nif:sampled({Time, Stacks})`.
pub fn sampled([answer]: [Term; 1]) -> Immediate {
    let _ = PUBLIC.answers.0.try_send(Owned::copy(answer));
    crate::enif::atoms::ok()
}

/// Its thread and its process end when it is dropped.
pub struct Sampler {
    /// Why the signal route is not taken.
    why: String,
    periods: Sender<Duration>,
}

impl Sampler {
    pub fn start(why: String) -> Result<Self, Error> {
        let asker = erlang::start_stack_asker()?;
        let (periods, orders) = unbounded();
        RUNNING
            .iter()
            .take(PUBLIC.schedulers.load(Relaxed))
            .for_each(|[running, ..]| running.store(0, Relaxed));
        PUBLIC.is_on.store(true, Relaxed);
        let sampler = Self { why, periods };
        let stop = move || _ = Owned::make(|env| env.name("stop")).send(asker);
        let ticker = host::spawn("tracetap-sample", move || {
            tick(asker, &orders);
            stop();
        });
        ticker.map(|_| sampler).map_err(|error| (stop(), format!("cannot start a thread: {error}").into()).1)
    }

    pub fn set_period(&self, period: Duration) {
        let _ = self.periods.send(period);
    }

    pub fn warning(&self) -> String {
        format!(
            "this profile is biased: it asks processes for their stacks ({}). They answer where they next yield, so \
             shares can be tens of points off, brief work and the VM's own are missed, and messaging is slowed",
            self.why
        )
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        PUBLIC.is_on.store(false, Relaxed);
    }
}

/// Runs until the orders end. A tick that comes late stands for those that were missed.
fn tick(asker: Immediate, orders: &Receiver<Duration>) -> Option<()> {
    let (mut period, mut last) = (orders.recv().ok()?, Instant::now());
    loop {
        match orders.recv_deadline(last.checked_add(period)?) {
            Ok(new) => period = new,
            Err(error) if error.is_disconnected() => return None,
            Err(_) => {
                let worth = (last.elapsed().as_nanos() / period.as_nanos() * period.as_nanos()) as u64;
                last += Duration::from_nanos(worth);
                ask(asker, worth, orders, &mut period)?;
            }
        }
    }
}

fn ask(asker: Immediate, worth: u64, orders: &Receiver<Duration>, period: &mut Duration) -> Option<()> {
    let all = RUNNING
        .iter()
        .take(PUBLIC.schedulers.load(Relaxed))
        .map(|[running, ..]| running.load(Relaxed))
        .enumerate();
    let all = all.filter(|(_, task)| *task != 0).map(|(place, task)| (place, Immediate::of_task(task)));
    let (busy, time): (Vec<_>, _) = (all.filter(|(_, task)| task.is_alive()).collect(), host::now());
    if busy.is_empty() {
        return Some(());
    }
    let question = Owned::make(|env| {
        env.tuple([env.unsigned(time), env.list(busy.iter().map(|(_, task)| env.lend(*task)))])
    });
    if !question.send(asker) {
        super::warn("the profile ends early: its process has been killed");
        return None;
    }
    loop {
        let answer = select! {
            recv(PUBLIC.answers.1) -> answer => answer.ok()?,
            recv(orders) -> order => {
                *period = order.ok()?;
                continue;
            }
            default(TIMEOUT) => {
                super::warn("a process has not given its stack for 10s, and no samples were taken meanwhile");
                continue;
            }
        };
        // An earlier sampler may have left its last answer.
        let Some([_, stacks]) = answer.term().as_tuple().filter(|[its, _]| its.as_u64() == Some(time)) else {
            continue;
        };
        for (&(place, task), frames) in busy.iter().zip(stacks.list()) {
            match stack(frames) {
                Some(stack) => rates::fire(&Tick { place, time, worth, task: Some(task) }, stack),
                None => rates::lose(worth),
            }
        }
        return Some(());
    }
}

/// `None` if the process ended before it answered.
fn stack(frames: Term) -> Option<Stack> {
    let frame = |frame: Term| {
        let [module, name, arity, file, line] = frame.as_tuple()?;
        let line = line.as_u64().and_then(|line| Some((file.to_text()?, line as u32)));
        Some(SampledFrame::new(module.to_text()?, name.to_text()?, arity.as_u64()? as u32, line))
    };
    let is_cut = frames.list_length()?
        >= Some(SPEC_DEPTH.load(Relaxed)).filter(|depth| *depth > 0).unwrap_or(USUAL_DEPTH);
    Some(Stack { frames: frames.list().filter_map(frame).collect(), is_cut })
}
