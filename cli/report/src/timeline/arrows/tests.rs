//! Random traffic between three nodes, of which the recordings miss parts, against what really happened.

use super::super::Kind;
use super::*;
use fastrand::Rng;
use std::collections::BTreeSet;

const MILLISECOND: i64 = SECOND / 1000;
/// The time of day at which the traffic starts.
const ORIGIN: i64 = 1_000_000 * SECOND;

struct World {
    /// What each node's clock is wrong by.
    errors: [i64; 3],
    coverages: Vec<Coverage>,
    ends: Vec<(MessageKey, bool, End)>,
    messages: u64,
    /// Two streams of the same messages between the same tasks would not keep one order.
    streams: BTreeSet<([u32; 2], u64)>,
}

impl World {
    fn new(errors: [i64; 3], mut live: impl FnMut() -> Range<i64>) -> Self {
        let coverage = |error: i64| {
            let live = live();
            let live = ORIGIN + error + live.start..ORIGIN + error + live.end;
            Coverage { attached: live.start, live, ..Coverage::default() }
        };
        Self {
            errors,
            coverages: errors.map(coverage).into(),
            ends: Vec::new(),
            messages: 0,
            streams: BTreeSet::new(),
        }
    }

    /// Task N is on node N % 3. Both ends are named with the message's own number.
    fn send(&mut self, tasks: [u32; 2], is_by_name: bool, print: Fingerprint, times: [i64; 2]) {
        let nodes = tasks.map(|task| task as usize % 3);
        let is_local = nodes[0] == nodes[1];
        let way = if is_local { 100 + u64::from(tasks[0]) } else { (nodes[0] * 3 + nodes[1]) as u64 };
        self.messages += 1;
        for side in [0, 1] {
            let (group, track) = (nodes[side], tasks[side]);
            let (time, coverage) = (ORIGIN + times[side] + self.errors[group], &self.coverages[group]);
            if coverage.live.contains(&time) && !coverage.losses.iter().any(|loss| loss.span.contains(&time))
            {
                let (name, start) = (self.messages.to_string().into(), time as u64);
                let slice =
                    Slice { group, track, kind: Kind::Send, name, start, end: start, details: "".into() };
                let receiver =
                    if is_by_name && side == 0 { Address::Other } else { Address::Pid }(tasks[1].into());
                let end = End { slice, receiver, name: None, is_new: false };
                self.ends.push((MessageKey { way: way << 20, is_local, print }, side == 0, end));
            }
        }
    }

    /// Messages from one task to another, in order: all identical, or each with a reference.
    fn stream(&mut self, random: &mut Rng, word: u64, during: Range<i64>) {
        let (tasks, is_by_name) = ([random.u32(..6), random.u32(..6)], random.bool());
        if !self.streams.insert((tasks, word)) {
            return;
        }
        let (has_reference, pace) = (random.u8(..3) == 0, (during.end - during.start) / random.i64(1..60));
        let (mut arrived, is_steady) = (0, random.bool());
        for time in during.step_by(pace as usize) {
            let sent = time + if is_steady { 0 } else { random.i64(0..pace) };
            arrived = (arrived + 1).max(sent + random.i64(1000..3 * MILLISECOND));
            let hash = if has_reference { 1000 + self.messages } else { word };
            self.send(tasks, is_by_name, Fingerprint { hash, has_reference }, [sent, arrived]);
        }
    }

    /// Checks every arrow, and that nothing is lost or held without bound.
    fn pair(mut self, seed: u64) -> Tally {
        let (mut arrows, mut left) = (Arrows::default(), self.ends.len());
        let mut check = |outcome| {
            if let Outcome::Arrow(send, arrival) = outcome {
                assert_eq!(send.slice.name, arrival.slice.name, "seed {seed}");
                left -= 1;
            }
            left -= 1;
            Ok(())
        };
        self.ends.sort_by_key(|(.., end)| end.time());
        for (key, is_send, end) in self.ends {
            let now = end.time();
            arrows.add(key, is_send, end);
            arrows.settle(Some(now), &self.coverages, &mut check).unwrap();
            assert!(arrows.held <= MAX_HELD + SWEEP_EVERY);
        }
        arrows.settle(None, &self.coverages, &mut check).unwrap();
        assert_eq!(left, 0);
        arrows.tally
    }
}

#[test]
fn no_arrow_is_wrong_whatever_the_recordings_miss() {
    let mut paired = 0;
    for seed in 0..1500 {
        let mut random = Rng::with_seed(seed);
        let errors = [(); 3].map(|()| random.i64(-MILLISECOND..MILLISECOND));
        let length = [20 * MILLISECOND, SECOND, 30 * SECOND][seed as usize % 3];
        let mut world = World::new(errors, || random.i64(0..length / 3)..random.i64(length / 3 * 2..length));
        if random.u8(..4) == 0 {
            let start = ORIGIN + random.i64(0..length);
            world.coverages[0].lose(Lost { span: start..start + length / 10, dropped: 1 });
        }
        for _ in 0..8 {
            let start = if random.bool() { -length / 5 } else { random.i64(0..length) };
            let (word, end) = (random.u64(..4), start + random.i64(length / 100..length * 2));
            world.stream(&mut random, word, start..end);
        }
        paired += world.pair(seed).paired;
    }
    assert!(paired > 20_000, "{paired}");
}

#[test]
fn in_whole_recordings_every_message_is_paired_however_wrong_the_clocks() {
    for seed in 0..100 {
        let mut random = Rng::with_seed(seed);
        let errors = [(); 3].map(|()| random.i64(-3600 * SECOND..3600 * SECOND));
        let mut world = World::new(errors, || 0..100 * SECOND);
        for (hash, tasks) in (100..).zip([[0, 1], [1, 0], [1, 2], [2, 1], [0, 2], [2, 0]]) {
            world.send(tasks, true, Fingerprint { hash, has_reference: true }, [SECOND, SECOND + 50_000]);
        }
        (0..8).for_each(|word| world.stream(&mut random, word, 40 * SECOND..45 * SECOND));
        let paired = world.messages;
        assert_eq!(world.pair(seed), Tally { paired, ..Tally::default() }, "seed {seed}");
    }
}

#[test]
fn a_send_that_is_reported_late_is_paired_only_if_it_has_a_reference() {
    for (has_reference, paired, unsure) in [(true, 7, 0), (false, 6, 1)] {
        let mut world = World::new([0; 3], || 0..100 * SECOND);
        for (hash, tasks) in (1..=6).zip([[0, 1], [1, 0]].into_iter().cycle()) {
            let times = [SECOND, SECOND + 50_000 + hash as i64];
            world.send(tasks, true, Fingerprint { hash, has_reference: true }, times);
        }
        let late = [2 * SECOND + 40 * MILLISECOND, 2 * SECOND];
        world.send([0, 1], true, Fingerprint { hash: 0, has_reference }, late);
        assert_eq!(world.pair(0), Tally { paired, unsure, one_ended: 0 });
    }
}

#[test]
fn a_stream_that_is_too_long_to_hold_gets_no_arrow_out_of_step() {
    let mut world = World::new([0; 3], || 0..1000 * SECOND);
    for number in 0..MAX_HELD as i64 / 3 {
        let sent = SECOND + number * MILLISECOND;
        let print = Fingerprint { hash: 0, has_reference: false };
        world.send([0, 3], false, print, [sent, sent + 2 * MILLISECOND + 1]);
    }
    assert!(world.pair(0).unsure > 0);
}
