//! One sample, as the core reads it. Its frames have been named already, so it holds nothing of the VM's.

#![allow(unsafe_code, reason = "the boundary between frames and the ABI's handles")]

use crate::enif::Immediate;
use crate::enif::owned::Owned;
use crate::functions::{is_own, location, write_mfa};
use crate::server;
use std::fmt::{self, Write};
use std::sync::{Arc, LazyLock};
use tracetap_abi::raw::{TT_STABLE, tt_value};
use tracetap_abi::{Kind, Value};
use tracetap_core::host::{Filter, Page, Source, Values, advance};
use tracetap_core::text::{Bounded, CUT};

pub const MOST_FRAMES: usize = 64;

/// Stands for the task and the stack of a scheduler that is not running Erlang code.
const VM: &str = "[vm]";
/// The number of that task. No pid has it.
const VM_TASK: u64 = 1;
static VM_FRAME: LazyLock<Arc<Frame>> = LazyLock::new(|| Frame::label(VM));

/// What a handle's `bits` hold: a task's number; the most frames to show; or nothing. In a cursor, `length`
/// is how many elements have gone by.
const TASK: u16 = 1;
const STACK: u16 = 2;
const CALLER: u16 = 3;

pub struct Frame {
    /// Module, name and arity; none for a label.
    pub function: Option<(String, String, u32)>,
    pub text: String,
    /// How much of the text names the function.
    name_length: usize,
}

impl Frame {
    pub fn new(module: String, name: String, arity: u32, line: Option<(String, u32)>) -> Arc<Self> {
        let mut text = String::new();
        let _ = write_mfa(&mut text, &module, &name, arity);
        let name_length = text.len();
        text.extend(line.map(|(file, line)| location(&file, line.into())));
        Arc::new(Self { function: Some((module, name, arity)), text, name_length })
    }

    /// A frame that is no function.
    pub fn label(text: &str) -> Arc<Self> {
        Arc::new(Self { function: None, text: text.into(), name_length: text.len() })
    }

    pub fn name(&self) -> &str {
        &self.text[..self.name_length]
    }
}

#[derive(Default)]
pub struct Stack {
    /// Innermost first.
    pub frames: Vec<Arc<Frame>>,
    pub is_cut: bool,
}

impl Stack {
    /// The time in tracetap's own functions goes to their caller. `None` if they have none.
    pub fn without_our_own(mut self, task: Option<Immediate>) -> Option<Self> {
        let is_ours = |frame: &Arc<Frame>| frame.function.as_ref().is_some_and(|(module, ..)| is_own(module));
        let ours = self.frames.iter().rposition(is_ours).map_or(0, |outermost| outermost + 1);
        self.frames.drain(..ours);
        if task.is_some_and(server::is_own) || ours > 0 && self.frames.is_empty() {
            return None;
        }
        Some(if self.frames.is_empty() {
            Self { frames: vec![VM_FRAME.clone()], is_cut: false }
        } else {
            self
        })
    }
}

pub struct Sample<'a> {
    pub task: Option<Immediate>,
    pub time: u64,
    pub weight: u64,
    pub stack: &'a Stack,
}

fn handle<'a>(kind: Kind, host: u16, flags: u8, bits: u64) -> Value<'a> {
    // SAFETY: no handle of a sample's holds an address.
    unsafe { Value::from_raw(tt_value { kind: kind as u8, flags, host, length: 0, bits }) }
}

impl Sample<'_> {
    fn calling(&self) -> Option<&Frame> {
        self.stack.frames.get(1).map(|frame| &**frame).filter(|frame| frame.function.is_some())
    }

    fn element(&self, of: Value, place: usize) -> Option<Value<'_>> {
        match of.raw().host {
            STACK => self.stack.lines(of.raw().bits as usize).nth(place).map(Value::text),
            CALLER => {
                let (module, name, arity) = self.calling()?.function.as_ref()?;
                [Value::symbol(module), Value::symbol(name), (*arity).into()].get(place).copied()
            }
            _ => None,
        }
    }
}

impl Source for Sample<'_> {
    const DEFERRED: bool = true;

    fn task_id(&self) -> u64 {
        self.task.map_or(VM_TASK, Immediate::bits)
    }

    fn task(&self) -> Value<'_> {
        handle(Kind::Task, TASK, TT_STABLE, self.task_id())
    }

    fn argument(&self, _: usize) -> Value<'_> {
        Value::NONE
    }

    fn time(&self) -> Option<u64> {
        Some(self.time)
    }

    fn weight(&self) -> f64 {
        self.weight as f64
    }

    fn passes(&self, filter: &dyn Filter) -> bool {
        self.task.is_some_and(|pid| filter.admits(pid.bits()))
    }

    fn caller(&self) -> Value<'_> {
        self.calling().map(|_| handle(Kind::Function, CALLER, 0, 0)).into()
    }

    fn stack(&self, frames: u32) -> Value<'_> {
        let all = self.stack.frames.len() as u64;
        handle(Kind::Stack, STACK, 0, if frames == 0 { all } else { all.min(frames.into()) })
    }
}

impl Values for Sample<'_> {
    fn elements<'a>(&'a self, cursor: &mut Value<'a>, skip: usize, out: &mut Page<'_, 'a>) {
        let whole = *cursor;
        advance(cursor, skip, |start| out.fill((start..).map_while(|place| self.element(whole, place))))
    }

    fn length(&self, value: Value, limit: usize) -> usize {
        (0..limit).map_while(|place| self.element(value, place)).count()
    }

    fn task_of(&self, value: Value) -> Option<u64> {
        self.task.filter(|_| value.raw().host == TASK).map(Immediate::bits)
    }

    fn format<'a>(&'a self, value: Value<'a>, out: &mut Bounded) -> fmt::Result {
        match (value.raw().host, self.task) {
            (TASK, Some(pid)) => {
                out.write_str(Owned::make(|env| env.lend(pid)).term().written(&mut [0; 1024]))
            }
            (TASK, None) => out.write_str(VM),
            (CALLER, _) => out.write_str(self.calling().map_or("", |frame| &frame.text)),
            _ => self.stack.write(value.raw().bits as usize, out),
        }
    }
}

impl Stack {
    /// The text of so many frames; and last, if it was cut, the mark of that.
    fn lines(&self, count: usize) -> impl Iterator<Item = &str> {
        let cut = (self.is_cut || count < self.frames.len()).then_some(CUT);
        self.frames.iter().take(count).map(|frame| frame.text.as_str()).chain(cut)
    }

    /// A stack that does not fit loses whole frames.
    fn write(&self, count: usize, out: &mut Bounded) -> fmt::Result {
        let mut room = out.room().saturating_sub(2 * CUT.len() + 1);
        let fits =
            |frame: &&Arc<Frame>| room.checked_sub(frame.text.len() + 1).map(|left| room = left).is_some();
        let count = self.frames.iter().take(count).take_while(fits).count().max(1);
        let mut lines = self.lines(count).enumerate();
        lines.try_for_each(|(index, line)| write!(out, "{}{line}", if index == 0 { "" } else { "\n" }))
    }
}
