//! The way to one target, and what keeps it open when the target was running before we came.

use crate::awaited;
use crate::awaited::ReplyTimer;
use crate::inject;
use crate::output::say;
use anyhow::Context;
use anyhow::Result;
use anyhow::bail;
use anyhow::ensure;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::Mutex;
use std::sync::OnceLock;
use std::sync::Weak;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;
use std::time::Instant;
use tracetap_core::control;
use tracetap_core::control::BackendFile;
use tracetap_core::control::Command;
use tracetap_core::control::LEASE;
use tracetap_core::control::PROTOCOL;
use tracetap_core::control::RELEASE;
use tracetap_core::control::Report;
use tracetap_core::control::Request;
use tracetap_core::host::lock;
use tracetap_core::host::wall_time;

const PULSE: Duration = Duration::from_millis(500);
/// A target that answers no ping for this long is lost.
const SILENCE: Duration = Duration::from_secs(10);
/// How long a Python may take to answer, before it is looked at to see if it holds its lock in vain.
const PROMPT: Duration = Duration::from_millis(30);
const CLOCK_READINGS: usize = 8;

pub type Reports = Box<dyn Iterator<Item = Report> + Send>;

struct Shared {
    stream: Mutex<UnixStream>,
    /// When we last pinged in time. It stays put once this process has stood still for longer than a lease.
    renewed: Mutex<Instant>,
    awaited: Mutex<ReplyTimer>,
    /// A thread is waiting for the target's next report.
    is_listening: AtomicBool,
    /// What messages call the target, once it has said.
    name: OnceLock<String>,
    language: OnceLock<String>,
    is_given_up: AtomicBool,
}

/// What a running target has said of itself.
struct Attachment {
    /// Nanoseconds to add to its wall clock, to get ours.
    clock_offset: i64,
    /// The backends that it has, by their hashes.
    backends: Vec<u128>,
    /// What it calls itself.
    node: String,
    /// Its process, if it was reached by that.
    pid: Option<i32>,
    can_be_followed: bool,
}

pub struct Link {
    shared: Arc<Shared>,
    /// `None` if we have started it.
    attachment: Option<Attachment>,
    /// It is an Arm node, and this command is for another processor.
    pub is_foreign: bool,
    pub opened: Instant,
}

pub fn check_protocol(protocol: u32, release: &str) -> Result<()> {
    ensure!(
        protocol == PROTOCOL,
        "it has tracetap {release}, which speaks protocol {protocol}, and this is {RELEASE}, which speaks \
         {PROTOCOL}; use that release, or, if another user has brought it, wait until their tracers have ended"
    );
    Ok(())
}

pub fn owner() -> String {
    let user = ["SUDO_USER", "USER", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok());
    let user = user.unwrap_or_else(|| format!("uid{}", rustix::process::getuid().as_raw()));
    format!("{user}@{}", rustix::system::uname().nodename().to_string_lossy())
}

impl Link {
    pub fn new(stream: UnixStream) -> Result<(Self, Reports)> {
        let (mut reports, closer) = (control::messages(stream.try_clone()?), stream.try_clone()?);
        let (awaited, is_listening, name, language, is_given_up) = Default::default();
        let (stream, renewed) = (stream.into(), Instant::now().into());
        let shared = Arc::new(Shared { stream, renewed, awaited, is_listening, name, language, is_given_up });
        let (watched, listener) = (Arc::downgrade(&shared), Arc::downgrade(&shared));
        thread::spawn(move || watch(&watched, &closer));
        let reports = std::iter::from_fn(move || {
            listener.upgrade().inspect(|shared| shared.is_listening.store(true, Relaxed));
            let report = reports.next()?;
            if let Some(shared) = listener.upgrade() {
                shared.is_listening.store(false, Relaxed);
                lock(&shared.awaited).note_report(&report);
                if let Report::Hello { language, .. } = &report {
                    shared.language.get_or_init(|| language.clone());
                }
            }
            Some(report)
        });
        Ok((Self { shared, attachment: None, is_foreign: false, opened: Instant::now() }, Box::new(reports)))
    }

    /// Meets a running target, and from then on shows it that we are alive.
    pub fn greet(stream: UnixStream, pid: Option<i32>) -> Result<(Self, Reports)> {
        stream.set_read_timeout(Some(SILENCE))?;
        stream.set_write_timeout(Some(SILENCE))?;
        let (mut link, mut reports) = Self::new(stream)?;
        match reports.next() {
            Some(Report::Hello { protocol, release, .. }) => check_protocol(protocol, &release)?,
            _ => bail!("it did not answer; it may be stopped, or another user's"),
        }
        let mut read_clock = || {
            let sent = wall_time() as i64;
            link.send(&Command::Ping);
            let Report::Pong { wall_time: theirs } = reports.next()? else { return None };
            let trip = wall_time() as i64 - sent;
            Some((trip, sent + trip / 2 - theirs as i64))
        };
        let readings: Option<Vec<_>> = (0..CLOCK_READINGS).map(|_| read_clock()).collect();
        let (trip, offset) = readings.into_iter().flatten().min().context("it stopped answering")?;
        link.send(&Command::Greet { user: owner() });
        let Some(Report::Greeted { name, backends, can_be_followed }) = reports.next() else {
            bail!("it stopped answering")
        };
        // An offset within the measurement's own error is more likely none, as on one machine.
        let clock_offset = if offset.abs() <= trip / 2 { 0 } else { offset };
        let pid = pid.filter(|_| link.language() != Some("erlang"));
        link.shared.name.get_or_init(|| pid.map_or(name.clone(), |pid| format!("process {pid}")));
        link.attachment = Some(Attachment { clock_offset, backends, node: name, pid, can_be_followed });
        *lock(&link.shared.renewed) = Instant::now();
        let shared = Arc::downgrade(&link.shared);
        thread::spawn(move || send_heartbeats(&shared));
        Ok((link, Box::new(reports.filter(|report| !matches!(report, Report::Pong { .. })))))
    }

    /// A target that cannot be written to is about to be seen leaving.
    pub fn send(&self, command: &Command) {
        lock(&self.shared.awaited).note_command(command);
        let _ = control::send(&*lock(&self.shared.stream), command);
        let needs_lock = matches!(command, Command::Attach(_) | Command::List(_) | Command::Ask(_));
        if let Some(pid) = self.pid().filter(|_| needs_lock && self.language() == Some("python")) {
            let shared = Arc::downgrade(&self.shared);
            let is_awaited =
                move || shared.upgrade().is_some_and(|shared| lock(&shared.awaited).awaits_answer());
            thread::spawn(move || {
                while (thread::sleep(PROMPT), is_awaited()).1 {
                    inject::free_lock(pid)
                }
            });
        }
    }

    /// Has its future children connect to this abstract name.
    pub fn follow(&self, name: &str) {
        if self.attachment.as_ref().is_some_and(|its| its.can_be_followed && its.pid.is_some()) {
            self.send(&Command::Follow(name.into()));
        }
    }

    /// Its process, if it was reached by that and is no Erlang node.
    pub fn pid(&self) -> Option<i32> {
        self.attachment.as_ref()?.pid
    }

    /// What it calls itself, if it was running before we came.
    pub fn node(&self) -> Option<&str> {
        self.attachment.as_ref().map(|attachment| attachment.node.as_str())
    }

    /// Sends the backends that the target lacks, and returns the requests as it is to have them.
    pub fn send_backends(&mut self, mut requests: Vec<Request>) -> Result<Vec<Request>> {
        let Some(attachment) = &mut self.attachment else { return Ok(requests) };
        let mut parcels = Vec::new();
        for request in &mut requests {
            for BackendFile { word, hash, image } in control::backend_files(request)? {
                let lacking = || {
                    format!(
                        "only the stock backends can be sent to an Arm node from here, and {word} is none"
                    )
                };
                let (image, hash) = if self.is_foreign {
                    crate::parts::arm_backend(&word).with_context(lacking)?
                } else {
                    (image, hash)
                };
                if !attachment.backends.contains(&hash) {
                    attachment.backends.push(hash);
                    parcels.push(Command::Provide { word: word.clone(), image: image.into() });
                }
                request.options.shipped.push((word, hash));
            }
            request.options.clock_offset = attachment.clock_offset;
            (request.options.directory, request.options.backend_path) = (None, Vec::new());
        }
        parcels.iter().for_each(|parcel| self.send(parcel));
        Ok(requests)
    }

    /// What messages call it, if it was running before we came.
    pub fn name(&self) -> Option<&str> {
        self.shared.name.get().map(String::as_str)
    }

    /// The language of its host, if it has said.
    pub fn language(&self) -> Option<&str> {
        self.shared.language.get().map(String::as_str).filter(|language| !language.is_empty())
    }

    pub fn hang_up(&self) {
        let _ = lock(&self.shared.stream).shutdown(Shutdown::Write);
    }

    /// Whether it was cut off for not answering. The user has been told.
    pub fn is_given_up(&self) -> bool {
        self.shared.is_given_up.load(Relaxed)
    }

    pub fn has_lapsed(&self) -> bool {
        self.attachment.is_some() && lock(&self.shared.renewed).elapsed() > LEASE
    }
}

/// Cuts a target off when what is awaited of it is overdue. That ends its reports, and so every wait for them.
fn watch(shared: &Weak<Shared>, stream: &UnixStream) {
    while let Some(shared) = shared.upgrade() {
        let overdue = shared.is_listening.load(Relaxed).then(|| lock(&shared.awaited).note_silence(PULSE));
        if let Some(what) = overdue.flatten() {
            let (name, seconds) =
                (shared.name.get().map_or("the program", String::as_str), awaited::TIMEOUT.as_secs());
            say(format_args!(
                "waited {seconds} seconds for {name} to {what}, and gave up; it may be stopped, or stuck"
            ));
            shared.is_given_up.store(true, Relaxed);
            return drop(stream.shutdown(Shutdown::Both));
        }
        drop(shared);
        thread::sleep(PULSE);
    }
}

/// It has a thread of its own, so that a slow reader of the results does not pass for a dead one.
fn send_heartbeats(shared: &Weak<Shared>) {
    while let Some(shared) = shared.upgrade() {
        let _ = control::send(&*lock(&shared.stream), &Command::Ping);
        let mut renewed = lock(&shared.renewed);
        if renewed.elapsed() <= LEASE {
            *renewed = Instant::now();
        }
        drop(renewed);
        drop(shared);
        thread::sleep(PULSE);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_protocol_is_refused_with_both_named() {
        let (ours, theirs) = UnixStream::pair().unwrap();
        control::send(
            &theirs,
            &Report::Hello { protocol: 5, release: "9.8.7".into(), language: String::new() },
        )
        .unwrap();
        let message = Link::greet(ours, None).err().unwrap().to_string();
        assert!(["9.8.7", "protocol 5", RELEASE].iter().all(|part| message.contains(part)), "{message}");
    }
}
