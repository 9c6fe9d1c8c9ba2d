//! `tail`: holds each task's or request's last events, and passes them on when a call raises or is slow.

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
const IS_HOP: u64 = 3;
const IS_EXIT: u64 = 4;
/// The places of some of the arguments of `request-hop`.
const QUEUED: usize = 5;
const DURATION: usize = 8;

struct Tail {
    held: Held,
    is_per_request: bool,
    last: AtomicUsize,
    on_exception: AtomicBool,
    on_exit: AtomicBool,
    /// A call that takes so many nanoseconds is slow.
    slow: AtomicU64,
    has_ends: AtomicBool,
}

/// Whether `on=` has `exception` and `exit`, and its time for `slow`.
fn triggers(text: &str) -> Option<(bool, bool, u64)> {
    text.split(',').map(str::trim).try_fold((false, false, NEVER), |(on_exception, on_exit, slow), word| {
        match word {
            "exception" => Some((true, on_exit, slow)),
            "exit" => Some((on_exception, true, slow)),
            _ => Some((
                on_exception,
                on_exit,
                humantime::parse_duration(word.strip_prefix("slow:")?).ok()?.as_nanos().try_into().ok()?,
            )),
        }
    })
}

/// Whether `process-exit` is for a reason that OTP would not log.
fn is_normal_exit(event: &Event) -> bool {
    let reason = event.argument(1);
    let tag = if reason.kind() == tracetap_abi::Kind::Tuple { event.element(reason, 0) } else { reason };
    matches!(event.text(tag, &mut [0; 16]), Some(b"normal" | b"shutdown"))
}

impl Tail {
    fn read_options(&self, setup: &Setup) -> Result {
        let last = |text: &str| text.parse().ok().filter(|last| (1..=MAX_LAST).contains(last));
        let last = setup.parse_with("last", "a number from 1 to 1000000", last)?;
        if let Some((on_exception, on_exit, slow)) = setup.parse_with(
            "on",
            "some of exception, exit and slow:TIME, as in exception,slow:50ms",
            triggers,
        )? {
            self.on_exception.store(on_exception, Relaxed);
            self.on_exit.store(on_exit, Relaxed);
            self.slow.store(slow, Relaxed);
        }
        last.into_iter().for_each(|last| self.last.store(last, Relaxed));
        Ok(())
    }

    fn is_trigger(&self, event: &Event) -> bool {
        let slow = self.slow.load(Relaxed);
        self.on_exception.load(Relaxed) && event.has_raised()
            || slow != NEVER
                && !self.is_per_request
                && event.entry_time().is_some_and(|began| event.time().saturating_sub(began) >= slow)
    }
}

impl Backend for Tail {
    const NAME: &CStr = c"tail";
    const ABOUT: &CStr = c"passes on a task's last events when a call raises or is slow";
    const OPTIONS: &[OptionInfo] = &[
        OptionInfo::new(
            c"last",
            c"how many events are passed on, with the one that is the cause; 50 by default, or 1000 of a request",
        ),
        OptionInfo::new(c"on", c"a comma list of exception (the default), exit and slow:TIME"),
        OptionInfo::new(c"per", c"task (the default); or request, where it is the request that must be slow"),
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
        let per = |text: &str| ["task", "request"].contains(&text).then(|| text == "request");
        let is_per_request = setup.parse_with("per", "task or request", per)?.unwrap_or(false);
        let tail = Self {
            held: if is_per_request { held.by_request(setup) } else { held },
            is_per_request,
            last: if is_per_request { 1000 } else { 50 }.into(),
            on_exception: true.into(),
            on_exit: false.into(),
            slow: NEVER.into(),
            has_ends: is_per_request.into(),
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
        if self.is_per_request && probe.name() == "request-hop" {
            return Ok([QUEUED, DURATION]
                .into_iter()
                .fold(interest, Interest::reading_argument)
                .with_word(IS_HOP));
        }
        if (probe.provider(), probe.name()) == ("erlang", "process-exit") {
            self.has_ends.fetch_or(self.on_exit.load(Relaxed), Relaxed);
            return Ok(interest.reading_argument(1).with_word(IS_EXIT));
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
            // A request's first hop here is the one that has no queue before it.
            IS_HOP
                if event.argument(QUEUED).as_int().is_none()
                    && event.argument(DURATION).as_int().is_some() =>
            {
                if event
                    .argument(DURATION)
                    .as_int()
                    .is_some_and(|took| (took as u64) < self.slow.load(Relaxed))
                {
                    self.held.discard(event, ..);
                    return Verdict::Keep;
                }
                self.held.release(event, ..);
            }
            IS_EXIT if self.on_exit.load(Relaxed) && !is_normal_exit(event) => {
                _ = self.held.release(event, ..)
            }
            IS_EXIT if !self.is_per_request => return (self.held.discard(event, ..), Verdict::Keep).1,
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
