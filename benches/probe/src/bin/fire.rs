//! `fire EVENTS THREADS PIPELINE...`: times the probe `bench:::fired` under these tracers, and checks
//! that each saw all that it should. `bench:::idle` never fires.

use tracetap_bench_probe::{RUNS, time};
use tracetap_core::{Options, attach_with, fire, provider};

provider! {
    mod bench {
        fn fired(number: u64, size: u64, name: &str);
        fn idle();
    }
}

fn main() {
    let words: Vec<_> = std::env::args().skip(1).collect();
    let [events, threads] = [0, 1].map(|place| words[place].parse().unwrap());
    let attach = |pipeline: &String| {
        let (pipeline, noplan) =
            pipeline.strip_suffix(" -x noplan").map_or((&pipeline[..], false), |rest| (rest, true));
        let mut options = Options::default();
        options.max_overhead = Some(100.0);
        options.settings.extend(noplan.then(|| ("noplan".into(), String::new())));
        (attach_with(pipeline, &options).unwrap(), pipeline.to_owned())
    };
    let tracers: Vec<_> = words[2..].iter().map(attach).collect();
    time(events, threads, |number, size, name| fire!(bench::fired(number, size, name)));
    for (tracer, pipeline) in tracers {
        let fired = if pipeline.starts_with("bench:::idle") { 0 } else { RUNS * events * threads };
        // Once reset, a script's aggregation is not printed when it ends.
        let (rows, summary) = (tracer.read_and_reset(), tracer.summary());
        assert_eq!((summary.offered, summary.dropped, summary.errors), (fired, 0, 0), "{pipeline}");
        let counted: i64 = rows.iter().map(|row| row.count).sum();
        assert!(counted as u64 == fired || rows.is_empty() && !pipeline.contains("counter"), "{pipeline}");
    }
}
