//! A user-defined Erlang probe, from `erlang/user_probes.erl`.

use crate::erlang;
use crate::table::Times;

/// The most nanoseconds that a probe may take while it is off.
const OFF: f64 = 30.0;

pub fn speed() {
    let (lines, mut times) = (erlang::run("user_probes", "speed"), Times::default());
    lines[1..].iter().for_each(|(case, nanoseconds)| times.add(case, *nanoseconds));
    times.print(&format!("A user-defined probe on OTP {}", lines[0].1), &[("counter", "floor", 0.25)]);

    let least = |case| lines.iter().filter(|line| line.0 == case).map(|line| line.1).fold(f64::MAX, f64::min);
    let off = least("off") - least("no probe");
    println!(
        "{:44}{:40}{off:6.1}{OFF:16.1}{}",
        "off",
        "(nanoseconds)",
        if off > OFF { "  missed" } else { "" }
    );
}
