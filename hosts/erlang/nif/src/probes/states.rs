//! `task-state`, `table-state` and `wall-N`. `tracetap_state` asks the processes, a batch at a time.

use crate::enif::{Immediate, Term};
use crate::event::stacks::CallSite;
use crate::functions::shapes::PROVIDER;
use crate::vm::erlang::{self, Details};
use crate::vm::server;
use crate::vm::terms::FromTerm;
use std::sync::LazyLock;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use tracetap_abi::ArgumentType::{Integer, Text};
use tracetap_abi::Value;
use tracetap_host::states::{self, TaskState};
use tracetap_host::{Error, Family, Survey};

const BATCH: usize = 500;
/// A longer wait would miss more of the processes that have only just begun.
const MAX_EVENING: Duration = Duration::from_millis(5);
/// The VM's default `backtrace_depth`, for OTP 25, where the real one is not measured.
const USUAL_DEPTH: u32 = 8;

pub static FAMILIES: LazyLock<[Family; 2]> = LazyLock::new(|| {
    let table = [(c"table", Text), (c"owner", Text), (c"size", Integer), (c"memory", Integer)];
    [states::task_probe(PROVIDER), states::probe(PROVIDER, "table-state", &table)]
});

pub fn survey(survey: &Survey) -> Result<(), Error> {
    let [is_of_tasks, is_of_tables] = FAMILIES.map(|family| family[0].id() == survey.probe.id());
    if is_of_tables {
        return tables(survey);
    }
    let start = Instant::now();
    let mut pids = erlang::all_processes()?;
    pids.retain(|pid| {
        !server::is_own(*pid) && survey.tracer.filter.as_ref().is_none_or(|filter| filter.admits(pid.bits()))
    });
    let (weight, depth) =
        (survey.weight * states::choose(survey.most, &mut pids), erlang::stack_depth()?.max(USUAL_DEPTH));
    if !is_of_tasks {
        even_out(start.elapsed());
    }
    for batch in pids.chunks(BATCH).take_while(|_| survey.tracer.stopped().is_none()) {
        let tasks = erlang::task_states(batch, is_of_tasks)?;
        tasks.term().list().for_each(|task| _ = fire(survey, task, weight, depth));
    }
    Ok(())
}

/// Listing takes longer while the program computes, which would push samples out of those moments. So each listing is made
/// to last as long as the slowest has lately.
fn even_out(took: Duration) {
    static SLOWEST: Mutex<Duration> = Mutex::new(Duration::ZERO);
    let mut slowest = tracetap_host::lock(&SLOWEST);
    *slowest = slowest.mul_f64(0.98).max(took.min(MAX_EVENING));
    let rest = slowest.saturating_sub(took);
    drop(slowest);
    tracetap_host::sleep(rest);
}

fn fire(survey: &Survey, task: Term, weight: f64, depth: u32) -> Option<()> {
    let [pid, state, stack, details] = task.as_tuple()?;
    let (pid, (sizes, name, started_as, waits_on)) =
        (pid.as_local_task()?, Details::from_term(details).unwrap_or_default());
    let frames: Vec<_> = stack.list().filter_map(CallSite::of).map(|site| site.text.lend()).collect();
    TaskState {
        id: pid.bits(),
        task: Value::text(&pid.written()),
        state: &state.to_text()?,
        sizes: sizes.try_into().unwrap_or_default(),
        name: &name,
        kind: &started_as.map(|call| call.to_string()).unwrap_or_default(),
        waits_on: &waits_on.join("\t"),
        frames: &frames,
        is_cut: stack.list_length().is_none_or(|length| length >= depth),
        ..TaskState::default()
    }
    .fire(survey, weight);
    Some(())
}

fn tables(survey: &Survey) -> Result<(), Error> {
    for (name, owner, size, memory) in erlang::table_states()? {
        let [name, written] = [name.to_text(), Immediate::written(owner)];
        let task = TaskState { id: owner.bits(), task: Value::text(&written), ..TaskState::default() };
        task.fire_with(survey.into(), 1.0, &[Value::text(&name), task.task, size.into(), memory.into()]);
    }
    Ok(())
}
