//! One run of tracing: attach to each target as it arrives, show what comes, and know when to stop.

use super::targets::{News, Targets};
use super::tracer::Tracer;
use crate::output::{Out, say};
use anyhow::{Result, bail};
use tracetap_core::Stopped;
use tracetap_core::control::{Command, Report, Request};

/// A target that has attached the tracers.
struct Joined {
    target: usize,
    /// For each tracer, why it has stopped there.
    stopped: Vec<Option<Stopped>>,
}

struct Session {
    targets: Targets,
    requests: Vec<Request>,
    tracers: Vec<Tracer>,
    joined: Vec<Joined>,
    /// Why every tracer has been told to stop.
    stopping: Option<Stopped>,
    has_missed_a_target: bool,
    out: Out,
}

/// Returns the exit status.
pub fn run(targets: Targets, requests: Vec<Request>, tracers: Vec<Tracer>, out: Out) -> Result<u8> {
    let mut session = Session {
        targets,
        requests,
        tracers,
        joined: Vec::new(),
        stopping: None,
        has_missed_a_target: false,
        out,
    };
    while !session.is_over()
        && let Some(news) = session.targets.next()?
    {
        session.hear(news)?;
    }
    let Session { mut targets, mut tracers, joined, stopping, has_missed_a_target, mut out, .. } = session;
    let statuses: Result<Vec<_>, _> =
        tracers.iter_mut().filter(|_| !joined.is_empty()).map(|tracer| tracer.finish(&mut out)).collect();
    if stopping == Some(Stopped::Interrupted) {
        targets.end_programs();
    }
    targets.release();
    if joined.is_empty() {
        bail!("the target ended before it could be traced");
    }
    Ok(statuses?.into_iter().find(|status| *status != 0).unwrap_or(has_missed_a_target.into()))
}

impl Session {
    /// A program that has only lost a VM may start another, so that alone is not the end.
    fn is_over(&self) -> bool {
        let all = || self.joined.iter().flat_map(|joined| &joined.stopped);
        let by_itself = |joined: &Joined| {
            joined.stopped.iter().flatten().all(|why| ![Stopped::TargetExit, Stopped::Lost].contains(why))
        };
        all().all(Option::is_some)
            && (self.stopping.is_some() || self.targets.all_arrived() && self.joined.iter().any(by_itself))
    }

    fn stop_all(&mut self, why: Stopped) {
        self.targets.send_all(&Command::Stop(why.clone()));
        self.stopping.get_or_insert(why);
    }

    fn hear(&mut self, news: News) -> Result<()> {
        match news {
            News::Arrived(target) => self.targets.send(target, &Command::Attach(self.requests.clone())),
            News::Said(target, Report::Refused { tracer, why }) if !self.joined.is_empty() => {
                say(self.tracers[tracer].about(&format!("one VM runs untraced: {why}")));
                self.targets.send(target, &Command::Proceed);
                self.targets.hang_up(target);
                self.has_missed_a_target = true;
            }
            News::Said(_, Report::Refused { tracer, why }) => {
                let hint = if self.targets.is_self() && why.contains("matches no probe") {
                    " (there is no target; give -c COMMAND)"
                } else {
                    ""
                };
                bail!("{}{hint}", self.tracers[tracer].about(&why))
            }
            News::Said(target, Report::Attached(all)) => {
                self.tracers.iter_mut().zip(all).for_each(|(tracer, attached)| tracer.join(attached));
                self.joined.push(Joined { target, stopped: vec![None; self.tracers.len()] });
                self.targets.send(target, &Command::Proceed);
                self.stopping.iter().for_each(|why| self.targets.send(target, &Command::Stop(why.clone())));
            }
            News::Said(target, Report::Batch { tracer, batch }) => {
                let Some(place) = self.joined.iter().position(|joined| joined.target == target) else {
                    return Ok(());
                };
                self.joined[place].stopped[tracer] = batch.stopped().cloned();
                if let Some(exit @ Stopped::Exit(_)) = batch.stopped() {
                    self.stop_all(exit.clone());
                }
                self.tracers[tracer].absorb(place, *batch, &mut self.out)?;
            }
            News::Said(..) => {}
            News::Left(target) => self.lose(|joined| joined.target == target),
            News::Ended(name, status) if !status.success() => say(format_args!("{name} ended with {status}")),
            News::Ended(..) => {}
            // A second ^C does not wait for a target that has stopped answering.
            News::Interrupted if self.stopping == Some(Stopped::Interrupted) => self.lose(|_| true),
            News::Interrupted => {
                self.stopping = Some(Stopped::Interrupted);
                self.stop_all(Stopped::Interrupted);
            }
        }
        Ok(())
    }

    fn lose(&mut self, which: impl Fn(&Joined) -> bool) {
        for joined in self.joined.iter_mut().filter(|joined| which(joined)) {
            for (stopped, tracer) in
                joined.stopped.iter_mut().zip(&mut self.tracers).filter(|(stopped, _)| stopped.is_none())
            {
                *stopped = Some(Stopped::Lost);
                tracer.end(Stopped::Lost);
            }
        }
    }
}
