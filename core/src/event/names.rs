//! Notes the tasks that results show, so that the keeper can ask the host for their names.

use super::context::EventContext;
use crate::event::source::Source;
use crate::model::hash::scatter;
use tracetap_abi::Value;

/// The most that one thread notes between two readings.
const MAX_NEW: usize = 256;

pub struct ShownTasks {
    /// Those noted lately, each at a place that follows from its number.
    recent: [u64; 64],
    pub new: Vec<u64>,
}

impl Default for ShownTasks {
    fn default() -> Self {
        Self { recent: [0; 64], new: Vec::with_capacity(MAX_NEW) }
    }
}

impl<S: Source> EventContext<'_, S> {
    pub fn note_task(&mut self, value: Value) {
        let Some(task) = Some(value)
            .filter(|value| !super::handles::is_the_core_s(*value))
            .and_then(|value| self.source.task_of(value))
        else {
            return;
        };
        let ShownTasks { recent, new } = &mut self.half().shown_tasks;
        let place = &mut recent[(scatter(task) >> 58) as usize];
        if *place != task && new.len() < MAX_NEW {
            *place = task;
            new.push(task);
            // A task can be asked for its name only while it lives.
            self.tracer().wake_keeper();
        }
    }
}
