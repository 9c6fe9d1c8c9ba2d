//! The programs being traced: starting them, hearing from them, and disconnecting from them.
//!
//! A started program finds the command's socket through its environment, so a wrapper script may
//! stand between, and may start several VMs. Each connection is a target.

use crate::family::Family;
use crate::flags::Target;
use crate::flags::Words;
use crate::inject;
use crate::link;
use crate::link::Link;
use crate::link::Reports;
use crate::output::say;
use crate::reach;
use anyhow::Context;
use anyhow::Result;
use anyhow::bail;
use crossbeam_channel::Receiver;
use crossbeam_channel::Sender;
use crossbeam_channel::bounded;
use rustix::process::Pid;
use rustix::process::Signal;
use rustix::process::kill_process;
use signal_hook::consts::SIGHUP;
use signal_hook::consts::SIGINT;
use signal_hook::consts::SIGTERM;
use std::io::IsTerminal;
use std::os::unix::net::UnixListener;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process;
use std::process::ExitStatus;
use std::thread;
use std::time::Duration;
use std::time::Instant;
use tracetap_core::control;
use tracetap_core::control::Command;
use tracetap_core::control::Connection;
use tracetap_core::control::Report;
use tracetap_core::control::Request;
use tracetap_core::control::Socket;

/// How long to wait for a VM after its command has ended without one: it may have put itself in the
/// background.
const LATECOMER: Duration = Duration::from_secs(1);
/// How long a target has to disarm, or a program to end when it has been asked to.
const FAREWELL: Duration = Duration::from_secs(5);

/// Targets are numbered from 0, in the order in which they connect.
pub enum TargetMessage {
    Arrived(usize),
    Said(usize, Report),
    Left(usize, DisconnectReason),
    /// A started program has ended.
    Ended(String, ExitStatus),
    Interrupted,
    /// The deadline has come.
    Due,
}

/// Why a target has left.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DisconnectReason {
    /// It has hung up, or ended.
    Own,
    /// It is a child that has ended so soon that, if it had no tracers yet, it was not waiting for them in vain.
    Fleeting,
    /// It was we who fell silent.
    Lapsed,
    /// It did not answer, and the user has been told.
    GivenUp,
}

enum Signalled {
    Connected(UnixStream),
    /// A new child of a process that was running.
    Born((Link, Reports)),
    Said(usize, Report),
    Left(usize),
    Ended(Pid, ExitStatus),
    Interrupted,
}

pub struct Targets {
    inbox: Receiver<Signalled>,
    post: Sender<Signalled>,
    /// `None` once it has left.
    links: Vec<Option<Link>>,
    /// The names of the first targets, which were running before we came.
    attached: Vec<String>,
    /// Those of them that have yet to be announced.
    unannounced: std::ops::Range<usize>,
    /// What -p has named.
    pids: Vec<i32>,
    commands: usize,
    pub has_missed_one: bool,
    running: Vec<(Pid, String)>,
    /// Holds the socket, which only this user can reach. `None` if no program was started.
    folder: Option<tempfile::TempDir>,
    family: Option<Family>,
}

impl Targets {
    /// Reaches what is running, and starts the commands. With neither, the target is this process, which
    /// has only the core's probes.
    pub fn start(target: &Target) -> Result<Self> {
        let ((post, inbox), commands, reached) = (bounded(2), &target.commands, reach::all(target)?);
        let names = reached.links.iter().filter_map(|(link, _)| link.name().map(String::from));
        let mut targets = Self {
            inbox,
            post,
            links: Vec::new(),
            attached: names.collect(),
            unannounced: 0..reached.links.len(),
            pids: target.pids.clone(),
            commands: commands.len(),
            has_missed_one: reached.has_missed_a_peer,
            running: Vec::new(),
            folder: None,
            family: None,
        };
        let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGHUP])?;
        targets.relay(move |post| signals.forever().try_for_each(|_| post.send(Signalled::Interrupted)).ok());
        if !target.pids.is_empty() && !target.no_children && !target.purpose.lists {
            let (post, pids) =
                (targets.post.clone(), reached.links.iter().filter_map(|(link, _)| link.pid()));
            targets.family = Some(Family::watch(target, &pids.collect::<Vec<_>>(), move |link| {
                _ = post.send(Signalled::Born(link))
            }));
        }
        reached.links.into_iter().for_each(|link| targets.admit(link));
        if target.is_none() {
            let (ours, theirs) = UnixStream::pair()?;
            let connection = Connection::open(Socket::new(theirs)?)?;
            thread::spawn(move || control::serve(connection, &[], |_| {}));
            targets.admit(Link::new(ours)?);
        }
        if commands.is_empty() {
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
        commands.iter().try_for_each(|command| targets.launch(command, &socket, &target.purpose))?;
        Ok(targets)
    }

    fn relay(&self, work: impl FnOnce(Sender<Signalled>) -> Option<()> + Send + 'static) {
        let post = self.post.clone();
        thread::spawn(move || work(post));
    }

    fn launch(&mut self, Words(words): &Words, socket: &Path, purpose: &inject::Purpose) -> Result<()> {
        let mut command = process::Command::new(&words[0]);
        command.args(&words[1..]).env(control::SOCKET_VARIABLE, socket);
        inject::prepare(&mut command, purpose)?;
        let mut child = command.spawn().with_context(|| format!("cannot start {}", words[0]))?;
        let pid = Pid::from_child(&child);
        self.running.push((pid, words[0].clone()));
        self.relay(move |post| post.send(Signalled::Ended(pid, child.wait().ok()?)).ok());
        Ok(())
    }

    fn admit(&mut self, (link, reports): (Link, Reports)) {
        let target = self.links.len();
        self.family.iter().for_each(|family| link.follow(&family.name));
        self.links.push(Some(link));
        self.relay(move |post| {
            let reports = reports.map(|report| Signalled::Said(target, report));
            reports.chain([Signalled::Left(target)]).try_for_each(|news| post.send(news)).ok()
        });
    }

    /// How many the user has named; a command may start more.
    pub fn expected(&self) -> usize {
        self.attached.len() + self.commands
    }

    pub fn is_empty(&self) -> bool {
        self.links.is_empty() && self.commands == 0
    }

    /// Whether there are several, or will be.
    pub fn are_several(&self) -> bool {
        self.expected() > 1 || self.has_family()
    }

    /// Whether several have been found by -p.
    pub fn has_family(&self) -> bool {
        self.family.is_some() && self.links.len() > 1
    }

    /// Whether it is a program that has started after another, or a process that -p has found beside another.
    pub fn is_later_program(&self, target: usize) -> bool {
        target > self.attached.len()
            || target > 0
                && self.family.is_some()
                && (target == self.attached.len()
                    || self.links[target].as_ref().is_some_and(|link| link.pid().is_some()))
    }

    /// Its name, if it was running before we came, or is a child of such a one and has not left.
    pub fn attached_name(&self, target: usize) -> Option<&str> {
        self.attached.get(target).map(String::as_str).or_else(|| self.links[target].as_ref()?.name())
    }

    pub fn language(&self, target: usize) -> Option<&str> {
        self.links.get(target)?.as_ref()?.language()
    }

    fn is_connected(&self) -> bool {
        self.links.iter().any(Option::is_some)
    }

    /// Whether every started program could have been heard from by now.
    pub fn all_arrived(&self) -> bool {
        self.unannounced.is_empty() && self.links.len() >= self.attached.len() + self.running.len()
    }

    /// The next news; `None` when every program has ended and every target has left.
    pub fn next(&mut self, deadline: Option<Instant>) -> Result<Option<TargetMessage>> {
        if let Some(target) = self.unannounced.next() {
            return Ok(Some(TargetMessage::Arrived(target)));
        }
        loop {
            let signalled = match (self.running.is_empty() && !self.is_connected(), self.links.is_empty()) {
                (true, false) => return Ok(None),
                (true, true) => self
                    .inbox
                    .recv_timeout(LATECOMER)
                    .ok()
                    .context("the command ended without starting a program that tracetap can trace: Erlang, Python (without -I, -E or -S), Perl, or one that calls tracetap's start function")?,
                (false, _) => match deadline.map(|deadline| self.inbox.recv_deadline(deadline)) {
                    Some(Ok(signalled)) => signalled,
                    Some(Err(_)) => return Ok(Some(TargetMessage::Due)),
                    None => self.inbox.recv()?,
                },
            };
            if let Some(news) = self.digest(signalled)? {
                return Ok(Some(news));
            }
        }
    }

    fn digest(&mut self, signalled: Signalled) -> Result<Option<TargetMessage>> {
        Ok(Some(match signalled {
            Signalled::Connected(stream) => {
                return Link::new(stream).map(|link| self.admit(link)).and(Ok(None));
            }
            Signalled::Born(link) => {
                self.admit(link);
                TargetMessage::Arrived(self.links.len() - 1)
            }
            Signalled::Said(target, Report::Hello { protocol, release, .. }) => {
                link::check_protocol(protocol, &release).context("cannot trace the program")?;
                TargetMessage::Arrived(target)
            }
            Signalled::Said(_, Report::Unreadable { release, why }) => {
                let why = tracetap_core::model::text::printable(&why, &[]);
                bail!("the target has tracetap {release}, which cannot do what was asked of it: {why}")
            }
            Signalled::Said(target, report) => TargetMessage::Said(target, report),
            Signalled::Left(target) => match self.links[target].take() {
                Some(link) if link.is_given_up() => {
                    self.has_missed_one = true;
                    TargetMessage::Left(target, DisconnectReason::GivenUp)
                }
                Some(link) if link.has_lapsed() => TargetMessage::Left(target, DisconnectReason::Lapsed),
                Some(link)
                    if link.pid().is_some_and(|pid| !self.pids.contains(&pid))
                        && link.opened.elapsed() < control::FOLLOWER_TIMEOUT =>
                {
                    TargetMessage::Left(target, DisconnectReason::Fleeting)
                }
                _ => TargetMessage::Left(target, DisconnectReason::Own),
            },
            Signalled::Ended(pid, status) => {
                let place = self.running.iter().position(|(running, _)| *running == pid);
                TargetMessage::Ended(
                    place.map(|place| self.running.remove(place).1).unwrap_or_default(),
                    status,
                )
            }
            Signalled::Interrupted => TargetMessage::Interrupted,
        }))
    }

    pub fn send(&self, target: usize, command: &Command) {
        self.links[target].iter().for_each(|link| link.send(command));
    }

    /// Sends a command that holds requests, after the backends that they need.
    pub fn request(
        &mut self,
        target: usize,
        requests: Vec<Request>,
        command: fn(Vec<Request>) -> Command,
    ) -> Result<()> {
        let Some(link) = &mut self.links[target] else { return Ok(()) };
        link.send_backends(requests).map(|requests| link.send(&command(requests)))
    }

    pub fn send_all(&self, command: &Command) {
        (0..self.links.len()).for_each(|target| self.send(target, command));
    }

    /// The target detaches, and leaves. If it has not been told to proceed, its program never runs.
    pub fn hang_up(&self, target: usize) {
        self.links[target].iter().for_each(Link::hang_up);
    }

    /// Hears the targets out until `done`, ^C, or the end of its `patience`. Latecomers are hung up on.
    fn linger(&mut self, patience: Duration, done: impl Fn(&Self) -> bool) {
        let deadline = Instant::now() + patience;
        while !done(self)
            && let Ok(signalled) = self.inbox.recv_deadline(deadline)
        {
            match self.digest(signalled) {
                Ok(Some(TargetMessage::Arrived(target))) => self.hang_up(target),
                Ok(Some(TargetMessage::Interrupted)) => return,
                _ => {}
            }
        }
    }

    /// Ends the programs, as ^C would have without us.
    pub fn end_programs(&mut self) {
        let started =
            || self.links.iter().skip(self.attached.len()).flatten().filter(|link| link.name().is_none());
        let can_quit = started().next().is_some();
        started().for_each(|link| link.send(&Command::Quit));
        self.linger(if can_quit { FAREWELL } else { Duration::ZERO }, |targets| targets.running.is_empty());
        self.running.iter().for_each(|(pid, _)| _ = kill_process(*pid, Signal::TERM));
        self.linger(FAREWELL, |targets| targets.running.is_empty());
    }

    /// Leaves the programs running, untraced. One that shares our terminal is waited for, or it would
    /// have to fight the shell for it.
    pub fn release(&mut self) {
        (0..self.links.len()).for_each(|target| self.hang_up(target));
        (self.folder, self.family) = (None, None);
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
        self.family = None;
        (0..self.links.len()).for_each(|target| self.hang_up(target));
        let waits = self.folder.is_some();
        let is_over = |targets: &Self| {
            (!waits || targets.running.is_empty())
                && targets.links[..targets.attached.len()].iter().all(Option::is_none)
        };
        self.linger(Duration::from_secs(2), is_over);
    }
}
