//! `file`: records events in a trace file.
//!
//! The [recorder](tracetap_recorder) carries them from the traced threads to the [scribe]'s.

mod courier;
mod destination;
mod scribe;

use courier::Outbox;
use destination::{Destination, Place, Wishes};
use std::ffi::CStr;
use std::time::Duration;
use tracetap_abi::{Backend, Event, Interest, Offer, OptionInfo, Result, Setup, Verdict, export_backend};
use tracetap_heap as _;
use tracetap_recorder::{self as recorder, Options, Patience, Recorder, Thread};

const PATIENCE: Patience = Patience::Stalled(Duration::from_secs(2));

struct File {
    recorder: Recorder,
    outbox: Option<Outbox>,
}

impl File {
    fn pass_on(&self, event: &Event) {
        self.outbox.iter().for_each(|outbox| outbox.empty(event));
    }
}

impl Backend for File {
    const NAME: &CStr = c"file";
    const ABOUT: &CStr = c"records events in a trace file";
    const OPTIONS: &[OptionInfo] = &[
        OptionInfo::new(c"path", c"the file; {node} and {pid} expand"),
        OptionInfo::new(c"on", c"node to write it on a running target's own disk, and not the client's"),
        OptionInfo::new(c"overwrite", c"true to replace an earlier trace"),
        OptionInfo::new(c"rotate", c"begin a new file at this size, such as 100m"),
        OptionInfo::new(c"keep", c"keep only the newest N files"),
        recorder::COMPRESS,
        recorder::ARGS,
        recorder::DEPTH,
        recorder::SIZE,
        recorder::BUFFER,
    ];
    const COLLECTS: bool = true;
    type Thread = Thread;

    fn create(setup: &mut Setup) -> Result<Self> {
        let (options, wishes) = (Options::read(setup)?, Wishes::read(setup)?);
        let (courier, outbox) = (wishes.place == Place::Client).then(|| courier::new(setup.node())).unzip();
        let node = setup.node().to_string();
        let open = move || {
            let destination = match courier {
                Some(courier) => Destination::by_courier(&wishes, courier),
                None => Destination::claim(&wishes, &node, std::process::id())?,
            };
            Ok(|feed| scribe::write(feed, destination))
        };
        Ok(Self { recorder: Recorder::start(setup, options, "tracetap-file", open)?, outbox })
    }

    fn probe(&self, offer: &Offer) -> Result<Interest> {
        Ok(self.recorder.probe(offer))
    }

    #[inline]
    fn trace(&self, thread: &mut Thread, event: &Event) -> Verdict {
        self.recorder.trace(thread, event)
    }

    fn collect(&self, thread: &mut Thread, event: &Event) -> Result {
        self.recorder.collect(thread, event);
        self.pass_on(event);
        Ok(())
    }

    fn finish(&self, event: &Event) -> Result {
        if !self.recorder.finish(event, PATIENCE, || self.pass_on(event)).is_closed {
            event.error("file: the disk or pipe has stalled, so the trace is not whole");
        }
        Ok(())
    }
}

export_backend!(File, presenter = courier::Files);
