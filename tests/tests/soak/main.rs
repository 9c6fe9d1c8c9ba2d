//! Tracers come and go at random, and their clients are killed, while a program works flat out, reloads
//! code and starts tasks. It must stay right, one tracer's counts exact, and what it holds flat.
//!
//! `SOAK` is how long each VM is soaked, as `make soak` gives it. Without it, one of each language has a
//! few rounds. `SEED` repeats a choice of tracers.

mod target;

use fastrand::Rng;
use std::time::{Duration, Instant};
use std::{env, thread};
use target::{Holdings, Probes, Target, Vm};
use tracetap_tests::{Otp, Running, Scratch, wait_until};

const VMS: [Vm; 11] = [
    Vm::Erlang(Otp::System),
    Vm::Python("14"),
    Vm::Perl(None),
    Vm::Erlang(Otp::Release(27)),
    Vm::Erlang(Otp::Release(29)),
    Vm::Python("11"),
    Vm::Python("12"),
    Vm::Python("13"),
    Vm::Python("14t"),
    Vm::Perl(Some("5.26")),
    Vm::Perl(Some("5.44")),
];
/// It rests, and is measured, after each of these parts of the time.
const ERAS: u32 = 5;
const VISITORS: usize = 2;
/// The names that clients choose from, with those that they go on to when one is taken.
const CLIENT_NAMES: usize = 80;

struct Soak {
    vm: Vm,
    probes: Probes,
    target: Target,
    scratch: Scratch,
    random: Rng,
    rounds: u64,
    calls: u64,
}

impl Soak {
    fn start(&self, tracers: &[&str]) -> Running {
        let reach = self.target.reach.iter().map(String::as_str);
        let common = ["--json", "-Z", "--max-overhead", "off"];
        self.scratch.start(&reach.chain(common).chain(tracers.iter().copied()).collect::<Vec<_>>())
    }

    /// Any tracer at all.
    fn visitor(&mut self) -> Running {
        let Probes { entries, returns, others, .. } = self.probes;
        let calls = format!("{entries}, {returns}");
        let probes = if self.random.bool() { &calls } else { *self.random.choice(others).unwrap() };
        let timing = format!(
            "{entries} {{ self->at = timestamp; }} \
             {returns} /self->at/ {{ @[probefunc] = quantize(timestamp - self->at); self->at = 0; }}"
        );
        let backends = [
            "counter",
            "counter by=task",
            "counter by=probe,caller",
            "sampler every=100 stack=true | counter by=stack",
            "sampler rate=100/s | print",
            &format!("sampler every=10 | file path={}.tap overwrite=true", self.random.u32(..)),
        ];
        match backends.get(self.random.usize(..=backends.len())) {
            Some(backends) => self.start(&["-t", &format!("{probes} | {backends}")]),
            None => self.start(&["-n", &timing]),
        }
    }

    /// A tracer of the counted calls, once it has started in the program itself, and not only in a child.
    fn witness(&mut self) -> Running {
        let counter =
            self.random.choice(["counter", "counter by=task", "sampler every=1 | counter"]).unwrap();
        let pipeline = format!("{} | {counter}", self.probes.counted);
        let mut witness = self.start(&["-t", &pipeline, "-t", "BEGIN | print"]);
        let begun = |line: &str| line.contains("BEGIN") && self.target.has_sent(line);
        wait_until("it starts", || witness.await_output("").lines().any(begun) || witness.has_ended());
        witness
    }

    fn receive(&self, mut witness: Running, calls: u64) {
        witness.signal(libc::SIGINT);
        let run = witness.finish().ok();
        assert_eq!(run.counts(1).iter().sum::<u64>(), calls, "{:?}: {run:?}", self.vm);
    }

    /// Returns how many calls were to be counted.
    fn round(&mut self) -> u64 {
        let mut visitors: Vec<_> = (0..VISITORS).map(|_| self.visitor()).collect();
        let (witness, mut calls) = (self.witness(), 0);
        for visitor in &mut visitors {
            let more = self.random.u64(4..5000);
            self.target.order(&more.to_string());
            calls += more;
            thread::sleep(Duration::from_millis(self.random.u64(..300)));
            // Not SIGINT: if a shell has put the soak in the background, a client ignores that at first.
            visitor.signal(if self.random.bool() { libc::SIGKILL } else { libc::SIGTERM });
        }
        self.receive(witness, calls);
        for mut visitor in visitors {
            // One that a signal has ended has no status.
            let run = visitor.finish();
            assert!(run.status <= 0 || run.stderr.contains("interrupted"), "{:?}: {run:?}", self.vm);
        }
        self.scratch.shell("rm -f ./*.tap").ok();
        (self.rounds, self.calls) = (self.rounds + 1, self.calls + calls);
        calls
    }

    /// In every other era one tracer stays throughout. In the others the host may leave and come back.
    fn era(&mut self, number: u32, time: Duration) -> Holdings {
        self.target.order("load");
        let (start, resident) = (Instant::now(), (number % 2 == 1).then(|| self.witness()));
        let mut calls = self.round();
        while start.elapsed() < time {
            calls += self.round();
        }
        resident.into_iter().for_each(|witness| self.receive(witness, calls));
        self.target.order("rest");
        wait_until("every client and tracer has gone", || !self.target.is_visited());
        // A guest host leaves half a second later.
        thread::sleep(time.min(Duration::from_secs(3)));
        let mut held = self.target.holdings();
        // A node keeps segments that it has freed for some seconds more. What has leaked never goes.
        for _ in 0..time.as_secs().min(8) {
            thread::sleep(Duration::from_secs(1));
            held.kilobytes = held.kilobytes.min(self.target.holdings().kilobytes);
        }
        held
    }
}

fn soak(vm: Vm, seed: u64, time: Option<Duration>) {
    let scratch = Scratch::default();
    let (target, random) = (Target::start(vm, &scratch), Rng::with_seed(seed));
    let mut soak = Soak { vm, probes: vm.probes(), target, scratch, random, rounds: 0, calls: 0 };
    let Some(time) = time else { return (0..2).for_each(|number| _ = soak.era(number, Duration::ZERO)) };
    let held: Vec<_> = (0..ERAS).map(|number| soak.era(number, time / ERAS)).collect();
    let show = |part: fn(&Holdings) -> usize| format!("{:?}", held.iter().map(part).collect::<Vec<_>>());
    println!(
        "{vm:?}: {} tracers, {} calls counted exactly; threads {}, descriptors {}, mappings {}, atoms {}, KB {}",
        soak.rounds * (VISITORS as u64 + 1),
        soak.calls,
        show(|it| it.threads),
        show(|it| it.descriptors),
        show(|it| it.mappings),
        show(|it| it.atoms),
        show(|it| it.kilobytes),
    );
    // By the end of the second era it has loaded all that it ever will.
    let (warm, last) = (held[1], held[held.len() - 1]);
    let is_flat = last.threads <= warm.threads
        && last.descriptors <= warm.descriptors
        && last.mappings <= warm.mappings
        && last.atoms <= warm.atoms + CLIENT_NAMES
        && last.kilobytes <= warm.kilobytes + warm.kilobytes / 10 + 4096;
    assert!(is_flat, "{vm:?} has grown from {warm:?} to {last:?}");
}

#[test]
fn a_busy_program_stays_right_while_tracers_come_and_go_and_clients_are_killed() {
    let time = env::var("SOAK").ok().map(|time| humantime::parse_duration(&time).unwrap());
    let seed = env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    let only = env::var("ONLY").unwrap_or_default();
    let vms = (seed..).zip(VMS).take(if time.is_some() { VMS.len() } else { 3 });
    let chosen = vms.filter(|(_, vm)| format!("{vm:?}").contains(&only));
    // Nodes are soaked apart from the others, as each would be kept from the processor for seconds on end.
    let (nodes, others) = chosen.partition(|(_, vm)| matches!(vm, Vm::Erlang(_)) && time.is_some());
    for group in [nodes, others] as [Vec<_>; 2] {
        thread::scope(|scope| {
            for (seed, vm) in group {
                let named = thread::Builder::new().name(format!("{vm:?}"));
                named.spawn_scoped(scope, move || soak(vm, seed, time)).unwrap();
            }
        });
    }
}
