//! Changes the options of a running tracer's backends.

use super::setup::TracerSetup;
use crate::backend::stage::Stage;
use crate::event::route::GENERATION;
use crate::event::state::TracerState;
use crate::model::error::{Result, refuse};
use crate::model::pipeline::{StageText, conceal, rewrite};
use crate::model::text::suggestion;
use crate::sys::lock;
use crossbeam_channel::{RecvTimeoutError, bounded};
use std::collections::BTreeMap;
use std::mem;
use std::sync::atomic::Ordering::Release;
use std::time::Duration;

const POLL: Duration = Duration::from_millis(100);

impl TracerState {
    /// Has the keeper make the changes, and waits for it. A key is `KEY`, `BACKEND.KEY`, or `N.KEY` for the Nth backend.
    pub(crate) fn set(&self, changes: &[(String, String)]) -> Result {
        let (answer, answered) = bounded(1);
        lock(&self.changes).push((changes.into(), answer));
        self.keeper.unpark();
        // A keeper that is stuck has its tracer stopped.
        loop {
            match answered.recv_timeout(POLL) {
                Ok(outcome) => return outcome,
                Err(RecvTimeoutError::Timeout) if self.stopped().is_none() => {}
                Err(_) => refuse!("the tracer has stopped"),
            }
        }
    }

    /// On the keeper: makes the changes that await it.
    pub(super) fn reconfigure(&self) {
        let waiting = mem::take(&mut *lock(&self.changes));
        waiting.into_iter().for_each(|(changes, answer)| _ = answer.send(self.change(changes)));
    }

    fn change(&self, changes: Vec<(String, String)>) -> Result {
        let mut by_stage = BTreeMap::<u8, Vec<(String, String)>>::new();
        for (key, value) in changes {
            let (stage, name) = self.find_option(&key)?;
            by_stage.entry(stage.index).or_default().push((name.into(), value));
        }
        for (done, (index, options)) in by_stage.into_iter().enumerate() {
            let stage = &self.stages[usize::from(index)];
            let outcome = TracerSetup::reconfigure(self, stage, &options);
            outcome.map_err(|why| {
                if done == 0 { why } else { format!("{why}; the earlier backends have been changed").into() }
            })?;
            self.revision.fetch_add(1, Release);
            GENERATION.advance();
            self.note_options(index.into(), &options);
        }
        Ok(())
    }

    fn find_option<'k>(&self, key: &'k str) -> Result<(&Stage, &'k str)> {
        let (owner, name) = key.rsplit_once('.').map_or((None, key), |(owner, name)| (Some(owner), name));
        let is_meant = |stage: &&Stage| {
            owner.is_none_or(|owner| owner == stage.backend.name || owner.parse() == Ok(stage.index + 1))
        };
        let meant = || self.stages.iter().filter(is_meant);
        let mut able: Vec<_> = meant().filter(|stage| stage.backend.has_option(name)).collect();
        let given = self.stages_given(name);
        if able.iter().any(|stage| given.contains(&stage.index)) {
            able.retain(|stage| given.contains(&stage.index));
        }
        match able[..] {
            [stage] => Ok((stage, name)),
            [] if meant().count() == 0 => {
                refuse!("the tracer has no backend '{}'", owner.unwrap_or_default())
            }
            [] => {
                let known =
                    meant().flat_map(|stage| &stage.backend.options).map(|option| option.name.as_str());
                refuse!("no backend of the tracer has an option '{key}'{}", suggestion(name, known))
            }
            [one, other, ..] if one.backend.name == other.backend.name => {
                refuse!(
                    "two backends have {name}=; write {}.{name} or {}.{name}",
                    one.index + 1,
                    other.index + 1
                )
            }
            [one, other, ..] => {
                refuse!(
                    "two backends have {name}=; write {}.{name} or {}.{name}",
                    one.backend.name,
                    other.backend.name
                )
            }
        }
    }

    /// The places of the backends that the pipeline gives an option to.
    fn stages_given(&self, name: &str) -> Vec<u8> {
        let (mut given, mut places) = (Vec::new(), 0..);
        let _ = rewrite(&lock(&self.pipeline), |stage: &mut StageText| {
            given.extend(places.next().filter(|_| stage.options.iter().any(|(its, _)| its == name)));
            Result::Ok(())
        });
        given
    }

    /// Keeps the text that `status` shows up to date.
    fn note_options(&self, index: usize, options: &[(String, String)]) {
        let (mut pipeline, mut places) = (lock(&self.pipeline), 0..);
        let change = |stage: &mut StageText| {
            if places.next() == Some(index) {
                stage.options.retain(|(name, _)| options.iter().all(|(changed, _)| changed != name));
                stage.options.extend_from_slice(options);
            }
            Result::Ok(())
        };
        *pipeline = conceal(&rewrite(&pipeline, change).unwrap_or_default());
    }
}
