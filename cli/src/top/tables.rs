//! From the tracers' rates to the tables that are shown.

use super::gauge::LOOKS;
use super::gauge::Rate;
use super::gauge::SAMPLES;
use std::collections::BTreeMap;
use tracetap_core::Datum;
use tracetap_core::Measure;
use tracetap_core::Row;
use tracetap_core::model::description::Description;
use tracetap_core::results::Spelling;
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
        ("BINARIES", Unit::Bytes),
    ],
};
const CPU: usize = 0;
const GC: usize = 1;
const IN: usize = 2;
const OUT: usize = 3;
const QUEUE: usize = 4;
const BINARIES: usize = 6;

const THREADS: Heading =
    Heading { texts: &["THREAD", "NAME"], numbers: &[("CPU%", Unit::Percent), ("GC%", Unit::Percent)] };
const PAIRS: Heading = Heading { texts: &["FROM", "TO"], numbers: &[("MSG/s", Unit::Number)] };
const ETS: Heading =
    Heading { texts: &["OWNER", "TABLE"], numbers: &[("MEMORY", Unit::Bytes), ("OBJECTS", Unit::Number)] };
const HOTTEST: Heading = Heading { texts: &["RUNNING AT"], numbers: &[("CPU%", Unit::Percent)] };
const WAITING: Heading = Heading { texts: &["KIND", "WAITING AT"], numbers: &[("TASKS", Unit::Number)] };
const FUNCTIONS: Heading = Heading { texts: &["FUNCTION"], numbers: &[("CALLS/s", Unit::Number)] };

/// A target, and a task there or what some were started as.
pub type Task = (String, String);

/// A number that is not known is `None`.
#[derive(Clone, Default)]
pub struct Line {
    pub texts: Vec<String>,
    pub numbers: Vec<Option<f64>>,
    /// A bit for each number that is an estimate from a sample.
    pub estimates: u8,
    /// What Enter opens.
    pub task: Option<Task>,
}

pub struct Table {
    pub heading: &'static Heading,
    pub lines: Vec<Line>,
}

impl Table {
    /// Of a table of processes: the leaders in the queue, memory and binaries.
    pub fn largest(&self) -> String {
        let leader = |column: usize| {
            let line =
                self.lines.iter().max_by_key(|line| line.numbers[column].map(|number| number as u64))?;
            let ((name, unit), size) =
                (self.heading.numbers[column], line.numbers[column].filter(|size| *size > 0.0)?);
            let task = line.texts.iter().rfind(|text| !text.is_empty())?;
            Some(format!("most {}: {task} {}", name.to_lowercase(), unit.write(Some(size))))
        };
        (QUEUE..self.heading.numbers.len()).filter_map(leader).collect::<Vec<_>>().join("   ")
    }
}

/// One interval's rates.
pub struct Reading<'a> {
    /// By subject, of each tracer that still runs.
    pub rates: BTreeMap<&'static str, Vec<Rate>>,
    pub is_erlang: bool,
    pub targets: &'a [String],
    pub spelling: &'a Spelling,
}

/// For each of the first four columns of tasks: its subject, its aggregation, the part of that one's key, and its scale.
const SOURCES: [(&str, &str, usize, f64); 4] = [
    ("CPU", "@cpu", 1, 100.0 / SAMPLES),
    ("GC", "@gc", 1, 100.0 / 1e9),
    ("messages", "@messages", 2, 1.0),
    ("messages", "@messages", 1, 1.0),
];

fn part(row: &Row, place: usize) -> String {
    match row.key.get(place) {
        Some((_, Datum::Text(text))) => text.clone(),
        Some((_, Datum::Null)) | None => String::new(),
        Some((_, other)) => other.to_string(),
    }
}

fn name_at(row: &Row, place: usize) -> Option<&str> {
    row.names
        .iter()
        .find(|(key, _)| Some(key) == row.key.get(place).map(|(its, _)| its))
        .map(|(_, name)| name.as_str())
}

fn is_one_task(text: &str) -> bool {
    text.starts_with('<') || text.starts_with("#Port") || text.parse::<u64>().is_ok()
}

/// The lines that lead in any of these columns.
fn leaders(lines: &[Line], columns: impl Iterator<Item = usize>) -> BTreeMap<Task, Line> {
    let leading = |column: usize| {
        let mut its: Vec<_> = lines.iter().filter(|line| line.numbers[column] > Some(0.0)).collect();
        its.sort_by(|a, b| b.numbers[column].unwrap_or(0.0).total_cmp(&a.numbers[column].unwrap_or(0.0)));
        its.into_iter().take(LEADERS)
    };
    columns.flat_map(leading).filter_map(|line| Some((line.task.clone()?, line.clone()))).collect()
}

impl Reading<'_> {
    fn rates(&self, table: &str) -> impl Iterator<Item = &Rate> {
        self.rates.values().flatten().filter(move |rate| rate.row.table == table)
    }

    fn sources(&self) -> impl Iterator<Item = (usize, (&'static str, &'static str, usize, f64))> + use<> {
        SOURCES.into_iter().enumerate().take(if self.is_erlang { 4 } else { 2 })
    }

    fn within(&self, target: &str, text: &str) -> String {
        // The part of a node's name that all have would take the room of the rest.
        let (name, host) = target.split_once('@').unwrap_or((target, ""));
        match self.targets {
            [_] => text.into(),
            all if all.iter().all(|other| other.ends_with(&format!("@{host}"))) => format!("{name} {text}"),
            all if all.iter().all(|other| other.starts_with(&format!("{name}@"))) => format!("{host} {text}"),
            _ => format!("{target} {text}"),
        }
    }

    /// The totals of the targets, in a line.
    pub fn totals(&self) -> String {
        let total = |(column, (subject, table, _, scale)): (usize, (_, _, _, f64))| {
            let sum = self
                .rates
                .contains_key(subject)
                .then(|| self.rates(table).fold(0.0, |sum, rate| sum + rate.per_second * scale));
            let mark = if self.rates(table).any(|rate| rate.row.estimate.is_some() && column >= IN) {
                "~"
            } else {
                ""
            };
            format!("{mark}{}", PROCESSES.numbers[column].1.write(sum))
        };
        match &self.sources().map(total).collect::<Vec<_>>()[..] {
            [cpu, gc, messages, _] => format!("CPU {cpu}%   GC {gc}%   {messages} messages/s"),
            all => format!("CPU {}%   GC {}%", all[CPU], all[GC]),
        }
    }

    fn idle(&self, task: &Task) -> Line {
        let rates = self.sources().map(|(_, (subject, ..))| self.rates.contains_key(subject).then_some(0.0));
        let [id, name] = if is_one_task(&task.1) {
            [&task.1, ""]
        } else {
            [if self.is_erlang && task.1 != "[vm]" { "(new)" } else { "-" }, &task.1]
        };
        Line {
            texts: vec![self.within(&task.0, id), self.spelling.translated_name(name)],
            numbers: rates.chain([None; 3].into_iter().filter(|_| self.is_erlang)).collect(),
            estimates: 0,
            task: Some(task.clone()),
        }
    }

    fn busy(&self) -> BTreeMap<Task, Line> {
        let mut all = BTreeMap::new();
        for (column, (_, table, place, scale)) in self.sources() {
            // Not a timer, or another node, that has sent a message.
            let is_task = |rate: &&Rate| column != OUT || part(&rate.row, place).contains(['<', '/']);
            for Rate { row, per_second } in self.rates(table).filter(is_task) {
                let line =
                    all.entry((part(row, 0), part(row, place))).or_insert_with_key(|task| self.idle(task));
                line.numbers[column] = line.numbers[column].map(|sum| sum + per_second * scale);
                line.estimates |= u8::from(row.estimate.is_some() && column >= IN) << column;
                name_at(row, place).inspect(|name| line.texts[1] = self.spelling.translated_name(name));
            }
        }
        all
    }

    pub fn threads(&self) -> Table {
        let mut all = self.busy();
        for Rate { row, .. } in self.rates("@names") {
            all.entry((part(row, 0), part(row, 1))).and_modify(|line| line.texts[1] = part(row, 2));
        }
        Table { heading: &THREADS, lines: all.into_values().collect() }
    }

    /// The busiest processes, and the largest. `examine` asks a node about some, and gives two rows for each that lives:
    /// its pid, queue length, memory and name; and its pid and binaries.
    pub fn processes(
        &self,
        last: Option<&Table>,
        mut examine: impl FnMut(&str, Vec<&str>) -> Vec<Vec<String>>,
    ) -> Table {
        let mut all = self.busy();
        let mut shown = leaders(&all.values().cloned().collect::<Vec<_>>(), CPU..=OUT);
        let active: Vec<_> = shown.keys().cloned().collect();
        let mut large: Vec<_> = self.greatest("@large").collect();
        large.sort_by(|(_, one), (_, other)| other.total_cmp(one));
        // On a large node a snapshot takes several updates.
        let stayers = leaders(last.map_or(&[], |last| &last.lines), QUEUE..=BINARIES).into_keys();
        for task in
            stayers.chain(large.into_iter().take(LEADERS).map(|(row, _)| (part(row, 0), part(row, 1))))
        {
            let line = all.remove(&task).unwrap_or_else(|| self.idle(&task));
            shown.entry(task).or_insert(line);
        }
        for tasks in shown.keys().cloned().collect::<Vec<_>>().chunk_by(|one, other| one.0 == other.0) {
            for row in examine(&tasks[0].0, tasks.iter().map(|(_, pid)| pid.as_str()).collect()) {
                let Some(line) =
                    row.first().and_then(|pid| shown.get_mut(&(tasks[0].0.clone(), pid.clone())))
                else {
                    continue;
                };
                match &row[1..] {
                    [binaries] => line.numbers[BINARIES] = binaries.parse().ok(),
                    [queue, memory, name] => {
                        line.numbers[QUEUE..BINARIES]
                            .copy_from_slice(&[queue, memory].map(|number| number.parse().ok()));
                        line.texts[1] = self.spelling.translated_name(name);
                    }
                    _ => {}
                }
            }
        }
        shown.retain(|task, line| line.numbers[QUEUE].is_some() || active.binary_search(task).is_ok());
        Table { heading: &PROCESSES, lines: shown.into_values().collect() }
    }

    fn greatest(&self, table: &str) -> impl Iterator<Item = (&Row, f64)> {
        self.rates(table).filter_map(|Rate { row, .. }| {
            if let Measure::Max(most) = row.measure { Some((row, most as f64)) } else { None }
        })
    }

    /// Until the next snapshot, the `last` stays.
    pub fn tables(&self, last: Option<&Table>) -> Table {
        let line = |(row, bytes): (&Row, f64)| Line {
            texts: vec![self.party(row, 1), self.spelling.translated_name(&part(row, 2))],
            numbers: vec![
                Some(bytes),
                self.greatest("@objects").find(|(its, _)| its.key == row.key).map(|(_, objects)| objects),
            ],
            estimates: 0,
            task: Some((part(row, 0), part(row, 1))),
        };
        let lines =
            Some(self.greatest("@bytes").map(line).collect::<Vec<_>>()).filter(|lines| !lines.is_empty());
        Table { heading: &ETS, lines: lines.or_else(|| Some(last?.lines.clone())).unwrap_or_default() }
    }

    fn party(&self, row: &Row, place: usize) -> String {
        let text = match (part(row, place), name_at(row, place)) {
            (pid, Some(name)) => format!("{pid} {}", self.spelling.translated_name(name)),
            (text, None) if text.is_empty() => "-".into(),
            (text, None) if is_one_task(&text) => text,
            (text, None) => {
                self.spelling.translated_name(text.trim_end_matches("\n...")).replace('\n', " < ")
            }
        };
        if place == 1 { self.within(&part(row, 0), &text) } else { text }
    }

    /// A table whose texts are the keys of an aggregation, and whose number is its rate.
    fn of_rates(&self, heading: &'static Heading, table: &str, scale: f64) -> Table {
        let line = |Rate { row, per_second }: &Rate| Line {
            texts: (1..row.key.len()).map(|place| self.party(row, place)).collect(),
            numbers: vec![Some(per_second * scale)],
            estimates: (row.estimate.is_some() && self.is_erlang).into(),
            task: Some((part(row, 0), part(row, if self.is_erlang { 2 } else { 1 }))),
        };
        Table { heading, lines: self.rates(table).map(line).collect() }
    }

    pub fn pairs(&self) -> Table {
        self.of_rates(&PAIRS, "@messages", 1.0)
    }

    pub fn hottest(&self) -> Table {
        self.of_rates(&HOTTEST, "@hottest", 100.0 / SAMPLES)
    }

    pub fn waiting(&self) -> Table {
        self.of_rates(&WAITING, "@waiting", 1.0 / LOOKS)
    }

    pub fn functions(&self) -> Table {
        let line = |rate: &Rate| {
            let probe = Description::parse(&part(&rate.row, 0)).ok()?;
            let (module, function) = (probe.module.literal()?, probe.function.literal()?);
            let text = module
                .strip_prefix("Elixir.")
                .map_or_else(|| format!("{module}:{function}"), |alias| format!("{alias}.{function}"));
            // A fun has a made name too, but it is the program's own code.
            (function.starts_with('-') || !is_compiler_made(function.split('/').next()?)).then(|| Line {
                texts: vec![text],
                numbers: vec![Some(rate.per_second)],
                ..Line::default()
            })
        };
        Table { heading: &FUNCTIONS, lines: self.rates("count").filter_map(line).collect() }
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
