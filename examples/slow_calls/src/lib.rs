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
use tracetap_abi::{
    Backend, Event, Interest, Offer, OptionInfo, Result, Role, Setup, Value, Verdict, export_backend,
};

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
        setup.task_words((SLOTS * SLOT_WORDS) as u32);
        setup.configure("dynvarsize", "32m")?;
        Ok(Self { nanos, origin: setup.start_time() - 1 })
    }

    fn probe(&self, offer: &Offer) -> Result<Interest> {
        let (probe, calls) = (offer.probe(), Interest::always().reading_calls().reading_time());
        Ok(match (probe.role(), probe.argument_index("args")) {
            (Role::Instant, _) => Interest::never(),
            (_, Some(place)) => calls.reading_argument(place).with_word(place as u64),
            // An argument that does not exist reads as nothing.
            (_, None) => calls.with_word(probe.arguments().len() as u64),
        })
    }

    fn trace(&self, (): &mut (), event: &Event) -> Verdict {
        match (event.probe().role(), event.is_paired()) {
            (Role::Entry, true) => self.begin(event),
            (Role::Entry, false) => {}
            (_, true) => return self.end(event),
            (_, false) => event.warn("slow_calls: give it the entries too, as with function-*"),
        }
        Verdict::Keep
    }
}

/// The task's slots; none if there is no room, which the core counts as a drop.
fn slots<'e>(event: &Event<'e>, create: bool) -> &'e [Slot] {
    event.task_state(create).unwrap_or_default().as_chunks().0
}

impl SlowCalls {
    /// The core keeps one word until the call ends: here its start, and in the low byte its slot.
    fn begin(&self, event: &Event) {
        let index = match event.recall_parent() {
            0 => 0,
            parent => (usize::from(parent as u8) + 1).min(SLOTS),
        };
        if event.remember(event.time().saturating_sub(self.origin) << 8 | index as u64)
            && let Some(slot) = slots(event, true).get(index)
        {
            let (mut text, place) = ([0; SLOT_BYTES], event.word() as usize);
            let length = event.format(event.argument(place), &mut text).len();
            text[length..].fill(0);
            slot.iter()
                .zip(text.as_chunks().0)
                .for_each(|(word, bytes)| word.set(u64::from_ne_bytes(*bytes)));
        }
    }

    fn end(&self, event: &Event) -> Verdict {
        let word @ 1.. = event.recall() else { return Verdict::Keep };
        // Taking the text zeroes the slot, and the core frees state that is all zero.
        let slot = slots(event, false).get(usize::from(word as u8));
        let text =
            slot.map_or([[0; 8]; SLOT_WORDS], |slot| slot.each_ref().map(|word| word.take().to_ne_bytes()));
        let nanos = event.time().saturating_sub(self.origin + (word >> 8));
        if nanos < self.nanos {
            return Verdict::Keep;
        }
        event.add_field(c"micros", (nanos / 1000).into());
        if let Some(text @ [_, ..]) = text.as_flattened().split(|byte| *byte == 0).next() {
            event.add_field(c"args", Value::text(text));
        }
        Verdict::Pass
    }
}

export_backend!(SlowCalls);
