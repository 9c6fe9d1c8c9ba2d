//! Brings the clocks of several nodes together, by the rule that no message arrives before it is sent.
//!
//! The VM reports a send to another node after making it, so a few sends of a busy node seem to break the rule.
//!
//! The quickest messages each way are taken to be equally quick. Messages with a reference, such as those of
//! `gen_server:call`, correct any error; the others, up to 10 ms.

use std::collections::BTreeMap;

/// How many of the quickest messages on a way are kept, in case some were reported late.
const KEPT: usize = 8;

/// From one recording to another.
type NodePair = [usize; 2];

/// The least times under way that have been seen on each way, by the recordings' own clocks, in order.
#[derive(Default)]
pub struct Clocks(BTreeMap<NodePair, Vec<i64>>);

impl Clocks {
    pub fn note(&mut self, way: NodePair, under_way: i64) {
        if way[0] == way[1] {
            return;
        }
        let quickest = self.0.entry(way).or_default();
        if let Err(place @ ..KEPT) = quickest.binary_search(&under_way) {
            quickest.truncate(KEPT - 1);
            quickest.insert(place, under_way);
        }
    }

    /// The least time on a way, leaving out any that would make a round trip take no time, whatever the
    /// clocks. Of two such, the suspect one is further from the next on its way.
    fn least(&self, [from, to]: NodePair) -> i64 {
        let quickest = &self.0[&[from, to]];
        let Some(back) = self.0.get(&[to, from]) else { return quickest[0] };
        let gap = |times: &[i64]| times.get(1).map(|next| next.saturating_sub(times[0]));
        let (mut there, mut back) = (&quickest[..], &back[..]);
        while there[0].saturating_add(back[0]) < 2 {
            let suspect = if (gap(there), from) > (gap(back), to) { &mut there } else { &mut back };
            match suspect {
                [_, rest @ ..] if !rest.is_empty() => *suspect = rest,
                _ => return quickest[0],
            }
        }
        there[0]
    }

    /// What to add to each recording's times. Clocks that break no rule are left as they are, and
    /// so are the majority.
    pub fn shifts(&self, recordings: usize) -> Vec<i64> {
        let leasts: BTreeMap<_, _> = self.0.keys().map(|&way| (way, self.least(way))).collect();
        let mut shifts = vec![0i64; recordings];
        // The first rounds take the quickest messages each way to be equally quick, which on a ring of
        // nodes may not be possible.
        for is_even in [true, false] {
            for _ in 0..=recordings {
                if !leasts.iter().any(|(&way, &least)| is_backward(way, least, &shifts)) {
                    break;
                }
                for (&[from, to], &least) in &leasts {
                    if is_backward([from, to], least, &shifts) {
                        let back = leasts.get(&[to, from]).filter(|_| is_even);
                        let wanted = back.map_or(1, |back| least.midpoint(*back).max(1));
                        shifts[to] = shifts[from].saturating_sub(least).saturating_add(wanted);
                    }
                }
            }
        }
        let mut sorted = shifts.clone();
        sorted.sort();
        shifts.iter().map(|shift| shift - sorted[(recordings - 1) / 2]).collect()
    }

    /// The ways on which a message still arrives before it is sent.
    pub fn broken(&self, shifts: &[i64]) -> impl Iterator<Item = NodePair> {
        self.0.iter().filter(|(way, quickest)| is_backward(**way, quickest[0], shifts)).map(|(way, _)| *way)
    }
}

fn is_backward([from, to]: NodePair, under_way: i64, shifts: &[i64]) -> bool {
    under_way.saturating_add(shifts[to] - shifts[from]) <= 0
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

    #[test]
    fn a_send_that_was_reported_late_moves_no_clock_and_is_reported() {
        for (late, error) in [([0, 1], 0), ([1, 0], 0), ([0, 1], 1 << 40), ([1, 0], 1 << 40)] {
            let mut clocks = Clocks::default();
            let mut note =
                |way: NodePair, time| clocks.note(way, time + if way == [0, 1] { error } else { -error });
            for time in (50..500).step_by(10) {
                note([0, 1], time);
                note([1, 0], time);
            }
            [-900, -4000, -900].into_iter().for_each(|time| note(late, time));
            let shifts = clocks.shifts(2);
            assert_eq!(shifts[0] - shifts[1], error);
            assert_eq!(clocks.broken(&shifts).collect::<Vec<_>>(), [late]);
        }
    }
}
