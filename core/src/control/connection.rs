//! One client's stream of bytes, as commands and reports.
//!
//! Only the two threads that read and write the stream ever touch it. So it can be in a table of descriptors that
//! the program cannot reach, while the commands are carried out by a thread that shares the program's. That
//! matters, since a backend may open a file in `create` and write to it on the program's threads.

use super::Command;
use super::PROTOCOL;
use super::RELEASE;
use super::Report;
use super::protocol::readings;
use super::send;
use crate::sys;
use crate::sys::lock;
use crate::sys::socket::Socket;
use crate::tracer::host;
use crossbeam_channel::Receiver;
use crossbeam_channel::Sender;
use crossbeam_channel::bounded;
use crossbeam_channel::unbounded;
use std::io;
use std::io::Read;
use std::io::Write;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::Condvar;
use std::sync::Mutex;
use std::thread::JoinHandle;
use std::time::Duration;
use std::time::Instant;

const MAX_PONGS: usize = 4;
/// How long an ending program waits for its clients to read the last reports.
const LAST_READING: Duration = Duration::from_secs(10);

/// How many reports, over all connections, have yet to be written.
static UNSENT: sys::PerProcess<(Mutex<usize>, Condvar)> = sys::PerProcess::new();

/// The way to a client. One thread reads it while another writes.
pub trait Stream: Send + Sync + 'static {
    /// Fails if the client is silent for its [lease](Self::lease).
    fn read(&self, buffer: &mut [u8]) -> io::Result<usize>;

    fn write(&self, bytes: &[u8]) -> io::Result<usize>;

    /// Frees a thread that is waiting in that direction, at either end.
    fn shut_down(&self, how: Shutdown);

    /// How long the client may be silent. One that has started the program has no such limit.
    fn lease(&self) -> Option<Duration>;
}

struct Io<'a>(&'a dyn Stream);

impl Read for Io<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for Io<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A report on its way. While it lives, so does its count among those that its sender has in flight.
pub(super) struct QueuedReport {
    report: Report,
    _in_flight: Option<Arc<()>>,
}

impl QueuedReport {
    pub fn new(report: Report, in_flight: Option<Arc<()>>) -> Self {
        *lock(&UNSENT.0) += 1;
        Self { report, _in_flight: in_flight }
    }
}

impl Drop for QueuedReport {
    fn drop(&mut self) {
        *lock(&UNSENT.0) -= 1;
        UNSENT.1.notify_all();
    }
}

pub(crate) fn await_sent() {
    drop(UNSENT.1.wait_timeout_while(lock(&UNSENT.0), LAST_READING, |unsent| *unsent > 0));
}

/// A client that has been greeted. This holds no descriptor, and can go to any thread.
pub struct Connection {
    pub(super) commands: Receiver<Command>,
    pub(super) reports: Sender<QueuedReport>,
    pub(super) has_lease: bool,
    /// It is dropped when every command has been carried out.
    unfinished: Sender<()>,
    reader: JoinHandle<io::Result<()>>,
}

impl Connection {
    /// Starts the threads that read and write. Call it on the thread that has opened the stream.
    pub fn open(stream: impl Stream) -> io::Result<Self> {
        let ((reports, outbox), (received, commands)) = (unbounded::<QueuedReport>(), unbounded());
        let (has_lease, stream, (unfinished, finished)) =
            (stream.lease().is_some(), Arc::new(stream), bounded(0));
        let (writing, replies) = (stream.clone(), reports.clone());
        sys::spawn("tracetap-post", move || {
            let _ = outbox.iter().try_for_each(|queued| send(Io(&*writing), &queued.report));
            // After a failure it goes on taking reports, so that nobody waits for them.
            outbox.iter().for_each(drop);
        })?;
        let (release, language) = (RELEASE.into(), host::current().language().into());
        let _ =
            reports.send(QueuedReport::new(Report::Hello { protocol: PROTOCOL, release, language }, None));
        let reader = sys::spawn("tracetap-read", move || {
            let silence = read_commands(&*stream, received, &replies);
            // A client takes the end of the stream to mean that its commands have been carried out.
            let _ = finished.recv();
            silence.map_or(Ok(()), |silence| hang_up(&*stream, silence))
        })?;
        Ok(Self { commands, reports, has_lease, unfinished, reader })
    }

    /// To be called when the commands have ended. The error is `TimedOut` if the client's lease ran out.
    pub(super) fn close(self) -> io::Result<()> {
        drop(self.unfinished);
        self.reader.join().unwrap_or(Ok(()))
    }
}

fn hang_up(stream: &dyn Stream, silence: Duration) -> io::Result<()> {
    let Some(lease) = stream.lease() else { return Ok(()) };
    // This frees the thread that writes, which a client that does not read would hold for ever.
    stream.shut_down(Shutdown::Both);
    if silence >= lease.mul_f32(0.9) { Err(io::ErrorKind::TimedOut.into()) } else { Ok(()) }
}

/// Pings are answered here, so that a long attach does not pass for a dead target. If the commands end,
/// it returns how long the client had been silent.
fn read_commands(
    stream: &dyn Stream,
    received: Sender<Command>,
    replies: &Sender<QueuedReport>,
) -> Option<Duration> {
    let (in_flight, mut last) = (Arc::<()>::default(), Instant::now());
    for command in readings(Io(stream)) {
        last = Instant::now();
        match command {
            // A client that is not reading is owed only so many.
            Ok(Command::Ping) if Arc::strong_count(&in_flight) > MAX_PONGS => {}
            Ok(Command::Ping) => {
                _ = replies.send(QueuedReport::new(
                    Report::Pong { wall_time: sys::wall_time() },
                    Some(in_flight.clone()),
                ))
            }
            Ok(Command::Quit) => return received.send(Command::Quit).ok().and(None),
            Ok(command) => _ = received.send(command),
            Err(why) => {
                let _ = replies
                    .send(QueuedReport::new(Report::Unreadable { release: RELEASE.into(), why }, None));
                // This frees a client that is still writing.
                stream.shut_down(Shutdown::Read);
                return None;
            }
        }
    }
    Some(last.elapsed())
}

/// Its read timeout is the lease.
impl Stream for Socket<UnixStream> {
    fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.get()?.read(buffer)
    }

    fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        self.get()?.write(bytes)
    }

    fn shut_down(&self, how: Shutdown) {
        let _ = self.get().and_then(|stream| stream.shutdown(how));
    }

    fn lease(&self) -> Option<Duration> {
        self.get().and_then(UnixStream::read_timeout).ok().flatten()
    }
}
