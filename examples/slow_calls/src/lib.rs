//! An example backend in Rust. It passes on the end of each call that has taken too long, with the
//! fields `micros` and `args`:
//!
//! ```text
//! erlang:shop::function-* | ./libslow_calls.so ms=100
//! python:shop::function-* | ./libslow_calls.so ms=100 | file path=slow.tap
//! ```
//!
//! It knows calls by their probes' roles, and so serves any language. The arguments are only lent, and
//! nobody yet knows which call will be slow; so each entry's are copied, as text, to the task's state.

use std::cell::Cell;
use std::ffi::CStr;
use tracetap_abi::{Backend, Event, Interest, Offer, OptionInfo, Result, Role, Setup};
use tracetap_abi::{Value, Verdict, export_backend};

/// A task's state has a slot for each of this many calls. Those within them are timed, with no `args`.
const SLOTS: usize = 16;
const SLOT_WORDS: usize = 16;
const SLOT_BYTES: usize = SLOT_WORDS * 8;

/// A text, padded with zeroes.
type Slot = [Cell<u64>; SLOT_WORDS];

struct SlowCalls {
    nanos: u64,
    /// Before any event, so that no call is remembered as 0.
    origin: u64,
}

impl Backend for SlowCalls {
    const NAME: &CStr = c"slow_calls";
    const ABOUT: &CStr = c"passes on the slow calls, with their arguments";
    const OPTIONS: &[OptionInfo] =
        &[OptionInfo::new(c"ms", c"a call is slow if it takes this many milliseconds; 100 by default")];
    type Thread = ();

    fn create(setup: &mut Setup) -> Result<Self> {
        let to_nanos = |ms: &str| ms.parse::<f64>().ok().filter(|ms| *ms >= 0.0).map(|ms| (ms * 1e6) as u64);
        let nanos = setup.parse_with("ms", "a number of milliseconds", to_nanos)?.unwrap_or(100_000_000);
        // The first word counts the slots that are in use.
        setup.task_words((1 + SLOTS * SLOT_WORDS) as u32);
        setup.configure("dynvarsize", "32m")?;
        Ok(Self { nanos, origin: setup.start_time() - 1 })
    }

    fn probe(&self, offer: &Offer) -> Result<Interest> {
        let (probe, calls) = (offer.probe(), Interest::always().reading_calls().reading_time());
        Ok(match (probe.role(), probe.argument_index("args")) {
            (Role::Instant, _) => Interest::never(),
            (Role::Entry, Some(place)) => calls.reading_argument(place).with_word(place as u64 + 1),
            _ => calls,
        })
    }

    fn trace(&self, (): &mut (), event: &Event) -> Verdict {
        match event.probe().role() {
            _ if !event.is_paired() => Verdict::Keep,
            Role::Entry => self.begin(event),
            _ => self.end(event),
        }
    }
}

/// The count of slots in use, and the slots.
fn state<'e>(event: &Event<'e>) -> Option<(&'e Cell<u64>, &'e [Slot])> {
    let (used, slots) = event.task_state(true)?.split_first()?;
    Some((used, slots.as_chunks().0))
}

impl SlowCalls {
    /// The core keeps one word until the call ends: here its start, and in the low byte its slot.
    fn begin(&self, event: &Event) -> Verdict {
        let Some((used, slots)) = state(event) else { return Verdict::Keep };
        let index = used.get();
        if event.remember(event.time().saturating_sub(self.origin) << 8 | index)
            && let Some((slot, place)) = slots.get(index as usize).zip(event.word().checked_sub(1))
        {
            let mut text = [0; SLOT_BYTES];
            let length = event.format(event.argument(place as usize), &mut text).len();
            text[length..].fill(0);
            slot.iter()
                .zip(text.as_chunks().0)
                .for_each(|(word, bytes)| word.set(u64::from_ne_bytes(*bytes)));
            used.set(index + 1);
        }
        Verdict::Keep
    }

    fn end(&self, event: &Event) -> Verdict {
        let (word @ 1.., Some((used, slots))) = (event.recall(), state(event)) else { return Verdict::Keep };
        let (start, index) = (self.origin + (word >> 8), word & 0xff);
        // Zeroed state is freed. Any later slots are of calls whose ends were never seen.
        let freed = slots.get(index as usize..used.replace(index) as usize).unwrap_or_default();
        let text = freed.first().map(|slot| slot.each_ref().map(|word| word.get().to_ne_bytes()));
        freed.as_flattened().iter().for_each(|word| word.set(0));

        let nanos = event.time().saturating_sub(start);
        if nanos < self.nanos {
            return Verdict::Keep;
        }
        event.add_field(c"micros", (nanos / 1000).into());
        if let Some(text) = text.iter().flat_map(|text| text.as_flattened().split(|byte| *byte == 0)).next() {
            event.add_field(c"args", Value::text(text));
        }
        Verdict::Pass
    }
}

export_backend!(SlowCalls);
