//! The cost and the accuracy of a profile, by each of its routes.

use crate::erlang::run;

/// The route that the targets are for, and then the two that stand in for it.
const ROUTES: [&str; 3] = ["perf", "timer", "public"];
const MOST_PERCENT: f64 = 5.0;
const MOST_POINTS: f64 = 5.0;

fn verdict(case: &str, figure: f64, most: f64) -> String {
    if case.starts_with(ROUTES[0]) {
        format!("{most:8.1}{}", if figure > most { "  missed" } else { "" })
    } else {
        String::new()
    }
}

pub fn speed() {
    let lines = run("bench_profile", "speed");
    println!("\nA profile at 997 Hz on OTP {}: percent added to the time of unprofiled work\n", lines[0].1);
    println!("{:35}{:>9}{:>9}{:>9}{:>8}", "case", "quartile", "median", "quartile", "target");
    for route in ROUTES.into_iter().chain(["none"]) {
        for case in ["CPU-bound", "ping-pong"].map(|work| format!("{route}, {work}")) {
            let mut ratios: Vec<_> =
                lines.iter().filter(|(name, _)| *name == case).map(|(_, ratio)| *ratio).collect();
            ratios.sort_by(f64::total_cmp);
            let [low, median, high] =
                [1, 2, 3].map(|quarters| (ratios[ratios.len() * quarters / 4] - 1.0) * 100.0);
            println!("{case:35}{low:9.1}{median:9.1}{high:9.1}{}", verdict(&case, median, MOST_PERCENT));
        }
    }
    println!(
        "\nA 60/30/10 split of a loop, a BIF and allocation: points by which the samples' share is off\n"
    );
    for (case, points) in run("bench_profile", "accuracy") {
        println!("{case:44}{points:18.1}{}", verdict(&case, points.abs(), MOST_POINTS));
    }
}
