//! `tasks=`, for a language whose tasks are known by a thread's number, and perhaps by a name.

use std::any::Any;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tracetap_core::host::{Error, Field, Filter, FilterRequest};

/// A comma list of numbers and of names, which may be globs.
pub struct TaskSelector {
    text: String,
    threads: Vec<u64>,
    names: Vec<Field>,
    has_matched: AtomicBool,
}

impl TaskSelector {
    /// For [`Host::filter`](tracetap_core::host::Host::filter). The host's events then override `Source::passes`.
    pub fn parse(asked: FilterRequest, has_names: bool) -> Result<Box<dyn Filter>, Error> {
        let (Some(text), None) = (asked.tasks, asked.match_spec) else {
            return Err(
                "match= is for Erlang alone; use a D predicate, or a pattern of tracetap calls".into()
            );
        };
        let (mut threads, mut names) = (Vec::new(), Vec::new());
        for word in text.split(',').map(str::trim) {
            match word.parse() {
                Ok(thread) => threads.push(thread),
                _ if has_names && !word.is_empty() => {
                    names.push(Field::parse(word).ok_or_else(|| format!("tasks={text}: a '[' has no ']'"))?)
                }
                _ => {
                    let names = if has_names { " or names" } else { "" };
                    return Err(format!("tasks={text}: expected a comma list of thread ids{names}").into());
                }
            }
        }
        Ok(Box::new(Self { text: text.into(), threads, names, has_matched: false.into() }))
    }

    /// The filter that [`parse`](Self::parse) has made.
    #[inline]
    pub fn of(filter: &dyn Filter) -> &Self {
        (filter as &dyn Any).downcast_ref().expect("the host makes no other filter")
    }

    /// Runs on the event path.
    pub fn selects(&self, thread: u64, name: &str) -> bool {
        let is_selected = self.threads.contains(&thread) || self.names.iter().any(|glob| glob.matches(name));
        if is_selected && !self.has_matched.load(Relaxed) {
            self.has_matched.store(true, Relaxed);
        }
        is_selected
    }
}

impl Filter for TaskSelector {
    fn admits(&self, task: u64) -> bool {
        self.selects(task, "")
    }

    fn warnings(&self) -> Vec<String> {
        let warning =
            || format!("no task of tasks={} had an event; counter by=task shows those that have", self.text);
        (!self.has_matched.load(Relaxed)).then(warning).into_iter().collect()
    }
}
