//! `message-sample` and `gc-pause`, which cost a fraction of the probes that they stand in for.
//!
//! Before the VM makes an event, it asks whether that is wanted. These do their work then, and say no.

use super::Id;
use super::tags;
use crate::enif::Term;
use crate::event::lend;
use std::cell::Cell;
use tracetap_host::{self as host, scatter};

/// A scheduler changes its stride after so many samples, to keep them to a few hundred a second.
const ROUND: u32 = 64;
const SHORTEST_ROUND: u64 = 100_000_000;

#[derive(Clone, Copy)]
struct Sampler {
    /// Each message is taken with a chance of one in so many, which is a power of two.
    stride: u64,
    dice: u64,
    taken: u32,
    since: u64,
    /// What the message in hand stands for, if it has been taken.
    weight: u64,
}

thread_local! {
    static SAMPLER: Cell<Sampler> = const { Cell::new(Sampler { stride: 1, dice: 0, taken: 0, since: 0, weight: 0 }) };
    /// The process that is collecting on this thread, and since when.
    static COLLECTING: Cell<(usize, u64)> = const { Cell::new((0, 0)) };
}

impl Sampler {
    #[inline]
    fn draw(&mut self) {
        self.dice = self.dice.wrapping_add(1);
        let mixed = scatter(scatter(self.dice) ^ scatter(self.dice) >> 31);
        if mixed >> 32 & (self.stride - 1) == 0 {
            self.take();
        }
    }

    fn take(&mut self) {
        (self.weight, self.taken) = (self.stride, self.taken + 1);
        let (now, is_over) = (host::now(), self.taken == ROUND);
        self.stride = match now - self.since {
            ..SHORTEST_ROUND if is_over => self.stride * 2,
            time if time > 4 * SHORTEST_ROUND => {
                (self.stride * u64::from(self.taken) / u64::from(2 * ROUND)).next_power_of_two()
            }
            _ if is_over => self.stride,
            _ => return,
        };
        (self.taken, self.since) = (0, now);
    }
}

/// The VM is asking about a message that has arrived. True if it is a sample.
#[inline]
pub fn takes_message() -> bool {
    let mut sampler = SAMPLER.get();
    if sampler.weight == 0 {
        sampler.draw();
        SAMPLER.set(sampler);
    }
    sampler.weight > 0
}

/// What the message in hand stands for, if it is a sample.
#[inline]
pub fn message_weight() -> Option<f64> {
    let sampler = SAMPLER.get();
    (sampler.weight > 0).then(|| (SAMPLER.set(Sampler { weight: 0, ..sampler }), sampler.weight as f64).1)
}

/// The VM is asking about the start or the end of a collection.
#[inline]
pub fn time_collection(tag: Term, task: Term, is_start: bool) {
    match COLLECTING.replace(if is_start { (task.raw(), host::now()) } else { (0, 0) }) {
        (collector, since) if !is_start && collector == task.raw() => {
            let arguments = [
                lend::local_task(task),
                (host::now() - since).into(),
                u64::from(tag.is(tags::gc_major_end())).into(),
            ];
            super::fire(&super::outside_trace(task), Id::Pause, &arguments);
        }
        _ => {}
    }
}
