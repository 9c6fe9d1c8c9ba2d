//! Publishes parts until JetStream has acknowledged each. A part that is sent again has the same
//! `Nats-Msg-Id`, so the stream keeps it once.

use crate::address::is_plain;
use crate::link::{self, Link, granted, refusal};
use crate::{Address, EVENTS_BEFORE, Result};
use async_nats::client::PublishErrorKind;
use async_nats::{HeaderMap, Subscriber};
use bytes::Bytes;
use serde_json::json;
use std::time::Duration;
use tokio::runtime::Runtime;

/// The limits of a stream that is made here. The oldest messages give way.
const STREAM_BYTES: u64 = 1 << 30;
const STREAM_AGE: Duration = Duration::from_secs(24 * 3600);
const DUPLICATE_WINDOW: Duration = Duration::from_secs(120);
/// More than a message's headers take.
const HEADER_BYTES: usize = 256;
/// JetStream's code for a message that is over the stream's `max_msg_size`.
const TOO_LARGE: u64 = 10054;
/// And for replicas on a server that has no peers for them. A leaf node says that it is in a cluster, even alone.
const NO_REPLICAS: u64 = 10074;
/// And for a message that has come to a stream other than the one that it names.
const OTHER_STREAM: u64 = 10060;
/// How often a wait asks whether to give up.
const GLANCE: Duration = Duration::from_millis(50);

/// One message.
pub struct Part {
    pub number: u64,
    pub events: u64,
    pub events_before: u64,
    pub bytes: Bytes,
}

/// What has become of a part, for good.
pub enum Outcome {
    Stored,
    Refused(String),
}

pub struct Publisher {
    session: Session,
    /// It has descriptors, so it is made by the thread that publishes.
    runtime: Option<Runtime>,
}

struct Session {
    address: Address,
    subject: String,
    trace_id: u128,
    connection: Option<Connection>,
}

struct Connection {
    link: Link,
    inbox: String,
    acknowledgements: Subscriber,
}

/// Runs some work, unless it is given up first.
fn run<T>(
    runtime: &mut Option<Runtime>,
    give_up: &dyn Fn() -> bool,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let runtime = match runtime {
        Some(runtime) => runtime,
        None => runtime.insert(link::runtime()?),
    };
    let watch = async {
        while !give_up() {
            tokio::time::sleep(GLANCE).await;
        }
    };
    runtime.block_on(async {
        tokio::select! {
            done = work => done,
            () = watch => Err("it was given up".into()),
        }
    })
}

impl Publisher {
    /// No other trace may have the same `trace_id`. Nothing is connected yet.
    pub fn new(address: Address, node: &str, trace_id: u128) -> Self {
        let token: String = node.chars().take(128).map(|c| if is_plain(c) { c } else { '_' }).collect();
        let subject = address.subject(if token.is_empty() { "_" } else { &token });
        Self { session: Session { address, subject, trace_id, connection: None }, runtime: None }
    }

    /// The most bytes that the server takes in a part. It connects, or lets the client answer the
    /// server's pings.
    pub fn room(&mut self, give_up: &dyn Fn() -> bool) -> Result<usize> {
        run(&mut self.runtime, give_up, async {
            tokio::task::yield_now().await;
            let connection = Connection::kept(&mut self.session.connection, &self.session.address).await?;
            Ok(connection.link.client.max_payload().saturating_sub(HEADER_BYTES))
        })
    }

    /// Moves each part from `parts` to `settle` as its outcome is known. After an error the rest are to
    /// be published again.
    pub fn publish(
        &mut self,
        parts: &mut Vec<Part>,
        give_up: &dyn Fn() -> bool,
        settle: &mut dyn FnMut(Part, Outcome),
    ) -> Result {
        run(&mut self.runtime, give_up, async {
            // To publish first lets a user who may do nothing else get on at once.
            let Err(error) = self.session.publish(parts, settle).await else { return Ok(()) };
            match self.session.make_stream().await? {
                true => self.session.publish(parts, settle).await,
                false => Err(error),
            }
        })
    }
}

impl Drop for Publisher {
    /// A subscription ends itself by a task.
    fn drop(&mut self) {
        let _context = self.runtime.as_ref().map(Runtime::enter);
        self.session.connection = None;
    }
}

impl Connection {
    async fn kept<'a>(kept: &'a mut Option<Self>, address: &Address) -> Result<&'a mut Self> {
        let connection = match kept.take() {
            Some(connection) => connection,
            None => {
                let link = Link::connect(address).await?;
                let (inbox, acknowledgements) = link.inbox().await?;
                Self { link, inbox, acknowledgements }
            }
        };
        Ok(kept.insert(connection))
    }
}

impl Session {
    async fn publish(&mut self, parts: &mut Vec<Part>, settle: &mut dyn FnMut(Part, Outcome)) -> Result {
        let Connection { link, inbox, acknowledgements } =
            Connection::kept(&mut self.connection, &self.address).await?;
        let mut place = 0;
        while let Some(part) = parts.get(place) {
            let mut headers = HeaderMap::new();
            headers.insert("Nats-Msg-Id", format!("{:032x}-{}", self.trace_id, part.number));
            headers.insert("Nats-Expected-Stream", self.address.stream.as_str());
            headers.insert(EVENTS_BEFORE, part.events_before.to_string());
            let (subject, reply) = (self.subject.clone(), format!("{inbox}.{}", part.number));
            let sending =
                link.client.publish_with_reply_and_headers(subject, reply, headers, part.bytes.clone());
            match link.in_time(sending).await? {
                Ok(()) => place += 1,
                // Another server of the cluster has a lower limit.
                Err(error) if error.kind() == PublishErrorKind::MaxPayloadExceeded => {
                    settle(parts.remove(place), Outcome::Refused(error.to_string()));
                }
                Err(error) => return Err(error.into()),
            }
        }
        // Every answer is heard out, so that none is left to be taken for the next attempt's.
        let (mut unanswered, mut failure) = (parts.len(), None);
        while unanswered > 0 && !parts.is_empty() {
            let message = link.next(acknowledgements).await?;
            let number = message.subject.rsplit('.').next().and_then(|number| number.parse().ok());
            let Some(place) = parts.iter().position(|part| Some(part.number) == number) else { continue };
            let answer = serde_json::from_slice(&message.payload).unwrap_or_default();
            match refusal(&answer) {
                // Some servers of 2.10 say this of a copy whose original is only proposed, and may yet be lost.
                None if answer["seq"] == 0 => failure = Some("the stream has yet to store a message".into()),
                None if answer["seq"].is_u64() && answer["stream"] == self.address.stream => {
                    settle(parts.remove(place), Outcome::Stored)
                }
                None => failure = Some(format!("no stream is taking the subject {}", self.subject)),
                Some((TOO_LARGE, why)) => settle(parts.remove(place), Outcome::Refused(why.into())),
                Some((OTHER_STREAM, _)) => {
                    failure = Some(format!(
                        "the stream {} has taken the subject {}",
                        answer["stream"], self.subject
                    ))
                }
                Some((_, why)) => failure = Some(why.into()),
            }
            unanswered -= 1;
        }
        failure.filter(|_| !parts.is_empty()).map_or(Ok(()), |why| Err(why.into()))
    }

    /// False if there is one already, or if that cannot be told.
    async fn make_stream(&self) -> Result<bool> {
        let (Some(Connection { link, .. }), name) = (&self.connection, &self.address.stream) else {
            return Ok(false);
        };
        let server = link.client.server_info();
        if !server.jetstream && server.cluster.is_none() {
            return Err("the server has no JetStream; start it as nats-server -js".into());
        }
        if !matches!(link.stream_info(name).await, Ok(None)) {
            return Ok(false);
        }
        let mut config = json!({
            "name": name,
            "subjects": [self.address.subject(">")],
            "storage": "file",
            "retention": "limits",
            "discard": "old",
            "max_bytes": STREAM_BYTES,
            "max_age": STREAM_AGE.as_nanos() as u64,
            "duplicate_window": DUPLICATE_WINDOW.as_nanos() as u64,
            "num_replicas": if server.cluster.is_some() { 3 } else { 1 },
        });
        let create = format!("STREAM.CREATE.{name}");
        let mut answer = link.ask(&create, &config.to_string()).await;
        if matches!(answer.as_ref().map(refusal), Ok(Some((NO_REPLICAS, _)))) {
            config["num_replicas"] = 1.into();
            answer = link.ask(&create, &config.to_string()).await;
        }
        let made = answer.and_then(granted);
        let subjects = self.address.subject(">");
        made.map_err(|why| format!("cannot make the stream ({why}); make one with the subjects {subjects}"))?;
        Ok(true)
    }
}
