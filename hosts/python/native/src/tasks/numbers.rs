//! The numbers of the tasks that are not threads. Each is a slot and that slot's generation, so that a task made at a
//! dead one's address does not inherit its state.

use crate::python::builtin::{Outcome, builtin, none};
use crate::python::{Gil, Guarded, Object, Owned};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

const IS_SLOT: u64 = 1 << 62;
const SLOT_BITS: u32 = 22;
const MAX_OPEN_CALLS: usize = 10_000;

/// Keepers read these without the lock. They order no other memory, and take none until they are used.
static GENERATIONS: [AtomicU32; 1 << SLOT_BITS] = [const { AtomicU32::new(0) }; 1 << SLOT_BITS];

#[derive(Default)]
struct Slot {
    address: usize,
    name: String,
    /// What it was started as.
    kind: &'static str,
    /// A weak reference to its object. A task that has none ends with its last open call.
    watch: Option<Owned<'static>>,
    /// For a task whose calls wait: the frames of those whose returns will fire, outermost first.
    open_calls: Vec<usize>,
}

struct Slots {
    all: Vec<Slot>,
    vacant: Vec<usize>,
    by_address: BTreeMap<usize, usize>,
}

static SLOTS: Guarded<RefCell<Slots>> =
    Guarded::new(RefCell::new(Slots { all: Vec::new(), vacant: Vec::new(), by_address: BTreeMap::new() }));

#[inline]
fn with_slots<T>(gil: Gil, work: impl FnOnce(&mut Slots) -> T) -> T {
    SLOTS.with(gil, |slots| work(&mut slots.borrow_mut()))
}

#[inline]
pub fn is_thread(task: u64) -> bool {
    task & IS_SLOT == 0
}

fn slot_of(task: u64) -> usize {
    task as usize % GENERATIONS.len()
}

fn number_in(slot: usize) -> u64 {
    IS_SLOT | u64::from(GENERATIONS[slot].load(Relaxed)) << SLOT_BITS | slot as u64
}

pub fn has_ended(task: u64) -> bool {
    if is_thread(task) { tracetap_host::thread_has_ended(task) } else { number_in(slot_of(task)) != task }
}

pub fn find(gil: Gil, address: usize) -> Option<u64> {
    with_slots(gil, |slots| slots.by_address.get(&address).copied().map(number_in))
}

/// `None` if there are too many tasks.
pub fn give(
    gil: Gil,
    address: usize,
    watch: Option<Owned>,
    kind: &'static str,
    name: fmt::Arguments,
) -> Option<u64> {
    with_slots(gil, |Slots { all, vacant, by_address }| {
        let place = vacant
            .pop()
            .or_else(|| (all.len() < GENERATIONS.len()).then(|| (all.len(), all.push(Slot::default())).0))?;
        let slot = &mut all[place];
        (slot.address, slot.kind, slot.watch) = (address, kind, watch.map(Owned::kept));
        slot.name.clear();
        slot.open_calls.clear();
        let _ = slot.name.write_fmt(name);
        by_address.insert(address, place);
        Some(number_in(place))
    })
}

/// The number of a task that ends when this object goes. If it has no name, it goes by its kind and its address.
pub fn of_object<'g>(
    task: Object<'g>,
    kind: impl FnOnce() -> &'static str,
    name: impl FnOnce() -> Option<Owned<'g>>,
) -> Option<u64> {
    fn ended<'g>(address: Object<'g>, _: &[Object<'g>]) -> Outcome<'g> {
        address.as_int().inspect(|its| end(address.gil(), *its as usize));
        none(address.gil())
    }
    let (gil, address) = (task.gil(), task.raw().addr());
    find(gil, address).or_else(|| {
        let ended = builtin!(c"task_ended", ended).bind_hook(*Owned::int(gil, address as u64).ok()?).ok()?;
        let (watch, kind, name) = (Some(task.watch(*ended).ok()?), kind(), name());
        match name.as_ref().and_then(|name| name.as_text()) {
            Some(name) => give(gil, address, watch, kind, format_args!("{}", name.as_name())),
            None => give(gil, address, watch, kind, format_args!("{kind} at {address:#x}")),
        }
    })
}

fn end(gil: Gil, address: usize) {
    let watch = with_slots(gil, |slots| {
        let place = slots.by_address.remove(&address)?;
        GENERATIONS[place].fetch_add(1, Relaxed);
        slots.vacant.push(place);
        slots.all[place].watch.take()
    });
    drop(watch);
}

pub fn end_all(gil: Gil) {
    let all: Vec<_> = with_slots(gil, |slots| slots.by_address.keys().copied().collect());
    all.into_iter().for_each(|address| end(gil, address));
}

/// Lends the name that a task had when it was first seen.
pub fn with_name<T>(gil: Gil, task: u64, work: impl FnOnce(&str) -> T) -> T {
    with_slots(gil, |slots| work(slots.all.get(slot_of(task)).map_or("", |slot| &slot.name)))
}

pub fn kind(gil: Gil, task: u64) -> &'static str {
    with_slots(gil, |slots| slots.all.get(slot_of(task)).map_or("", |slot| slot.kind))
}

/// The level of a call that begins: how many of its task's are open. The depth of the thread's stack will not do, since
/// a coroutine may start at one depth, be resumed at another, and be cancelled at a third.
pub fn open_call(gil: Gil, task: u64, frame: usize, will_close: bool) -> Option<u32> {
    with_slots(gil, |slots| {
        let calls = &mut slots.all[slot_of(task)].open_calls;
        let level = Some(calls.len()).filter(|level| *level < MAX_OPEN_CALLS)?;
        calls.extend(will_close.then_some(frame));
        Some(level as u32)
    })
}

/// The level of a call that ends; `None` if it was not seen to begin.
pub fn close_call(gil: Gil, task: u64, frame: usize) -> Option<u32> {
    with_slots(gil, |slots| {
        let calls = &mut slots.all[slot_of(task)].open_calls;
        let level = calls.iter().rposition(|open| *open == frame)?;
        calls.truncate(level);
        Some(level as u32)
    })
}

/// Ends a task that has no object, once none of its calls is open.
pub fn end_if_idle(gil: Gil, task: u64) {
    let idle = with_slots(gil, |slots| {
        let slot = &slots.all[slot_of(task)];
        (slot.watch.is_none() && slot.open_calls.is_empty()).then_some(slot.address)
    });
    idle.inspect(|address| end(gil, *address));
}
