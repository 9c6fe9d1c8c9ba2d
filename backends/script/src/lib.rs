//! The `script` backend: runs a D program at the source of the events.
//!
//! The language is [`tracetap_dlang`]. This crate only fits it to the ABI.

mod firing;
mod presenter;
mod setup;

use firing::LiveEvent;
use std::ffi::CStr;
use tracetap_abi::{Backend, Event, Interest, Offer, OptionInfo, Result, Setup, Verdict, export_backend};
use tracetap_dlang::ProbeInfo;
use tracetap_dlang::runtime::{Runtime, Scratch};
use tracetap_heap as _;

/// Above the runtime's own word for a probe: its events use up the tracer's `max_events`.
const LIMITED: u64 = 1 << 32;

struct Script(Runtime);

impl Backend for Script {
    const NAME: &CStr = c"script";
    const ABOUT: &CStr = c"runs a D program, and passes an event on when that calls pass()";
    const OPTIONS: &[OptionInfo] = &[
        OptionInfo::new(c"text", c"a D program; several texts and files form one").repeatable(),
        OptionInfo::new(c"file", c"a file that holds a D program").repeatable(),
        OptionInfo::new(c"ready", c"the name of a ready script").repeatable(),
        OptionInfo::new(c"name", c"what messages call the text that follows").repeatable(),
        OptionInfo::new(c"arg", c"a macro argument: $1, then $2, and so on").repeatable(),
        OptionInfo::new(c"x", c"an option of D, such as x=quiet or x=strsize=512").repeatable(),
    ];
    type Thread = Scratch;

    fn create(setup: &mut Setup) -> Result<Self> {
        Ok(Self(Runtime::new(setup::program(setup)?)))
    }

    fn probe(&self, offer: &Offer) -> Result<Interest> {
        let probe = offer.probe();
        let info = ProbeInfo {
            id: probe.id(),
            fields: [probe.provider(), probe.module(), probe.function(), probe.name()],
            arguments: probe
                .arguments()
                .iter()
                .map(|argument| argument.name().to_str().unwrap_or_default())
                .collect(),
        };
        let descriptions: Vec<_> = offer.selections().iter().map(|selection| selection.0 as usize).collect();
        if !offer.may_have_fields() {
            self.0.check_names(&info, &descriptions)?;
        }
        let Some((word, reads)) = self.0.offer(info, &descriptions) else { return Ok(Interest::never()) };

        let is_read = |index: &usize| reads.arguments.unbounded_shr(*index as u32) & 1 != 0;
        let arguments = (0..probe.arguments().len()).filter(is_read);
        let limited = if offer.is_limited() { LIMITED } else { 0 };
        let mut interest = arguments
            .fold(Interest::always().spending().with_word(word as u64 | limited), Interest::reading_argument);
        if reads.time {
            interest = interest.reading_time();
        }
        if reads.caller {
            interest = interest.reading_caller();
        }
        if reads.stack {
            interest = interest.reading_stack();
        }
        if probe.argument_index("depth").as_ref().is_some_and(is_read) {
            interest = interest.reading_calls();
        }
        if reads.entry {
            interest = interest.reading_entry();
        }
        Ok(if self.0.only_counts(word) { interest.only_counting() } else { interest })
    }

    #[inline]
    fn trace(&self, scratch: &mut Scratch, event: &Event) -> Verdict {
        let firing = LiveEvent(event, (event.word() & LIMITED == 0).then_some(true).into());
        Verdict::pass_if(self.0.fire(scratch, (event.word() % LIMITED) as usize, &firing))
    }

    fn task_end(&self, event: &Event) -> Result {
        self.0.task_ended(event.task_id(), event.task_state(false).unwrap_or_default());
        Ok(())
    }

    fn finish(&self, event: &Event) -> Result {
        self.0.warnings().for_each(|warning| event.warn(&warning));
        Ok(())
    }
}

export_backend!(Script, presenter = presenter::ScriptPresenter);
