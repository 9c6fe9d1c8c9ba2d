//! `sampler`: passes some events on, each with the weight of those that it stands for.
//!
//! A call is chosen or not as a whole: its return is passed exactly when its entry was.

use std::ffi::CStr;
use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tracetap_abi::{
    Backend, Event, Interest, Offer, OptionInfo, Result, Role, Setup, Verdict, export_backend,
};

const SECOND: u64 = 1_000_000_000;
/// A rate may run this far ahead of itself, so that a short burst is passed whole.
const BURST: u64 = SECOND / 10;

struct Sampler {
    rule: Rule,
    adds_stack: bool,
}

enum Rule {
    EveryOnThread(u64),
    EveryInTask(u64),
    Probability(f64),
    Rate {
        /// Nanoseconds for each event passed.
        spacing: u64,
        /// Until when the rate has been used up.
        used_until: AtomicU64,
    },
}

#[derive(Default)]
struct Thread {
    /// The events since the last that was passed, with those that the core is yet to skip.
    seen: u64,
    random: fastrand::Rng,
}

impl Rule {
    /// The event's weight, if it is chosen.
    #[inline]
    fn choose(&self, thread: &mut Thread, event: &Event) -> Option<f64> {
        match *self {
            Self::EveryOnThread(every) => {
                thread.seen += 1;
                let weight = (thread.seen == every).then(|| std::mem::take(&mut thread.seen) as f64);
                if event.skip(every - 1 - thread.seen) {
                    thread.seen = every - 1;
                }
                weight
            }
            Self::EveryInTask(every) => {
                let seen = &event.task_state(true)?[0];
                seen.set(seen.get() + 1);
                (seen.get() == every).then(|| seen.take() as f64)
            }
            Self::Probability(chance) => (thread.random.f64() < chance).then(|| chance.recip()),
            Self::Rate { spacing, ref used_until } => {
                thread.seen += 1;
                let now = event.time();
                let claim = |until: u64| {
                    (until < now + BURST.max(spacing) - spacing + 1).then(|| until.max(now) + spacing)
                };
                used_until
                    .fetch_update(Relaxed, Relaxed, claim)
                    .ok()
                    .map(|_| std::mem::take(&mut thread.seen) as f64)
            }
        }
    }
}

impl Backend for Sampler {
    const NAME: &CStr = c"sampler";
    const ABOUT: &CStr = c"passes some events on";
    const OPTIONS: &[OptionInfo] = &[
        OptionInfo::new(c"every", c"pass every Nth event"),
        OptionInfo::new(c"probability", c"pass each event with this chance"),
        OptionInfo::new(c"rate", c"pass at most N/s"),
        OptionInfo::new(c"per", c"where every= counts: thread (the default) or task"),
        OptionInfo::new(c"stack", c"true to add the stack to each event that is passed"),
    ];
    type Thread = Thread;

    fn create(setup: &mut Setup) -> Result<Self> {
        let every: Option<NonZeroU64> = setup.parse("every", "a whole number above 0")?;
        let chance = |text: &str| text.parse().ok().filter(|chance| *chance > 0.0 && *chance <= 1.0);
        let chance =
            setup.parse_with("probability", "a number above 0 and at most 1, such as 0.01", chance)?;
        let rate = |text: &str| {
            text.strip_suffix("/s").unwrap_or(text).parse().ok().filter(|rate| (1..=SECOND).contains(rate))
        };
        let rate: Option<u64> = setup.parse_with("rate", "a whole number a second, such as 100/s", rate)?;
        let in_task = setup.parse_with("per", "thread or task", |text| {
            ["thread", "task"].contains(&text).then(|| text == "task")
        })?;
        let adds_stack = setup.parse("stack", "true or false")?.unwrap_or(false);
        if adds_stack {
            setup.reads_stacks();
        }
        let rule = match (every, chance, rate, in_task) {
            (Some(every), None, None, Some(true)) => {
                setup.task_words(1);
                Rule::EveryInTask(every.get())
            }
            (Some(every), None, None, _) => Rule::EveryOnThread(every.get()),
            (None, Some(chance), None, None) => Rule::Probability(chance),
            (None, None, Some(rate), None) => {
                Rule::Rate { spacing: SECOND.div_ceil(rate), used_until: AtomicU64::new(0) }
            }
            (None, _, _, Some(_)) => return Err("per= goes only with every=".into()),
            _ => return Err("give one of every=N, probability=P and rate=N/s".into()),
        };
        Ok(Self { rule, adds_stack })
    }

    fn probe(&self, _: &Offer) -> Result<Interest> {
        let interest = Interest::always().reading_calls();
        let interest = if self.adds_stack { interest.reading_stack() } else { interest };
        Ok(match self.rule {
            Rule::EveryOnThread(_) => interest.skipping(),
            Rule::Rate { .. } => interest.reading_time(),
            _ => interest,
        })
    }

    #[inline]
    fn trace(&self, thread: &mut Thread, event: &Event) -> Verdict {
        let weight = match event.is_paired().then(|| event.probe().role()) {
            None => self.rule.choose(thread, event),
            Some(Role::Entry) => {
                self.rule.choose(thread, event).filter(|weight| event.remember(weight.to_bits()))
            }
            Some(_) => Some(f64::from_bits(event.recall())).filter(|weight| *weight > 0.0),
        };
        let Some(weight) = weight else { return Verdict::Keep };
        event.weigh(weight);
        if self.adds_stack && !event.add_field(c"stack", event.stack(0)) {
            event.error("sampler: the event has no room for another field");
        }
        Verdict::Pass
    }
}

export_backend!(Sampler);
