//! The names of the tasks that a tracer's results show. The host is asked once for each.

use crate::tracer::host;
use std::collections::HashSet;

/// When a tracer has so many names, its later tasks go without.
const MAX_NAMES: usize = 20_000;

#[derive(Default)]
pub struct Names {
    /// Those that have been asked after lately.
    asked: HashSet<u64>,
    named: usize,
}

impl Names {
    /// The text and the name of each of these tasks that is new, and has a name.
    pub fn find(&mut self, tasks: impl Iterator<Item = u64>) -> Vec<(String, String)> {
        if self.asked.len() > 8 * MAX_NAMES {
            self.asked.clear();
        }
        let new: Vec<_> = tasks.filter(|task| self.named < MAX_NAMES && self.asked.insert(*task)).collect();
        let names = if new.is_empty() { Vec::new() } else { host::current().name_tasks(&new) };
        self.named += names.len();
        names
    }
}
