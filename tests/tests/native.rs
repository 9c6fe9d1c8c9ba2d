//! A Rust program's own probes, traced from within by the real backends. Each test has a probe to
//! itself, since they share a process.

#![allow(unsafe_code, reason = "it forks, and unloads a library")]

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use tracetap_abi::Value;
use tracetap_core::model::probe::{Location, Probe, Shape};
use tracetap_core::{Datum, Measure, Options, Stopped, Tracer, attach_with, fire, host, provider};
use tracetap_tests::{Scratch, built, plugin, wait_until};

provider! {
    mod shop {
        fn order(item: &str, price: u64, paid: bool);
        fn lazy(number: u64);
        fn busy();
        fn measured(number: i64);
        fn collected();
        fn nested(callback: usize);
        fn forked();
        fn rebuilt();
        fn sampled();
        fn planned(number: u64);
        fn crowded();
        fn counted();
        fn closing();
    }
}

fn attach(pipeline: &str) -> Tracer {
    let mut options = Options::default();
    options.max_overhead = None;
    options.backend_path = vec![built("")];
    attach_with(pipeline, &options).unwrap()
}

fn probing(probe: &str, does: &str) -> Tracer {
    attach(&format!("shop:::{probe} | {} does={does}", plugin("libprobing")))
}

fn total(rows: &[tracetap_core::Row]) -> i64 {
    rows.iter().map(|row| row.count).sum()
}

/// An event of the task with this number, as another host would lend it.
struct Bare(u64);

impl host::Values for Bare {}

impl host::Source for Bare {
    fn task_id(&self) -> u64 {
        self.0
    }

    fn task(&self) -> Value<'_> {
        self.0.into()
    }

    fn argument(&self, _: usize) -> Value<'_> {
        Value::NONE
    }
}

#[test]
fn arguments_are_typed_and_named() {
    let tracer = attach("shop$target:::order | counter by=args.item,args.price,args.paid");
    for item in ["tea", "чай", "tea"] {
        fire!(shop::order(&String::from(item), u64::MAX, true));
    }
    let rows: Vec<_> = tracer
        .read()
        .into_iter()
        .map(|row| (row.key.into_iter().map(|(_, value)| value).collect::<Vec<_>>(), row.count))
        .collect();
    let key = |item: &str| vec![Datum::Text(item.into()), Datum::Int(u64::MAX.into()), Datum::Bool(true)];
    assert_eq!(rows, [(key("чай"), 1), (key("tea"), 2)]);
}

#[test]
fn arguments_are_computed_only_while_the_probe_is_wanted() {
    let computed = AtomicU64::new(0);
    let fire = || fire!(shop::lazy(computed.fetch_add(1, Relaxed)));
    fire();
    let mut tracer = attach("shop:::lazy | counter");
    fire();
    assert_eq!(tracer.detach().offered, 1);
    fire();
    assert_eq!((computed.load(Relaxed), shop::lazy::enabled()), (1, false));
}

#[test]
fn a_crowd_of_counters_and_samplers_on_one_probe_each_has_every_event() {
    let backends = ["counter", "sampler every=10 | counter"].repeat(5);
    let mut tracers: Vec<_> = backends.iter().map(|its| attach(&format!("shop:::crowded | {its}"))).collect();
    for round in 1..=3 {
        (0..1000).for_each(|_| fire!(shop::crowded()));
        for (tracer, share) in tracers.iter().zip([1000, 100].into_iter().cycle()) {
            assert_eq!(
                (total(&tracer.read()), tracer.summary().offered),
                (share * round, 1000 * round as u64)
            );
        }
        tracers.drain(..2);
    }
}

#[test]
fn a_planned_count_ends_with_the_very_event_that_stops_its_tracer() {
    let mut tracer =
        attach("| script x=quiet text='shop:::counted { @ = count(); } shop:::closing { exit(0); }'");
    let burst = || (0..1000).for_each(|_| fire!(shop::counted()));
    burst();
    fire!(shop::closing());
    burst();
    assert_eq!(tracer.detach().offered, 1001);
}

#[test]
fn a_thousand_readings_sum_to_the_whole_while_threads_and_tracers_come_and_go() {
    let tracers = ["counter by=task", "counter"].map(|backends| attach(&format!("shop:::busy | {backends}")));
    let (done, fired) = (AtomicBool::new(false), AtomicU64::new(0));
    let burst = || (0..1000).for_each(|_| fire!(shop::busy()));
    let read: [i64; 2] = thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                thread::scope(|threads| (0..8).for_each(|_| drop(threads.spawn(burst))));
                fired.fetch_add(8000, Relaxed);
            }
        });
        scope.spawn(|| {
            while !done.load(Relaxed) {
                attach("shop:::busy | sampler every=3 | counter");
            }
        });
        let read = tracers.each_ref().map(|tracer| (0..500).map(|_| total(&tracer.read_and_reset())).sum());
        done.store(true, Relaxed);
        read
    });
    for (read, tracer) in read.into_iter().zip(&tracers) {
        assert_eq!((read + total(&tracer.read())) as u64, fired.load(Relaxed));
    }
}

#[test]
fn a_plan_changes_no_result() {
    let mut noplan = Options::default();
    noplan.max_overhead = None;
    (noplan.backend_path, noplan.settings) = (vec![built("")], vec![("noplan".into(), String::new())]);
    // Those that have a saving are attached after some that have none.
    let pairs = [
        "counter by=args.number",
        "sampler every=7 seed=1 | counter",
        "counter",
        "sampler every=3 stride=fixed | counter",
    ]
    .map(|backends| format!("shop:::planned | {backends}"))
    .map(|pipeline| [attach_with(&pipeline, &noplan).unwrap(), attach(&pipeline)]);
    for events in [1, 1000, 0, 20] {
        (0..events).for_each(|number| fire!(shop::planned(number % 5)));
        for pair in &pairs {
            let [unplanned, planned] = pair.each_ref().map(|tracer| {
                let rows = tracer.read_and_reset().into_iter().map(|row| (row.key, row.count, row.estimate));
                (rows.collect::<Vec<_>>(), tracer.summary().offered)
            });
            assert_eq!(planned, unplanned);
        }
    }
    assert_eq!(pairs[2][1].summary().offered, 1021);
}

/// A thread has places for only so many probes' routes and counts, and a table for so many rows.
#[test]
fn each_of_a_thousand_probes_is_counted_or_its_events_are_all_dropped() {
    let shape = Shape::new("crowd", "fired", &[]).leak();
    let place = |number: usize| {
        Probe::family(Location { function: &number.to_string(), ..Location::default() }, &[shape])
    };
    let families: Vec<_> = (0..1000).map(place).collect();
    host::introduce(&families);
    let mut small = Options::default();
    small.max_overhead = None;
    (small.backend_path, small.settings) = (vec![built("")], vec![("aggsize".into(), "16k".into())]);
    let (roomy, cramped) =
        (attach("crowd:::fired | counter"), attach_with("crowd:::fired | counter", &small).unwrap());
    families.iter().cycle().take(3000).for_each(|family| host::fire(&family[0], &Bare(1)));
    assert_eq!(roomy.read().iter().map(|row| row.count).collect::<Vec<_>>(), [3; 1000]);
    let (counted, summary) = (total(&cramped.read()) as u64, cramped.summary());
    assert!(summary.dropped > 0);
    assert_eq!((summary.offered, counted + summary.dropped), (3000, 3000));
}

/// An Erlang pid's word, or a Perl thread's number, can equal the kernel's number for the keeper's thread.
#[test]
fn no_task_shares_its_state_with_begin() {
    let family = Probe::family(Location::default(), &[Shape::new("twin", "fired", &[]).leak()]);
    host::introduce(&[family]);
    let script = "BEGIN { self->began = 1; } twin:::fired /!self->began/ { @ = count(); }";
    let tracer = attach(&format!("| script x=quiet text='{script}'"));
    let threads: Vec<_> = std::fs::read_dir("/proc/self/task").unwrap().flatten().collect();
    for thread in &threads {
        host::fire(&family[0], &Bare(thread.file_name().to_str().unwrap().parse().unwrap()));
    }
    assert_eq!(total(&tracer.read()), threads.len() as i64);
}

#[test]
fn each_kind_of_table_is_merged_across_threads() {
    let tracer = probing("measured", "aggregate");
    thread::scope(|scope| {
        [[-3, 0], [5, 7], [i64::MAX, i64::MAX]]
            .map(|numbers| scope.spawn(move || numbers.map(|number| fire!(shop::measured(number)))))
            .map(drop)
    });
    let sum = 9 + 2 * i128::from(i64::MAX);
    let buckets = vec![(-2, 1), (0, 1), (4, 2), (1 << 62, 2)];
    let measures: Vec<_> = tracer.read().into_iter().map(|row| row.measure).collect();
    assert_eq!(
        measures,
        [
            Measure::Sum(sum),
            Measure::Min(-3),
            Measure::Max(i64::MAX.into()),
            Measure::Mean(sum as f64 / 6.0),
            Measure::Histogram(buckets)
        ]
    );
}

#[test]
fn a_backend_s_own_thread_state_is_collected_whole() {
    let tracer = probing("collected", "collect");
    let mut read = 0;
    thread::scope(|scope| {
        let threads = [(); 4].map(|()| scope.spawn(|| (0..200_000).for_each(|_| fire!(shop::collected()))));
        while !threads.iter().all(|thread| thread.is_finished()) {
            read += total(&tracer.read_and_reset());
        }
    });
    assert_eq!(read + total(&tracer.read()), 800_000);
}

#[test]
fn samples_estimate_the_whole() {
    let [chance, rate] = ["probability=0.1", "rate=10/s stride=fixed"]
        .map(|way| attach(&format!("shop:::sampled | sampler {way} | counter")));
    let start = std::time::Instant::now();
    (0..100_000).for_each(|_| fire!(shop::sampled()));
    assert!((1..=1 + (10.0 * start.elapsed().as_secs_f64()) as i64).contains(&total(&rate.read())));
    // Ten standard deviations.
    let row = &chance.read()[0];
    assert!((9_000..11_000).contains(&row.count) && row.estimate == Some(10 * row.count as u64));
}

#[test]
fn an_event_within_a_callback_is_dropped_and_counted() {
    extern "C" fn again() {
        fire!(shop::nested(again as *const () as usize));
    }
    let mut tracer = probing("nested", "reenter");
    again();
    let summary = tracer.detach();
    assert_eq!((summary.offered, summary.dropped, summary.stopped), (2, 1, Some(Stopped::Detached)));
}

#[test]
fn the_child_of_a_fork_is_not_traced_and_does_not_hang() {
    let tracer = attach("shop:::forked | counter");
    fire!(shop::forked());
    let mut status = -1;
    // SAFETY: the child only fires, drops the tracer and leaves.
    unsafe {
        match libc::fork() {
            0 => {
                fire!(shop::forked());
                drop(tracer);
                libc::_exit(0)
            }
            child => libc::waitpid(child, &mut status, 0),
        };
    }
    assert_eq!((status, total(&tracer.read())), (0, 1));
}

#[test]
fn a_rebuilt_plugin_is_new_code_and_the_same_one_is_loaded_once() {
    let scratch = Scratch::default();
    let pipeline = format!("shop:::rebuilt | \"{}\"", scratch.path("mine.so").display());
    let copies = || {
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        maps.lines().filter(|line| line.contains("r-xp") && line.contains("memfd:mine.so")).count()
    };
    let rebuild = |from: &str| {
        scratch.write("mine.so", [std::fs::read(built(from)).unwrap(), b"mine".to_vec()].concat())
    };
    rebuild("libtracetap_counter.so");
    let counters = [(); 3].map(|()| attach(&pipeline));
    assert_eq!(copies(), 1);
    rebuild("libtracetap_sampler.so");
    let sampler = attach(&format!("{pipeline} every=2 | counter"));
    (0..4).for_each(|_| fire!(shop::rebuilt()));
    assert_eq!((total(&counters[0].read()), total(&sampler.read()), copies()), (4, 2, 2));
}

#[test]
fn an_instrumented_library_can_be_unloaded_while_threads_fire() {
    // SAFETY: the fixture exports these functions, and its core keeps it mapped: that is the test.
    let (library, attach, use_library, detach) = unsafe {
        let library = libloading::Library::new(built("fixtures/libinstrumented.so")).unwrap();
        let [attach, use_library] = ["attach_counter", "use_library"]
            .map(|name| *library.get::<extern "C" fn()>(name.as_bytes()).unwrap());
        let detach = *library.get::<extern "C" fn() -> u64>(b"detach_counter").unwrap();
        (library, attach, use_library, detach)
    };
    attach();
    let (fired, done) = (AtomicU64::new(0), AtomicBool::new(false));
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    use_library();
                    fired.fetch_add(1, Relaxed);
                }
            });
        }
        wait_until("the threads fire", || fired.load(Relaxed) > 1000);
        library.close().unwrap();
        let before = fired.load(Relaxed);
        wait_until("they go on", || fired.load(Relaxed) > before + 1000);
        done.store(true, Relaxed);
    });
    assert_eq!(detach(), fired.load(Relaxed));
}
