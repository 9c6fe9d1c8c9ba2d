//! A set of tasks that the event path reads and adds to with no lock. A task lies in a short window
//! of one of a few tiers, each made when the last has filled. No slot orders any other memory.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_host::scatter;

const WINDOW: usize = 8;
const FIRST_TIER: usize = 256;
/// The last has room for two million.
const TIERS: usize = 6;

#[derive(Default)]
pub struct Pids([OnceLock<Box<[AtomicU64]>>; TIERS]);

fn window(tier: &[AtomicU64], task: u64) -> &[AtomicU64] {
    let start = (scatter(task) >> 36) as usize & (tier.len() - WINDOW);
    &tier[start..][..WINDOW]
}

impl Pids {
    fn made(&self) -> impl Iterator<Item = &[AtomicU64]> {
        self.0.iter().map_while(|tier| tier.get().map(|tier| &**tier))
    }

    #[inline]
    pub fn has(&self, task: u64) -> bool {
        self.made().any(|tier| window(tier, task).iter().any(|slot| slot.load(Relaxed) == task))
    }

    /// False if there is no room.
    pub fn add(&self, task: u64) -> bool {
        let make = |rank: usize| (0..FIRST_TIER << (3 * rank).min(13)).map(|_| AtomicU64::new(0)).collect();
        let tiers = self.0.iter().enumerate().map(|(rank, tier)| tier.get_or_init(|| make(rank)));
        let mut slots = tiers.flat_map(|tier| window(tier, task));
        self.has(task)
            || slots.any(|slot| {
                slot.load(Relaxed) == 0 && slot.compare_exchange(0, task, Relaxed, Relaxed).is_ok()
            })
    }

    pub fn all(&self) -> impl Iterator<Item = u64> {
        self.made().flatten().map(|slot| slot.load(Relaxed)).filter(|task| *task != 0)
    }

    pub fn remove(&self, task: u64) {
        for slot in self.made().flat_map(|tier| window(tier, task)) {
            let _ = slot.compare_exchange(task, 0, Relaxed, Relaxed);
        }
    }
}
