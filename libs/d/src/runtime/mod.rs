//! Runs a program on the event path.
//!
//! [`Runtime::fire`] takes no lock and never waits. It allocates only while a thread's [`Scratch`]
//! grows to the size that the program needs. Code has no loops and a bounded size, so it ends.

mod actions;
mod data;
mod firing;
mod frame;
mod integers;
mod numbers;
mod shortcut;
mod speculation;
mod store;
mod strings;
mod subroutines;
mod typos;
mod variables;
mod warnings;

pub use firing::Firing;
pub use frame::Scratch;
pub(crate) use strings::cut;
pub(crate) use variables::held_words;

use crate::compiler::{Plan, Shape};
use crate::program::Part;
use crate::{ProbeInfo, Program, Reads};
use speculation::Speculations;
use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use store::Store;
use typos::Typos;
use warnings::Warnings;

/// A program, and the state that it has in one target.
pub struct Runtime {
    program: Program,
    /// Append-only, so that events read it while probes are offered.
    sites: boxcar::Vec<Site>,
    error_site: OnceLock<usize>,
    exited: AtomicBool,
    globals: Box<[AtomicI64]>,
    store: Store,
    /// How many tasks have had entries in the store. Task numbers are used again; these are not.
    owners: AtomicU64,
    speculations: Speculations,
    /// For each clause.
    faults: Box<[AtomicU32]>,
    drops: [AtomicU64; 3],
    warnings: Warnings,
    /// Never taken by `fire`.
    offers: Mutex<Offers>,
    ended: Mutex<Ended>,
}

/// A probe that the program has clauses for.
struct Site {
    plan: Arc<Plan>,
    /// Its name's fields as D strings.
    fields: [&'static [u8]; 4],
    /// The program's joined texts, as they are for this probe.
    joined: Box<[Box<[u8]>]>,
    probe: ProbeInfo,
    /// For `BEGIN`, `END` and ticks, which every target fires: how often this one has.
    rounds: Option<AtomicU64>,
    runs_after_exit: bool,
}

#[derive(Default)]
struct Offers {
    plans: HashMap<Shape, Arc<Plan>>,
    sites: HashMap<u32, usize>,
    typos: Typos,
}

/// Tasks that have ended, whose entries are still in the store.
#[derive(Default)]
struct Ended {
    owners: HashSet<u64>,
    words: u64,
}

#[derive(Clone, Copy)]
enum Loss {
    Variable,
    Speculation,
    SpeculativeRecord,
}

fn zeros<T: Default>(count: usize) -> Box<[T]> {
    std::iter::repeat_with(T::default).take(count).collect()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Runtime {
    pub fn new(program: Program) -> Self {
        let (layout, options) = (&program.layout, &program.options);
        Self {
            sites: boxcar::Vec::new(),
            error_site: OnceLock::new(),
            exited: AtomicBool::new(false),
            globals: zeros(layout.globals),
            store: Store::new(if layout.dynamics > 0 { options.dynvarsize } else { 0 }),
            owners: AtomicU64::new(0),
            speculations: Speculations::new(
                options.nspec,
                if layout.speculations.is_some() { options.specsize() } else { 0 },
            ),
            faults: zeros(program.clauses.len()),
            drops: Default::default(),
            warnings: Warnings::new(&program),
            offers: Mutex::default(),
            ended: Mutex::default(),
            program,
        }
    }

    /// Offers a probe, with the places of the [descriptions](Program::descriptions) that match it,
    /// in rising order. If a clause can run for it, the answer is its word for [`Self::fire`].
    pub fn offer(&self, probe: ProbeInfo, descriptions: &[usize]) -> Option<(usize, Reads)> {
        let fields = probe.fields.map(|field| cut(field.as_bytes(), self.program.options.string_bytes()));
        let shape = Shape::of(&self.program, &probe, &fields, descriptions);
        if shape.is_idle() {
            return None;
        }
        let [provider, _, _, name] = probe.fields;
        let is_timer = provider == "dtrace" || (provider == "profile" && name.starts_with("tick-"));
        let Offers { plans, sites, .. } = &mut *lock(&self.offers);
        let plan =
            plans.entry(shape).or_insert_with_key(|shape| Arc::new(Plan::compile(&self.program, shape)));
        let word = *sites.entry(probe.id).or_insert_with(|| {
            // The host's last counts come after a timer's `exit()`, of calls that were made before it.
            let runs_after_exit = (provider, name) == ("dtrace", "END") || plan.only_counts && !is_timer;
            let (plan, rounds) = (plan.clone(), is_timer.then(AtomicU64::default));
            let join = |parts: &Vec<Part>| {
                let texts = parts.iter().map(|part| match part {
                    Part::Literal(bytes) => bytes,
                    Part::ProbeField(place) => fields[*place],
                });
                cut(&texts.collect::<Vec<_>>().concat(), self.program.options.string_bytes()).into()
            };
            let joined = self.program.joined.iter().map(join).collect();
            self.sites.push(Site { plan, fields, joined, probe, rounds, runs_after_exit })
        });
        if (provider, name) == ("dtrace", "ERROR") {
            self.error_site.get_or_init(|| word);
        }
        Some((word, plan.reads.and(self.program.error_reads())))
    }

    /// Refuses a probe's clause if it reads an `args.NAME` that none of its probes can have. Not for events with fields.
    pub fn check_names(&self, probe: &ProbeInfo, descriptions: &[usize]) -> Result<(), String> {
        let fields = probe.fields.map(|field| cut(field.as_bytes(), self.program.options.string_bytes()));
        let shape = Shape::of(&self.program, probe, &fields, descriptions);
        lock(&self.offers).typos.check(&self.program, probe, &shape, descriptions)
    }

    /// Whether the probe that has this word only aggregates constants, by keys that are the same for every event.
    pub fn only_counts(&self, word: usize) -> bool {
        self.sites.get(word).is_some_and(|site| site.plan.only_counts)
    }

    /// Runs the clauses of the probe that has this word, and says whether one called `pass()`.
    #[inline]
    pub fn fire<'a>(&'a self, scratch: &mut Scratch, word: usize, firing: &impl Firing<'a>) -> bool {
        let Some(site) = self.sites.get(word) else { return false };
        // Relaxed: it guards no data, and a firing that misses it was concurrent with the exit.
        if self.exited.load(Relaxed) && !site.runs_after_exit {
            return false;
        }
        let mut steps = &site.plan.steps[..];
        while let [step, rest @ ..] = steps {
            if !shortcut::run(step, site, self.program.options.string_bytes(), firing) {
                return frame::run(self, site, steps, scratch, firing);
            }
            steps = rest;
        }
        false
    }

    /// Frees the `self->` arrays and the speculations of a task that has ended. Not for the event path.
    pub fn task_ended(&self, task: u64, state: &[std::cell::Cell<u64>]) {
        if self
            .program
            .layout
            .speculations
            .and_then(|word| state.get(word))
            .is_some_and(|count| count.get() > 0)
        {
            self.speculations.orphan_those_of(task);
        }
        let Some([owner, words, ..]) = self.program.layout.task_arrays.and_then(|first| state.get(first..))
        else {
            return;
        };
        if words.get() == 0 {
            return;
        }
        let mut ended = lock(&self.ended);
        ended.owners.insert(owner.get());
        ended.words += words.get();
        // A sweep reads the whole store, so it waits until it has something to gain.
        if ended.words * 8 >= self.program.options.dynvarsize as u64 / 64 {
            let Ended { owners, .. } = std::mem::take(&mut *ended);
            self.store.remove_where(|key| owners.contains(&key[variables::OWNER]));
        }
    }

    /// What one must know to trust the results.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.losses().chain(self.warnings.warnings(&self.program))
    }

    /// What the language itself has dropped, in dtrace's words, with what to do about it.
    fn losses(&self) -> impl Iterator<Item = String> {
        let kinds = [
            ("dynamic variable drop", "; assign 0 to free an entry, or raise dynvarsize"),
            ("failed speculation", " (no speculative buffer available); raise nspec"),
            ("speculative drop", "; raise specsize"),
        ];
        self.drops.iter().zip(kinds).filter_map(|(count, (what, advice))| match count.load(Relaxed) {
            0 => None,
            count => Some(format!("{count} {what}{}{advice}", if count == 1 { "" } else { "s" })),
        })
    }

    #[cold]
    fn lose<'a>(&self, loss: Loss, firing: &impl Firing<'a>) {
        self.drops[loss as usize].fetch_add(1, Relaxed);
        firing.count_drop();
    }
}
