//! The core's `event/protocol.rs`, run by loom through the schedules of a keeper and a thread, and the stale
//! values that each load may see. Each model must pass as the file stands, and fail when it is weakened.

mod atomic;
#[path = "../../core/src/event/protocol.rs"]
#[expect(dead_code, reason = "what only reports a state is no part of a protocol")]
mod protocol;
mod world;

use atomic::{WEAKENED, barrier_everywhere};
use loom::model::Builder;
use loom::thread;
use std::panic::catch_unwind;
use std::rc::Rc;
use world::{Setting, View, World};

/// The most times that a schedule cuts a thread short. `LOOM_MAX_PREEMPTIONS` sets another bound.
const PREEMPTIONS: usize = 3;

type Model = fn(Rc<World>);

/// Fires on another thread, which ends with its view and the number of events that the tracer took.
fn firing(world: &Rc<World>, events: usize, view: Option<View>) -> thread::JoinHandle<(View, u32)> {
    let world = world.clone();
    thread::spawn(move || {
        let mut view = view.unwrap_or_else(|| world.move_in());
        let taken = (0..events).map(|_| world.fire(&mut view)).sum();
        (view, taken)
    })
}

fn publish(world: Rc<World>) {
    let thread = firing(&world, 1, None);
    world.attach();
    let (mut view, _) = thread.join().unwrap();
    assert_eq!(world.fire(&mut view), 1, "an event after the attach is missed");
}

fn read_and_reset(world: Rc<World>) {
    world.attach();
    let thread = firing(&world, 2, Some(world.move_in()));
    let mut keeper = world.keeper();
    let meanwhile = keeper.read() + keeper.read();
    thread.join().unwrap();
    assert_eq!(meanwhile + keeper.read() + keeper.read(), 2, "the readings do not sum to the whole");
}

/// The thread is a new one, so it may also come too late for the keeper's list.
fn detach(world: Rc<World>) {
    world.attach();
    let thread = firing(&world, 1, None);
    let mut keeper = world.keeper();
    let count = keeper.finish();
    keeper.retire();
    let (mut view, taken) = thread.join().unwrap();
    assert!(count.is_none_or(|count| count == taken), "an event is lost without a warning");
    assert_eq!(world.fire(&mut view), 0, "an event after the detach is taken");
}

fn detach_a_counter(world: Rc<World>) {
    world.attach();
    let (its, mut view) = (world.clone(), world.move_in());
    assert_eq!(world.count(&mut view), 1, "an event after the attach is missed");
    let thread = thread::spawn(move || (its.count(&mut view), view).1);
    let mut keeper = world.keeper();
    keeper.finish();
    keeper.retire();
    assert_eq!(world.count(&mut thread.join().unwrap()), 0, "an event after the detach is counted");
}

/// With `membarrier`, and without.
fn holds(model: Model, waits: bool) -> bool {
    [true, false].into_iter().all(|has_membarrier| {
        let check = || {
            let mut builder = Builder::new();
            builder.preemption_bound.get_or_insert(PREEMPTIONS);
            builder.check(move || model(World::new(Setting { has_membarrier, waits }).into()));
        };
        catch_unwind(check).is_ok()
    })
}

#[test]
fn no_event_comes_before_begin_and_none_is_missed_after_the_attach() {
    assert!(holds(publish, true));
}

#[test]
fn readings_never_race_with_events_and_sum_to_the_whole() {
    assert!(holds(read_and_reset, true));
}

#[test]
fn a_detach_loses_no_event_and_frees_nothing_in_use() {
    assert!(holds(detach, true) && holds(detach_a_counter, true));
}

#[test]
fn a_keeper_that_does_not_wait_is_caught() {
    assert!(!holds(read_and_reset, false) && !holds(detach, false) && !holds(detach_a_counter, false));
}

#[test]
fn each_ordering_and_fence_is_missed_when_it_is_taken_away() {
    let source = (1..).zip(include_str!("../../core/src/event/protocol.rs").lines());
    let orders = ["Acquire)", "Release)", "AcqRel)", "SeqCst)", "barrier_everywhere()"];
    let ordered: Vec<_> =
        source.filter(|(_, text)| orders.iter().any(|order| text.contains(order))).collect();
    assert_eq!(ordered.len(), 11);
    for (line, text) in ordered {
        WEAKENED.set(Some(line));
        let is_missed = [publish, detach, read_and_reset].into_iter().any(|model| !holds(model, true));
        assert!(is_missed, "no model needs line {line}: {text}");
    }
}
