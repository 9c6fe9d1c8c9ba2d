//! Two summaries of a stream of keys, each of a fixed size, and each as good after merging as before: Misra and Gries's,
//! of the commonest keys, and HyperLogLog, of how many keys there are.

use std::hash::{DefaultHasher, Hash, Hasher};

pub const MAX_KEY: usize = 64;
/// A count falls short by at most the events divided by this.
const SLOTS: usize = 128;
/// The number of keys is typically within 1.6%.
const REGISTER_BITS: u32 = 12;
const REGISTERS: usize = 1 << REGISTER_BITS;

pub struct Sketch {
    pub events: u64,
    /// The most by which any count falls short.
    pub shortfall: u64,
    /// A slot whose count is 0 is free.
    hashes: Vec<u64>,
    counts: Vec<u64>,
    keys: Vec<[u8; MAX_KEY]>,
    /// For each share of the hashes, the longest run of zeroes that one has begun with.
    registers: Vec<u8>,
}

impl Default for Sketch {
    fn default() -> Self {
        Self {
            events: 0,
            shortfall: 0,
            hashes: vec![0; SLOTS],
            counts: vec![0; SLOTS],
            keys: vec![[0; MAX_KEY]; SLOTS],
            registers: vec![0; REGISTERS],
        }
    }
}

impl Sketch {
    pub fn add(&mut self, text: &str, digest: u64) {
        let (mut hasher, mut key) = (DefaultHasher::new(), [0; MAX_KEY]);
        (text, digest).hash(&mut hasher);
        key[..text.len()].copy_from_slice(text.as_bytes());
        let hash = hasher.finish();
        let register = &mut self.registers[hash as usize % REGISTERS];
        *register = (*register).max(hash.leading_zeros().min(64 - REGISTER_BITS) as u8 + 1);
        self.events += 1;
        self.count(hash, &key, 1);
    }

    /// Where there is no slot for a key, it and every other lose as much as it takes to free one.
    fn count(&mut self, hash: u64, key: &[u8; MAX_KEY], mut count: u64) {
        if let Some(slot) = self.hashes.iter().position(|known| *known == hash) {
            self.counts[slot] += count;
            return;
        }
        let (slot, &least) =
            self.counts.iter().enumerate().min_by_key(|(_, count)| **count).unwrap_or((0, &0));
        let lost = least.min(count);
        self.counts.iter_mut().for_each(|other| *other -= lost);
        (count, self.shortfall) = (count - lost, self.shortfall + lost);
        if count > 0 {
            (self.hashes[slot], self.counts[slot], self.keys[slot]) = (hash, count, *key);
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes =
            [&self.events.to_le_bytes()[..], &self.shortfall.to_le_bytes(), &self.registers].concat();
        for slot in (0..SLOTS).filter(|slot| self.counts[*slot] > 0) {
            bytes.extend(
                [&self.hashes[slot].to_le_bytes()[..], &self.counts[slot].to_le_bytes(), &self.keys[slot]]
                    .concat(),
            );
        }
        bytes
    }

    /// Adds a sketch that has been encoded. `None` if the bytes are not one.
    pub fn merge(&mut self, mut bytes: &[u8]) -> Option<()> {
        let number = |bytes: &mut &[u8]| Some(u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?));
        self.events += number(&mut bytes)?;
        self.shortfall += number(&mut bytes)?;
        self.registers
            .iter_mut()
            .zip(bytes.split_off(..REGISTERS)?)
            .for_each(|(own, other)| *own = (*own).max(*other));
        while !bytes.is_empty() {
            let (hash, count) = (number(&mut bytes)?, number(&mut bytes)?);
            self.count(hash, bytes.split_off(..MAX_KEY)?.try_into().ok()?, count);
        }
        Some(())
    }

    /// While many registers are empty, their number is the better guide.
    pub fn distinct(&self) -> f64 {
        let (all, empty) = (REGISTERS as f64, self.registers.iter().filter(|run| **run == 0).count() as f64);
        let estimate =
            0.7211 * all * all / self.registers.iter().map(|run| (-f64::from(*run)).exp2()).sum::<f64>();
        if estimate < 2.5 * all && empty > 0.0 { all * (all / empty).ln() } else { estimate }
    }

    /// The keys that are known to be commoner than any that has no slot, from the commonest.
    pub fn commonest(&self) -> Vec<(String, u64)> {
        let text = |key: &[u8; MAX_KEY]| String::from_utf8_lossy(key).trim_end_matches('\0').to_string();
        let mut all: Vec<_> = self.keys.iter().map(text).zip(self.counts.iter().copied()).collect();
        all.retain(|(_, count)| *count > self.shortfall);
        all.sort_by(|one, other| (other.1, &one.0).cmp(&(one.1, &other.0)));
        all
    }
}
