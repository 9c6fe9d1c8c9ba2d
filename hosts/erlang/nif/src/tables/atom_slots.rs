//! A number for each of some atoms, which the event path can read while another thread writes.

use crate::enif::Immediate;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use tracetap_host::scatter;

/// An open-addressed table of `N` slots, a power of two. An atom keeps its slot for ever.
pub struct AtomSlots<const N: usize>([[AtomicU64; 2]; N]);

impl<const N: usize> AtomSlots<N> {
    pub const fn new() -> Self {
        Self([const { [AtomicU64::new(0), AtomicU64::new(0)] }; N])
    }

    /// The slots in which an atom may lie.
    #[inline]
    fn slots(&self, atom: Immediate) -> impl Iterator<Item = &[AtomicU64; 2]> {
        let start = (scatter(atom.bits()) >> 40) as usize;
        (0..64).map(move |step| &self.0[(start + step) % N])
    }

    /// 0 if the atom has no number.
    #[inline]
    pub fn get(&self, atom: Immediate) -> u64 {
        let found = self.slots(atom).find(|[key, _]| [0, atom.bits()].contains(&key.load(Relaxed)));
        // Acquire: what the number stands for was made before it was set.
        found
            .filter(|[key, _]| key.load(Relaxed) == atom.bits())
            .map_or(0, |[_, number]| number.load(Acquire))
    }

    /// False if there is no room.
    pub fn set(&self, atom: Immediate, number: u64) -> bool {
        let claim = |key: &AtomicU64| {
            key.compare_exchange(0, atom.bits(), Relaxed, Relaxed).err().is_none_or(|its| its == atom.bits())
        };
        self.slots(atom).find(|[key, _]| claim(key)).map(|[_, slot]| slot.store(number, Release)).is_some()
    }

    /// Changes an atom's number, unless that is no longer `old`.
    pub fn exchange(&self, atom: Immediate, old: u64, new: u64) {
        self.slots(atom)
            .find(|[key, _]| key.load(Relaxed) == atom.bits())
            .map(|[_, number]| number.compare_exchange(old, new, Release, Relaxed));
    }

    pub fn clear(&self) {
        self.0
            .iter()
            .filter(|[key, _]| key.load(Relaxed) != 0)
            .for_each(|[_, number]| number.store(0, Relaxed));
    }
}
