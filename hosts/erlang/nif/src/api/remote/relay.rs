//! The stream of a client that comes over distribution. Its bytes pass through the relay, `tracetap_remote`, so it
//! has no descriptor.

use crate::enif::Immediate;
use crate::enif::owned::Owned;
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded, unbounded};
use std::collections::VecDeque;
use std::io;
use std::io::{ErrorKind, Read};
use std::net::Shutdown;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tracetap_host::control::Stream;
use tracetap_host::lock;

/// At most `WINDOW` pieces are on their way to a client. That is half of what makes a connection busy.
const PIECE: usize = 64 << 10;
const WINDOW: usize = 8;

/// The relay keeps each client's lease. This is for when the relay itself has stopped.
const RELAY_LEASE: Duration = Duration::from_secs(10);

/// Has a token for each piece that the client has yet to take. `None` once nothing more is to be sent.
type Window = Arc<Mutex<Option<Receiver<()>>>>;

/// The relay's end. Dropping it ends the stream in both directions.
pub struct Client {
    pub relay: Immediate,
    /// `None` once the client has hung up.
    input: Option<Sender<Vec<u8>>>,
    window: Window,
}

impl Client {
    pub fn has_sent(&self, bytes: &[u8]) {
        let _ = self.input.as_ref().map(|input| input.send(bytes.into()));
    }

    pub fn has_taken_a_piece(&self) {
        let _ = lock(&self.window).as_ref().map(Receiver::try_recv);
    }

    pub fn has_hung_up(&mut self) {
        self.input = None;
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        *lock(&self.window) = None;
    }
}

/// The core's end.
pub struct Relayed {
    relay: Immediate,
    number: u32,
    input: Receiver<Vec<u8>>,
    unread: Mutex<VecDeque<u8>>,
    tokens: Sender<()>,
    window: Window,
    is_closed: AtomicBool,
}

pub fn pair(relay: Immediate, number: u32) -> (Client, Relayed) {
    // A piece is sent before its token, so that a last word can follow the end of the conversation.
    let ((sent, input), (tokens, window)) = (unbounded(), bounded(WINDOW - 1));
    let (window, unread, is_closed) = (Arc::new(Mutex::new(Some(window))), Mutex::default(), false.into());
    let client = Client { relay, input: Some(sent), window: window.clone() };
    (client, Relayed { relay, number, input, unread, tokens, window, is_closed })
}

impl Relayed {
    fn tell(&self, piece: Option<&[u8]>) -> bool {
        Owned::make(|env| {
            let output = piece.map_or(env.name("closed"), |piece| env.binary(piece));
            env.tuple([env.name("output"), env.unsigned(self.number.into()), output])
        })
        .send(self.relay)
    }

    fn close(&self) {
        *lock(&self.window) = None;
        if !self.is_closed.swap(true, Relaxed) {
            self.tell(None);
        }
    }
}

impl Stream for Relayed {
    fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut unread = lock(&self.unread);
        while unread.is_empty() {
            match self.input.recv_timeout(RELAY_LEASE) {
                Ok(bytes) => *unread = bytes.into(),
                Err(RecvTimeoutError::Disconnected) => return Ok(0),
                Err(RecvTimeoutError::Timeout) => return Err(ErrorKind::TimedOut.into()),
            }
        }
        unread.read(buffer)
    }

    fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(PIECE)];
        let is_sent = !self.is_closed.load(Relaxed) && self.tell(Some(piece)) && self.tokens.send(()).is_ok();
        if is_sent { Ok(piece.len()) } else { Err(ErrorKind::BrokenPipe.into()) }
    }

    /// The relay never waits to hand over what a client has sent, so there is nobody to free on that side.
    fn shut_down(&self, how: Shutdown) {
        if how != Shutdown::Read {
            self.close();
        }
    }

    fn lease(&self) -> Option<Duration> {
        Some(RELAY_LEASE)
    }
}

impl Drop for Relayed {
    fn drop(&mut self) {
        self.close();
    }
}
