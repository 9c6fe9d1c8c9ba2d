//! The target's end of the conversation.

use super::Command;
use super::Connection;
use super::FOLLOWER_TIMEOUT;
use super::Report;
use super::Request;
use super::SOCKET_VARIABLE;
use super::Socket;
use super::background;
use super::connection::QueuedReport;
use super::follow::{self, Follower};
use crate::backend::loader::Backend;
use crate::model::batch::Batch;
use crate::model::error::Error;
use crate::model::summary::Stopped;
use crate::sys;
use crate::tracer;
use crate::tracer::Client;
use crate::tracer::Handle;
use crate::tracer::host;
use crossbeam_channel::RecvTimeoutError;
use crossbeam_channel::Sender;
use std::io;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::time::Instant;

/// How many seconds a program waits for a word from the command that has started it. That may have been suspended,
/// or be waiting for someone to read its output. They are counted one by one, since both may have been suspended.
const STARTER_SECONDS: u32 = 10;

/// It has given up on that, and they have yet to be told.
static HAS_RUN_UNTRACED: sys::PerProcess<AtomicBool> = sys::PerProcess::new();

static CLIENTS: sys::PerProcess<AtomicUsize> = sys::PerProcess::new();

/// Whether any client is connected. Its last results may be on their way after its tracers have gone.
pub fn is_serving() -> bool {
    CLIENTS.load(Relaxed) > 0
}

/// What is to become of a program that waits for its client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Proceed,
    Abandon,
}

/// How the client left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disconnect {
    HungUp,
    /// It asked for the program to end.
    Quit,
}

/// Has one batch on its way at a time, so a slow client causes drops and not growth.
struct RemoteClient {
    tracer: usize,
    reports: Sender<QueuedReport>,
    in_flight: Arc<()>,
}

impl Client for RemoteClient {
    fn receive(&mut self, batch: &mut Batch) {
        if batch.is_last() || Arc::strong_count(&self.in_flight) == 1 {
            let report = Report::Batch { tracer: self.tracer, batch: Box::new(std::mem::take(batch)) };
            let _ = self.reports.send(QueuedReport::new(report, Some(self.in_flight.clone())));
        }
    }
}

/// A connection to the command that started this program, if there is one and it still listens.
pub fn starter() -> Option<Connection> {
    let path = std::env::var_os(SOCKET_VARIABLE)?;
    sys::isolated(|| Connection::open(Socket::new(UnixStream::connect(path)?)?)).ok()
}

/// Serves the command that started this program, on a thread of its own, and returns when it is known
/// whether the program is to run. With no such command it runs untraced. `on_disconnect` is called on that
/// thread when the command has left, unless it never was there.
///
/// The host is asked to arm its probes meanwhile, so the caller must hold nothing that that needs.
pub fn serve_starter(
    warnings: Vec<String>,
    on_disconnect: impl FnOnce(Disconnect) + Send + 'static,
) -> Start {
    let Some(connection) = starter() else { return Start::Proceed };
    let (decide, decision) = crossbeam_channel::bounded(1);
    let _ = sys::spawn("tracetap-serve", move || {
        on_disconnect(
            serve(connection, &warnings, |start| _ = decide.send(start)).unwrap_or(Disconnect::HungUp),
        )
    });
    decision.recv().unwrap_or(Start::Proceed)
}

/// In a revived child: serves the clients that [follow](super::follow) its parent, and returns when their tracers have
/// started. The program is in service, so it does not wait long, and runs whatever they say.
pub fn serve_followers() {
    let (decide, decisions) = crossbeam_channel::unbounded();
    let serve_one = |connection| {
        let decide = decide.clone();
        sys::spawn("tracetap-serve", move || serve(connection, &[], |_| _ = decide.send(())))
    };
    let (count, deadline) =
        (follow::connect().into_iter().flat_map(serve_one).count(), Instant::now() + FOLLOWER_TIMEOUT);
    if !(0..count).all(|_| decisions.recv_deadline(deadline).is_ok()) {
        HAS_RUN_UNTRACED.store(true, Relaxed);
    }
}

/// Serves a client until it hangs up, then detaches its tracers. `start` is called once, when it is
/// known whether the program is to run; the `warnings` go to each tracer.
///
/// When the client's lease runs out the tracers are detached, and the error is `TimedOut`.
pub fn serve(
    connection: Connection,
    warnings: &[String],
    start: impl FnOnce(Start),
) -> io::Result<Disconnect> {
    CLIENTS.fetch_add(1, Relaxed);
    host::current().clients_changed();
    let (reports, warnings) = (connection.reports.clone(), warnings.to_vec());
    let mut session = ClientSession {
        reports,
        warnings,
        tracers: Vec::new(),
        unloadable: None,
        follower: None,
        user: String::new(),
    };
    let (mut start, mut disconnect) = (Some(start), Disconnect::HungUp);
    loop {
        let is_awaited = start.is_some() && !connection.has_lease;
        let mut seconds =
            (0..STARTER_SECONDS).map(|_| connection.commands.recv_timeout(Duration::from_secs(1)));
        let command = match is_awaited {
            true => {
                seconds.find(|command| !matches!(command, Err(RecvTimeoutError::Timeout))).map(Result::ok)
            }
            false => Some(connection.commands.recv().ok()),
        };
        let proceeds = matches!(command, None | Some(Some(Command::Proceed)));
        match command {
            Some(Some(Command::Quit)) => disconnect = Disconnect::Quit,
            Some(Some(command)) => session.handle(command),
            Some(None) => break,
            None => session.warn(format!(
                "process {} waited {STARTER_SECONDS} seconds for this command, and then ran untraced until it answered",
                std::process::id()
            )),
        }
        if let Some(start) = start.take_if(|_| proceeds) {
            start(Start::Proceed);
        }
    }
    let ending = connection.close();
    session.handle(Command::Stop(Stopped::Detached));
    drop(session);
    CLIENTS.fetch_sub(1, Relaxed);
    host::current().clients_changed();
    if let Some(start) = start {
        start(Start::Abandon);
    }
    ending.map(|()| disconnect)
}

/// What one client has here.
struct ClientSession {
    reports: Sender<QueuedReport>,
    warnings: Vec<String>,
    tracers: Vec<Handle>,
    /// Why a backend that it sent could not be loaded.
    unloadable: Option<Error>,
    follower: Option<Follower>,
    user: String,
}

type Refusal = (usize, Error);

impl ClientSession {
    /// Tells each tracer, present and future.
    fn warn(&mut self, warning: String) {
        self.tracers.iter().for_each(|tracer| tracer.warn(&warning));
        self.warnings.push(warning);
    }

    fn send(&self, report: Report) {
        let _ = self.reports.send(QueuedReport::new(report, None));
    }

    fn answer(&self, outcome: Result<Report, Refusal>) {
        self.send(outcome.unwrap_or_else(|(tracer, why)| Report::Refused {
            tracer,
            why: why.to_string(),
            cause: why.cause,
        }));
    }

    fn handle(&mut self, command: Command) {
        match command {
            Command::Greet { user } => {
                self.user = user;
                self.send(Report::Greeted {
                    name: host::current().node(),
                    backends: Backend::hashes(),
                    can_be_followed: true,
                });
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
                self.send(Report::Answer(
                    host::current().answer(&question).map_err(|error| error.to_string()),
                ));
            }
            Command::Status => self.send(Report::Standings(background::statuses())),
            Command::Collect(which) => self.send(Report::Collected(background::stop(which, &self.user))),
            Command::Read(which) => self.send(Report::Collected(background::read(which))),
            Command::Set(which, changes) => {
                self.send(Report::Answer(
                    background::set(which, &changes, &self.user).map_err(|error| error.to_string()),
                ));
            }
            Command::Forget(which) => background::forget(which),
            Command::Follow(name) => self.follower = Some(Follower::new(name, self.reports.clone())),
            Command::Proceed => {
                if HAS_RUN_UNTRACED.swap(false, Relaxed) {
                    self.warn(
                        "a new process did not wait for this command, so its first events are missing".into(),
                    );
                }
                self.tracers
                    .extract_if(.., |tracer| tracer.live().request.options.background)
                    .for_each(background::hold);
                for (number, tracer) in self.tracers.iter().enumerate() {
                    tracer.start(RemoteClient {
                        tracer: number,
                        reports: self.reports.clone(),
                        in_flight: Arc::default(),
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
        background::check_room(background).map_err(|error| (0, error))?;
        let prepared = self.prepare_all(requests)?;
        tracer::arm(&prepared)?;
        self.tracers = prepared;
        for tracer in &self.tracers {
            self.warnings.iter().for_each(|warning| tracer.warn(warning));
        }
        Ok(Report::Attached(self.tracers.iter().map(Handle::describe).collect()))
    }
}
