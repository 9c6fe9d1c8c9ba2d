//! A NATS stream as a source: the traces that any number of forwarders have sent to it.
//!
//! A forwarder that was cut off sends old events late. So what the stream has is first copied to a
//! temporary file, and given from there in the order of time. What comes after that, with `--follow`, is
//! held for [`LAG`].

use crate::input::intake::Intake;
use crate::input::intake::Stream;
use crate::input::intake::tracer_of;
use crate::input::source::Source;
use anyhow::Context;
use anyhow::Result;
use anyhow::anyhow;
use anyhow::bail;
use clap::Args;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::Duration;
use std::time::Instant;
use tracetap_client::output::say;
use tracetap_core::model::pipeline::expand_value;
use tracetap_core::model::text::counted;
use tracetap_format::End;
use tracetap_format::Header;
use tracetap_format::reader::Chunk;
use tracetap_format::reader::Chunks;
use tracetap_nats::Address;
use tracetap_nats::Credentials;
use tracetap_nats::Message;
use tracetap_nats::Reader;

/// Some times as long as a forwarder holds an event before it sends it.
const LAG: Duration = Duration::from_secs(2);
/// Without `--follow`, how long a stream may be out of reach. An election takes a third of it.
const TIMEOUT: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_millis(200);

#[derive(Args)]
#[command(next_help_heading = "NATS")]
pub struct NatsOptions {
    /// After what the stream has, wait for more, until ^C
    #[arg(long)]
    follow: bool,
    /// A user's .creds file
    #[arg(long, value_name = "FILE")]
    creds: Option<PathBuf>,
    /// The authorities to trust, in place of the system's
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// The client's certificate
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    cert: Option<PathBuf>,
    /// That certificate's private key
    #[arg(long, value_name = "FILE", requires = "cert")]
    tls_key: Option<PathBuf>,
}

pub struct Nats {
    name: String,
    reader: Reader,
    follows: bool,
    /// When it was first out of reach, and how often since.
    outage: Option<(Instant, u64)>,
    spool: Spool,
    senders: Vec<Sender>,
    places: HashMap<(String, u32, u64), usize>,
    has_strangers: bool,
    /// The last message's time, and when it came. No clock is compared with another machine's.
    latest: (u64, Instant),
    horizon: u64,
}

/// Messages that wait their turn: each one's first time, sender, offset and length.
struct Spool {
    file: File,
    size: u64,
    turns: BinaryHeap<Reverse<(u64, usize, u64, usize)>>,
}

/// One tracer. Each of its messages is a part of its trace, and to the intake they are all one.
struct Sender {
    stream: Stream,
    /// A bit for each part that has come.
    parts: HashMap<u64, u64>,
    /// How many of each have come, and how many it is known to have sent.
    messages: u64,
    events: u64,
    messages_sent: u64,
    events_sent: u64,
}

/// What a message is, from a first reading.
struct Outline {
    header: Header,
    events: u64,
    /// The earliest time in it, since 1970.
    time: u64,
}

impl Outline {
    fn of(bytes: &[u8]) -> Option<Self> {
        let mut chunks = Chunks::new(bytes);
        let Chunk::Header(header) = chunks.next()?.ok()? else { return None };
        let mut elapsed = u64::MAX;
        loop {
            match chunks.next()?.ok()? {
                Chunk::Events { time, .. } | Chunk::Drops { time, .. } => elapsed = elapsed.min(time),
                Chunk::End { time, end } => {
                    let time = header.start_wall_time.saturating_add(elapsed.min(time));
                    return Some(Self { header, events: end.events, time });
                }
                _ => {}
            }
        }
    }
}

impl Sender {
    fn has(&self, part: u64) -> bool {
        self.parts.get(&(part / 64)).is_some_and(|bits| bits >> (part % 64) & 1 == 1)
    }

    fn note(&mut self, Outline { header, events, .. }: &Outline, events_before: u64) {
        *self.parts.entry(header.part / 64).or_default() |= 1 << (header.part % 64);
        (self.messages, self.events) = (self.messages + 1, self.events.saturating_add(*events));
        self.messages_sent = self.messages_sent.max(header.part.saturating_add(1));
        self.events_sent = self.events_sent.max(events_before.saturating_add(*events)).max(self.events);
    }

    fn give(&mut self, bytes: &[u8], intake: &mut Intake) -> Result<()> {
        let mut follows_gap = false;
        self.stream.begin_message();
        for chunk in Chunks::new(bytes) {
            let chunk = match chunk? {
                Chunk::Header(header) => {
                    follows_gap = header.part > 0 && !self.has(header.part - 1);
                    Chunk::Header(Header { part: 0, ..header })
                }
                Chunk::End { end: End { continued: true, .. }, .. } => continue,
                // What it lacks is said below, with the reason.
                Chunk::End { time, end } => Chunk::End { time, end: End { events: 0, ..end } },
                chunk => chunk,
            };
            if let Chunk::Events { time, .. } = chunk
                && std::mem::take(&mut follows_gap)
            {
                intake.lose(&mut self.stream, time);
            }
            intake.take(&mut self.stream, chunk)?;
        }
        let (index, _) = intake.place(&mut self.stream);
        let recording = &mut intake.recordings[index];
        recording.absent = (self.messages < self.messages_sent).then(|| {
            format!(
                "{} lacks {}, and any record of drops, in {} that the stream has let go or never had",
                recording.name,
                counted(self.events_sent - self.events, "event"),
                counted(self.messages_sent - self.messages, "message"),
            )
        });
        Ok(())
    }
}

impl Nats {
    pub fn open(url: &str, options: &NatsOptions) -> Result<Self> {
        let read = |path: &Option<PathBuf>| {
            let read = |path: &PathBuf| {
                std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
            };
            path.as_ref().map(read).transpose()
        };
        let NatsOptions { follow, creds, ca, cert, tls_key } = options;
        let credentials =
            Credentials { creds: read(creds)?, ca: read(ca)?, cert: read(cert)?, tls_key: read(tls_key)? };
        let address = Address::parse(&expand_value(url)?, &credentials).map_err(|error| anyhow!(error))?;
        let file = tempfile::tempfile().context("cannot make a temporary file")?;
        Ok(Self {
            name: address.to_string(),
            reader: Reader::open(address).map_err(|error| anyhow!(error))?,
            follows: *follow,
            outage: None,
            spool: Spool { file, size: 0, turns: BinaryHeap::new() },
            senders: Vec::new(),
            places: HashMap::new(),
            has_strangers: false,
            latest: (0, Instant::now()),
            horizon: 0,
        })
    }

    /// One failure is not worth a word: it may be only that the consumer has to be made again.
    fn fetch(&mut self) -> Result<Vec<Message>> {
        let error = match self.reader.read() {
            Ok(messages) => {
                if let Some((_, 2..)) = self.outage.take() {
                    say(format_args!("{} is within reach again", self.name));
                }
                return Ok(messages);
            }
            Err(error) => error,
        };
        let (since, failures) = self.outage.get_or_insert((Instant::now(), 0));
        *failures += 1;
        if *failures == 2 {
            say(format_args!("{}: {error}; trying again", self.name));
        }
        if !self.follows && since.elapsed() > TIMEOUT {
            bail!("cannot read {}: {error}", self.name);
        }
        std::thread::sleep(RETRY);
        Ok(Vec::new())
    }

    /// Its sender and its time, unless it has come before or is no trace.
    fn admit(&mut self, message: &Message, intake: &mut Intake) -> Result<Option<(usize, u64)>> {
        let Some(outline) = Outline::of(&message.bytes) else {
            if !std::mem::replace(&mut self.has_strangers, true) {
                let (name, sequence) = (&self.name, message.sequence);
                say(format_args!(
                    "{name}: message {sequence} is no trace; it and any like it are passed over"
                ));
            }
            return Ok(None);
        };
        let (node, pid, start) = tracer_of(&outline.header);
        let place = *self.places.entry((node.into(), pid, start)).or_insert(self.senders.len());
        if place == self.senders.len() {
            let mut stream = intake.stream(&format!("{} ({node}, pid {pid})", self.name));
            intake.take(&mut stream, Chunk::Header(Header { part: 0, ..outline.header.clone() }))?;
            let (parts, messages, events, messages_sent, events_sent) = Default::default();
            self.senders.push(Sender { stream, parts, messages, events, messages_sent, events_sent });
        }
        let sender = &mut self.senders[place];
        // The stream forgets after some minutes what it has been sent.
        Ok((!sender.has(outline.header.part)).then(|| {
            sender.note(&outline, message.events_before.unwrap_or(0));
            (place, outline.time)
        }))
    }

    fn copy(&mut self, intake: &mut Intake) -> Result<()> {
        for message in self.fetch()? {
            if let Some((sender, time)) = self.admit(&message, intake)? {
                let Spool { file, size, turns } = &mut self.spool;
                file.write_all_at(&message.bytes, *size).with_context(|| {
                    format!("cannot copy {} to a temporary file; set TMPDIR to a folder with room", self.name)
                })?;
                turns.push(Reverse((time, sender, *size, message.bytes.len())));
                *size += message.bytes.len() as u64;
            }
        }
        Ok(())
    }

    /// The horizon keeps behind the newest events, and moves on by itself when none come.
    fn follow(&mut self, intake: &mut Intake) -> Result<()> {
        for message in self.fetch()? {
            if let Some((sender, time)) = self.admit(&message, intake)? {
                self.senders[sender].give(&message.bytes, intake)?;
                self.latest = (time, Instant::now());
            }
        }
        let (time, came) = self.latest;
        let idle = if self.outage.is_none() { came.elapsed() } else { Duration::ZERO };
        self.horizon = (Duration::from_nanos(time) + idle).saturating_sub(LAG).as_nanos() as u64;
        Ok(())
    }
}

impl Source for Nats {
    fn read(&mut self, intake: &mut Intake) -> Result<Option<u64>> {
        if !self.reader.is_caught_up() {
            self.copy(intake)?;
        } else if let Some(Reverse((time, sender, offset, length))) = self.spool.turns.pop() {
            let mut bytes = vec![0; length];
            self.spool.file.read_exact_at(&mut bytes, offset)?;
            self.senders[sender].give(&bytes, intake)?;
            self.latest = (time, Instant::now());
            self.horizon = time.saturating_sub(if self.follows { LAG.as_nanos() as u64 } else { 0 });
        } else if self.follows {
            self.spool.file.set_len(0)?;
            self.follow(intake)?;
        } else {
            if self.senders.is_empty() {
                say(format_args!("{} has no trace in it", self.name));
            }
            return Ok(None);
        }
        Ok(Some(self.horizon))
    }

    fn is_live(&self) -> bool {
        self.follows
    }
}
