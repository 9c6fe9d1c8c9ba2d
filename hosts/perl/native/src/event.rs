//! One event of an interpreter, as the core reads it. Each argument is dug out only when it is asked for.

use crate::interpreter::Interpreter;
use crate::shim::{Call, Name, Sv};
use crate::subs::Sub;
use crate::user::Site;
use crate::{stack, values};
use std::sync::atomic::Ordering::Relaxed;
use tracetap_abi::Value;
use tracetap_core::host::{self, Source};
use tracetap_core::probe::Probe;

#[derive(Clone, Copy)]
pub enum What<'a> {
    /// A sub's entry or return, and its level if its return is to be fired.
    Call(&'static Sub, &'a Call<'a>, Option<u32>),
    Plain(&'a [Value<'a>]),
    /// The XS sub that it fell in, if any.
    Sample(Option<&'a Name<'a>>),
    User(&'static Site, &'a [Sv<'a>]),
}

pub struct Event<'a> {
    pub interpreter: &'a Interpreter,
    pub what: What<'a>,
}

impl Interpreter {
    #[inline]
    pub fn fire(&self, probe: &'static Probe, what: What) {
        if probe.is_wanted() {
            host::fire(probe, &Event { interpreter: self, what });
        }
    }
}

#[inline(always)]
fn call_argument<'a>(sub: &'static Sub, call: &'a Call, index: usize) -> Value<'a> {
    match index {
        0 => Value::text(&sub.name).stable(),
        1 if call.is_xs => {
            sub.xs_file.get().map_or(Value::text(call.file()), |file| Value::text(file).stable())
        }
        1 => Value::text(call.file()),
        2 => Some(call.line).filter(|line| *line > 0).into(),
        3 => Value::text(&sub.package).stable(),
        _ => match call.values() {
            Some(list) if call.is_list => values::lend_list(list),
            Some([.., last]) => values::lend(*last),
            _ => Value::NONE,
        },
    }
}

impl Source for Event<'_> {
    #[inline]
    fn task_id(&self) -> u64 {
        self.interpreter.task.get()
    }

    #[inline]
    fn task(&self) -> Value<'_> {
        let (task, remote) = (self.task_id(), &self.interpreter.remote);
        if task == remote.task { remote.thread.load(Relaxed).into() } else { values::lend_coroutine(task) }
    }

    #[inline(always)]
    fn argument(&self, index: usize) -> Value<'_> {
        match self.what {
            What::Call(sub, call, _) => call_argument(sub, call, index),
            What::Plain(arguments) => arguments.get(index).copied().unwrap_or_default(),
            What::Sample(_) => Value::NONE,
            What::User(site, arguments) => site.argument(arguments, index),
        }
    }

    #[inline]
    fn level(&self) -> Option<u32> {
        if let What::Call(_, _, level) = self.what { level } else { None }
    }

    #[inline]
    fn is_counted(&self) -> bool {
        matches!(self.what, What::Call(..))
    }

    fn caller(&self) -> Value<'_> {
        stack::lend_caller(self)
    }

    fn stack(&self, frames: u32) -> Value<'_> {
        stack::lend(frames)
    }
}
