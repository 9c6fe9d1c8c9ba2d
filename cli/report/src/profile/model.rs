//! Random programs, whose times a plain model works out, against the pairing and the tree.

use super::pairing::Call;
use super::pairing::CallStep;
use super::pairing::Ending;
use super::pairing::MAX_OPEN;
use super::pairing::Pairing;
use super::pairing::Partial;
use super::pairing::Position;
use super::pairing::UNTIMED;
use super::tree::FunctionId;
use super::tree::NodeId;
use super::tree::Profile;
use super::tree::Unit;
use fastrand::Rng;
use std::collections::BTreeMap;
use std::collections::BTreeSet;

const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];

/// A call as (task, begin, end, depth, name).
type Span = (u8, u64, u64, u32, String);

struct Run {
    pairing: Pairing,
    calls: Vec<(Span, u64, bool, Ending)>,
}

fn keep(calls: &mut Vec<(Span, u64, bool, Ending)>) -> impl FnMut(&Call) {
    |call| {
        let span = (call.task[0], call.begin, call.end, call.depth, call.name.into());
        calls.push((span, call.off, call.began, call.ending));
    }
}

impl Run {
    fn new(unit: Unit) -> Self {
        Self { pairing: Pairing::new(unit), calls: Vec::new() }
    }

    fn function(&mut self, name: &str) -> FunctionId {
        self.pairing.profile().intern(name, None)
    }

    fn step(&mut self, task: u8, time: u64, step: CallStep) {
        let place = Position { recording: 0, task: &[task], time };
        self.pairing.step(place, step, &mut keep(&mut self.calls));
    }

    fn enter(&mut self, task: u8, time: u64, name: &str, level: Option<u32>) {
        let function = self.function(name);
        self.step(task, time, CallStep::Entry { function, level, weight: 1.0 });
    }

    fn leave(&mut self, task: u8, time: u64, name: &str, level: Option<u32>) {
        let function = self.function(name);
        self.step(task, time, CallStep::Exit { function, level, ending: Ending::Returned });
    }

    fn finish(&mut self, end: u64) -> (Profile, Partial) {
        self.pairing.finish(|_| Some(end), &mut keep(&mut self.calls))
    }
}

/// Each function's self and total.
type Times = BTreeMap<String, (u64, u64)>;

fn times(profile: &Profile) -> Times {
    let lines = profile.table().into_iter().filter(|line| line.total > 0.0);
    lines.map(|line| (line.function.name.clone(), (line.own as u64, line.total as u64))).collect()
}

fn expect(times: &[(&str, u64, u64)]) -> Times {
    times.iter().map(|(name, own, total)| ((*name).into(), (*own, *total))).collect()
}

/// What really happened: at each tick, every task's whole stack is charged.
#[derive(Default)]
struct Expected {
    times: Times,
    calls: BTreeMap<Span, u64>,
}

#[derive(Default)]
struct Task {
    /// Each call's name, beginning and time off the scheduler.
    stack: Vec<(&'static str, u64, u64)>,
    is_off: bool,
}

impl Expected {
    fn tick(&mut self, unit: Unit, task: &mut Task) {
        task.stack.iter_mut().for_each(|(_, _, off)| *off += u64::from(task.is_off));
        if let Some((top, ..)) = task.stack.last().filter(|_| unit == Unit::Wall || !task.is_off) {
            for name in task.stack.iter().map(|(name, ..)| *name).collect::<BTreeSet<_>>() {
                let (own, total) = self.times.entry(name.into()).or_default();
                (*own, *total) = (*own + u64::from(name == *top), *total + 1);
            }
        }
    }

    fn pop(&mut self, number: u8, task: &mut Task, time: u64) -> Option<&'static str> {
        let (name, begin, off) = task.stack.pop()?;
        self.calls.insert((number, begin, time, task.stack.len() as u32, name.into()), off);
        Some(name)
    }
}

/// Runs a random program, of which the pairing misses the ticks in `lost`.
fn simulate(seed: u64, ticks: u64, lost: &[std::ops::Range<u64>]) -> (Expected, Run, Profile) {
    let mut random = Rng::with_seed(seed);
    let (unit, has_levels) = (if random.bool() { Unit::Wall } else { Unit::Running }, random.bool());
    let (deepens, names) = (random.u32(35..65), random.usize(1..=NAMES.len()));
    let mut tasks: Vec<_> = (0..random.u8(1..4)).map(|_| Task::default()).collect();
    let (mut truth, mut run) = (Expected::default(), Run::new(unit));
    for time in 1..=ticks {
        tasks.iter_mut().for_each(|task| truth.tick(unit, task));
        let number = random.u8(..tasks.len() as u8);
        let task = &mut tasks[usize::from(number)];
        let level = |task: &Task| has_levels.then_some(task.stack.len() as u32);
        let step = match random.u32(..100) {
            chance if task.is_off || chance >= 90 => {
                task.is_off = !task.is_off;
                CallStep::Scheduled(!task.is_off)
            }
            chance if chance < deepens || task.stack.is_empty() => {
                let (name, level) = (NAMES[random.usize(..names)], level(task));
                task.stack.push((name, time, 0));
                CallStep::Entry { function: run.function(name), level, weight: 1.0 }
            }
            chance => {
                let function = run.function(truth.pop(number, task, time).unwrap());
                let ending = if chance % 4 == 0 { Ending::Raised } else { Ending::Returned };
                CallStep::Exit { function, level: level(task), ending }
            }
        };
        match lost.iter().find(|interval| interval.contains(&time)) {
            Some(interval) => run.pairing.lose(0, interval.end - 1),
            None => run.step(number, time, step),
        }
    }
    for (number, task) in (0..).zip(&mut tasks) {
        while truth.pop(number, task, ticks).is_some() {}
    }
    let (profile, _) = run.finish(ticks);
    (truth, run, profile)
}

#[test]
fn times_and_calls_are_those_of_the_model_however_deep_the_recursion() {
    for seed in 0..60 {
        let (truth, run, profile) = simulate(seed, if seed % 10 == 0 { 1200 } else { 150 }, &[]);
        assert_eq!(times(&profile), truth.times, "seed {seed}");
        let calls: BTreeMap<_, _> = run.calls.into_iter().map(|(span, off, ..)| (span, off)).collect();
        assert_eq!(calls, truth.calls, "seed {seed}");
        for (index, line) in profile.table().iter().enumerate() {
            let arcs = profile.arcs().into_iter().filter(|((_, callee), _)| callee.index() == index);
            let sums =
                arcs.fold((0.0, 0.0), |(calls, total), (_, arc)| (calls + arc.calls, total + arc.total));
            assert_eq!(sums, (line.function.calls, line.total), "seed {seed}");
        }
    }
}

#[test]
fn lost_events_never_add_time_or_join_two_calls() {
    for seed in 0..200 {
        let mut random = Rng::with_seed(!seed);
        let lost = [0, 100].map(|from| from + random.u64(..60)).map(|from| from..from + random.u64(1..40));
        let (truth, run, profile) = simulate(seed, 200, &lost);
        for (name, (own, total)) in times(&profile) {
            assert!(own <= truth.times[&name].0 && total <= truth.times[&name].1, "seed {seed}: {name}");
        }
        for ((task, begin, end, _, name), off, began, ending) in run.calls {
            let mut real = truth.calls.iter().filter(|(its, _)| its.0 == task && its.4 == name);
            let is_real = real.any(|(its, its_off)| match (began, ending) {
                (false, _) => its.1 <= begin && its.2 == end,
                (true, Ending::Unseen) => its.1 == begin && its.2 >= end,
                (true, _) => (its.1, its.2, *its_off) == (begin, end, off),
            });
            assert!(is_real, "seed {seed}: {name} from {begin} to {end}");
        }
    }
}

#[test]
fn time_after_a_return_is_given_up_is_the_callers_total_but_not_its_own() {
    let mut run = Run::new(Unit::Wall);
    run.enter(0, 0, "a", Some(1));
    let function = run.function("b");
    run.step(0, 10, CallStep::GivenUp { function, weight: 1.0 });
    run.leave(0, 100, "a", Some(1));
    let (profile, partial) = run.finish(200);
    assert_eq!(times(&profile), expect(&[("a", 10, 100), (UNTIMED, 90, 90)]));
    assert_eq!(partial, Partial { given_up: 1, ..Partial::default() });
}

#[test]
fn a_call_that_ends_unseen_has_only_the_time_for_which_it_was_seen() {
    for has_levels in [false, true] {
        let (mut run, level) = (Run::new(Unit::Wall), |level| has_levels.then_some(level));
        run.enter(0, 0, "a", level(1));
        run.enter(0, 10, "b", level(2));
        run.enter(0, 15, "c", level(3));
        run.leave(0, 100, "a", level(1));
        let (profile, partial) = run.finish(200);
        assert_eq!(times(&profile), expect(&[("a", 10, 100), ("b", 5, 5), (UNTIMED, 85, 85)]));
        assert_eq!(partial, Partial { unseen: 2, ..Partial::default() });
    }
}

#[test]
fn coroutines_that_take_turns_each_end_their_own_call() {
    let mut run = Run::new(Unit::Wall);
    run.enter(1, 0, "fetch", None);
    run.enter(2, 10, "fetch", None);
    run.leave(1, 40, "fetch", None);
    run.leave(2, 100, "fetch", None);
    assert_eq!(times(&run.finish(100).0), expect(&[("fetch", 130, 130)]));
    assert_eq!(run.calls[0].0, (1, 0, 40, 0, "fetch".into()));
}

#[test]
fn an_endless_loop_of_tail_calls_takes_bounded_room() {
    let (mut run, turns) = (Run::new(Unit::Wall), MAX_OPEN as u64 + 10);
    let functions = ["a", "b"].map(|name| run.function(name));
    for time in 0..turns {
        let step = CallStep::Entry { function: functions[time as usize % 2], level: None, weight: 1.0 };
        run.pairing.step(Position { recording: 0, task: &[], time }, step, &mut |_| {});
    }
    let (profile, partial) = run.pairing.finish(|_| Some(turns), &mut |_| {});
    assert_eq!((partial.open, partial.crowded, profile.nodes().len()), (MAX_OPEN as u64, 10, 5));
    assert_eq!(times(&profile)["a"].1, turns);
}

#[test]
fn too_many_stacks_keep_their_self_times_and_say_so() {
    let mut profile = Profile::new(Unit::Events);
    let functions: Vec<_> = (0..800).map(|number| profile.intern(&format!("f{number}"), None)).collect();
    for outer in &functions {
        let outer = profile.child(NodeId::ROOT, *outer);
        for inner in &functions {
            let node = profile.child(outer, *inner);
            profile.add(node, 1.0);
        }
    }
    assert!(profile.nodes().len() < 530_000 && profile.notes[0].contains("totals are too low"));
    let table = profile.table();
    assert!(functions.iter().all(|function| table[function.index()].own == 800.0));
}
