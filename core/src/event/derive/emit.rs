//! Fires a backend's own probes, for the stages after it.

use super::source::{Derived, Origin};
use crate::event::calls::CallFacts;
use crate::event::context::EventContext;
use crate::event::source::Source;
use crate::model::probe::MAX_ARGUMENTS;
use crate::model::summary::Loss;
use std::mem::{self, MaybeUninit};
use tracetap_abi::Value;
use tracetap_abi::raw::{TT_STABLE, tt_value};

impl<'a, S: Source> EventContext<'a, S> {
    pub fn emit(&mut self, probe: u32, arguments: &[Value<'a>]) {
        let (tracer, stage) = (self.tracer(), usize::from(self.stage));
        let relay = tracer
            .relays
            .get(usize::from(tracer.stages[stage].segment))
            .filter(|_| tracer.stages[stage].is_relay());
        let Some(onward) = relay.and_then(|relay| relay.emitted.get()?.get(probe as usize)) else {
            return tracer.fail(stage, "it emitted an event of a probe that it had not declared");
        };
        if mem::take(&mut self.lacked_room) {
            return self.tally().lose(Loss::Edit, 1);
        }
        // A stable text is held without being copied, and a backend's own may not last.
        let mut places = [MaybeUninit::uninit(); MAX_ARGUMENTS];
        let mut page = crate::event::cursor::Page::new(&mut places);
        page.fill(arguments.iter().map(|value| match value.raw() {
            // SAFETY: it is the same value.
            raw @ tt_value { host: 0, flags, .. } => unsafe {
                Value::from_raw(tt_value { flags: flags & !TT_STABLE, ..raw })
            },
            _ => *value,
        }));
        let source =
            Derived { live: self.source, time: self.time(), origin: Origin::Emitted(page.into_written()) };
        self.run_derived(onward, &source, self.raw.thread, CallFacts::default());
    }
}
