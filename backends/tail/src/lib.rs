//! `tail`: holds each task's last events, and passes them on when a call raises or is slow.

use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use tracetap_abi::{
    Backend, Event, Held, Interest, Offer, OptionInfo, Result, Role, Setup, Verdict, export_backend,
};

const MAX_LAST: usize = 1_000_000;
const NEVER: u64 = u64::MAX;

// A probe's word.
const ENDS_A_CALL: u64 = 1;
const IS_TIMER: u64 = 2;

struct Tail {
    held: Held,
    last: AtomicUsize,
    on_exception: AtomicBool,
    /// A call that takes so many nanoseconds is slow.
    slow: AtomicU64,
    has_ends: AtomicBool,
}

/// Whether `on=` has `exception`, and its time for `slow`.
fn triggers(text: &str) -> Option<(bool, u64)> {
    text.split(',').map(str::trim).try_fold((false, NEVER), |(on_exception, slow), word| {
        match word.strip_prefix("slow:") {
            Some(time) => {
                Some((on_exception, humantime::parse_duration(time).ok()?.as_nanos().try_into().ok()?))
            }
            None => (word == "exception").then_some((true, slow)),
        }
    })
}

impl Tail {
    fn read_options(&self, setup: &Setup) -> Result {
        let last = |text: &str| text.parse().ok().filter(|last| (1..=MAX_LAST).contains(last));
        let last = setup.parse_with("last", "a number from 1 to 1000000", last)?;
        if let Some((on_exception, slow)) =
            setup.parse_with("on", "exception, slow:TIME or both, as in exception,slow:50ms", triggers)?
        {
            self.on_exception.store(on_exception, Relaxed);
            self.slow.store(slow, Relaxed);
        }
        last.into_iter().for_each(|last| self.last.store(last, Relaxed));
        Ok(())
    }

    fn is_trigger(&self, event: &Event) -> bool {
        let slow = self.slow.load(Relaxed);
        self.on_exception.load(Relaxed) && event.has_raised()
            || slow != NEVER
                && event.entry_time().is_some_and(|began| event.time().saturating_sub(began) >= slow)
    }
}

impl Backend for Tail {
    const NAME: &CStr = c"tail";
    const ABOUT: &CStr = c"passes on a task's last events when a call raises or is slow";
    const OPTIONS: &[OptionInfo] = &[
        OptionInfo::new(
            c"last",
            c"how many events are passed on, with the one that is the cause; 50 by default",
        ),
        OptionInfo::new(c"on", c"exception (the default), slow:TIME, or both with a comma between"),
        OptionInfo::new(c"size", c"cut a held event's values at this size; 4k by default"),
    ];
    type Thread = ();

    fn create(setup: &mut Setup) -> Result<Self> {
        let size = |text: &str| {
            parse_size::Config::new()
                .with_binary()
                .parse_size(text)
                .ok()
                .filter(|size| (64..=1 << 20).contains(size))
        };
        let held = Held::open(setup)?
            .cut_at(setup.parse_with("size", "a size from 64 to 1m", size)?.unwrap_or(4096) as u32);
        let tail = Self {
            held,
            last: 50.into(),
            on_exception: true.into(),
            slow: NEVER.into(),
            has_ends: false.into(),
        };
        tail.read_options(setup).map(|()| tail)
    }

    fn reconfigure(&self, setup: &Setup) -> Result {
        setup.allow_only(&["last", "on"]).and_then(|()| self.read_options(setup))
    }

    fn probe(&self, offer: &Offer) -> Result<Interest> {
        let (probe, interest) = (offer.probe(), Interest::always().reading_time());
        if matches!(probe.role(), Role::Return | Role::Exception) {
            self.has_ends.store(true, Relaxed);
            let interest =
                probe.argument_index("raised").into_iter().fold(interest, Interest::reading_argument);
            return Ok(interest.reading_entry().with_word(ENDS_A_CALL));
        }
        let is_timer = probe.provider() == "dtrace"
            || probe.provider() == "profile" && probe.name().starts_with("tick-");
        Ok(interest.with_word(if is_timer { IS_TIMER } else { 0 }))
    }

    #[inline]
    fn trace(&self, (): &mut (), event: &Event) -> Verdict {
        let before = self.last.load(Relaxed) - 1;
        match event.word() {
            IS_TIMER => {}
            ENDS_A_CALL if self.is_trigger(event) => {
                self.held.discard(event, ..self.held.count(event).saturating_sub(before));
                self.held.release(event, ..);
            }
            _ => {
                self.held.hold(event, before);
                return Verdict::Keep;
            }
        }
        Verdict::Pass
    }

    fn finish(&self, event: &Event) -> Result {
        if !self.has_ends.load(Relaxed) {
            event.warn("tail: no probe was the end of a call, so nothing could be passed on; add the returns and exceptions");
        }
        Ok(())
    }
}

export_backend!(Tail);
