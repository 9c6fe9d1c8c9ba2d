//! Who waits on whom, and the circles in that.

use super::Task;
use std::collections::{HashMap, HashSet};

/// The tasks, by their targets and by what those who wait may call them.
pub struct Index<'a> {
    all: &'a [&'a Task],
    by_name: HashMap<(&'a str, &'a str), usize>,
}

impl<'a> Index<'a> {
    pub fn new(all: &'a [&'a Task]) -> Self {
        let names = all
            .iter()
            .enumerate()
            .flat_map(|(place, task)| [&task.name, &task.id].map(|name| ((&*task.place, &**name), place)));
        Self { all, by_name: names.collect() }
    }

    /// A task of another node's is `TASK on NODE`.
    fn place_of(&self, target: &str, awaited: &str) -> Option<usize> {
        let (task, target) =
            awaited.rsplit_once(" on ").filter(|(_, node)| node.contains('@')).unwrap_or((awaited, target));
        self.by_name.get(&(target, task)).copied()
    }

    pub fn find(&self, target: &str, awaited: &str) -> Option<&'a Task> {
        self.place_of(target, awaited).map(|place| self.all[place])
    }

    /// Each in the order of its waits. The tasks are asked one after another, so two that call each other in turn may
    /// seem to make one.
    pub fn circles(&self) -> Vec<Vec<&'a Task>> {
        let awaited = |place: usize| {
            self.all[place]
                .waits_on
                .iter()
                .filter_map(move |other| self.place_of(&self.all[place].place, other))
        };
        let (mut seen, mut circles) = (HashSet::new(), Vec::new());
        for start in 0..self.all.len() {
            // The way from the start, and at each task those that are still to be followed.
            let mut way: Vec<_> = seen.insert(start).then(|| (start, awaited(start))).into_iter().collect();
            while let Some((_, others)) = way.last_mut() {
                match others.next() {
                    None => drop(way.pop()),
                    Some(next) if seen.insert(next) => way.push((next, awaited(next))),
                    Some(next) => {
                        let circle: Vec<_> =
                            way.iter().map(|(place, _)| *place).skip_while(|place| *place != next).collect();
                        circles.extend(
                            (!circle.is_empty())
                                .then(|| circle.iter().map(|place| self.all[*place]).collect()),
                        );
                    }
                }
            }
        }
        circles
    }
}
