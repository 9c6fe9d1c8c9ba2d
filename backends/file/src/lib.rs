//! `file`: records events in a trace file.
//!
//! The [recorder](tracetap_recorder) carries them from the traced threads to the [writer](trace_writer)'s.

mod destination;
mod outbox;
mod trace_writer;

use destination::{Destination, DestinationOptions, Output};
use outbox::Outbox;
use std::ffi::CStr;
use std::time::Duration;
use tracetap_abi::{Backend, Event, Interest, Offer, OptionInfo, Result, Setup, Verdict, export_backend};
use tracetap_heap as _;
use tracetap_recorder::{self as recorder, FinishTimeout, Options, Recorder, Thread};

const TIMEOUT: FinishTimeout = FinishTimeout::Stalled(Duration::from_secs(2));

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
        let (options, target) = (Options::read(setup)?, DestinationOptions::read(setup)?);
        let (sender, outbox) = (target.place == Output::Client).then(|| outbox::new(setup.node())).unzip();
        let node = setup.node().to_string();
        let open = move || {
            let destination = match sender {
                Some(sender) => Destination::to_client(&target, sender),
                None => Destination::claim(&target, &node, std::process::id())?,
            };
            Ok(|feed| trace_writer::write(feed, destination))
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
        if !self.recorder.finish(event, TIMEOUT, || self.pass_on(event)).is_closed {
            event.error("file: the disk or pipe has stalled, so the trace is not whole");
        }
        Ok(())
    }
}

export_backend!(File, presenter = outbox::Files);
