//! The functions that another tool has, or has displaced us from, as can happen before OTP 27.

use crate::functions::shapes::tracer_mode;
use crate::functions::{Function, Mode};
use crate::plan::calls::Calls;
use crate::plan::spec::Spec;
use crate::vm::{Mfa, erlang};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_host::{Error, TracerState};

/// How many functions a warning names.
const MAX_NAMED: usize = 5;
/// At how many of its polls the armer looks, after another tool has begun to set a pattern.
const LOOKS: u32 = 3;
/// How many polls pass between two tries for a function that another tool has.
const POLLS_A_RETRY: u32 = 10;

static LOOKS_DUE: AtomicU32 = AtomicU32::new(0);

/// Another tool is about to set a pattern. Runs on the event path.
pub fn expect_change() {
    LOOKS_DUE.store(LOOKS, Relaxed);
}

pub fn names(functions: &[&Function]) -> String {
    let named: Vec<_> =
        functions.iter().take(MAX_NAMED).map(|function| function.frame.text.as_str()).collect();
    match functions.len() - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

/// Has the plan forget that these are armed, so that they are tried again. `None` is the pattern for new code. Warns
/// each tracer that lacks some, with `warning` of their names.
fn give_up(
    lost: &[Option<Mfa>],
    calls: &mut Calls,
    tracers: &[Arc<TracerState>],
    warning: fn(String) -> String,
) {
    let functions: Vec<_> = lost.iter().flatten().filter_map(|mfa| mfa.find()).collect();
    functions.iter().for_each(|function| calls.invalidate(function.mfa));
    let has_on_load = lost.contains(&None);
    if has_on_load {
        calls.on_load = Spec::Off;
    }
    for tracer in tracers {
        let lacking: Vec<_> = functions.iter().copied().filter(|function| needs(tracer, function)).collect();
        if !lacking.is_empty() {
            tracer.warn(&warning(names(&lacking)));
        }
        if has_on_load && tracer_mode(tracer) != Mode::Off {
            tracer.warn(
                "another tool traces code as it is loaded, so code that is loaded meanwhile is not traced",
            );
        }
    }
}

/// It is not known which tracers rely on a hook or a tap, so all are warned about those.
fn needs(tracer: &TracerState, function: &Function) -> bool {
    function.hook.is_some()
        || function.tap.is_some()
        || function.entries().chain(function.ends()).any(|probe| tracer.demand(probe).is_some())
}

#[derive(Default)]
pub struct Conflicts {
    /// While another tool has any: the polls since the last try.
    polls: Option<u32>,
}

impl Conflicts {
    /// `taken` is from [`arm_calls`](erlang::arm_calls).
    pub fn report(&mut self, taken: &[Option<Mfa>], calls: &mut Calls, tracers: &[Arc<TracerState>]) {
        self.polls = (!taken.is_empty()).then_some(0);
        give_up(taken, calls, tracers, |names| {
            format!(
                "another tool traces {names}, so those calls are not seen until it stops; before OTP 27 a function can \
                 be shared only with a local pattern, such as dbg:tpl sets"
            )
        });
    }

    /// Finds what has been displaced, if anything may have been. True if calls are to be armed again.
    pub fn poll(&mut self, calls: &mut Calls, tracers: &[Arc<TracerState>]) -> Result<bool, Error> {
        self.polls = self.polls.map(|polls| polls + 1);
        if LOOKS_DUE.fetch_update(Relaxed, Relaxed, |looks| looks.checked_sub(1)).is_err() {
            return Ok(self.polls >= Some(POLLS_A_RETRY));
        }
        let armed: Vec<_> =
            calls.specs().filter(|(_, spec)| **spec != Spec::Off).map(|(mfa, _)| *mfa).collect();
        let displaced = erlang::find_displaced(&armed)?;
        give_up(&displaced, calls, tracers, |names| {
            format!("another tool has cleared or taken {names}; calls were missed until each was armed again")
        });
        Ok(!displaced.is_empty() || self.polls.is_some())
    }
}
