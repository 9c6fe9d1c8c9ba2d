//! Shows records and aggregations as dtrace does, or as JSON.
//!
//! One [`Printer`] serves all targets. Every target fires `BEGIN`, `END` and each tick, so of each
//! such firing only the first target to deliver a clause's record is heard; and what comes with or
//! after `END` is held until every target has ended, when the aggregations are whole.

mod aggregation;
mod histogram;
mod json;
mod layout;
mod printa;
mod printf;

pub use crate::item::Item;

use crate::Program;
use crate::diagnostic::harmless;
use crate::options::Options;
use crate::program::Output;
use crate::record::{Fault, FaultReport, Header, Message, Record};
use aggregation::Table;
use layout::Layout;
use std::collections::{HashMap, HashSet};
use tracetap_abi::RowFate;

/// The merged aggregations, and the user's output.
pub trait Console {
    fn wants_json(&self) -> bool;
    /// Visits each row of one of the program's aggregations.
    fn rows(&mut self, table: usize, visit: &mut dyn FnMut(Row) -> RowFate);
    /// The text of a task, function, stack or value as the user should see it.
    fn spell(&mut self, text: &[u8]) -> Vec<u8> {
        text.into()
    }

    fn write(&mut self, text: &str);
    fn write_json(&mut self, object: &str);
    /// Writes a line to standard error.
    fn warn(&mut self, message: &str);
}

/// What has been aggregated under one key; in a histogram, in one bucket.
#[derive(Clone, Default)]
pub struct Row {
    pub key: Vec<Item>,
    pub bucket: i64,
    /// The sum of the increments.
    pub count: i64,
    /// The sum, the least or the greatest value.
    pub value: i128,
    pub squares: u128,
    /// What floats have added to those two.
    pub floats: f64,
    pub float_squares: f64,
    /// After sampling: what the count, the sum and the squares stand for.
    pub estimates: Option<[f64; 3]>,
}

/// A message is not from this program's runtime.
#[derive(Debug)]
pub struct Unreadable;

impl std::fmt::Display for Unreadable {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a target sent a record that is not of this script")
    }
}

impl std::error::Error for Unreadable {}

pub struct Printer {
    program: Program,
    state: State,
    /// For a timer probe's name and a clause: the latest round shown, and the target it was from.
    heard: HashMap<(String, usize), (u64, u32)>,
    ended: HashSet<u32>,
    held: Vec<(u32, Message)>,
    /// The faults that each firing of a probe repeats, by that probe's name, the clause and the action.
    lacks: HashSet<([String; 4], usize, u32)>,
}

/// What actions change.
struct State {
    options: Options,
    tables: Vec<Table>,
    layout: Layout,
}

impl Printer {
    pub fn new(program: Program) -> Self {
        let tables = program
            .aggregations
            .iter()
            .cloned()
            .enumerate()
            .map(|(place, about)| Table::new(place, about, !program.reads_weight))
            .collect();
        let state = State { options: program.options.clone(), tables, layout: Layout::default() };
        Self {
            program,
            state,
            heard: HashMap::new(),
            ended: HashSet::new(),
            held: Vec::new(),
            lacks: HashSet::new(),
        }
    }

    /// Shows what a target's runtime has [sent](crate::runtime::Firing::send).
    pub fn present(
        &mut self,
        console: &mut dyn Console,
        target: u32,
        message: &[u8],
    ) -> Result<(), Unreadable> {
        let message = Message::read(message).ok_or(Unreadable)?;
        if message.header.round > 0 && message.header.fields[3] == "END" {
            self.ended.insert(target);
        }
        if self.ended.contains(&target) {
            self.held.push((target, message));
            return Ok(());
        }
        self.show(console, target, message)
    }

    /// Shows `END`, and then the aggregations that no `printa` has.
    pub fn finish(&mut self, console: &mut dyn Console) -> Result<(), Unreadable> {
        for (target, message) in std::mem::take(&mut self.held) {
            self.show(console, target, message)?;
        }
        let mut text = String::from("\n");
        let mut unprinted: Vec<_> =
            self.state.tables.iter().filter(|table| !table.printed).map(|table| table.place).collect();
        if self.state.options.aggsortrev {
            unprinted.reverse();
        }
        let render = |table: usize| {
            let mut lines = String::new();
            self.state.printa(console, None, &[table], &mut lines).then_some((table, lines))
        };
        let rendered: Vec<_> = unprinted.into_iter().filter_map(render).collect();
        for (table, lines) in &rendered {
            if rendered.len() > 1 {
                text.extend([&self.state.tables[*table].about.name, "\n"]);
            }
            text.push_str(lines);
        }
        if !console.wants_json() {
            console.write(&text);
        }
        Ok(())
    }

    fn show(&mut self, console: &mut dyn Console, target: u32, message: Message) -> Result<(), Unreadable> {
        let Message { header, mut records, faults } = message;
        records.retain(|record| header.round == 0 || self.is_first(&header, record.clause, target));
        for (place, record) in records.iter().enumerate() {
            let (state, mut text) = (&mut self.state, String::new());
            if console.wants_json() {
                state.record_as_json(&self.program, console, &header, record).ok_or(Unreadable)?;
                continue;
            }
            state.layout.begin_record(&state.options, &header, target, (place, records.len()), &mut text);
            for (output, items) in &record.outputs {
                let output = self.program.outputs.get(*output).ok_or(Unreadable)?;
                state.output(console, output, items, &mut text).ok_or(Unreadable)?;
            }
            if !state.options.quiet || state.options.flowindent && !text.ends_with('\n') {
                text.push('\n');
            }
            if !text.is_empty() {
                console.write(&text);
            }
        }
        for fault in faults {
            if fault.fault.is_lack()
                && !self.lacks.insert((header.fields.clone(), fault.clause, fault.action))
            {
                continue;
            }
            console.warn(&harmless(&describe(&self.program, &header, fault).ok_or(Unreadable)?));
        }
        Ok(())
    }

    fn is_first(&mut self, header: &Header, clause: usize, target: u32) -> bool {
        let latest = self.heard.entry((header.fields[3].clone(), clause)).or_default();
        if header.round > latest.0 {
            *latest = (header.round, target);
        }
        *latest == (header.round, target)
    }
}

impl State {
    /// Carries out one action of a record. `None` if the items are not that action's.
    fn output(
        &mut self,
        console: &mut dyn Console,
        output: &Output,
        items: &[Item],
        text: &mut String,
    ) -> Option<()> {
        match (output, items) {
            (Output::Printf(format, types), _) => printf::printf(console, format, types, items, text)?,
            (Output::Trace(ty), [item]) => layout::trace(&self.options, item, *ty, text),
            (Output::Printa(format, tables), []) => {
                if format.is_none() {
                    text.push('\n');
                }
                let printed = self.printa(console, format.as_ref(), tables, text);
                tables.iter().for_each(|table| self.tables[*table].printed |= printed);
            }
            (Output::Trunc(table), [Item::Number(keep)]) => self.tables[*table].truncate(console, *keep),
            (Output::Clear(table), []) => console.rows(*table, &mut |_| RowFate::Cleared),
            (Output::Normalize(table), [Item::Number(0)]) => {
                console.warn(&format!(
                    "{} cannot be normalized by 0, and stays as it was",
                    self.tables[*table].about.name
                ));
            }
            (Output::Normalize(table), [Item::Number(divisor)]) => self.tables[*table].divisor = *divisor,
            (Output::SetOption(name, value), []) => self.options.set(name, value).ok()?,
            _ => return None,
        }
        Some(())
    }

    fn record_as_json(
        &mut self,
        program: &Program,
        console: &mut dyn Console,
        header: &Header,
        record: &Record,
    ) -> Option<()> {
        let mut traced = Vec::new();
        for (output, items) in &record.outputs {
            let (output, mut text) = (program.outputs.get(*output)?, String::new());
            self.output(console, output, items, &mut text)?;
            match output {
                Output::Printf(_, types) => {
                    console.write_json(&json::text(header, &text, items.iter().zip(types)))
                }
                Output::Trace(ty) => traced.push((items.first()?, ty)),
                _ => {}
            }
        }
        if !traced.is_empty() || (record.outputs.is_empty() && !self.options.quiet) {
            console.write_json(&json::trace(header, traced.into_iter()));
        }
        Some(())
    }
}

/// A fault in dtrace's words, with the line where dtrace has an offset in its bytecode.
fn describe(program: &Program, header: &Header, report: FaultReport) -> Option<String> {
    let FaultReport { fault, detail, clause, action, last } = report;
    let what = match fault {
        Fault::BadAddress => format!("invalid address ({detail:#x})"),
        Fault::IllegalOperation => "illegal operation".into(),
        Fault::DivideByZero => "divide-by-zero".into(),
        Fault::NoScratch => "out of scratch space".into(),
        Fault::NotANumber => "value is not a number".into(),
        Fault::Missing => "a missing value cannot be made an integer".into(),
        Fault::NoEntry => "elapsed is known only as a call ends".into(),
        Fault::NoCaller => "the host gives no caller".into(),
        Fault::NoStack => "the host gives no stack".into(),
        Fault::NoIndexedArgument => format!("probe has no args[{detail}]"),
        Fault::NoNamedArgument => {
            let name = program.argument_names.get(detail as usize)?;
            let own = if header.fields[0] == "python" && header.fields[3] == "function-entry" {
                format!(", and the function's own is args.args.{name}")
            } else {
                String::new()
            };
            format!("probe has no args.{name} (-l shows its arguments{own})")
        }
    };
    let place = program.clauses.get(clause)?.spans.get(action as usize)?.place(&program.sources);
    let within = if action == 0 { "predicate".into() } else { format!("action #{action}") };
    let rest = if last { "; further errors of this clause are only counted" } else { "" };
    let (epid, id, probe) = (clause + 1, header.id, header.fields.join(":"));
    Some(format!("error on enabled probe ID {epid} (ID {id}: {probe}): {what} in {within} at {place}{rest}"))
}
