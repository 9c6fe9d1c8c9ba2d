//! The programs being traced: starting them, hearing from them, and parting with them.
//!
//! A started program finds the command's socket through its environment, so a wrapper script may
//! stand between, and may start several VMs. Each connection is a target.

use super::inject;
use crate::arguments::{Target, Words};
use crate::output::say;
use anyhow::{Context, Result, bail, ensure};
use crossbeam_channel::{Receiver, Sender, bounded};
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use std::io::IsTerminal;
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::{self, ExitStatus};
use std::thread;
use std::time::{Duration, Instant};
use tracetap_core::control::{self, Command, Report};

/// How long to wait for a VM after its command has ended without one: it may have put itself in the
/// background.
const LATECOMER: Duration = Duration::from_secs(1);
/// How long a target has to disarm, or a program to end when it has been asked to.
const FAREWELL: Duration = Duration::from_secs(5);

/// Targets are numbered from 0, in the order in which they connect.
pub enum News {
    Arrived(usize),
    Said(usize, Report),
    Left(usize),
    /// A started program has ended.
    Ended(String, ExitStatus),
    Interrupted,
    /// The deadline has come.
    Due,
}

enum Signalled {
    Connected(UnixStream),
    Said(usize, Report),
    Left(usize),
    Ended(Pid, ExitStatus),
    Interrupted,
}

pub struct Targets {
    inbox: Receiver<Signalled>,
    post: Sender<Signalled>,
    /// `None` once it has left.
    streams: Vec<Option<UnixStream>>,
    running: Vec<(Pid, String)>,
    /// Holds the socket, which only this user can reach. `None` if the target is this process.
    folder: Option<tempfile::TempDir>,
}

impl Targets {
    /// Starts the commands. With none, the target is this process, which has only the core's probes.
    pub fn start(target: &Target) -> Result<Self> {
        ensure!(!target.attaches(), "-p and --node are not available in this build");
        let commands = &target.commands;
        let (post, inbox) = bounded(2);
        let mut targets = Self { inbox, post, streams: Vec::new(), running: Vec::new(), folder: None };
        let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGHUP])?;
        targets.relay(move |post| signals.forever().try_for_each(|_| post.send(Signalled::Interrupted)).ok());
        if commands.is_empty() {
            let (ours, theirs) = UnixStream::pair()?;
            thread::spawn(move || control::serve(theirs, &[], |_| {}));
            targets.admit(ours)?;
            return Ok(targets);
        }
        let folder = tempfile::Builder::new()
            .prefix("tracetap-")
            .tempdir()
            .context("cannot make a temporary folder")?;
        let socket = targets.folder.insert(folder).path().join("socket");
        std::fs::set_permissions(
            socket.with_file_name(""),
            std::os::unix::fs::PermissionsExt::from_mode(0o700),
        )?;
        let listener =
            UnixListener::bind(&socket).with_context(|| format!("cannot listen on {}", socket.display()))?;
        targets.relay(move |post| {
            listener.incoming().flatten().try_for_each(|stream| post.send(Signalled::Connected(stream))).ok()
        });
        commands.iter().try_for_each(|command| targets.launch(command, &socket))?;
        Ok(targets)
    }

    fn relay(&self, work: impl FnOnce(Sender<Signalled>) -> Option<()> + Send + 'static) {
        let post = self.post.clone();
        thread::spawn(move || work(post));
    }

    fn launch(&mut self, Words(words): &Words, socket: &Path) -> Result<()> {
        let mut command = process::Command::new(&words[0]);
        command.args(&words[1..]).env(control::SOCKET_VARIABLE, socket);
        inject::prepare(&mut command)?;
        let mut child = command.spawn().with_context(|| format!("cannot start {}", words[0]))?;
        let pid = Pid::from_child(&child);
        self.running.push((pid, words[0].clone()));
        self.relay(move |post| post.send(Signalled::Ended(pid, child.wait().ok()?)).ok());
        Ok(())
    }

    fn admit(&mut self, stream: UnixStream) -> Result<()> {
        let (target, reading) = (self.streams.len(), stream.try_clone()?);
        self.streams.push(Some(stream));
        self.relay(move |post| {
            let reports = control::messages(reading).map(|report| Signalled::Said(target, report));
            reports.chain([Signalled::Left(target)]).try_for_each(|news| post.send(news)).ok()
        });
        Ok(())
    }

    pub fn is_self(&self) -> bool {
        self.folder.is_none()
    }

    fn is_connected(&self) -> bool {
        self.streams.iter().any(Option::is_some)
    }

    /// Whether every started program could have been heard from by now.
    pub fn all_arrived(&self) -> bool {
        self.streams.len() >= self.running.len()
    }

    /// The next news; `None` when every program has ended and every target has left.
    pub fn next(&mut self, deadline: Option<Instant>) -> Result<Option<News>> {
        loop {
            let signalled = match (self.running.is_empty() && !self.is_connected(), self.streams.is_empty()) {
                (true, false) => return Ok(None),
                (true, true) => self
                    .inbox
                    .recv_timeout(LATECOMER)
                    .ok()
                    .context("the command ended without starting a program that tracetap can trace")?,
                (false, _) => match deadline.map(|deadline| self.inbox.recv_deadline(deadline)) {
                    Some(Ok(signalled)) => signalled,
                    Some(Err(_)) => return Ok(Some(News::Due)),
                    None => self.inbox.recv()?,
                },
            };
            if let Some(news) = self.digest(signalled)? {
                return Ok(Some(news));
            }
        }
    }

    fn digest(&mut self, signalled: Signalled) -> Result<Option<News>> {
        Ok(Some(match signalled {
            Signalled::Connected(stream) => return self.admit(stream).map(|()| None),
            Signalled::Said(target, Report::Hello { version }) if version == control::VERSION => {
                News::Arrived(target)
            }
            Signalled::Said(_, Report::Hello { version }) => {
                bail!("the target has tracetap {version}, and this is {}", control::VERSION)
            }
            Signalled::Said(target, report) => News::Said(target, report),
            Signalled::Left(target) => {
                self.streams[target] = None;
                News::Left(target)
            }
            Signalled::Ended(pid, status) => {
                let place = self.running.iter().position(|(running, _)| *running == pid);
                News::Ended(place.map(|place| self.running.remove(place).1).unwrap_or_default(), status)
            }
            Signalled::Interrupted => News::Interrupted,
        }))
    }

    /// A target that cannot be written to is about to be seen leaving.
    pub fn send(&self, target: usize, command: &Command) {
        self.streams[target].iter().for_each(|stream| drop(control::send(stream, command)));
    }

    pub fn send_all(&self, command: &Command) {
        (0..self.streams.len()).for_each(|target| self.send(target, command));
    }

    /// The target detaches, and leaves. If it has not been told to proceed, its program never runs.
    pub fn hang_up(&self, target: usize) {
        self.streams[target].iter().for_each(|stream| drop(stream.shutdown(Shutdown::Write)));
    }

    /// Hears the targets out until `done`, ^C, or the end of its `patience`. Latecomers are hung up on.
    fn linger(&mut self, patience: Duration, done: impl Fn(&Self) -> bool) {
        let deadline = Instant::now() + patience;
        while !done(self)
            && let Ok(signalled) = self.inbox.recv_deadline(deadline)
        {
            match self.digest(signalled) {
                Ok(Some(News::Arrived(target))) => self.hang_up(target),
                Ok(Some(News::Interrupted)) => return,
                _ => {}
            }
        }
    }

    /// Ends the programs, as ^C would have without us.
    pub fn end_programs(&mut self) {
        let can_quit = self.is_connected();
        self.send_all(&Command::Quit);
        self.linger(if can_quit { FAREWELL } else { Duration::ZERO }, |targets| targets.running.is_empty());
        self.running.iter().for_each(|(pid, _)| _ = kill_process(*pid, Signal::TERM));
        self.linger(FAREWELL, |targets| targets.running.is_empty());
    }

    /// Leaves the programs running, untraced. One that shares our terminal is waited for, or it would
    /// have to fight the shell for it.
    pub fn release(&mut self) {
        (0..self.streams.len()).for_each(|target| self.hang_up(target));
        self.folder = None;
        self.linger(FAREWELL, |targets| !targets.is_connected());
        self.linger(Duration::from_millis(100), |targets| targets.running.is_empty());
        let waits = std::io::stdin().is_terminal();
        for (pid, name) in &self.running {
            say(format_args!(
                "{name} (pid {}) runs on, untraced{}",
                pid.as_raw_nonzero(),
                if waits { "; waiting for it" } else { "" }
            ));
        }
        while waits && !self.running.is_empty() {
            self.linger(FAREWELL, |targets| targets.running.is_empty());
        }
    }
}

impl Drop for Targets {
    /// After an error: the targets that have not been told to proceed end, and are waited for.
    fn drop(&mut self) {
        if self.folder.is_some() {
            (0..self.streams.len()).for_each(|target| self.hang_up(target));
            self.linger(Duration::from_secs(2), |targets| targets.running.is_empty());
        }
    }
}
