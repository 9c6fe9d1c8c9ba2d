//! The tasks that a tracer has selected.
//!
//! `tracetap_tasks` finds those that exist. From then on the event path keeps the selection up to date,
//! as processes take a selected name, start a selected application, or are spawned by a member.

use crate::enif::{Immediate, Term};
use crate::vm::erlang;
use crate::vm::known_tasks;
use crate::vm::wakeup::ARMER;
use arc_swap::ArcSwap;
use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use tracetap_abi::Naming;
use tracetap_host::{Error, lock};
use tracetap_host::{Field, WordMap};

/// The selections of the tracers that are armed.
pub static ARMED: LazyLock<ArcSwap<Vec<Arc<Selection>>>> = LazyLock::new(ArcSwap::default);

/// What can make a process a member later.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Root {
    Name(Immediate),
    Application(Immediate),
}

struct Watched {
    root: Root,
    /// As the user wrote it.
    text: String,
    with_children: bool,
    has_appeared: AtomicBool,
    /// Another process has taken the place of the first.
    has_restarted: AtomicBool,
}

pub struct Selection {
    /// Its text, but for its patterns.
    other_parts: String,
    pub has_new: bool,
    pub has_existing: bool,
    /// Whether it takes in the children of any member.
    pub follows: bool,
    /// Something that it names did not exist at first, so any process may come to be a member.
    pub is_waiting: bool,
    /// The tasks of the moment when it was first armed, if it needs to know.
    existing: OnceLock<HashSet<u64>>,
    /// The members whose children are not members, and those whose children are.
    members: [WordMap<0, 7>; 2],
    /// From `kind:` and `label:`. Any process may come to match one.
    patterns: Vec<(Naming, Field)>,
    watched: Vec<Watched>,
    /// It may have members that the event path has not seen, or that lack their flags.
    is_stale: AtomicBool,
    pub needs_flags: AtomicBool,
    has_overflowed: AtomicBool,
    additions: AtomicUsize,
    /// How many members there were at the last sweep, and those found to have ended.
    swept: Mutex<(usize, Vec<u64>)>,
}

/// Takes out the parts that are `kind:` or `label:`. A comma within braces is a label's.
fn split_patterns(text: &str) -> Option<(Vec<(Naming, Field)>, String)> {
    let (mut patterns, mut others, mut depth) = (Vec::new(), Vec::new(), 0);
    for part in text.split(|c| (depth += i32::from(c == '{') - i32::from(c == '}'), c == ',' && depth == 0).1)
    {
        match part.trim().split_once(':') {
            Some(("kind", pattern)) => patterns.push((Naming::Kind, Field::parse(pattern)?)),
            Some(("label", pattern)) => patterns.push((Naming::Name, Field::parse(pattern)?)),
            _ => others.push(part),
        }
    }
    Some((patterns, others.join(",")))
}

impl Selection {
    pub fn new(text: &str, waits: bool) -> Result<Self, Error> {
        let (patterns, other_parts) =
            split_patterns(text).ok_or_else(|| format!("tasks={text}: a '[' has no ']'"))?;
        let checked = match other_parts.is_empty() && !patterns.is_empty() {
            true => Ok(Default::default()),
            false => erlang::check_selector(&other_parts, waits)?,
        };
        let (has_new, has_existing, follows, roots) =
            checked.map_err(|why| format!("tasks={text}: {why}"))?;
        let watch = |(kind, name, text, with_children, exists): erlang::Root| Watched {
            root: if kind == "name" { Root::Name(name) } else { Root::Application(name) },
            text,
            with_children,
            has_appeared: exists.into(),
            has_restarted: false.into(),
        };
        let watched: Vec<_> = roots.into_iter().map(watch).collect();
        Ok(Self {
            other_parts,
            has_new,
            has_existing,
            follows,
            is_waiting: !patterns.is_empty()
                || watched.iter().any(|watched| !watched.has_appeared.load(Relaxed)),
            existing: OnceLock::new(),
            members: Default::default(),
            patterns,
            watched,
            is_stale: true.into(),
            needs_flags: false.into(),
            has_overflowed: false.into(),
            additions: 0.into(),
            swept: Mutex::default(),
        })
    }

    #[inline]
    pub fn has(&self, task: u64) -> bool {
        let by_age =
            |existing: &HashSet<u64>| if existing.contains(&task) { self.has_existing } else { self.has_new };
        self.members.iter().any(|members| members.find(task).is_some())
            || self.existing.get().is_some_and(by_age)
            || self.reads_names() && self.has_name_of(task)
    }

    #[inline]
    pub fn reads_names(&self) -> bool {
        !self.patterns.is_empty()
    }

    /// A kind is also known by its module alone.
    #[inline(never)]
    fn has_name_of(&self, task: u64) -> bool {
        self.patterns.iter().any(|(which, pattern)| {
            let text = known_tasks::text(task, *which).unwrap_or_default();
            let module = tracetap_erlang_notation::elixir::split_function(text).map(|(module, ..)| module);
            pattern.matches(text) || module.is_some_and(|module| crate::functions::is_module(pattern, module))
        })
    }

    pub fn roots(&self) -> impl Iterator<Item = Root> {
        self.watched.iter().map(|watched| watched.root)
    }

    /// The members that are to be given flags one by one, and whether their children are members.
    pub fn members(&self, with_children: bool) -> impl Iterator<Item = u64> {
        let existing = self.existing.get().filter(|_| self.has_existing && !with_children);
        self.members[usize::from(with_children)].keys().chain(existing.into_iter().flatten().copied())
    }

    fn add(&self, task: u64, with_children: bool) {
        self.additions.fetch_add(1, Relaxed);
        let members = &self.members[usize::from(with_children)];
        if members.find(task).is_none() && !members.add(task, []) {
            self.has_overflowed.store(true, Relaxed);
        }
    }

    /// Looks for members, if there may be unknown ones. True if any needs its flags. A member that
    /// lacked them may have spawned unseen, so that is then to be done again.
    pub fn refresh(&self) -> Result<bool, Error> {
        if !self.is_stale.swap(false, Relaxed) || self.other_parts.is_empty() {
            return Ok(false);
        }
        let mut has_grown = self.watched.iter().any(|watched| watched.has_restarted.load(Relaxed));
        if (self.has_new || self.has_existing) && self.existing.get().is_none() {
            has_grown |=
                self.existing.set(erlang::all_tasks()?.into_iter().map(Immediate::bits).collect()).is_ok();
        }
        let (alone, with_children) = erlang::find_members(&self.other_parts)?;
        for (with_children, found) in [(false, alone), (true, with_children)] {
            let found = found.into_iter().flatten().map(Immediate::bits);
            for task in found.filter(|task| self.members[usize::from(with_children)].find(*task).is_none()) {
                self.add(task, with_children);
                self.is_stale.fetch_or(with_children, Relaxed);
                has_grown = true;
            }
        }
        Ok(has_grown)
    }

    /// Forgets the members that have ended, once enough have come to make that worth while. A task's last
    /// events come after it has ceased to count as alive, so it goes at the sweep after that.
    pub fn sweep(&self) {
        let (size, ended) = &mut *lock(&self.swept);
        ended.drain(..).for_each(|task| self.members.iter().for_each(|members| members.remove(task)));
        if self.additions.load(Relaxed) > *size / 2 + 64 {
            self.additions.store(0, Relaxed);
            let all = self.members.iter().flat_map(WordMap::keys);
            let (living, dead): (Vec<_>, _) = all.partition(|task| Immediate::of_task(*task).is_alive());
            (*size, *ended) = (living.len(), dead);
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        let lags = !self.is_waiting && self.needs_flags.load(Relaxed);
        let about = |watched: &Watched| match &watched.text {
            text if !watched.has_appeared.load(Relaxed) => {
                Some(format!("tasks={text} never matched a process"))
            }
            text if lags && watched.has_restarted.load(Relaxed) => {
                Some(format!("{text} was started again, and events of its first milliseconds may be missing"))
            }
            _ => None,
        };
        let overflow = self
            .has_overflowed
            .load(Relaxed)
            .then(|| "tasks= selected too many processes, and some were left out".into());
        self.watched.iter().filter_map(about).chain(overflow).collect()
    }
}

/// Runs on the event path, as a process is spawned.
pub fn follow(parent: Term, child: Term) {
    for selection in ARMED.load().iter().filter(|selection| selection.follows) {
        if let Some((parent, child)) = parent.as_local_task().zip(child.as_local_task())
            && selection.members[1].find(parent.bits()).is_some()
        {
            selection.add(child.bits(), true);
        }
    }
}

/// Runs on the event path, as a process takes a name or starts an application.
pub fn adopt(root: Root, task: Immediate) {
    for selection in ARMED.load().iter() {
        for watched in selection.watched.iter().filter(|watched| watched.root == root) {
            selection.add(task.bits(), watched.with_children);
            watched.has_restarted.store(watched.has_appeared.swap(true, Relaxed), Relaxed);
            selection.is_stale.store(true, Relaxed);
            ARMER.replan();
        }
    }
}
