//! The probes that need no host: `BEGIN`, `END`, `ERROR` and `tick-N`. A tracer's keeper fires them
//! for that tracer alone. `profile-N` and `wall-N` are made here too, and fired by the host.

use crate::event::cursor::Page;
use crate::event::source::Source;
use crate::event::source::Values;
use crate::model::description::Description;
use crate::model::error::Result;
use crate::model::error::refuse;
use crate::model::probe::Family;
use crate::model::probe::Fidelity;
use crate::model::probe::Location;
use crate::model::probe::Probe;
use crate::model::probe::Shape;
use crate::model::text::Bounded;
use crate::sys::Lazy;
use crate::tracer::host;
use arc_swap::ArcSwap;
use std::cell::Cell;
use std::fmt;
use std::time::Duration;
use tracetap_abi::{ArgumentType, Value};

const TICK: &str = "tick-";
const PROFILE: &str = "profile-";
pub const WALL: &str = "wall-";
const MIN_PERIOD: Duration = Duration::from_micros(200);

fn make(provider: &'static str, name: &'static str) -> Family {
    let arguments = if name.starts_with(WALL) { &[(c"state", ArgumentType::Text)][..] } else { &[] };
    let mut shape = Shape::new(provider, name, arguments);
    shape.by_name_only = true;
    if name.starts_with(PROFILE) && !host::current().samples() {
        shape.fidelity = Fidelity::Unavailable("this program has no stacks to sample");
    }
    if name.starts_with(WALL) && !host::current().surveys() {
        shape.fidelity = Fidelity::Unavailable("this program's waiting tasks cannot be looked at");
    }
    Probe::family(Location::default(), &[shape.leak()])
}

pub static BEGIN: Lazy<Family> = Lazy::new(|| make("dtrace", "BEGIN"));
pub static END: Lazy<Family> = Lazy::new(|| make("dtrace", "END"));
/// Only a backend knows of its own errors, so the core never fires this one.
static ERROR: Lazy<Family> = Lazy::new(|| make("dtrace", "ERROR"));
/// Each `tick-N` and `profile-N` that has been named.
static TIMED: Lazy<ArcSwap<Vec<Family>>> = Lazy::new(ArcSwap::default);

/// Those that exist so far.
pub fn all() -> Vec<Family> {
    [*BEGIN, *END, *ERROR, *crate::event::requests::HOP]
        .into_iter()
        .chain(TIMED.load().iter().copied())
        .collect()
}

/// Whether it is the keeper that fires it.
pub fn is_own(probe: &Probe) -> bool {
    let shape = probe.shape;
    shape.by_name_only
        && ["dtrace", "profile"].contains(&shape.provider)
        && ![PROFILE, WALL].iter().any(|kind| shape.name.starts_with(kind))
}

/// Each `profile-N` that some tracer wants, and its period.
pub fn profiles() -> Vec<(&'static Probe, Duration)> {
    let wanted = all()
        .into_iter()
        .flatten()
        .filter(|probe| probe.is_wanted() && probe.shape.name.starts_with(PROFILE));
    wanted.filter_map(|probe| Some((probe, period(probe.shape.name)?))).collect()
}

/// Makes the timed probe that a description names, if it names one; says whether it matches any of these.
pub fn discover(description: &Description) -> Result<bool> {
    let name = description.name.literal().unwrap_or_default();
    if let Some(kind) = [TICK, PROFILE, WALL].into_iter().find(|kind| name.starts_with(kind)) {
        match period(name) {
            None => refuse!("'{name}' is no rate; write, say, {kind}10hz, {kind}250ms or {kind}1s"),
            Some(period) if period < MIN_PERIOD => {
                refuse!("'{name}' is too fast; the most is {kind}5000hz")
            }
            Some(_) => {}
        }
        TIMED.rcu(|timed| {
            let is_new = timed.iter().all(|family| family[0].shape.name != name);
            timed
                .iter()
                .copied()
                .chain(is_new.then(|| make("profile", name.to_owned().leak())))
                .collect::<Vec<_>>()
        });
    }
    Ok(all().iter().any(|family| description.matches(&family[0])))
}

/// The period of a timed probe, from its name, in DTrace's units.
pub fn period(name: &str) -> Option<Duration> {
    let rate = [TICK, PROFILE, WALL].into_iter().find_map(|kind| name.strip_prefix(kind))?;
    let unit = rate.trim_start_matches(|c: char| c.is_ascii_digit());
    let number: u64 = rate[..rate.len() - unit.len()].parse().ok().filter(|number| *number > 0)?;
    let nanos = match unit.to_ascii_lowercase().as_str() {
        "" | "hz" => return Some(Duration::from_nanos(1_000_000_000 / number)),
        "ns" | "nsec" => 1,
        "us" | "usec" => 1_000,
        "ms" | "msec" => 1_000_000,
        "s" | "sec" => 1_000_000_000,
        "m" | "min" => 60_000_000_000,
        "h" | "hour" => 3_600_000_000_000,
        "d" | "day" => 86_400_000_000_000,
        _ => return None,
    };
    number.checked_mul(nanos).map(Duration::from_nanos)
}

/// The keeper's number as a task, which no host gives. Its thread's would not do: that can be an Erlang
/// pid's word too, or a Perl thread's number.
pub const KEEPER_TASK: u64 = 1 << 63;

/// An event of the keeper's own. It lends no handle, so any that it is asked to read has been kept from
/// another event.
pub struct KeeperEvent {
    /// The task that it tells of, if not the keeper.
    task: Option<u64>,
    thread: u32,
    time: Option<u64>,
    was_given_a_handle: Cell<bool>,
}

impl KeeperEvent {
    pub fn new(task: Option<u64>, thread: u32, time: Option<u64>) -> Self {
        Self { task, thread, time, was_given_a_handle: Cell::new(false) }
    }

    pub fn was_given_a_handle(&self) -> bool {
        self.was_given_a_handle.get()
    }

    fn refuse<T: Default>(&self) -> T {
        self.was_given_a_handle.set(true);
        T::default()
    }
}

impl Values for KeeperEvent {
    fn elements(&self, _: &mut Value, _: usize, _: &mut Page) {
        self.refuse()
    }

    fn length(&self, _: Value, _: usize) -> usize {
        self.refuse()
    }

    fn lookup<'a>(&'a self, _: Value<'a>, _: Value) -> Value<'a> {
        self.refuse()
    }

    fn text<'a>(&'a self, _: Value<'a>, _: &'a mut [u8]) -> Option<&'a [u8]> {
        self.refuse()
    }

    fn format(&self, _: Value, _: &mut Bounded) -> fmt::Result {
        self.refuse::<()>();
        Ok(())
    }
}

impl Source for KeeperEvent {
    fn task_id(&self) -> u64 {
        self.task.unwrap_or(KEEPER_TASK)
    }

    fn task(&self) -> Value<'_> {
        self.task.unwrap_or(self.thread.into()).into()
    }

    fn time(&self) -> Option<u64> {
        self.time
    }

    fn argument(&self, _: usize) -> Value<'_> {
        Value::NONE
    }
}
