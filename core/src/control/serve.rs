//! The target's end of the conversation.

use super::listen::Uninherited;
use super::{Command, Report, Request, SOCKET_VARIABLE, VERSION, messages, send};
use crate::os::{self, lock};
use crate::results::Batch;
use crate::results::summary::Stopped;
use crate::tracer::{self, Client, Handle};
use crossbeam_channel::{Sender, unbounded};
use std::io;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

/// How long an ending program waits for a client that has stopped reading.
const LAST_WORDS: Duration = Duration::from_secs(10);

/// How many reports, over all connections, have yet to be written.
static UNSENT: (Mutex<usize>, Condvar) = (Mutex::new(0), Condvar::new());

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
pub fn serve(stream: UnixStream, warnings: &[String], start: impl FnOnce(Start)) -> io::Result<Parting> {
    let (post, outbox) = unbounded::<Letter>();
    let stream = Arc::new(Uninherited::new(stream));
    let writing = stream.clone();
    // After a failure it goes on taking letters, so that nobody waits for them.
    os::spawn("tracetap-post", move || {
        outbox.iter().for_each(|letter| drop(send(&**writing, &letter.report)))
    })?;
    let say = |report| drop(post.send(Letter::new(report, None)));
    say(Report::Hello { version: VERSION.into() });

    let (mut tracers, mut start) = (Vec::new(), Some(start));
    let mut parting = Parting::HungUp;
    let mut decide = |decision| start.take().map(|start| start(decision));
    for command in messages(&**stream) {
        let refused = |(tracer, why): (usize, crate::Error)| Report::Refused { tracer, why: why.to_string() };
        match command {
            Command::List(requests) => {
                let listed =
                    |prepared: Vec<Handle>| Report::Listed(prepared.iter().flat_map(Handle::list).collect());
                say(prepare_all(&requests).map_or_else(refused, listed));
            }
            Command::Attach(requests) => {
                match prepare_all(&requests).and_then(|all| tracer::arm(&all).map(|()| all)) {
                    Ok(armed) => {
                        tracers = armed;
                        tracers
                            .iter()
                            .for_each(|tracer| warnings.iter().for_each(|warning| tracer.warn(warning)));
                        say(Report::Attached(tracers.iter().map(Handle::describe).collect()));
                    }
                    Err(refusal) => say(refused(refusal)),
                }
            }
            Command::Ask(_) => say(Report::Answer(Err("this host answers no questions".into()))),
            Command::Proceed => {
                for (number, tracer) in tracers.iter().enumerate() {
                    tracer.start(RemoteClient { tracer: number, post: post.clone(), turn: Arc::default() });
                }
                decide(Start::Proceed);
            }
            Command::Stop(why) => tracers.iter().for_each(|tracer| tracer.stop(why.clone())),
            Command::Quit => {
                parting = Parting::Quit;
                break;
            }
        }
    }
    tracers.iter().for_each(|tracer| tracer.stop(Stopped::Detached));
    drop(tracers);
    decide(Start::Abandon);
    Ok(parting)
}

fn prepare_all(requests: &[Request]) -> Result<Vec<Handle>, (usize, crate::Error)> {
    let prepare = |(index, request): (usize, &Request)| {
        tracer::prepare(&request.pipeline, &request.options).map_err(|error| (index, error))
    };
    requests.iter().enumerate().map(prepare).collect()
}
