//! One tracer and one thread that fires, with all but the protocol cut down to a word. The marks, the gate,
//! the generation and the grace period are the core's own. Their callers are written again here, step for step.
//!
//! Loom fails a model in which two uses of a `Cell`, one of them a write, are not ordered.

use crate::atomic::AtomicU64;
use crate::protocol::{Gate, Generation, Mark, Stuck};
use loom::cell::Cell;
use loom::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Copy)]
pub struct Setting {
    pub has_membarrier: bool,
    /// If not, the keeper takes a thread that is in an event to have left it.
    pub waits: bool,
}

/// The two flags are relaxed, which promises less than the `ArcSwap` and the list that they stand for.
pub struct World {
    waits: bool,
    /// Whether the routes lead to the tracer.
    is_routed: AtomicBool,
    generation: Generation,
    /// Whether the thread's record is in the list.
    is_listed: AtomicBool,
    mark: Mark,
    /// The tracer's memory, which holds the gate.
    is_allocated: Cell<bool>,
    gate: Gate,
    /// What the backends write at `BEGIN`.
    has_begun: Cell<bool>,
    halves: [Cell<u32>; 2],
}

pub struct View {
    generation: u64,
    is_routed: bool,
    /// Whether it has a way straight to the tracer's count, once that has been looked up.
    saves: Option<bool>,
}

impl World {
    pub fn new(setting: Setting) -> Self {
        let mark = Mark::default();
        if !setting.has_membarrier {
            mark.require_fences();
        }
        Self {
            waits: setting.waits,
            is_routed: false.into(),
            generation: Generation(AtomicU64::new(0)),
            is_listed: false.into(),
            mark,
            is_allocated: Cell::new(true),
            gate: Gate::unopened(),
            has_begun: Cell::new(false),
            halves: [Cell::new(0), Cell::new(0)],
        }
    }

    /// As `Thread::append`.
    pub fn move_in(&self) -> View {
        let view = self.latest_view();
        self.is_listed.store(true, Relaxed);
        view
    }

    /// As `View::latest`.
    fn latest_view(&self) -> View {
        View { generation: self.generation.latest(), is_routed: self.is_routed.load(Relaxed), saves: None }
    }

    /// As `dispatch::fire`. Returns how many events the tracer has taken.
    pub fn fire(&self, view: &mut View) -> u32 {
        let end = self.mark.enter().unwrap();
        if view.generation != self.generation.peek() {
            *view = self.latest_view();
        }
        let side = if view.is_routed { self.arrive() } else { None };
        if let Some(side) = side {
            assert!(self.has_begun.get(), "an event has come before BEGIN");
            self.halves[side].set(self.halves[side].get() + 1);
        }
        self.mark.leave(end);
        side.is_some().into()
    }

    /// The same for a tracer that only counts, whose gate is read once in each generation.
    pub fn count(&self, view: &mut View) -> u32 {
        let end = self.mark.enter().unwrap();
        if view.generation != self.generation.peek() {
            *view = self.latest_view();
        }
        let saves = *view.saves.get_or_insert_with(|| view.is_routed && self.arrive().is_some());
        assert!(!saves || self.is_allocated.get(), "a count has been kept in a lane that is freed");
        self.mark.leave(end);
        saves.into()
    }

    fn arrive(&self) -> Option<usize> {
        assert!(self.is_allocated.get(), "a route has led to a tracer that is freed");
        self.gate.open_side()
    }

    /// As `Board::edit`.
    fn route(&self, is_routed: bool) {
        self.is_routed.store(is_routed, Relaxed);
        self.generation.advance();
    }

    /// As `board::enlist`, and then `Keeper::begin`.
    pub fn attach(&self) {
        self.route(true);
        self.has_begun.set(true);
        self.gate.open();
        self.generation.advance();
    }

    pub fn keeper(&self) -> Keeper<'_> {
        Keeper { world: self, stuck: Stuck::default() }
    }
}

pub struct Keeper<'a> {
    world: &'a World,
    stuck: Stuck<'a>,
}

impl Keeper<'_> {
    /// It has patience for one look, so the schedules have both a wait that ends and a thread that is stuck.
    fn await_grace(&mut self) {
        let world = self.world;
        let list = || world.is_listed.load(Relaxed).then_some(&world.mark).into_iter();
        self.stuck.await_grace(list, |is_gone| !world.waits || is_gone());
    }

    /// As `Keeper::read`.
    pub fn read(&mut self) -> u32 {
        let side = self.world.gate.turn();
        self.await_grace();
        if self.stuck.has(&self.world.mark) { 0 } else { self.world.halves[side].replace(0) }
    }

    /// As `Live::stop`, and the last reading. `None` if the tracer would warn of a stuck thread.
    pub fn finish(&mut self) -> Option<u32> {
        self.world.gate.close();
        self.world.generation.advance();
        let count = self.read();
        self.stuck.is_empty().then_some(count)
    }

    /// As `Keeper::retire`.
    pub fn retire(&mut self) {
        self.world.route(false);
        self.await_grace();
        if self.stuck.is_empty() {
            self.world.halves.iter().for_each(|half| half.set(0));
            self.world.is_allocated.set(false);
        }
    }
}
