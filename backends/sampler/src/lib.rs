//! `sampler`: passes some events on, each with the weight of those that it stands for.
//!
//! A call is chosen or not as a whole: its return is passed exactly when its entry was.

mod rate;
mod stride;

use fastrand::Rng;
use rate::{Rate, SECOND};
use std::ffi::CStr;
use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use stride::{Place, Places, Stride};
use tracetap_abi::{
    Backend, Event, Interest, Offer, OptionInfo, Result, Role, Setup, Verdict, export_backend,
};
use tracetap_heap as _;

/// A probe's word, if its samples may feed an estimate.
const VARIED: u64 = 1;

struct Sampler {
    rule: Rule,
    adds_stack: bool,
    /// As `stride=` has chosen.
    is_varied: Option<bool>,
    /// For the next thread.
    seed: AtomicU64,
}

enum Rule {
    EveryOnThread(u64),
    EveryInTask(u64),
    Probability(f64),
    Rate(Rate),
}

#[derive(Default)]
struct Thread {
    places: Places,
    /// The events since the last that a rate passed.
    seen: u64,
    random: Option<Rng>,
}

impl Sampler {
    /// The event's weight, if it is chosen.
    #[inline]
    fn choose(&self, thread: &mut Thread, event: &Event) -> Option<f64> {
        let is_varied = event.word() == VARIED;
        let random =
            thread.random.get_or_insert_with(|| Rng::with_seed(self.seed.fetch_add(1, Relaxed)).fork());
        match self.rule {
            Rule::EveryOnThread(every) => {
                let place = thread.places.of(event.probe().id());
                let is_chosen = Stride { every, is_varied }.step(place, random);
                if event.skip(place.until_chosen - 1) {
                    place.until_chosen = 1;
                }
                is_chosen.then_some(every as f64)
            }
            Rule::EveryInTask(every) => {
                let [until, after, ..] = event.task_state(true)? else { return None };
                let mut place = Place { until_chosen: until.get(), after_chosen: after.get() };
                let is_chosen = Stride { every, is_varied }.step(&mut place, random);
                until.set(place.until_chosen);
                after.set(place.after_chosen);
                is_chosen.then_some(every as f64)
            }
            Rule::Probability(chance) => (random.f64() < chance).then(|| chance.recip()),
            Rule::Rate(ref rate) if is_varied => rate.draw(event.time(), random),
            Rule::Rate(ref rate) => {
                thread.seen += 1;
                rate.has_room(event.time()).then(|| std::mem::take(&mut thread.seen) as f64)
            }
        }
    }
}

impl Backend for Sampler {
    const NAME: &CStr = c"sampler";
    const ABOUT: &CStr = c"passes some events on";
    const OPTIONS: &[OptionInfo] = &[
        OptionInfo::new(c"every", c"pass one of every N events of each probe"),
        OptionInfo::new(c"probability", c"pass each event with this chance"),
        OptionInfo::new(c"rate", c"pass N/s"),
        OptionInfo::new(c"per", c"where every= counts: thread (the default) or task"),
        OptionInfo::new(c"stack", c"true to add the stack to each event that is passed"),
        OptionInfo::new(
            c"stride",
            c"fixed, or varied for unbiased estimates; varied if a later stage aggregates",
        ),
        OptionInfo::new(c"seed", c"a number, to make the same choices again"),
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
                setup.task_words(2);
                setup.ignores_task_end();
                Rule::EveryInTask(every.get())
            }
            (Some(every), None, None, _) => Rule::EveryOnThread(every.get()),
            (None, Some(chance), None, None) => Rule::Probability(chance),
            (None, None, Some(rate), None) => Rule::Rate(Rate::new(rate)),
            (None, _, _, Some(_)) => return Err("per= goes only with every=".into()),
            _ => return Err("give one of every=N, probability=P and rate=N/s".into()),
        };
        let is_varied = setup.parse_with("stride", "fixed or varied", |text| {
            ["fixed", "varied"].contains(&text).then(|| text == "varied")
        })?;
        // Forks must not all make their parent's choices. A replay makes the same ones each time.
        let seed = setup
            .parse("seed", "a whole number")?
            .unwrap_or(setup.start_time() ^ u64::from(setup.pid()) << 40);
        Ok(Self { rule, adds_stack, is_varied, seed: Rng::with_seed(seed).u64(..).into() })
    }

    fn probe(&self, offer: &Offer) -> Result<Interest> {
        let is_varied = self.is_varied.unwrap_or(self.adds_stack || offer.is_aggregated_later());
        let interest = Interest::always().reading_calls().with_word(if is_varied { VARIED } else { 0 });
        let interest = if self.adds_stack { interest.reading_stack() } else { interest };
        Ok(match self.rule {
            Rule::EveryOnThread(_) => interest.skipping_apart(),
            Rule::Rate(_) => interest.reading_time(),
            _ => interest,
        })
    }

    #[inline]
    fn trace(&self, thread: &mut Thread, event: &Event) -> Verdict {
        let weight = match event.is_paired().then(|| event.probe().role()) {
            None => self.choose(thread, event),
            Some(Role::Entry) => self.choose(thread, event).filter(|weight| event.remember(weight.to_bits())),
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
