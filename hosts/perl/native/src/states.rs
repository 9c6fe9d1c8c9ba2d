//! `task-state` and `wall-N`. Only its own thread may look into an interpreter, so that fires them, as its present op
//! ends: the time of a `sleep` goes to the line that has slept. One that stays in an op is reported with no stack.

use crate::interpreters::{Owed, Request, Shared, registry};
use std::time::{Duration, Instant};
use tracetap_host::states::TaskState;
use tracetap_host::{self as host, Frame, Survey, lock};

/// How long an answer is waited for: by a snapshot, and by a sample.
const PATIENCE: [Duration; 2] = [Duration::from_millis(300), Duration::from_secs(2)];

pub fn fire(shared: &Shared, owed: Vec<Owed>, frames: &[Frame]) {
    let thread = shared.thread.load(std::sync::atomic::Ordering::Relaxed) as u64;
    for Owed { asker, weight, is_running, .. } in owed {
        let state = if is_running { "running" } else { "waiting" };
        TaskState {
            id: thread,
            task: thread.into(),
            thread: (thread, ""),
            state,
            kind: "thread",
            frames,
            ..TaskState::default()
        }
        .fire(asker, weight);
    }
}

pub fn survey(survey: &Survey) {
    let (all, is_snapshot) = (registry().all.clone(), survey.most == usize::MAX);
    for shared in &all {
        let thread = shared.thread.load(std::sync::atomic::Ordering::Relaxed) as u64;
        let is_running = host::isolated(move || host::is_runnable(thread)).unwrap_or(false);
        lock(&shared.owed).push(Owed {
            asker: survey.into(),
            weight: survey.weight,
            is_running,
            since: Instant::now(),
        });
        shared.ask(Request::State);
    }
    let (start, patience) = (Instant::now(), PATIENCE[usize::from(!is_snapshot)]);
    while is_snapshot
        && start.elapsed() <= patience
        && all.iter().any(|shared| !lock(&shared.owed).is_empty())
    {
        host::sleep(Duration::from_millis(5));
    }
    for shared in all {
        let late = lock(&shared.owed).extract_if(.., |owed| owed.since.elapsed() >= patience).collect();
        fire(&shared, late, &[Frame::label("[in one op, such as a system call]")]);
    }
}
