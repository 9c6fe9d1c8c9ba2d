//! An example backend in Rust. It passes on the messages that are a given atom, or a tuple that
//! starts with it, and counts them by their sender:
//!
//! ```text
//! erlang:::message-send | ./libtagged.so tag=order | print
//! ```
//!
//! It reads the one atom where it lies in the sender's heap, however large the message is.

use std::ffi::CStr;
use tracetap_abi::{
    Backend, Event, Interest, Kind, Offer, OptionInfo, Result, Setup, Table, TableKind, Verdict,
    export_backend,
};

struct Tagged {
    tag: String,
    senders: Table,
}

impl Backend for Tagged {
    const NAME: &CStr = c"tagged";
    const ABOUT: &CStr = c"passes on the messages that have a given tag";
    const OPTIONS: &[OptionInfo] = &[OptionInfo::new(c"tag", c"the atom to look for")];
    type Thread = ();

    fn create(setup: &mut Setup) -> Result<Self> {
        let tag = setup.option("tag").ok_or("give tag=ATOM")?.into();
        Ok(Self { tag, senders: setup.table("tagged", TableKind::Count, &["sender"])? })
    }

    /// Takes any probe that has a `message`, and keeps that argument's place as the probe's word.
    fn probe(&self, offer: &Offer) -> Result<Interest> {
        Ok(match offer.probe().argument_index("message") {
            Some(place) => Interest::sometimes().reading_argument(place).with_word(place as u64),
            None => Interest::never(),
        })
    }

    fn enabled(&self, (): &mut (), event: &Event) -> bool {
        let message = event.argument(event.word() as usize);
        let tag = if message.kind() == Kind::Tuple { event.element(message, 0) } else { message };
        tag.kind() == Kind::Symbol && event.text(tag, &mut [0; 1024]) == Some(self.tag.as_bytes())
    }

    fn trace(&self, (): &mut (), event: &Event) -> Verdict {
        event.aggregate(self.senders, &[event.task()], 0, 1);
        Verdict::Pass
    }
}

export_backend!(Tagged);
