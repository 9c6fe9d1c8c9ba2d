//! The core under Criterion, which tells whether a change has made it slower: `make bench-core`.

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use std::hint::black_box;
use tracetap_core::{Options, Tracer, attach_with, fire, provider};

provider! {
    mod bench {
        fn fired(number: u64, size: u64, name: &str);
    }
}

fn attach(backends: &str) -> Tracer {
    let mut options = Options::default();
    options.max_overhead = Some(100.0);
    // This program is in `deps`, below the backends.
    options.backend_path = vec![std::env::current_exe().unwrap().with_file_name("..")];
    attach_with(&format!("bench:::fired | {backends}"), &options).unwrap()
}

fn fire_keys(keys: u64) {
    (0..keys).for_each(|number| fire!(bench::fired(black_box(number), 64, "name")));
}

/// Each case is a way through the core, with the number of keys that its events have.
fn events(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("an event");
    for (case, backends, keys) in [
        ("counted by the core", "counter", 1000),
        ("in the row of the last", "counter by=task", 1000),
        ("in one of 100 rows", "counter by=args.number", 100),
        ("in one of 10,000 rows", "counter by=args.number", 10_000),
        ("keyed by a text", "counter by=args.name", 1000),
        ("skipped", "sampler every=1000 | counter", 1000),
        ("with state for its task", "sampler every=1000 per=task | counter", 1000),
        ("recorded", "file path=/dev/null buffer=512m", 1000),
    ] {
        let mut tracer = attach(backends);
        group
            .throughput(Throughput::Elements(keys))
            .bench_function(case, |runs| runs.iter(|| fire_keys(keys)));
        assert_eq!(tracer.detach().dropped, 0, "{case}");
    }
}

fn control(criterion: &mut Criterion) {
    criterion.bench_function("an attach and a detach", |runs| runs.iter(|| attach("counter")));
    let tracer = attach("counter by=args.number");
    let fill_and_read = || (fire_keys(1000), tracer.read_and_reset());
    criterion.bench_function("1,000 new rows and their reading", |runs| runs.iter(fill_and_read));
}

criterion_group!(benches, events, control);
criterion_main!(benches);
