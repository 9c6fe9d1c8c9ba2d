//! The cost and the accuracy of a profile, by each of its routes.

use crate::erlang;
use crate::table::{Goal, Table};
use crate::times::Times;

/// The route that the targets are for. The others only stand in for it.
const ROUTE: &str = "perf";

fn report(table: &mut Table, subject: &str, unit: &'static str, lines: impl Iterator<Item = (String, f64)>) {
    let mut figures = Times::whole(unit);
    figures.extend(lines);
    figures.print(subject);
    for (case, rounds) in figures.cases().filter(|(case, _)| case.starts_with(ROUTE)) {
        table.figure(subject, case, unit, rounds, Goal::AtMost(5.0));
    }
}

pub fn speed(table: &mut Table) {
    let mut lines = erlang::run("bench_profile", "speed").into_iter();
    let subject = format!("A profile at 997 Hz on OTP {}", lines.next().unwrap().1);
    report(table, &subject, "percent added", lines.map(|(case, ratio)| (case, (ratio - 1.0) * 100.0)));
    let errors =
        erlang::run("bench_profile", "accuracy").into_iter().map(|(case, points)| (case, points.abs()));
    report(table, "Its error in a 60/30/10 split of a loop, a BIF and allocation", "points", errors);
}
