//! Reads a stream's messages in order, each once, through a consumer that lives in the server's memory
//! and acknowledges nothing. When a delivery goes astray, or the consumer's server does, another consumer
//! takes up after the last message read.

use crate::link::{self, Link, granted};
use crate::{Address, EVENTS_BEFORE, Result};
use async_nats::{StatusCode, Subscriber};
use bytes::Bytes;
use serde_json::{Value, json};
use std::time::Duration;
use tokio::runtime::Runtime;

/// What one pull asks for at most. The bytes are well under what a server lets wait for a slow client,
/// unless one message is larger.
const PULL_MESSAGES: usize = 256;
const PULL_BYTES: usize = 8 << 20;
/// How long a pull waits for new messages.
const PULL_TIME: Duration = Duration::from_millis(200);
/// The server forgets a consumer that has been left for this long.
const CONSUMER_IDLE: Duration = Duration::from_secs(30);

pub struct Message {
    /// Its place in the stream.
    pub sequence: u64,
    pub events_before: Option<u64>,
    pub bytes: Bytes,
}

pub struct Reader {
    session: Session,
    runtime: Runtime,
}

struct Session {
    address: Address,
    link: Link,
    consumer: Option<Consumer>,
    /// Places in the stream: the next to be read, and the last that it had when it was opened.
    next: u64,
    last: u64,
    is_caught_up: bool,
    /// When the stream was made. One that is made anew counts its places from 1 again.
    created: Value,
}

struct Consumer {
    name: String,
    inbox: String,
    deliveries: Subscriber,
    delivered: u64,
    /// The most messages that the server lets one pull ask for.
    batch: usize,
}

/// A delivery's place in the stream and in the consumer.
fn numbers(reply: &str) -> Option<[u64; 2]> {
    let tokens: Vec<_> = reply.split('.').collect();
    // The longer form has a domain and an account before the stream's name.
    let numbers = tokens.get(if tokens.len() == 9 { 5..7 } else { 7..9 })?;
    numbers.iter().map(|number| number.parse().ok()).collect::<Option<Vec<_>>>()?.try_into().ok()
}

impl Reader {
    pub fn open(address: Address) -> Result<Self> {
        let runtime = link::runtime()?;
        let session = runtime.block_on(async {
            let link = Link::connect(&address).await?;
            let info = link.stream_info(&address.stream).await?.ok_or("there is no such stream")?;
            let last = info["state"]["last_seq"].as_u64().ok_or("the stream does not say where it ends")?;
            let created = info["created"].clone();
            Result::Ok(Session {
                created,
                address,
                link,
                consumer: None,
                next: 1,
                last,
                is_caught_up: last == 0,
            })
        })?;
        Ok(Self { session, runtime })
    }

    /// Whether it has read all that the stream had when it was opened.
    pub fn is_caught_up(&self) -> bool {
        self.session.is_caught_up
    }

    /// The next messages, after a short wait if there are none. After an error it may be called again.
    pub fn read(&mut self) -> Result<Vec<Message>> {
        let mut messages = Vec::new();
        let pulled = self.runtime.block_on(async {
            let goes_on = self.session.pull(&mut messages).await;
            if !matches!(goes_on, Ok(true)) {
                self.session.delete_consumer().await;
            }
            goes_on.map(drop)
        });
        if messages.is_empty() { pulled.map(|()| messages) } else { Ok(messages) }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.runtime.block_on(async {
            self.session.delete_consumer().await;
            let _ = self.session.link.in_time(self.session.link.client.flush()).await;
        });
    }
}

impl Session {
    /// If this does not get through, the server forgets it in time.
    async fn delete_consumer(&mut self) {
        let Some(Consumer { name, inbox, .. }) = self.consumer.take() else { return };
        let subject = format!("$JS.API.CONSUMER.DELETE.{}.{name}", self.address.stream);
        let asking = self.link.client.publish_with_reply(subject, format!("{inbox}.delete"), Bytes::new());
        let _ = self.link.in_time(asking).await;
    }

    /// False if the stream is a new one, so that the consumer has begun at the wrong place.
    async fn consume(&mut self) -> Result<bool> {
        let stream = &self.address.stream;
        let config = json!({
            "deliver_policy": "by_start_sequence",
            "opt_start_seq": self.next,
            "ack_policy": "none",
            "inactive_threshold": CONSUMER_IDLE.as_nanos() as u64,
            "mem_storage": true,
            "num_replicas": 1,
        });
        let request = json!({"stream_name": stream, "config": config}).to_string();
        let made = granted(self.link.ask(&format!("CONSUMER.CREATE.{stream}"), &request).await?)?;
        let name = made["name"].as_str().ok_or("the consumer has no name")?.into();
        let most = made["config"]["max_batch"].as_u64().filter(|most| *most > 0);
        let batch = most.map_or(PULL_MESSAGES, |most| PULL_MESSAGES.min(most as usize));
        let (inbox, deliveries) = self.link.inbox().await?;
        self.consumer = Some(Consumer { name, inbox, deliveries, delivered: 0, batch });
        let info = self.link.stream_info(stream).await?.ok_or("the stream has been deleted")?;
        if info["created"] != self.created {
            (self.created, self.next) = (info["created"].clone(), 1);
            self.last = info["state"]["last_seq"].as_u64().unwrap_or(0);
            return Ok(false);
        }
        self.is_caught_up |= made["num_pending"] == 0;
        Ok(true)
    }

    /// True if it comes to an orderly end, so that the consumer can be kept.
    async fn pull(&mut self, messages: &mut Vec<Message>) -> Result<bool> {
        let is_ready = self.consumer.is_some() || self.consume().await?;
        let Some(consumer) = self.consumer.as_mut().filter(|_| is_ready) else { return Ok(false) };
        let client = self.link.client.clone();
        let subject = format!("$JS.API.CONSUMER.MSG.NEXT.{}.{}", self.address.stream, consumer.name);
        let bytes = PULL_BYTES.max(2 * client.max_payload());
        let request =
            json!({"batch": consumer.batch, "max_bytes": bytes, "expires": PULL_TIME.as_nanos() as u64});
        let asking = client.publish_with_reply(
            subject,
            format!("{}.pull", consumer.inbox),
            request.to_string().into(),
        );
        self.link.in_time(asking).await??;
        while messages.len() < consumer.batch {
            let message = self.link.next(&mut consumer.deliveries).await?;
            let said = message.description.as_deref().unwrap_or("the consumer has gone");
            match message.status {
                None | Some(StatusCode::OK) => {}
                // Messages that have aged out meanwhile never come, and a new consumer tells if any are left.
                Some(StatusCode::TIMEOUT) if messages.is_empty() && !self.is_caught_up => return Ok(false),
                Some(StatusCode::TIMEOUT) => break,
                Some(_) if said.contains("MaxBytes") => break,
                // From 2.10 this follows a pull that has had all its messages, so it is the last one's.
                Some(_) if said == "Batch Completed" => continue,
                Some(_) => return Err(said.into()),
            }
            let [sequence, delivered] =
                message.reply.as_deref().and_then(numbers).ok_or("a delivery does not say its place")?;
            consumer.delivered += 1;
            if delivered != consumer.delivered {
                return Err("a delivery went astray".into());
            }
            let header = message.headers.as_ref().and_then(|headers| headers.get(EVENTS_BEFORE));
            let events_before = header.and_then(|count| count.as_str().parse().ok());
            messages.push(Message { sequence, events_before, bytes: message.payload });
            (self.next, self.is_caught_up) = (sequence + 1, self.is_caught_up || sequence >= self.last);
        }
        Ok(true)
    }
}
