//! Runs a program with no tracer: the caller fires the probes, and gets the output as text.

#![allow(dead_code, reason = "each test uses a part of it")]

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use tracetap_abi::{RowFate, Value};
use tracetap_dlang::output::{Console, Item, Printer, Row};
use tracetap_dlang::runtime::{Firing, Runtime, Scratch};
use tracetap_dlang::{Diagnostic, Function, ProbeInfo, Script};

/// What a user would have seen.
#[derive(Debug, Default)]
pub struct Transcript {
    pub output: String,
    pub warnings: String,
    /// From `exit`.
    pub status: Option<i32>,
    pub errors: u64,
    pub drops: u64,
    /// The events that `pass()` has passed on.
    pub passed: u64,
}

/// An event to fire.
#[derive(Clone, Copy, Default)]
pub struct Occurrence<'a> {
    pub target: usize,
    pub task: u64,
    /// Provider, module, function and name.
    pub probe: [&'static str; 4],
    /// Each with its name. They are plain values. One named `caller` or `stack` is that, too.
    pub arguments: &'a [(&'static str, Value<'a>)],
}

struct Target {
    runtime: Runtime,
    tasks: HashMap<u64, Vec<Cell<u64>>>,
}

/// By key and bucket.
type Rows = BTreeMap<(Vec<Item>, usize), Row>;

/// The aggregations and the output.
#[derive(Default)]
struct World {
    tables: Vec<(Function, Rows)>,
    messages: Vec<Vec<u8>>,
    json: bool,
    transcript: Transcript,
}

/// A program in some targets. Its clock advances by a microsecond with each event.
pub struct Standalone {
    descriptions: Vec<String>,
    task_words: usize,
    targets: Vec<Target>,
    printer: Printer,
    probes: Vec<[&'static str; 4]>,
    scratch: Scratch,
    time: u64,
    world: RefCell<World>,
}

const fn own(name: &'static str) -> [&'static str; 4] {
    ["dtrace", "", "", name]
}

/// Fields are matched from the right. The one glob is a `*` at a field's end.
fn matches(description: &str, probe: [&str; 4]) -> bool {
    description.rsplit(':').zip(probe.iter().rev()).all(|(wanted, field)| match wanted.strip_suffix('*') {
        Some(start) => field.starts_with(start),
        None => wanted.is_empty() || wanted == *field,
    })
}

impl Standalone {
    /// Compiles the script for so many targets, and fires `BEGIN` in each.
    pub fn start(script: &Script, targets: usize, json: bool) -> Result<Self, Diagnostic> {
        let program = script.compile()?;
        let target = |_| Ok(Target { runtime: Runtime::new(script.compile()?), tasks: HashMap::new() });
        let tables = program.aggregations().iter().map(|table| (table.function, BTreeMap::new())).collect();
        let mut standalone = Self {
            descriptions: program.descriptions().map(String::from).collect(),
            task_words: program.task_words(),
            targets: (0..targets).map(target).collect::<Result<_, _>>()?,
            printer: Printer::new(program),
            probes: vec![own("BEGIN"), own("END"), own("ERROR")],
            scratch: Scratch::default(),
            time: 0,
            world: RefCell::new(World { tables, json, ..World::default() }),
        };
        for target in 0..targets {
            standalone.offer(&Occurrence { target, probe: own("ERROR"), ..Occurrence::default() });
            standalone.fire(&Occurrence { target, probe: own("BEGIN"), ..Occurrence::default() });
        }
        Ok(standalone)
    }

    fn offer(&mut self, event: &Occurrence) -> Option<usize> {
        let place = self.probes.iter().position(|known| *known == event.probe).unwrap_or_else(|| {
            self.probes.push(event.probe);
            self.probes.len() - 1
        });
        let arguments = event.arguments.iter().map(|(name, _)| *name).collect();
        let info = ProbeInfo { id: place as u32 + 1, fields: event.probe, arguments };
        let matching =
            (0..self.descriptions.len()).filter(|place| matches(&self.descriptions[*place], event.probe));
        self.targets[event.target].runtime.offer(info, &matching.collect::<Vec<_>>()).map(|(word, _)| word)
    }

    /// Fires an event, and shows what it records.
    pub fn fire(&mut self, event: &Occurrence) {
        let Some(word) = self.offer(event) else { return };
        self.time += 1000;
        let Target { runtime, tasks } = &mut self.targets[event.target];
        let state = tasks.entry(event.task).or_insert_with(|| vec![Cell::new(0); self.task_words]);
        let passed = runtime.fire(
            &mut self.scratch,
            word,
            &Fired { event, state, time: self.time, world: &self.world },
        );
        let world = self.world.get_mut();
        world.transcript.passed += u64::from(passed);
        for message in std::mem::take(&mut world.messages) {
            self.printer.present(world, event.target as u32, &message).expect("both sides have one program");
        }
    }

    pub fn end_task(&mut self, target: usize, task: u64) {
        let Target { runtime, tasks } = &mut self.targets[target];
        runtime.task_ended(task, &tasks.remove(&task).unwrap_or_default());
    }

    /// Fires `END`, and shows the aggregations.
    pub fn finish(mut self) -> Transcript {
        for target in 0..self.targets.len() {
            self.fire(&Occurrence { target, probe: own("END"), ..Occurrence::default() });
        }
        let mut world = self.world.into_inner();
        self.printer.finish(&mut world).expect("both sides have one program");
        self.targets
            .iter()
            .flat_map(|target| target.runtime.warnings())
            .for_each(|warning| world.warn(&warning));
        world.transcript
    }
}

impl Console for World {
    fn wants_json(&self) -> bool {
        self.json
    }

    fn rows(&mut self, table: usize, visit: &mut dyn FnMut(Row) -> RowFate) {
        self.tables[table].1.retain(|(key, bucket), row| {
            let fate = visit(Row { key: key.clone(), bucket: *bucket as i64, ..*row });
            if fate == RowFate::Cleared {
                *row = Row::default();
            }
            fate != RowFate::Removed
        });
    }

    fn write(&mut self, text: &str) {
        self.transcript.output += text;
    }

    fn write_json(&mut self, object: &str) {
        self.transcript.output.extend([object, "\n"]);
    }

    fn warn(&mut self, message: &str) {
        self.transcript.warnings.extend([message, "\n"]);
    }
}

struct Fired<'a> {
    event: &'a Occurrence<'a>,
    state: &'a [Cell<u64>],
    time: u64,
    world: &'a RefCell<World>,
}

impl<'a> Firing<'a> for Fired<'a> {
    fn argument(&self, index: usize) -> Value<'a> {
        self.event.arguments.get(index).map_or(Value::NONE, |(_, value)| *value)
    }

    fn task(&self) -> Value<'a> {
        self.event.task.into()
    }

    fn field(&self, name: &str) -> Option<Value<'a>> {
        self.event.arguments.iter().find(|(known, _)| *known == name).map(|(_, value)| *value)
    }

    fn caller(&self) -> Value<'a> {
        self.field("caller").into()
    }

    fn stack(&self, _frames: usize) -> Value<'a> {
        self.field("stack").into()
    }

    fn task_id(&self) -> u64 {
        self.event.task
    }

    fn time(&self) -> u64 {
        self.time
    }

    fn format<'b>(&self, value: Value, buffer: &'b mut [u8]) -> &'b str {
        let text = match (value.as_bool(), value.as_float(), Item::of(value)) {
            (Some(truth), ..) => truth.to_string(),
            (_, Some(float), _) => float.to_string(),
            (.., Item::Number(number)) => number.to_string(),
            _ => String::new(),
        };
        let length = text.len().min(buffer.len());
        buffer[..length].copy_from_slice(&text.as_bytes()[..length]);
        str::from_utf8(&buffer[..length]).unwrap_or_default()
    }

    fn task_state(&self, _create: bool) -> Option<&'a [Cell<u64>]> {
        Some(self.state)
    }

    fn aggregate(&self, table: usize, keys: &[Value], value: Value, times: i64) {
        let (function, rows) = &mut self.world.borrow_mut().tables[table];
        let is_histogram =
            matches!(function, Function::Quantize | Function::Lquantize | Function::Llquantize);
        let key = keys.iter().copied().map(Item::of).collect();
        let (whole, float) = (
            if let Item::Number(whole) = Item::of(value) { whole } else { 0 },
            value.as_float().unwrap_or(0.0),
        );
        let bucket = match function {
            Function::Percentiles => tracetap_abi::Percentiles::bucket(whole as f64 + float) as usize,
            _ => {
                if is_histogram {
                    whole as usize
                } else {
                    0
                }
            }
        };
        let row = rows.entry((key, bucket)).or_default();
        let known = if row.floats == 0.0 { Item::Number(row.value) } else { Item::Float(row.floats) };
        (row.value, row.floats) = match function {
            Function::Min if row.count > 0 && known <= Item::of(value) => (row.value, row.floats),
            Function::Max | Function::Percentiles if row.count > 0 && known >= Item::of(value) => {
                (row.value, row.floats)
            }
            Function::Min | Function::Max | Function::Percentiles => (whole, float),
            _ => (row.value + whole, row.floats + float),
        };
        row.count = row.count.wrapping_add(times);
        row.squares = row.squares.wrapping_add(whole.wrapping_mul(whole) as u128);
        row.float_squares += float * float;
    }

    fn send(&self, message: &[u8]) {
        self.world.borrow_mut().messages.push(message.into());
    }

    fn count_error(&self) {
        self.world.borrow_mut().transcript.errors += 1;
    }

    fn count_drop(&self) {
        self.world.borrow_mut().transcript.drops += 1;
    }

    fn stop(&self, status: i32) {
        self.world.borrow_mut().transcript.status = Some(status);
    }
}
