//! One event of an interpreter, as the core reads it. Each argument is dug out only when it is asked for.

use crate::interpreters::Shared;
use crate::shim::{self, Call, Name, Perl, Sv, Text};
use crate::subs::{Sub, is_own};
use crate::user::Site;
use crate::values;
use std::fmt::{self, Write};
use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_abi::Value;
use tracetap_host::selector::TaskSelector;
use tracetap_host::text::Bounded;
use tracetap_host::{self as host, Filter, Frame, Page, Source, Values};

/// The frames of a stack whose reader has asked for no number.
const FRAMES: u32 = 100;

#[derive(Clone, Copy)]
pub enum EventKind<'a> {
    /// A sub's entry or return, and its level if its return is to be fired.
    Call(&'static Sub, &'a Call<'a>, Option<u32>),
    Plain(&'a [Value<'a>]),
    /// The XS sub that it fell in, if any, and its weight.
    Sample(Option<&'a Name<'a>>, f64),
    User(&'static Site, &'a [Sv<'a>]),
}

pub struct Event<'a> {
    pub perl: Perl,
    pub shared: &'a Shared,
    pub task: u64,
    pub what: EventKind<'a>,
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
        5 => u8::from(call.has_raised).into(),
        _ => match call.values() {
            Some(list) if call.is_list => values::lend_list(list),
            Some([.., last]) => values::lend(*last),
            _ => Value::NONE,
        },
    }
}

impl Source for Event<'_> {
    /// The shim's part, as `make bench` finds it: the rest of an event's time is within the core.
    fn cost(&self) -> u32 {
        15
    }

    #[inline]
    fn task_id(&self) -> u64 {
        self.task
    }

    #[inline]
    fn task(&self) -> Value<'_> {
        let (task, shared) = (self.task_id(), self.shared);
        if task == shared.task { shared.thread.load(Relaxed).into() } else { values::lend_coroutine(task) }
    }

    #[inline(always)]
    fn argument(&self, index: usize) -> Value<'_> {
        match self.what {
            EventKind::Call(sub, call, _) => call_argument(sub, call, index),
            EventKind::Plain(arguments) => arguments.get(index).copied().unwrap_or_default(),
            EventKind::Sample(..) => Value::NONE,
            EventKind::User(site, arguments) => site.argument(arguments, index),
        }
    }

    fn passes(&self, filter: &dyn Filter) -> bool {
        TaskSelector::of(filter).selects(self.shared.thread.load(Relaxed) as u64, "")
    }

    #[inline]
    fn level(&self) -> Option<u32> {
        if let EventKind::Call(_, _, level) = self.what { level } else { None }
    }

    #[inline]
    fn is_counted(&self) -> bool {
        matches!(self.what, EventKind::Call(..))
    }

    #[inline]
    fn weight(&self) -> f64 {
        if let EventKind::Sample(_, weight) = self.what { weight } else { 1.0 }
    }

    fn caller(&self) -> Value<'_> {
        host::caller(self)
    }

    fn stack(&self, frames: u32) -> Value<'_> {
        host::stack(0, if frames == 0 { FRAMES } else { frames })
    }
}

impl Values for Event<'_> {
    fn elements<'a>(&'a self, cursor: &mut Value<'a>, skip: usize, out: &mut Page<'_, 'a>) {
        values::elements(cursor, skip, out)
    }

    fn length(&self, value: Value, _: usize) -> usize {
        values::length(value)
    }

    fn lookup<'a>(&'a self, map: Value<'a>, key: Value) -> Value<'a> {
        values::lookup(map, key)
    }

    fn format<'a>(&'a self, value: Value<'a>, out: &mut Bounded) -> fmt::Result {
        values::format(value, out)
    }

    fn notation(&self) -> &str {
        values::NOTATION
    }

    /// Perl has no context for an XS sub, so only the one that the event is about is there.
    fn walk_stack(&self, _: u32, visit: &mut dyn FnMut(&Frame) -> ControlFlow<()>) -> ControlFlow<()> {
        let (xs, mut start) = match self.what {
            EventKind::Call(sub, call, _) if call.is_xs => {
                (Some(Name { package: sub.package.as_str().into(), name: sub.name.as_str().into() }), None)
            }
            EventKind::Call(_, call, _) => (None, Some(call)),
            EventKind::Sample(xs, _) => (xs.copied(), None),
            _ => (None, None),
        };
        let mut flow =
            xs.map_or(ControlFlow::Continue(()), |name| visit_frame(&shim::Frame::of(name), visit));
        if flow.is_continue() {
            self.perl.frames(|frame| {
                flow = visit_frame(&start.take().map_or(*frame, |call| frame.at(call)), visit);
                flow.is_continue()
            });
        }
        flow
    }
}

fn visit_frame(frame: &shim::Frame, visit: &mut dyn FnMut(&Frame) -> ControlFlow<()>) -> ControlFlow<()> {
    let Name { package, name } = frame.name;
    if is_own(package.bytes()) {
        return ControlFlow::Continue(());
    }
    let [for_package, for_name, for_file] = &mut [[0; 256]; 3];
    let separator = if name.bytes().is_empty() { "" } else { "::" };
    let function = Frame::new(as_utf8(package, for_package), separator, as_utf8(name, for_name));
    visit(&function.at(as_utf8(Text::of(frame.file(), false), for_file), frame.line))
}

/// A text that is Latin-1 is converted in the buffer, and cut to fit it.
fn as_utf8<'a>(text: Text<'a>, buffer: &'a mut [u8]) -> &'a str {
    str::from_utf8(text.bytes()).unwrap_or_else(|_| {
        let mut out = Bounded::new(buffer);
        let _ = text.chars().try_for_each(|character| out.write_char(character));
        str::from_utf8(out.finish()).unwrap_or_default()
    })
}
