//! `sampler`: passes some events on, each with the weight of those that it stands for.
//!
//! A call is chosen or not as a whole: its return is passed exactly when its entry was.

mod key;
mod rate;
mod stride;

use fastrand::Rng;
use key::{Key, LastKey};
use rate::{Rate, SECOND};
use std::ffi::CStr;
use std::num::NonZeroU64;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use stride::{Place, Places, Stride};
use tracetap_abi::{
    Backend, Event, Interest, Offer, OptionInfo, Result, Role, Setup, Verdict, export_backend,
};
use tracetap_heap as _;

/// In a probe's word, if its samples may feed an estimate. Above it is one more than the place of the key's argument.
const VARIED: u64 = 1;

struct Sampler {
    rule: Rule,
    adds_stack: bool,
    /// As `stride=` has chosen.
    is_varied: Option<bool>,
    /// For the next thread.
    seed: AtomicU64,
    lacked_key: AtomicBool,
}

enum Rule {
    Every(AtomicU64, Series),
    /// The bits of a float.
    Probability(AtomicU64),
    Rate(Rate),
}

/// What `every=` takes one of.
enum Series {
    EventsOnThread,
    EventsInTask,
    /// With the seed of their hashes.
    Keys(Key, u64),
}

/// The options that give a rule its number.
struct Numbers {
    every: Option<u64>,
    chance: Option<f64>,
    rate: Option<u64>,
}

impl Numbers {
    fn read(setup: &Setup) -> Result<Self> {
        let chance = |text: &str| text.parse().ok().filter(|chance| *chance > 0.0 && *chance <= 1.0);
        let rate = |text: &str| {
            text.strip_suffix("/s").unwrap_or(text).parse().ok().filter(|rate| (1..=SECOND).contains(rate))
        };
        Ok(Self {
            every: setup.parse("every", "a whole number above 0")?.map(NonZeroU64::get),
            chance: setup.parse_with(
                "probability",
                "a number above 0 and at most 1, such as 0.01",
                chance,
            )?,
            rate: setup.parse_with("rate", "a whole number a second, such as 100/s", rate)?,
        })
    }
}

#[derive(Default)]
struct Thread {
    places: Places,
    /// The events since the last that a rate passed.
    seen: u64,
    random: Option<Rng>,
    last_key: LastKey,
}

impl Sampler {
    /// The event's weight, if it is chosen.
    #[inline]
    fn choose(&self, thread: &mut Thread, event: &Event) -> Option<f64> {
        let is_varied = event.word() & VARIED != 0;
        let random =
            thread.random.get_or_insert_with(|| Rng::with_seed(self.seed.fetch_add(1, Relaxed)).fork());
        // The revision is read first, so that an N which is older is not taken for this revision's.
        let stride =
            |every: &AtomicU64| Stride { revision: event.revision(), every: every.load(Relaxed), is_varied };
        match self.rule {
            Rule::Every(ref every, Series::EventsOnThread) => {
                let place = thread.places.of(event.probe().id());
                let weight = stride(every).step(place, random);
                if event.skip(place.until_chosen - 1) {
                    place.until_chosen = 1;
                }
                weight
            }
            Rule::Every(ref every, Series::EventsInTask) => {
                event.with_task(|place| stride(every).step(place, random))?
            }
            Rule::Every(ref every, Series::Keys(ref key, seed)) => {
                let (every, place) = (every.load(Relaxed), (event.word() as usize >> 1).checked_sub(1));
                let hash = key.hash(event, place, seed, &mut thread.last_key).unwrap_or_else(|| {
                    if !self.lacked_key.load(Relaxed) {
                        self.lacked_key.store(true, Relaxed);
                    }
                    random.u64(..)
                });
                (hash <= (u64::MAX - 1) / every).then_some(every as f64)
            }
            Rule::Probability(ref chance) => Some(f64::from_bits(chance.load(Relaxed)))
                .filter(|chance| random.f64() < *chance)
                .map(f64::recip),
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
        OptionInfo::new(
            c"by",
            c"with every=: pass all the events of one key in N; task, request or args.NAME",
        ),
        OptionInfo::new(c"stack", c"true to add the stack to each event that is passed"),
        OptionInfo::new(
            c"stride",
            c"fixed, or varied for unbiased estimates; varied if a later stage aggregates",
        ),
        OptionInfo::new(c"seed", c"a number, to make the same choices again"),
    ];
    type Thread = Thread;

    fn create(setup: &mut Setup) -> Result<Self> {
        let Numbers { every, chance, rate } = Numbers::read(setup)?;
        let key = setup.parse_with("by", "task, request or args.NAME", Key::parse)?;
        let seed = setup.parse("seed", "a whole number")?;
        let in_task = setup.parse_with("per", "thread or task", |text| {
            ["thread", "task"].contains(&text).then(|| text == "task")
        })?;
        let adds_stack = setup.parse("stack", "true or false")?.unwrap_or(false);
        if adds_stack {
            setup.reads_stacks();
        }
        let series = match (in_task, key) {
            (None, None) => Series::EventsOnThread,
            _ if every.is_none() => {
                return Err(format!(
                    "{}= goes only with every=",
                    if in_task.is_some() { "per" } else { "by" }
                )
                .into());
            }
            (Some(false), None) => Series::EventsOnThread,
            (Some(true), None) => {
                setup.task_type::<Place>();
                setup.ignores_task_end();
                Series::EventsInTask
            }
            (None, Some(key)) => {
                // A chosen key's own row is whole, and would be overstated N times.
                setup.configure("estimates", "probes")?;
                Series::Keys(key, seed.unwrap_or(0))
            }
            (Some(_), Some(_)) => return Err("give by= or per=, and not both".into()),
        };
        let rule = match (every, chance, rate) {
            (Some(every), None, None) => Rule::Every(every.into(), series),
            (None, Some(chance), None) => Rule::Probability(chance.to_bits().into()),
            (None, None, Some(rate)) => Rule::Rate(Rate::new(rate)),
            _ => return Err("give one of every=N, probability=P and rate=N/s".into()),
        };
        let is_varied = setup.parse_with("stride", "fixed or varied", |text| {
            ["fixed", "varied"].contains(&text).then(|| text == "varied")
        })?;
        // Forks must not all make their parent's choices. A replay makes the same ones each time.
        let seed = seed.unwrap_or(setup.start_time() ^ u64::from(setup.pid()) << 40);
        Ok(Self {
            rule,
            adds_stack,
            is_varied,
            seed: Rng::with_seed(seed).u64(..).into(),
            lacked_key: false.into(),
        })
    }

    fn reconfigure(&self, setup: &Setup) -> Result {
        setup.allow_only(&["every", "probability", "rate"])?;
        match (&self.rule, Numbers::read(setup)?) {
            (Rule::Every(old, _), Numbers { every: Some(every), chance: None, rate: None }) => {
                old.store(every, Relaxed)
            }
            (Rule::Probability(old), Numbers { every: None, chance: Some(chance), rate: None }) => {
                old.store(chance.to_bits(), Relaxed)
            }
            (Rule::Rate(old), Numbers { every: None, chance: None, rate: Some(rate) }) => old.set(rate),
            _ => {
                return Err(
                    "of every=, probability= and rate=, only the one that it was started with can be changed"
                        .into(),
                );
            }
        }
        Ok(())
    }

    fn probe(&self, offer: &Offer) -> Result<Interest> {
        let is_varied = self.is_varied.unwrap_or(self.adds_stack || offer.is_aggregated_later());
        let word = if is_varied { VARIED } else { 0 };
        let interest = Interest::always().reading_calls().with_word(word);
        let interest = if self.adds_stack { interest.reading_stack() } else { interest };
        Ok(match &self.rule {
            Rule::Every(_, Series::EventsOnThread) => interest.skipping_apart(),
            Rule::Every(_, Series::Keys(Key::Argument(path), _)) => {
                path.place(offer.probe()).map_or(interest, |place| {
                    interest.reading_argument(place).with_word(word | (place as u64 + 1) << 1)
                })
            }
            Rule::Rate(_) => interest.reading_time(),
            _ => interest,
        })
    }

    fn finish(&self, event: &Event) -> Result {
        if let (Rule::Every(_, Series::Keys(Key::Argument(path), _)), true) =
            (&self.rule, self.lacked_key.load(Relaxed))
        {
            event.warn(&format!(
                "sampler: some events lacked the key in '{}', and were chosen one by one",
                path.name()
            ));
        }
        Ok(())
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
