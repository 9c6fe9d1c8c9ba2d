//! One sample, as the core reads it. Its frames have been named already, so it holds nothing of the VM's.

#![allow(unsafe_code, reason = "the boundary between frames and the ABI's handles")]

use crate::enif::Immediate;
use crate::functions::frame::FrameText;
use crate::functions::is_own;
use crate::vm::server;
use std::fmt::{self, Write};
use std::ops::ControlFlow;
use std::sync::{Arc, LazyLock};
use tracetap_abi::raw::{TT_STABLE, tt_value};
use tracetap_abi::{Kind, Value};
use tracetap_host::text::Bounded;
use tracetap_host::{Filter, Page, Source, Values, advance};

pub const MAX_FRAMES: usize = 64;

/// Stands for the task and the stack of a scheduler that is not running Erlang code.
const VM: &str = "[vm]";
/// The number of that task. No pid has it.
const VM_TASK: u64 = 1;
static VM_FRAME: LazyLock<Arc<SampledFrame>> = LazyLock::new(|| SampledFrame::label(VM));

/// What a handle's `bits` hold: a task's number, or nothing. In a cursor, `length`
/// is how many elements have gone by.
const TASK: u16 = 1;
const CALLER: u16 = 2;

pub struct SampledFrame {
    /// Module, name and arity; none for a label.
    pub function: Option<(String, String, u32)>,
    pub text: FrameText,
}

impl SampledFrame {
    pub fn new(module: String, name: String, arity: u32, line: Option<(String, u32)>) -> Arc<Self> {
        Arc::new(Self {
            text: FrameText::new(&module, &name, arity, line),
            function: Some((module, name, arity)),
        })
    }

    /// A frame that is no function.
    pub fn label(text: &str) -> Arc<Self> {
        Arc::new(Self { function: None, text: FrameText::label(text) })
    }
}

#[derive(Default)]
pub struct Stack {
    /// Innermost first.
    pub frames: Vec<Arc<SampledFrame>>,
    pub is_cut: bool,
}

impl Stack {
    /// The time in tracetap's own functions goes to their caller. `None` if they have none.
    pub fn without_our_own(mut self, task: Option<Immediate>) -> Option<Self> {
        let is_ours =
            |frame: &Arc<SampledFrame>| frame.function.as_ref().is_some_and(|(module, ..)| is_own(module));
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
    pub weight: f64,
    pub stack: &'a Stack,
}

fn handle<'a>(kind: Kind, host: u16, flags: u8, bits: u64) -> Value<'a> {
    // SAFETY: no handle of a sample's holds an address.
    unsafe { Value::from_raw(tt_value { kind: kind as u8, flags, host, length: 0, bits }) }
}

impl Sample<'_> {
    fn calling(&self) -> Option<&SampledFrame> {
        self.stack.frames.get(1).map(|frame| &**frame).filter(|frame| frame.function.is_some())
    }

    fn element(&self, of: Value, index: usize) -> Option<Value<'_>> {
        let (module, name, arity) = self.calling().filter(|_| of.raw().host == CALLER)?.function.as_ref()?;
        [Value::symbol(module), Value::symbol(name), (*arity).into()].get(index).copied()
    }
}

impl Source for Sample<'_> {
    fn is_deferred(&self) -> bool {
        true
    }

    fn task_id(&self) -> u64 {
        self.task.map_or(VM_TASK, Immediate::bits)
    }

    fn task(&self) -> Value<'_> {
        handle(Kind::Task, TASK, TT_STABLE, self.task_id())
    }

    fn task_text<'a>(&'a self, task: Value<'a>, which: tracetap_abi::Naming) -> Value<'a> {
        crate::vm::known_tasks::lend(task, tracetap_host::Values::task_of(self, task), which)
    }

    fn argument(&self, _: usize) -> Value<'_> {
        Value::NONE
    }

    fn time(&self) -> Option<u64> {
        Some(self.time)
    }

    fn weight(&self) -> f64 {
        self.weight
    }

    fn passes(&self, filter: &dyn Filter) -> bool {
        self.task.is_some_and(|pid| filter.admits(pid.bits()))
    }

    fn caller(&self) -> Value<'_> {
        self.calling().map(|_| handle(Kind::Function, CALLER, 0, 0)).into()
    }

    fn stack(&self, frames: u32) -> Value<'_> {
        tracetap_host::stack(0, frames)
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
            (TASK, Some(pid)) => out.write_str(&pid.written()),
            (TASK, None) => out.write_str(VM),
            _ => out.write_str(self.calling().map_or("", |frame| &frame.text.text)),
        }
    }

    fn walk_stack(
        &self,
        _: u32,
        visit: &mut dyn FnMut(&tracetap_host::Frame) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        self.stack.frames.iter().try_for_each(|frame| visit(&frame.text.lend()))?;
        if self.stack.is_cut { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}
