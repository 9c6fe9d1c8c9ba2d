//! One run of tracing: attach to each target as it arrives, merge what comes, and know when to stop.

use super::targets::{News, Targets};
use super::tracer::Tracer;
use crate::arguments::{Limits, Target};
use crate::output::say;
use anyhow::{Context, Error, Result, bail, ensure};
use std::collections::VecDeque;
use std::time::Instant;
use tracetap_core::Stopped;
use tracetap_core::control::{Command, Report};
use tracetap_core::results::{Attached, Output};

/// What a command has to show. Tracers are numbered from 0.
pub enum Progress {
    /// A target has attached a tracer.
    Attached { target: usize, tracer: usize, attached: Attached },
    /// A tracer has had a batch, which may have changed its rows too.
    Outputs { tracer: usize, outputs: Vec<Output> },
    /// The deadline has come.
    Due,
}

/// A target that has attached the tracers.
struct Joined {
    target: usize,
    /// For each tracer, why it has stopped there.
    stopped: Vec<Option<Stopped>>,
}

pub struct Session {
    pub tracers: Vec<Tracer>,
    targets: Targets,
    explains: bool,
    /// The targets that have arrived, and not left.
    present: Vec<usize>,
    joined: Vec<Joined>,
    /// Why every tracer has been told to stop.
    stopping: Option<Stopped>,
    has_missed_a_target: bool,
    unshown: VecDeque<Progress>,
    is_finished: bool,
}

impl Session {
    /// Starts or reaches the targets. From here on, ^C stops the tracers.
    pub fn start(target: &Target, limits: &Limits) -> Result<Self> {
        Ok(Self {
            tracers: Vec::new(),
            present: Vec::new(),
            targets: Targets::start(target)?,
            explains: limits.explain,
            joined: Vec::new(),
            stopping: None,
            has_missed_a_target: false,
            unshown: VecDeque::new(),
            is_finished: false,
        })
    }

    /// Attaches these to every target, as each arrives. It is called once.
    pub fn attach(&mut self, tracers: Vec<Tracer>) {
        self.tracers = tracers;
        self.present.iter().for_each(|target| self.request(*target));
    }

    fn request(&self, target: usize) {
        let requests: Vec<_> = self.tracers.iter().map(|tracer| tracer.request.clone()).collect();
        if !requests.is_empty() {
            self.targets.send(target, &Command::Attach(requests));
        }
    }

    /// Waits for the first target to arrive.
    pub fn first_target(&mut self) -> Result<usize> {
        while self.present.is_empty() {
            let news = self.targets.next(None)?.context("the target ended before it could be traced")?;
            ensure!(!matches!(news, News::Interrupted), "interrupted");
            self.hear(news)?;
        }
        Ok(self.present[0])
    }

    /// Asks a target's host a question, before the tracers are attached or while they are.
    pub fn ask(&mut self, target: usize, question: &[&str]) -> Result<Vec<Vec<String>>> {
        self.targets.send(target, &Command::Ask(question.iter().map(|word| word.to_string()).collect()));
        while self.present.contains(&target)
            && let Some(news) = self.targets.next(None)?
        {
            match news {
                News::Said(from, Report::Answer(answer)) if from == target => {
                    return answer.map_err(Error::msg);
                }
                News::Interrupted => return self.hear(news).and(Err(Error::msg("interrupted"))),
                _ => self.hear(news)?,
            }
        }
        bail!("the target has gone")
    }

    /// Waits for something to show. After `None`, each tracer's rows and summary are its last.
    pub fn next(&mut self, deadline: Option<Instant>) -> Result<Option<Progress>> {
        while self.unshown.is_empty() && !self.is_finished {
            if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                return Ok(Some(Progress::Due));
            }
            match if self.is_over() { None } else { self.targets.next(deadline)? } {
                Some(news) => self.hear(news)?,
                None => self.finish()?,
            }
        }
        Ok(self.unshown.pop_front())
    }

    fn finish(&mut self) -> Result<()> {
        self.is_finished = true;
        if self.joined.is_empty() {
            self.part();
        }
        ensure!(!self.joined.is_empty(), "the target ended before it could be traced");
        for (number, tracer) in self.tracers.iter_mut().enumerate() {
            let mut outputs = Vec::new();
            tracer.results.finish(&mut outputs);
            self.unshown.push_back(Progress::Outputs { tracer: number, outputs });
        }
        Ok(())
    }

    fn part(&mut self) {
        if self.stopping == Some(Stopped::Interrupted) {
            self.targets.end_programs();
        }
        self.targets.release();
    }

    /// Parts with the targets, once the results have been shown, and returns the exit status.
    pub fn close(mut self) -> u8 {
        self.part();
        let mut statuses = self.tracers.iter().map(Tracer::status);
        statuses.find(|status| *status != 0).unwrap_or(self.has_missed_a_target.into())
    }

    /// Whether outputs must say which target they are from.
    pub fn has_many_targets(&self) -> bool {
        false
    }

    /// A program that has only lost a VM may start another, so that alone is not the end.
    fn is_over(&self) -> bool {
        let all = || self.joined.iter().flat_map(|joined| &joined.stopped);
        let by_itself = |joined: &Joined| {
            joined.stopped.iter().flatten().all(|why| ![Stopped::TargetExit, Stopped::Lost].contains(why))
        };
        all().all(Option::is_some)
            && (self.stopping.is_some() || self.targets.all_arrived() && self.joined.iter().any(by_itself))
    }

    /// Stops every tracer; their last results are still to come. `Interrupted` ends started programs too.
    pub fn stop(&mut self, why: Stopped) {
        self.targets.send_all(&Command::Stop(why.clone()));
        self.stopping.get_or_insert(why);
    }

    fn hear(&mut self, news: News) -> Result<()> {
        match news {
            News::Arrived(target) => {
                self.present.push(target);
                self.request(target);
            }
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
                for (number, (tracer, attached)) in self.tracers.iter_mut().zip(all).enumerate() {
                    let _ = self.explains;
                    tracer.results.join(attached.clone());
                    self.unshown.push_back(Progress::Attached { target, tracer: number, attached });
                }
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
                    self.stop(exit.clone());
                }
                let outputs = self.tracers[tracer].absorb(place, *batch);
                self.unshown.push_back(Progress::Outputs { tracer, outputs });
            }
            News::Said(..) | News::Due => {}
            News::Left(target) => {
                self.present.retain(|present| *present != target);
                self.lose(|joined| joined.target == target);
            }
            News::Ended(name, status) if !status.success() => say(format_args!("{name} ended with {status}")),
            News::Ended(..) => {}
            // A second ^C does not wait for a target that has stopped answering.
            News::Interrupted if self.stopping == Some(Stopped::Interrupted) => self.lose(|_| true),
            News::Interrupted => {
                self.stopping = Some(Stopped::Interrupted);
                self.stop(Stopped::Interrupted);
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
