//! From the tracers' rates to the tables that are shown.

use super::gauge::Rate;
use super::gauge::SAMPLES;
use std::collections::BTreeMap;
use tracetap_core::Datum;
use tracetap_core::Row;
use tracetap_core::model::description::Description;
use tracetap_erlang_notation::is_compiler_made;

/// The node is asked about this many of the processes that lead in each column.
const LEADERS: usize = 100;

#[derive(Clone, Copy)]
pub enum Unit {
    Percent,
    Number,
    Bytes,
}

/// What a table's texts and numbers are called.
pub struct Heading {
    pub texts: &'static [&'static str],
    pub numbers: &'static [(&'static str, Unit)],
}

const PROCESSES: Heading = Heading {
    texts: &["PID", "NAME"],
    numbers: &[
        ("CPU%", Unit::Percent),
        ("GC%", Unit::Percent),
        ("IN/s", Unit::Number),
        ("OUT/s", Unit::Number),
        ("QUEUE", Unit::Number),
        ("MEMORY", Unit::Bytes),
    ],
};
const CPU: usize = 0;
const GC: usize = 1;
const IN: usize = 2;
const OUT: usize = 3;
const QUEUE: usize = 4;
const MEMORY: usize = 5;

const PAIRS: Heading = Heading { texts: &["FROM", "TO"], numbers: &[("MSG/s", Unit::Number)] };
const FUNCTIONS: Heading = Heading { texts: &["FUNCTION"], numbers: &[("CALLS/s", Unit::Number)] };

/// A number that is not known is `None`.
#[derive(Clone)]
pub struct Line {
    pub texts: Vec<String>,
    pub numbers: Vec<Option<f64>>,
}

pub struct Table {
    pub heading: &'static Heading,
    pub lines: Vec<Line>,
}

/// One interval's rates, of each tracer that still runs.
pub struct Reading(pub Vec<Option<Vec<Rate>>>);

/// The text of one part of a row's key, and the name of the task that it is.
fn part(row: &Row, place: usize) -> Option<(String, Option<&str>)> {
    let (key, datum) = row.key.get(place).filter(|(_, datum)| *datum != Datum::Null)?;
    Some((datum.to_string(), row.names.iter().find(|(its, _)| its == key).map(|(_, name)| name.as_str())))
}

/// The lines that lead in any of these columns, by their pids.
fn leaders(lines: &[Line], columns: impl Iterator<Item = usize>) -> BTreeMap<String, Line> {
    let leading = |column: usize| {
        let mut its: Vec<_> = lines.iter().filter(|line| line.numbers[column] > Some(0.0)).collect();
        its.sort_by(|a, b| b.numbers[column].unwrap_or(0.0).total_cmp(&a.numbers[column].unwrap_or(0.0)));
        its.into_iter().take(LEADERS)
    };
    columns.flat_map(leading).map(|line| (line.texts[0].clone(), line.clone())).collect()
}

impl Reading {
    fn rates(&self, tracer: usize) -> &[Rate] {
        self.0.get(tracer).and_then(Option::as_deref).unwrap_or_default()
    }

    /// For each of the first four columns of processes: its tracer, the part of that one's key, and its scale.
    const SOURCES: [(usize, usize, usize, f64); 4] =
        [(CPU, 0, 0, 100.0 / SAMPLES), (GC, 2, 0, 100.0 / 1e9), (IN, 1, 1, 1.0), (OUT, 1, 0, 1.0)];

    /// The totals of the node, in a line.
    pub fn totals(&self) -> String {
        let total = |(column, tracer, _, scale): (usize, usize, usize, f64)| {
            let sum = self.0[tracer]
                .as_ref()
                .map(|rates| rates.iter().fold(0.0, |sum, rate| sum + rate.per_second));
            PROCESSES.numbers[column].1.write(sum.map(|sum| sum * scale))
        };
        let [cpu, gc, messages, _] = Self::SOURCES.map(total);
        format!("CPU {cpu}%   GC {gc}%   {messages} messages/s")
    }

    /// The busiest processes. Those of `last` with the longest queues and the most memory stay, however idle.
    /// `examine_node` gives a row of pid, queue length, memory and name for each process that lives.
    pub fn processes(
        &self,
        last: Option<&Table>,
        examine_node: impl FnOnce(Vec<&str>) -> Vec<Vec<String>>,
    ) -> Table {
        let idle = |pid: &str, name: &str| {
            let rates = Self::SOURCES.map(|(_, tracer, ..)| self.0[tracer].as_ref().map(|_| 0.0));
            Line { texts: vec![pid.into(), name.into()], numbers: [&rates[..], &[None; 2]].concat() }
        };
        let mut all = BTreeMap::new();
        for (column, tracer, place, scale) in Self::SOURCES {
            for rate in self.rates(tracer) {
                let Some((pid, name)) = part(&rate.row, place).filter(|(pid, _)| pid.ends_with('>')) else {
                    continue;
                };
                let line = all.entry(pid).or_insert_with_key(|pid| idle(pid, ""));
                line.numbers[column] = line.numbers[column].map(|sum| sum + rate.per_second * scale);
                name.iter().for_each(|name| line.texts[1] = name.to_string());
            }
        }
        let stayers = leaders(last.map_or(&[], |last| &last.lines), [QUEUE, MEMORY].into_iter());
        let mut shown = leaders(&all.values().cloned().collect::<Vec<_>>(), CPU..=OUT);
        let active: Vec<_> = shown.keys().cloned().collect();
        for (pid, line) in stayers {
            let line = all.remove(&pid).unwrap_or_else(|| idle(&pid, &line.texts[1]));
            shown.entry(pid).or_insert(line);
        }
        for row in examine_node(shown.keys().map(String::as_str).collect()) {
            if let [pid, queue, memory, name] = &row[..]
                && let Some(line) = shown.get_mut(pid)
            {
                (line.numbers[QUEUE], line.numbers[MEMORY]) = (queue.parse().ok(), memory.parse().ok());
                line.texts[1].clone_from(name);
            }
        }
        shown.retain(|pid, line| line.numbers[QUEUE].is_some() || active.binary_search(pid).is_ok());
        Table { heading: &PROCESSES, lines: shown.into_values().collect() }
    }

    pub fn pairs(&self) -> Table {
        let line = |rate: &Rate| {
            let party = |place| match part(&rate.row, place) {
                Some((pid, Some(name))) => format!("{pid} {name}"),
                Some((pid, None)) => pid,
                None => "-".into(),
            };
            Line { texts: vec![party(0), party(1)], numbers: vec![Some(rate.per_second)] }
        };
        Table { heading: &PAIRS, lines: self.rates(1).iter().map(line).collect() }
    }

    /// `None` if no modules were chosen.
    pub fn functions(&self) -> Option<Table> {
        let line = |rate: &Rate| {
            let probe = Description::parse(&part(&rate.row, 0)?.0).ok()?;
            let (module, (name, arity)) =
                (probe.module.literal()?, probe.function.literal()?.rsplit_once('/')?);
            let function = match module.strip_prefix("Elixir.") {
                Some(alias) => format!("{alias}.{name}/{arity}"),
                None => format!("{module}:{name}/{arity}"),
            };
            // A fun has a made name too, but it is the program's own code.
            (name.starts_with('-') || !is_compiler_made(name))
                .then(|| Line { texts: vec![function], numbers: vec![Some(rate.per_second)] })
        };
        self.0
            .get(3)
            .map(|_| Table { heading: &FUNCTIONS, lines: self.rates(3).iter().filter_map(line).collect() })
    }
}

impl Unit {
    pub fn write(self, number: Option<f64>) -> String {
        let Some(number) = number else { return "-".into() };
        match (self, number) {
            (Self::Percent, _) => format!("{number:.1}"),
            (Self::Number, ..1.0) if number > 0.0 => format!("{number:.1}"),
            (Self::Number, _) => format!("{number:.0}"),
            (Self::Bytes, ..1048576.0) => format!("{:.0}K", number / 1024.0),
            (Self::Bytes, ..1073741824.0) => format!("{:.1}M", number / 1048576.0),
            (Self::Bytes, _) => format!("{:.2}G", number / 1073741824.0),
        }
    }
}
