//! How cost grows with ten times the probes, processes, keys and tracers, on an Erlang node.

use crate::erlang;
use crate::table::{Table, number};
use crate::times::{Times, quartiles};

pub fn growth(_: &mut Table) {
    let mut times = Times::whole("");
    times.extend(crate::figures(erlang::command("scale", "growth").args(["+P", "2000000"])));
    let least = |(case, rounds): (&str, &[f64])| {
        let (what, count) = case.split_once('|').unwrap();
        (what.to_owned(), count.to_owned(), quartiles(rounds)[0])
    };
    let mut cases: Vec<_> = times.cases().map(least).collect();
    cases.sort_by(|one, other| one.0.cmp(&other.0));
    println!(
        "\nTen times as many:\n\n| Of what, and what is timed | So many | Time | Ten times | Ratio |\n|---|--:|--:|--:|--:|"
    );
    for [(what, count, few), (_, _, many)] in cases.as_chunks().0 {
        println!("| {what} | {count} | {} | {} | {} |", number(*few), number(*many), number(many / few));
    }
}
