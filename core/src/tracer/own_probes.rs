//! The probes that need no host: `BEGIN`, `END`, `ERROR` and `tick-N`. A tracer's keeper fires them
//! for that tracer alone.

use crate::description::Description;
use crate::error::{Result, refuse};
use crate::os::lock;
use crate::probe::{Family, Place, Probe, Shape};
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

const SHORTEST_TICK: Duration = Duration::from_micros(200);

fn make(provider: &'static str, name: &'static str) -> Family {
    let mut shape = Shape::new(provider, name, &[]);
    shape.by_name_only = true;
    Probe::family(Place::default(), &[shape.leak()])
}

pub static BEGIN: LazyLock<Family> = LazyLock::new(|| make("dtrace", "BEGIN"));
pub static END: LazyLock<Family> = LazyLock::new(|| make("dtrace", "END"));
/// Only a backend knows of its own errors, so the core never fires this one.
static ERROR: LazyLock<Family> = LazyLock::new(|| make("dtrace", "ERROR"));
/// The probe of the events lent to `collect`, `task_end` and `finish`. Nobody can select it.
pub static UPKEEP: LazyLock<Family> = LazyLock::new(|| make("tracetap", "upkeep"));
static TICKS: Mutex<Vec<Family>> = Mutex::new(Vec::new());

/// Those that exist so far.
pub fn all() -> Vec<Family> {
    [*BEGIN, *END, *ERROR].into_iter().chain(lock(&TICKS).iter().copied()).collect()
}

pub fn is_own(probe: &Probe) -> bool {
    probe.shape.by_name_only && ["dtrace", "profile"].contains(&probe.shape.provider)
}

/// Makes the tick that a description names, if it names one; says whether it matches an own probe.
pub fn discover(description: &Description) -> Result<bool> {
    if let Some(name) = description.name.literal().filter(|name| name.starts_with("tick-")) {
        match period(name) {
            None => refuse!("'{name}' is no rate; write, say, tick-10hz, tick-250ms or tick-1s"),
            Some(period) if period < SHORTEST_TICK => {
                refuse!("'{name}' is too fast; the most is tick-5000hz")
            }
            Some(_) => {}
        }
        let mut ticks = lock(&TICKS);
        if ticks.iter().all(|tick| tick[0].shape.name != name) {
            ticks.push(make("profile", name.to_owned().leak()));
        }
    }
    Ok(all().iter().any(|family| description.matches(&family[0])))
}

/// The period of a tick, from its name, in DTrace's units.
pub fn period(name: &str) -> Option<Duration> {
    let rate = name.strip_prefix("tick-")?;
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
