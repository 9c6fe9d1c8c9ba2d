//! `forwarder`: sends events to a receiver on the network.
//!
//! The [recorder](tracetap_recorder) carries them from the traced threads to the forwarder's own, where
//! the [post] hands them to one kind of [`Receiver`], and tries again when that fails.

mod nats;
mod otlp;
mod post;
mod socket;

use post::Receiver;
use std::ffi::CStr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tracetap_abi::threads::isolated;
use tracetap_abi::{Backend, Event, Interest, Offer, OptionInfo, Result, Setup, Verdict, export_backend};
use tracetap_heap as _;
use tracetap_recorder::{self as recorder, FinishTimeout, Options, Recorder, Thread};
use url::Url;

const LINGER: Duration = Duration::from_secs(2);
/// A program that exits waits twelve seconds for its tracers' accounts.
const MAX_LINGER: Duration = Duration::from_secs(8);
const URLS: &str = "tcp://HOST:PORT, unix://PATH, nats://HOST:PORT/NAME or otlp+http://HOST:PORT";

struct Forwarder {
    recorder: Recorder,
    /// Where the events go, with no secret in it.
    place: String,
    linger: Duration,
    /// Present when the receiver is an OpenTelemetry collector.
    otlp: Option<Arc<otlp::MetricsAccount>>,
}

/// The receiver that `to=` names, and its name in messages. Nothing is connected yet.
fn receiver(setup: &mut Setup) -> Result<(Box<dyn Receiver>, String)> {
    let to = setup.option("to").ok_or_else(|| format!("give to={URLS}"))?;
    if let Some(plain) = ["tcp://", "unix://"].iter().find(|scheme| to.starts_with(*scheme))
        && let Some(option) =
            ["creds", "ca", "cert", "tls-key"].iter().find(|name| setup.option(name).is_some())
    {
        return Err(
            format!("{option}= does not go with {plain}, which has no login and no encryption").into()
        );
    }
    if let Some(path) = to.strip_prefix("unix://") {
        return Ok((socket::unix(&setup.directory().join(path))?, to.into()));
    }
    if tracetap_nats::Address::is_url(to) {
        return nats::open(to, setup);
    }
    let url = Url::parse(to).map_err(|error| format!("to=: {error}; expected {URLS}"))?;
    let receiver = match url.scheme() {
        "tcp" => socket::tcp(&url)?,
        _ => return Err(format!("to=: expected {URLS}").into()),
    };
    Ok((
        receiver,
        format!("{}://{}", url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterPath]),
    ))
}

fn read_text(path: &Path) -> std::io::Result<String> {
    isolated(|| std::fs::read_to_string(path))
}

/// An option that is the path of a PEM file, or its text: the command sends the text to a running target.
fn pem(setup: &Setup, option: &str) -> Result<Option<String>> {
    let read = |value: &str| {
        if value.contains("-----BEGIN") {
            return Ok(value.into());
        }
        read_text(&setup.directory().join(value))
            .map_err(|error| format!("cannot read the file of {option}=: {error}").into())
    };
    setup.option(option).map(read).transpose()
}

impl Backend for Forwarder {
    const NAME: &CStr = c"forwarder";
    const ABOUT: &CStr = c"sends events to NATS, an OpenTelemetry collector, or a socket";
    const OPTIONS: &[OptionInfo] = &[
        OptionInfo::new(
            c"to",
            c"the receiver's URL: nats://, otlp+http://, otlp+https://, tcp:// or unix://",
        ),
        OptionInfo::new(c"linger", c"how long the tracer's end waits for the receiver; 2s by default"),
        OptionInfo::new(c"redact", c"false to send secrets too; by default the usual names are masked"),
        OptionInfo::new(c"creds", c"a NATS user's .creds file"),
        OptionInfo::new(c"ca", c"a PEM file of the authorities to trust, in place of the system's"),
        OptionInfo::new(c"cert", c"a PEM file with the client's certificate"),
        OptionInfo::new(c"tls-key", c"a PEM file with that certificate's private key"),
        otlp::HEADERS,
        otlp::RESOURCE,
        otlp::PREFIX,
        otlp::INTERVAL,
        otlp::TEMPORALITY,
        recorder::COMPRESS,
        recorder::ARGS,
        recorder::DEPTH,
        recorder::SIZE,
        recorder::BUFFER,
    ];
    const COLLECTS: bool = true;
    type Thread = Thread;

    fn create(setup: &mut Setup) -> Result<Self> {
        let (options, redacts) =
            (Options::read(setup)?, setup.parse("redact", "true or false")?.unwrap_or(true));
        let options = if redacts { options.masking_secrets(setup.language()) } else { options };
        let time = |text: &str| humantime::parse_duration(text).ok().filter(|time| *time <= MAX_LINGER);
        let linger = setup.parse_with("linger", "a time of at most 8s", time)?;
        let (receiver, place, otlp) = match otlp::open(setup, redacts)? {
            Some((receiver, place, ledger)) => (receiver, place, Some(ledger)),
            None => receiver(setup).map(|(receiver, place)| (receiver, place, None))?,
        };
        let name = place.clone();
        let open = || Ok(move |feed| post::run(feed, receiver, &name));
        let recorder = Recorder::start(setup, options, "tracetap-forward", open)?;
        Ok(Self { recorder, place, linger: linger.unwrap_or(LINGER), otlp })
    }

    fn probe(&self, offer: &Offer) -> Result<Interest> {
        let interest = self.recorder.probe(offer);
        Ok(if self.otlp.is_some() { otlp::lineage::interest(offer.probe(), interest) } else { interest })
    }

    #[inline]
    fn trace(&self, thread: &mut Thread, event: &Event) -> Verdict {
        if self.otlp.is_some() {
            otlp::lineage::note(event);
        }
        self.recorder.trace(thread, event)
    }

    fn collect(&self, thread: &mut Thread, event: &Event) -> Result {
        self.otlp.iter().for_each(|ledger| ledger.collect(event));
        self.recorder.collect(thread, event);
        Ok(())
    }

    fn finish(&self, event: &Event) -> Result {
        let account = self.recorder.finish(event, FinishTimeout::InAll(self.linger), || ());
        let (delivered, place) = (account.delivered, &self.place);
        let counted = |count, thing| format!("{count} {thing}{}", if count == 1 { "" } else { "s" });
        let what = match (delivered, self.otlp.as_ref().map_or(0, |ledger| ledger.finish(event))) {
            (_, 0) => counted(delivered, "event"),
            (0, points) => counted(points, "data point"),
            (_, points) => format!("{} and {}", counted(delivered, "event"), counted(points, "data point")),
        };
        event.warn(&format!("forwarder: delivered {what} to {place}"));
        if !account.is_closed {
            let linger = humantime::format_duration(self.linger);
            event.error(&format!("forwarder: gave up waiting for {place} after linger={linger}"));
        }
        Ok(())
    }
}

export_backend!(Forwarder);
