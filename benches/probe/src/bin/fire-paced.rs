//! `fire-paced MILLISECONDS PIPELINE`: fires `bench:::fired` 1,024 times in each millisecond. Prints
//! what an event cost the thread, how many a second were delivered, and how many dropped.

use std::hint::black_box;
use std::thread::sleep;
use std::time::{Duration, Instant};
use tracetap_core::{Options, attach_with, fire, provider};

const BURST: u64 = 1024;

provider! {
    mod bench {
        fn fired(number: u64, size: u64, name: &str);
    }
}

fn main() {
    let words: Vec<_> = std::env::args().skip(1).collect();
    let mut options = Options::default();
    options.max_overhead = Some(100.0);
    let (bursts, mut tracer) = (words[0].parse().unwrap(), attach_with(&words[1], &options).unwrap());
    let (start, mut times) = (Instant::now(), Vec::new());
    for burst in 0..bursts {
        sleep(Duration::from_millis(burst).saturating_sub(start.elapsed()));
        let start = Instant::now();
        (0..BURST).for_each(|number| fire!(bench::fired(black_box(number), 64, "name")));
        times.push(start.elapsed());
    }
    let seconds = start.elapsed().as_secs_f64();
    let summary = tracer.detach();
    assert_eq!(summary.offered, bursts * BURST);
    println!("nanoseconds\t{}", times.iter().sum::<Duration>().as_nanos() as f64 / summary.offered as f64);
    println!("millions a second\t{}", (summary.offered - summary.dropped) as f64 / seconds / 1e6);
    println!("dropped\t{}", summary.dropped);
}
