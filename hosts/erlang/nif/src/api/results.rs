//! A tracer's rows and summary, as terms.

use crate::enif::{Env, Term};
use tracetap_host::{Datum, Measure, Row, Summary};

fn atom<'e>(env: Env<'e>, name: &str) -> Term<'e> {
    env.any_atom(name.as_bytes(), false).unwrap_or_else(|| env.text(name))
}

/// A number past 64 bits comes as a float.
fn integer(env: Env, number: i128) -> Term {
    let exact = i64::try_from(number)
        .map(|number| env.integer(number))
        .or(u64::try_from(number).map(|number| env.unsigned(number)));
    exact.unwrap_or_else(|_| float(env, number as f64))
}

fn float(env: Env, number: f64) -> Term {
    env.float(number).unwrap_or_else(|| env.name("undefined"))
}

pub fn row_term<'e>(env: Env<'e>, row: &Row) -> Term<'e> {
    let datum = |datum: &Datum| match *datum {
        Datum::Bool(truth) => env.boolean(truth),
        Datum::Int(number) => integer(env, number),
        Datum::Float(number) => float(env, number),
        Datum::Text(ref text) => env.text(text),
        _ => env.name("undefined"),
    };
    let bucket = |(bucket, count): &(i64, i64)| env.tuple([env.integer(*bucket), env.integer(*count)]);
    let member = |measure: &Measure| {
        let buckets = measure.buckets().map(|buckets| ("buckets", env.list(buckets.iter().map(bucket))));
        let percentiles = measure.percentiles().map(|all| {
            ("percentiles", env.map(all.iter().map(|(name, value)| (env.name(name), datum(value)))))
        });
        measure.number().map(|(name, number)| (name, datum(&number))).or(buckets).or(percentiles)
    };
    let estimated = row.estimated.as_ref().and_then(member).map(|(_, value)| ("estimated", value));
    let measure = member(&row.measure).into_iter().chain(estimated);
    let key = env.map(row.key.iter().map(|(name, value)| (atom(env, name), datum(value))));
    let members = [("table", env.text(&row.table)), ("key", key), ("count", env.integer(row.count))];
    let names = row.names.iter().map(|(part, name)| (atom(env, part), env.text(name)));
    let members = members.into_iter().chain((!row.names.is_empty()).then(|| ("names", env.map(names))));
    let estimate = row.estimate.map(|estimate| ("estimate", env.unsigned(estimate)));
    env.map(
        members
            .chain(estimate)
            .chain(row.others.map(|others| ("others", env.unsigned(others))))
            .chain(measure)
            .map(|(name, value)| (env.name(name), value)),
    )
}

pub fn summary_term<'e>(env: Env<'e>, summary: &Summary, rows: &[Row]) -> Term<'e> {
    let stopped = summary.stopped.as_ref().map_or("detached", |stopped| stopped.name()).replace('-', "_");
    let members = [
        ("offered", env.unsigned(summary.offered)),
        ("dropped", env.unsigned(summary.dropped)),
        ("errors", env.unsigned(summary.errors)),
        ("stopped", atom(env, &stopped)),
        ("warnings", env.list(summary.warnings().iter().map(|warning| env.text(warning)))),
        ("rows", env.list(rows.iter().map(|row| row_term(env, row)))),
    ];
    env.map(members.map(|(name, value)| (env.name(name), value)))
}
