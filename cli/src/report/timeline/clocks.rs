//! Brings the clocks of several nodes together, by the rule that no message arrives before it is sent.

use std::collections::BTreeMap;

/// The least time under way that has been seen from one recording to another, by their own clocks.
#[derive(Default)]
pub struct Clocks(BTreeMap<[usize; 2], i64>);

impl Clocks {
    pub fn note(&mut self, way: [usize; 2], under_way: i64) {
        if way[0] != way[1] {
            self.0.entry(way).and_modify(|least| *least = under_way.min(*least)).or_insert(under_way);
        }
    }

    /// What to add to each recording's times. Clocks that break no rule are left as they are, and
    /// so are the majority.
    pub fn shifts(&self, recordings: usize) -> Vec<i64> {
        let mut shifts = vec![0i64; recordings];
        // The first rounds take the quickest messages each way to be equally quick, which on a ring of
        // nodes may not be possible.
        for is_even in [true, false] {
            for _ in 0..=recordings {
                let Some(_) = self.broken(&shifts).next() else { break };
                for (&[from, to], least) in &self.0 {
                    if self.under_way([from, to], &shifts) <= 0 {
                        let back = self.0.get(&[to, from]).filter(|_| is_even);
                        let wanted = back.map_or(1, |back| least.midpoint(*back).max(1));
                        shifts[to] = shifts[from].saturating_sub(*least).saturating_add(wanted);
                    }
                }
            }
        }
        let mut sorted = shifts.clone();
        sorted.sort();
        shifts.iter().map(|shift| shift - sorted[(recordings - 1) / 2]).collect()
    }

    fn under_way(&self, way: [usize; 2], shifts: &[i64]) -> i64 {
        self.0[&way].saturating_add(shifts[way[1]] - shifts[way[0]])
    }

    /// The ways on which a message arrives before it is sent, as when clocks run at different rates.
    pub fn broken(&self, shifts: &[i64]) -> impl Iterator<Item = [usize; 2]> {
        self.0.keys().copied().filter(move |way| self.under_way(*way, shifts) <= 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_the_errors_no_message_goes_back_in_time_and_right_clocks_stay() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (nodes, most) = (random.usize(2..7), [0, 100, 1 << 50][seed as usize % 3]);
            let errors: Vec<_> = (0..nodes).map(|_| random.i64(-most..=most)).collect();
            let mut clocks = Clocks::default();
            for _ in 0..random.u32(..20) {
                let [from, to] = [(); 2].map(|()| random.usize(..nodes));
                clocks.note([from, to], random.i64(1..200) + errors[to] - errors[from]);
            }
            let shifts = clocks.shifts(nodes);
            assert_eq!(clocks.broken(&shifts).count(), 0, "seed {seed}");
            assert!(most > 0 || shifts.iter().all(|shift| *shift == 0), "seed {seed}");
        }
    }
}
