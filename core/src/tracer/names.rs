//! The names of the tasks that a tracer's results show. The host is asked once for each.

use crate::tracer::host;
use std::collections::HashSet;

/// A tracer's later tasks go unnamed.
const MAX_TASKS: usize = 20_000;

#[derive(Default)]
pub struct Names {
    asked: HashSet<u64>,
}

impl Names {
    /// The text and the name of each of these tasks that is new, and has a name.
    pub fn find(&mut self, tasks: impl Iterator<Item = u64>) -> Vec<(String, String)> {
        let new: Vec<_> =
            tasks.filter(|task| self.asked.len() < MAX_TASKS && self.asked.insert(*task)).collect();
        if new.is_empty() { Vec::new() } else { host::current().name_tasks(&new) }
    }
}
