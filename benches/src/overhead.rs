//! How near the cost that the limit on overhead reports is to the time that tracing has added.

use crate::table::{Goal, Table};
use crate::{erlang, python};

const FACTOR: f64 = 1.5;

pub fn compare(table: &mut Table) {
    let pythons = [11, 13].map(|minor| (format!("Python 3.{minor}"), python::run(minor, "overhead.py")));
    for (host, ratios) in [("Erlang".into(), erlang::run("overhead", "compare"))].into_iter().chain(pythons) {
        let mut cases: Vec<_> = ratios.iter().map(|(case, _)| case).collect();
        cases.truncate(
            cases[1..].iter().position(|case| *case == cases[0]).map_or(cases.len(), |last| last + 1),
        );
        for case in cases {
            let rounds: Vec<_> =
                ratios.iter().filter(|(its, _)| its == case).map(|(_, ratio)| *ratio).collect();
            let is_high = rounds.iter().filter(|ratio| **ratio > 1.0).count() * 2 > rounds.len();
            let goal =
                if is_high { Goal::AtMost(FACTOR) } else { Goal::AtLeast((100.0 / FACTOR).round() / 100.0) };
            table.figure(&format!("The reported cost in {host}"), case, "times the measured", &rounds, goal);
        }
    }
}
