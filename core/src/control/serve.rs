//! The target's end of the conversation.

use super::protocol::readings;
use super::roster;
use super::socket::Socket;
use super::{Command, PROTOCOL, RELEASE, Report, Request, SOCKET_VARIABLE, send};
use crate::loader::Backend;
use crate::os::{self, lock};
use crate::results::Batch;
use crate::results::summary::Stopped;
use crate::tracer::live::LAST_WORDS;
use crate::tracer::{self, Client, Handle};
use crate::{Error, host};
use crossbeam_channel::{Sender, unbounded};
use std::io;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

const MOST_PONGS: usize = 4;

/// How many reports, over all connections, have yet to be written.
static UNSENT: os::PerProcess<(Mutex<usize>, Condvar)> = os::PerProcess::new();

/// What is to become of a program that waits for its client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Proceed,
    Abandon,
}

/// How the client left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parting {
    HungUp,
    /// It asked for the program to end.
    Quit,
}

/// A report on its way. While it lives, so does its hold on its tracer's turn.
struct Letter {
    report: Report,
    _turn: Option<Arc<()>>,
}

impl Letter {
    fn new(report: Report, turn: Option<Arc<()>>) -> Self {
        *lock(&UNSENT.0) += 1;
        Self { report, _turn: turn }
    }
}

impl Drop for Letter {
    fn drop(&mut self) {
        *lock(&UNSENT.0) -= 1;
        UNSENT.1.notify_all();
    }
}

pub(crate) fn await_sent() {
    drop(UNSENT.1.wait_timeout_while(lock(&UNSENT.0), LAST_WORDS, |unsent| *unsent > 0));
}

/// Has one batch on its way at a time, so a slow client causes drops and not growth.
struct RemoteClient {
    tracer: usize,
    post: Sender<Letter>,
    turn: Arc<()>,
}

impl Client for RemoteClient {
    fn receive(&mut self, batch: &mut Batch) {
        if batch.is_last() || Arc::strong_count(&self.turn) == 1 {
            let report = Report::Batch { tracer: self.tracer, batch: Box::new(std::mem::take(batch)) };
            let _ = self.post.send(Letter::new(report, Some(self.turn.clone())));
        }
    }
}

/// A connection to the command that started this program, if there is one and it still listens.
pub fn starter() -> Option<UnixStream> {
    UnixStream::connect(std::env::var_os(SOCKET_VARIABLE)?).ok()
}

/// Serves the command that started this program, on a thread of its own, and returns when it is known
/// whether the program is to run. With no such command it runs untraced. `parted` is called on that
/// thread when the command has left, unless it never was there.
///
/// The host is asked to arm its probes meanwhile, so the caller must hold nothing that that needs.
pub fn serve_starter(warnings: Vec<String>, parted: impl FnOnce(Parting) + Send + 'static) -> Start {
    let Some(stream) = starter() else { return Start::Proceed };
    let (decide, decision) = crossbeam_channel::bounded(1);
    let _ = os::spawn("tracetap-serve", move || {
        parted(serve(stream, &warnings, |start| _ = decide.send(start)).unwrap_or(Parting::HungUp))
    });
    decision.recv().unwrap_or(Start::Abandon)
}

/// Serves a client until it hangs up, then detaches its tracers. `start` is called once, when it is
/// known whether the program is to run; the `warnings` go to each tracer.
///
/// The stream's read timeout, if it has one, is the client's lease. When that runs out the tracers are
/// detached, and the error is `TimedOut`.
pub fn serve(stream: UnixStream, warnings: &[String], start: impl FnOnce(Start)) -> io::Result<Parting> {
    let stream = Arc::new(Socket::new(stream)?);
    let ((post, outbox), (heard, commands)) = (unbounded::<Letter>(), unbounded());
    let writing = stream.clone();
    // After a failure it goes on taking letters, so that nobody waits for them.
    os::spawn("tracetap-post", move || {
        outbox.iter().for_each(|letter| drop(send(&*writing, &letter.report)))
    })?;
    let mut guest =
        Guest { post: post.clone(), warnings, tracers: Vec::new(), unloadable: None, user: String::new() };
    guest.say(Report::Hello { protocol: PROTOCOL, release: RELEASE.into() });
    let reading = stream.clone();
    let hearing = os::spawn("tracetap-hear", move || hear(&reading, &heard, &post))?;

    let mut start = Some(start);
    let mut decide = |decision| start.take().map(|start| start(decision));
    let mut parting = Parting::HungUp;
    for command in commands {
        let proceeds = matches!(command, Command::Proceed);
        if matches!(command, Command::Quit) {
            parting = Parting::Quit;
        }
        guest.obey(command);
        if proceeds {
            decide(Start::Proceed);
        }
    }
    // Only now, since a client takes the end of the stream to mean that its commands have been carried out.
    let ending = hearing.join().ok().flatten().map_or(Ok(()), |silence| hang_up(&stream, silence));
    guest.obey(Command::Stop(Stopped::Detached));
    drop((guest, stream));
    decide(Start::Abandon);
    ending.map(|()| parting)
}

fn hang_up(stream: &Socket<UnixStream>, silence: Duration) -> io::Result<()> {
    let Ok(stream) = stream.get() else { return Ok(()) };
    let Some(lease) = stream.read_timeout()? else { return Ok(()) };
    // This frees the thread that writes, which a client that does not read would hold for ever.
    let _ = stream.shutdown(Shutdown::Both);
    if silence >= lease.mul_f32(0.9) { Err(io::ErrorKind::TimedOut.into()) } else { Ok(()) }
}

/// Pings are answered here, so that a long attach does not pass for a dead target. If the commands end,
/// it returns how long the client had been silent.
fn hear(stream: &Socket<UnixStream>, heard: &Sender<Command>, post: &Sender<Letter>) -> Option<Duration> {
    let (turn, mut last) = (Arc::<()>::default(), Instant::now());
    for command in readings(stream) {
        last = Instant::now();
        match command {
            // A client that is not reading is owed only so many.
            Ok(Command::Ping) if Arc::strong_count(&turn) > MOST_PONGS => {}
            Ok(Command::Ping) => {
                _ = post.send(Letter::new(Report::Pong { wall_time: os::wall_time() }, Some(turn.clone())))
            }
            Ok(Command::Quit) => return heard.send(Command::Quit).ok().and(None),
            Ok(command) => _ = heard.send(command),
            Err(why) => {
                let _ = post.send(Letter::new(Report::Unreadable { release: RELEASE.into(), why }, None));
                // This frees a client that is still writing.
                let _ = stream.get().and_then(|stream| stream.shutdown(Shutdown::Read));
                return None;
            }
        }
    }
    Some(last.elapsed())
}

/// What one client has here.
struct Guest<'a> {
    post: Sender<Letter>,
    warnings: &'a [String],
    tracers: Vec<Handle>,
    /// Why a backend that it sent could not be loaded.
    unloadable: Option<Error>,
    user: String,
}

type Refusal = (usize, Error);

impl Guest<'_> {
    fn say(&self, report: Report) {
        let _ = self.post.send(Letter::new(report, None));
    }

    fn answer(&self, outcome: Result<Report, Refusal>) {
        self.say(outcome.unwrap_or_else(|(tracer, why)| Report::Refused { tracer, why: why.to_string() }));
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Greet { user } => {
                self.user = user;
                self.say(Report::Greeted { name: host::current().node(), backends: Backend::hashes() });
            }
            Command::Provide { word, image } => {
                self.unloadable = self.unloadable.take().or(Backend::load(&word, &image).err());
            }
            Command::List(requests) => {
                let listed = |all: Vec<Handle>| Report::Listed(all.iter().flat_map(Handle::list).collect());
                self.answer(self.prepare_all(&requests).map(listed));
            }
            Command::Attach(requests) => {
                let outcome = self.attach(&requests);
                self.answer(outcome);
            }
            Command::Ask(question) => {
                self.say(Report::Answer(
                    host::current().answer(&question).map_err(|error| error.to_string()),
                ));
            }
            Command::Status => self.say(Report::Standings(roster::standings())),
            Command::Collect(which) => self.say(Report::Collected(roster::stop(which, &self.user))),
            Command::Forget(which) => roster::forget(which),
            Command::Proceed => {
                self.tracers
                    .extract_if(.., |tracer| tracer.live().request.options.background)
                    .for_each(roster::hold);
                for (number, tracer) in self.tracers.iter().enumerate() {
                    tracer.start(RemoteClient {
                        tracer: number,
                        post: self.post.clone(),
                        turn: Arc::default(),
                    });
                }
            }
            Command::Stop(why) => self.tracers.iter().for_each(|tracer| tracer.stop(why.clone())),
            Command::Ping | Command::Quit => {}
        }
    }

    fn prepare_all(&self, requests: &[Request]) -> Result<Vec<Handle>, Refusal> {
        if let Some(why) = &self.unloadable {
            return Err((0, why.clone()));
        }
        let prepare = |(index, request): (usize, &Request)| {
            tracer::prepare(&request.pipeline, &request.options).map_err(|error| (index, error))
        };
        requests.iter().enumerate().map(prepare).collect()
    }

    fn attach(&mut self, requests: &[Request]) -> Result<Report, Refusal> {
        let background = requests.iter().filter(|request| request.options.background).count();
        roster::check_room(background).map_err(|error| (0, error))?;
        let prepared = self.prepare_all(requests)?;
        tracer::arm(&prepared)?;
        self.tracers = prepared;
        for tracer in &self.tracers {
            self.warnings.iter().for_each(|warning| tracer.warn(warning));
        }
        Ok(Report::Attached(self.tracers.iter().map(Handle::describe).collect()))
    }
}
