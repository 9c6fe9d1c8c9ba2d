//! `on=client`: the trace is made in the target, and its bytes go to the presenter, which has the files.
//!
//! The writer waits for a slow client as it would for a slow disk, so the drops are the same, and counted.

use crate::destination::{Destination, DestinationOptions, Output};
use crossbeam_channel::{Receiver, SendTimeoutError, Sender, bounded};
use std::collections::BTreeMap;
use std::io;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use tracetap_abi::{Event, Presenter, Result, Setup, View};

/// The first byte of each letter. A trace opens with its pid, in four bytes, and its node.
const OPEN: u8 = b'O';
const WRITE: u8 = b'W';
const ROTATE: u8 = b'R';

const MAX_LETTERS: usize = 64;
const RETRY: Duration = Duration::from_millis(20);
/// How long the presenter waits for a pipe that takes nothing. At ten seconds it would be taken for stuck.
const TIMEOUT: Duration = Duration::from_secs(8);

/// The writer's end.
pub struct ClientWriter {
    letters: Sender<Vec<u8>>,
    /// What must go before the next bytes.
    notice: Option<Vec<u8>>,
}

/// The keeper's end, with the letter that the core last refused.
pub struct Outbox(Receiver<Vec<u8>>, Mutex<Option<Vec<u8>>>);

pub fn new(node: &str) -> (ClientWriter, Outbox) {
    let (letters, outbox) = bounded(MAX_LETTERS);
    let notice = [&[OPEN][..], &std::process::id().to_le_bytes(), node.as_bytes()].concat();
    (ClientWriter { letters, notice: Some(notice) }, Outbox(outbox, Mutex::default()))
}

impl ClientWriter {
    pub fn rotate(&mut self) {
        self.notice = Some(vec![ROTATE]);
    }

    pub fn write(&mut self, pieces: &[&[u8]], patient: impl Fn() -> bool) -> io::Result<()> {
        let letter = [&[&[WRITE][..]], pieces].concat().concat();
        for mut letter in self.notice.take().into_iter().chain([letter]) {
            while let Err(error) = self.letters.send_timeout(letter, RETRY) {
                match error {
                    SendTimeoutError::Timeout(unsent) if patient() => letter = unsent,
                    _ => return Err(io::ErrorKind::BrokenPipe.into()),
                }
            }
        }
        Ok(())
    }
}

impl Outbox {
    /// Passes on as much as the client has room for.
    pub fn empty(&self, event: &Event) {
        let Ok(mut refused) = self.1.lock() else { return };
        *refused = refused.take().into_iter().chain(self.0.try_iter()).find(|letter| !event.stream(letter));
    }
}

pub struct Files {
    options: DestinationOptions,
    /// Claimed before any target is touched, if its name does not depend on the target.
    first: Option<Destination>,
    open: BTreeMap<u32, Destination>,
}

impl Presenter for Files {
    fn create(setup: &mut Setup) -> Result<Self> {
        let options = DestinationOptions::read(setup)?;
        let is_known = options.place == Output::Client && !options.varies();
        let first = is_known.then(|| Destination::claim(&options, "", 0)).transpose()?;
        Ok(Self { options, first, open: BTreeMap::new() })
    }

    fn present(&mut self, _: &mut View, target: u32, letter: &[u8]) -> Result {
        match (letter, self.open.get_mut(&target)) {
            ([OPEN, a, b, c, d, node @ ..], None) => {
                let (node, pid) = (String::from_utf8_lossy(node), u32::from_le_bytes([*a, *b, *c, *d]));
                let mut destination =
                    self.first.take().map_or_else(|| Destination::claim(&self.options, &node, pid), Ok)?;
                destination.begin().map_err(|error| destination.describe_error(&error))?;
                self.open.insert(target, destination);
                self.options.vary();
            }
            ([WRITE, bytes @ ..], Some(destination)) => {
                let start = Instant::now();
                destination
                    .write(&[bytes], || start.elapsed() < TIMEOUT)
                    .map_err(|error| destination.describe_error(&error))?;
            }
            ([ROTATE], Some(destination)) => destination.rotate(),
            _ => return Err("what came from the target makes no sense".into()),
        }
        Ok(())
    }

    fn finish(&mut self, _: &mut View) -> Result {
        Ok(())
    }
}
