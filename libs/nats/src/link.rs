//! A connection, which the client keeps up by itself, and JetStream's requests over it.

use crate::{Address, Error, Result};
use async_nats::connection::State;
use async_nats::{Client, Event, Message, Subscriber};
use futures_util::StreamExt;
use serde_json::Value;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use tokio::time::timeout;

/// How long a server may take to answer.
const TIMEOUT: Duration = Duration::from_secs(3);
/// A server that has not greeted by now may be waiting for the TLS handshake.
const GREETING: Duration = Duration::from_millis(200);
/// JetStream's code for a stream that does not exist.
const NO_STREAM: u64 = 10059;

pub fn runtime() -> Result<tokio::runtime::Runtime> {
    // It has a thread besides the caller's only to look up a host's name.
    Ok(tokio::runtime::Builder::new_current_thread().thread_name("tracetap-dns").enable_all().build()?)
}

pub struct Link {
    pub client: Client,
    /// What the server or the client last complained of, of their own accord.
    complaint: Arc<Mutex<Option<String>>>,
}

/// JetStream's code and words, if an answer is a refusal.
pub fn refusal(answer: &Value) -> Option<(u64, &str)> {
    let error = answer.get("error")?;
    Some((error["err_code"].as_u64().unwrap_or(0), error["description"].as_str().unwrap_or("it refused")))
}

pub fn granted(answer: Value) -> Result<Value> {
    match refusal(&answer) {
        Some((_, why)) => Err(why.into()),
        None => Ok(answer),
    }
}

impl Link {
    pub async fn connect(address: &Address) -> Result<Self> {
        let complaint = Arc::<Mutex<Option<String>>>::default();
        let heard = complaint.clone();
        let listen = move |event| {
            let mut heard = heard.lock().unwrap_or_else(PoisonError::into_inner);
            match event {
                Event::ServerError(error) => *heard = Some(error.to_string()),
                Event::ClientError(error) => *heard = Some(error.to_string()),
                Event::Connected => *heard = None,
                _ => {}
            }
            std::future::ready(())
        };
        let options = (address.options.clone().name("tracetap").event_callback(listen))
            .connection_timeout(TIMEOUT)
            .ping_interval(Duration::from_secs(10))
            .client_capacity(32);
        let handshake_first = async {
            tokio::time::sleep(GREETING).await;
            options.clone().tls_first().connect(&address.servers).await
        };
        let client = tokio::select! {
            usual = options.clone().connect(&address.servers) => usual?,
            Ok(client) = handshake_first, if address.is_tls => client,
        };
        Ok(Self { client, complaint })
    }

    /// Why nothing came.
    pub fn silence(&self) -> Error {
        let is_up = self.client.connection_state() == State::Connected;
        let what = if is_up { "JetStream does not answer" } else { "the connection is lost" };
        match self.complaint.lock().unwrap_or_else(PoisonError::into_inner).take() {
            Some(complaint) => format!("{what} ({complaint})").into(),
            None => what.into(),
        }
    }

    /// An inbox's name, and what comes to it and to the names below it.
    pub async fn inbox(&self) -> Result<(String, Subscriber)> {
        let name = self.client.new_inbox();
        let subscriber = self.in_time(self.client.subscribe(format!("{name}.*"))).await??;
        Ok((name, subscriber))
    }

    pub async fn in_time<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        timeout(TIMEOUT, work).await.map_err(|_| self.silence())
    }

    pub async fn next(&self, inbox: &mut Subscriber) -> Result<Message> {
        self.in_time(inbox.next()).await?.ok_or_else(|| self.silence())
    }

    /// The answer may be a [`refusal`].
    pub async fn ask(&self, what: &str, request: &str) -> Result<Value> {
        let request = self.client.request(format!("$JS.API.{what}"), request.to_string().into());
        let answer = self.in_time(request).await?;
        let answer = answer.map_err(|_| "JetStream does not answer; it is turned on by nats-server -js")?;
        Ok(serde_json::from_slice(&answer.payload)?)
    }

    /// `None` if there is no such stream.
    pub async fn stream_info(&self, stream: &str) -> Result<Option<Value>> {
        let answer = self.ask(&format!("STREAM.INFO.{stream}"), "").await?;
        if matches!(refusal(&answer), Some((NO_STREAM, _))) { Ok(None) } else { granted(answer).map(Some) }
    }
}
