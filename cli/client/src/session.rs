//! One run of tracing: attach to each target as it arrives, merge what comes, and know when to stop.

use crate::flags::Limits;
use crate::flags::Target;
use crate::localize;
use crate::output::say;
use crate::request;
use crate::targets::DisconnectReason;
use crate::targets::TargetMessage;
use crate::targets::Targets;
use crate::tracer::Tracer;
use anyhow::Context;
use anyhow::Error;
use anyhow::Result;
use anyhow::bail;
use anyhow::ensure;
use std::collections::VecDeque;
use std::time::{Duration, Instant};
use tracetap_core::Stopped;
use tracetap_core::control::Command;
use tracetap_core::control::LEASE;
use tracetap_core::control::Report;
use tracetap_core::model::batch::Attached;
use tracetap_core::model::batch::label;
use tracetap_core::model::error::Cause;
use tracetap_core::results::Output;

/// In a shorter run, a target may be left out only because the others were quick.
const SLOW: Duration = Duration::from_millis(500);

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
    /// For each tracer, how many probes it began with.
    probes: Vec<u64>,
    /// For each tracer, why it has stopped there.
    stopped: Vec<Option<Stopped>>,
}

pub struct Session {
    pub tracers: Vec<Tracer>,
    targets: Targets,
    explains: bool,
    began: Instant,
    /// The targets that have arrived, and not left.
    present: Vec<usize>,
    /// Those that have yet to be sent the tracers.
    unasked: Vec<usize>,
    /// Those that have yet to accept or refuse them.
    undecided: Vec<usize>,
    joined: Vec<Joined>,
    /// Those that have said that they are ending, with nothing lost.
    exiting: Vec<usize>,
    /// Why every tracer has been told to stop.
    stopping: Option<Stopped>,
    /// Each target that has refused the tracers as they are, and is being asked to wait for their probes.
    lenient: Vec<usize>,
    /// For each of those, the tracer that it refused, and why.
    refusals: Vec<(usize, Cause)>,
    /// The first such refusal, until some target turns out to have what that tracer wants.
    first_refusal: Option<(usize, String)>,
    /// A target has been cut off for not answering, so its program is not to be waited for either.
    has_given_up: bool,
    unshown: VecDeque<Progress>,
    /// All that is left to show is what each tracer says as it ends, in their order.
    pub is_finished: bool,
}

impl Session {
    /// Starts or reaches the targets. From here on, ^C stops the tracers.
    pub fn start(target: &Target, limits: &Limits) -> Result<Self> {
        Ok(Self {
            tracers: Vec::new(),
            present: Vec::new(),
            unasked: Vec::new(),
            undecided: Vec::new(),
            targets: Targets::start(target)?,
            explains: limits.explain,
            began: Instant::now(),
            joined: Vec::new(),
            exiting: Vec::new(),
            stopping: None,
            lenient: Vec::new(),
            refusals: Vec::new(),
            first_refusal: None,
            has_given_up: false,
            unshown: VecDeque::new(),
            is_finished: false,
        })
    }

    /// Attaches these to every target, as each arrives. It is called once.
    pub fn attach(&mut self, tracers: Vec<Tracer>) {
        self.tracers = tracers;
    }

    fn request(&mut self, target: usize) -> Result<()> {
        let mut requests: Vec<_> = self.tracers.iter().map(|tracer| tracer.request.clone()).collect();
        if self.lenient.contains(&target) {
            requests.iter_mut().for_each(|request| request.options.settings.push(request::waiting()));
        }
        for request in requests.iter_mut().filter(|_| self.targets.is_later_program(target)) {
            request.pipeline = localize::for_later_program(&request.pipeline)?;
        }
        self.targets.request(target, requests, Command::Attach)
    }

    /// Waits for the first target to arrive, and returns it and its language.
    pub fn first_target(&mut self) -> Result<(usize, String)> {
        while self.present.is_empty() {
            let news = self.targets.next(None)?.context("the target ended before it could be traced")?;
            ensure!(!matches!(news, TargetMessage::Interrupted), "interrupted");
            self.handle(news)?;
        }
        Ok((self.present[0], self.targets.language(self.present[0]).unwrap_or("erlang").into()))
    }

    /// Asks a target's host a question, before the tracers are attached or while they are.
    pub fn ask(&mut self, target: usize, question: &[&str]) -> Result<Vec<Vec<String>>> {
        self.targets.send(target, &Command::Ask(question.iter().map(|word| word.to_string()).collect()));
        while self.present.contains(&target)
            && let Some(news) = self.targets.next(None)?
        {
            match news {
                TargetMessage::Said(from, Report::Answer(answer)) if from == target => {
                    return answer.map_err(Error::msg);
                }
                TargetMessage::Interrupted => return self.handle(news).and(Err(Error::msg("interrupted"))),
                _ => self.handle(news)?,
            }
        }
        bail!("the target has gone")
    }

    /// Waits for something to show. After `None`, each tracer's rows and summary are its last.
    pub fn next(&mut self, deadline: Option<Instant>) -> Result<Option<Progress>> {
        while self.unshown.is_empty() && !self.is_finished {
            std::mem::take(&mut self.unasked).into_iter().try_for_each(|target| self.request(target))?;
            if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                return Ok(Some(Progress::Due));
            }
            match if self.is_over() { None } else { self.targets.next(deadline)? } {
                Some(news) => self.handle(news)?,
                None => self.finish()?,
            }
        }
        Ok(self.unshown.pop_front())
    }

    /// Starts background tracers. Until now, a refusal by any target would have left none behind.
    pub fn leave_running(mut self) -> u8 {
        self.targets.send_all(&Command::Proceed);
        self.targets.release();
        self.targets.has_missed_one.into()
    }

    fn finish(&mut self) -> Result<()> {
        self.is_finished = true;
        if self.joined.is_empty() {
            self.part();
            ensure!(self.stopping != Some(Stopped::Interrupted), "interrupted before anything was traced");
            ensure!(!self.has_given_up, "nothing was traced");
            bail!("the target ended before it could be traced");
        }
        let expected = self.targets.expected();
        for target in self.undecided.iter().copied().filter(|target| *target < expected) {
            if let Some(name) = self.targets.attached_name(target).filter(|_| self.began.elapsed() > SLOW) {
                say(format_args!(
                    "{name} has not answered, and is not in these results; it may be stuck, and tracetap dump shows where"
                ));
                self.targets.has_missed_one = true;
            }
        }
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
        statuses.find(|status| *status != 0).unwrap_or(self.targets.has_missed_one.into())
    }

    /// Whether every target has taken the tracers, or refused them.
    pub fn is_settled(&self) -> bool {
        self.unshown.is_empty() && self.undecided.is_empty() && self.targets.all_arrived()
    }

    /// Whether all that -p named has been left out.
    pub fn has_no_target(&self) -> bool {
        self.targets.is_empty()
    }

    /// Whether outputs must say which target they are from.
    pub fn has_many_targets(&self) -> bool {
        self.targets.are_several()
    }

    /// A program that has only lost a VM may start another, so that alone is not the end.
    fn is_over(&self) -> bool {
        let all = || self.joined.iter().flat_map(|joined| &joined.stopped);
        let by_itself = |joined: &Joined| {
            joined.stopped.iter().flatten().all(|why| ![Stopped::TargetExit, Stopped::Lost].contains(why))
        };
        all().all(Option::is_some)
            && (self.stopping.is_some()
                || self.has_given_up && self.present.is_empty()
                || self.targets.all_arrived()
                    && self.undecided.is_empty()
                    && self.joined.iter().any(by_itself))
    }

    /// Stops every tracer; their last results are still to come. `Interrupted` ends started programs too.
    pub fn stop(&mut self, why: Stopped) {
        self.targets.send_all(&Command::Stop(why.clone()));
        self.stopping.get_or_insert(why);
    }

    /// Of several targets, one may well lack what another has. So its refusal is not the end.
    fn refused(&mut self, target: usize, tracer: usize, why: &str, cause: Cause) -> Result<()> {
        let is_alone = self.targets.expected() <= 1 && self.joined.is_empty();
        if !is_alone && !self.lenient.contains(&target) {
            let refusal = (tracer, cause);
            let alike = self
                .refusals
                .iter()
                .filter(|earlier| **earlier == refusal && refusal.1 != Cause::Other)
                .count();
            self.refusals.push(refusal);
            if self.have_all_refused() && alike + 1 == self.targets.expected() {
                bail!("{}", self.tracers[tracer].about(why));
            }
            if self.joined.iter().all(|joined| joined.probes[tracer] == 0) {
                self.first_refusal.get_or_insert((tracer, why.into()));
            }
            self.lenient.push(target);
            return self.request(target);
        }
        if self.joined.is_empty() {
            let why = match cause {
                Cause::NoProbe(description) if self.targets.expected() == 0 => {
                    format!("'{description}' matches no probe, and there is no target; {}", Target::WAYS)
                }
                _ => why.into(),
            };
            bail!("{}", self.tracers[tracer].about(&why));
        }
        let name = self.targets.attached_name(target).unwrap_or("one VM");
        say(self.tracers[tracer].about(&format!("{name} runs untraced: {why}")));
        self.undecided.retain(|undecided| *undecided != target);
        self.targets.send(target, &Command::Proceed);
        self.targets.hang_up(target);
        self.targets.has_missed_one = true;
        Ok(())
    }

    /// Whether each target that has joined had first refused.
    fn have_all_refused(&self) -> bool {
        self.joined.iter().all(|joined| self.lenient.contains(&joined.target))
    }

    fn join(&mut self, target: usize, all: Vec<Attached>) -> Result<()> {
        self.undecided.retain(|undecided| *undecided != target);
        let probes: Vec<_> = all.iter().map(|attached| attached.probes).collect();
        self.first_refusal.take_if(|(tracer, _)| probes[*tracer] > 0);
        self.joined.push(Joined { target, stopped: vec![None; probes.len()], probes });
        if let Some((tracer, why)) = &self.first_refusal
            && self.have_all_refused()
            && self.joined.len() == self.targets.expected()
        {
            bail!("{}", self.tracers[*tracer].about(why));
        }
        for (number, (tracer, attached)) in self.tracers.iter_mut().zip(all).enumerate() {
            let place = if self.targets.expected() > 1 {
                format!(" on {}", label(&attached.node, attached.pid))
            } else {
                String::new()
            };
            for line in attached.plan.iter().filter(|_| self.explains) {
                say(tracer.about(&format!("plan{place}: {line}")));
            }
            tracer.join(attached.clone());
            self.unshown.push_back(Progress::Attached { target, tracer: number, attached });
        }
        if !self.tracers[0].request.options.background {
            self.targets.send(target, &Command::Proceed);
        }
        self.stopping.iter().for_each(|why| self.targets.send(target, &Command::Stop(why.clone())));
        Ok(())
    }

    fn left(&mut self, target: usize, departure: DisconnectReason) {
        let is_running = |joined: &Joined| joined.target == target && joined.stopped.contains(&None);
        if self.exiting.contains(&target) {
            self.end(Stopped::TargetExit, |joined| joined.target == target);
        }
        let is_missed = self.undecided.contains(&target) && departure != DisconnectReason::Fleeting
            || self.joined.iter().any(is_running);
        match self.targets.attached_name(target) {
            _ if departure == DisconnectReason::GivenUp => self.has_given_up = true,
            Some(name) if departure == DisconnectReason::Lapsed && is_missed => say(format_args!(
                "{name} has disarmed itself, since this command stood still for over {} seconds",
                LEASE.as_secs()
            )),
            Some(name) if is_missed => {
                say(format_args!("lost {name}: it has ended, or the network has; what came from it is kept"));
                self.targets.has_missed_one = true;
            }
            _ => {}
        }
        for list in [&mut self.present, &mut self.undecided, &mut self.exiting] {
            list.retain(|other| *other != target);
        }
        self.end(Stopped::Lost, |joined| joined.target == target);
    }

    fn handle(&mut self, news: TargetMessage) -> Result<()> {
        match news {
            TargetMessage::Arrived(target) => {
                [&mut self.present, &mut self.unasked, &mut self.undecided]
                    .into_iter()
                    .for_each(|list| list.push(target));
            }
            TargetMessage::Said(target, Report::Refused { tracer, why, cause }) => {
                self.refused(target, tracer, &why, cause)?
            }
            TargetMessage::Said(target, Report::Attached(all)) => self.join(target, all)?,
            TargetMessage::Said(target, Report::Batch { tracer, batch }) => {
                let Some(place) = self.joined.iter().position(|joined| joined.target == target) else {
                    return Ok(());
                };
                ensure!(
                    tracer < self.tracers.len(),
                    "a target has sent the results of a tracer that is not ours"
                );
                self.joined[place].stopped[tracer] = batch.stopped().cloned();
                if let Some(exit @ Stopped::Exit(_)) = batch.stopped() {
                    self.stop(exit.clone());
                }
                // Workers come and go, and their master may have no events, so the first to reach a limit ends all.
                let is_limited =
                    |why: &Option<_>| matches!(why, Some(Stopped::Duration | Stopped::MaxEvents));
                if let Some(why) =
                    batch.stopped().filter(|_| self.targets.has_family() && self.stopping.is_none())
                    && self.joined[place].stopped.iter().all(is_limited)
                {
                    self.stop(why.clone());
                }
                let (is_last, had_failed) = (batch.is_last(), self.tracers[tracer].has_failed());
                let outputs = self.tracers[tracer].absorb(place, *batch);
                // A presenter has failed, and the targets cannot know.
                if !is_last && !had_failed && self.tracers[tracer].has_failed() {
                    self.stop(Stopped::Detached);
                }
                self.unshown.push_back(Progress::Outputs { tracer, outputs });
            }
            TargetMessage::Said(target, Report::Exiting) => self.exiting.push(target),
            TargetMessage::Said(..) | TargetMessage::Due => {}
            TargetMessage::Left(target, departure) => self.left(target, departure),
            TargetMessage::Ended(name, status) if !status.success() => {
                say(format_args!("{name} ended with {status}"))
            }
            TargetMessage::Ended(..) => {}
            // A second ^C does not wait for a target that has stopped answering.
            TargetMessage::Interrupted if self.stopping == Some(Stopped::Interrupted) => {
                self.end(Stopped::Lost, |_| true)
            }
            TargetMessage::Interrupted => {
                self.stopping = Some(Stopped::Interrupted);
                self.stop(Stopped::Interrupted);
            }
        }
        Ok(())
    }

    /// For tracers whose last batch will not come.
    fn end(&mut self, why: Stopped, which: impl Fn(&Joined) -> bool) {
        for joined in self.joined.iter_mut().filter(|joined| which(joined)) {
            for (stopped, tracer) in
                joined.stopped.iter_mut().zip(&mut self.tracers).filter(|(stopped, _)| stopped.is_none())
            {
                *stopped = Some(why.clone());
                tracer.end(why.clone());
            }
        }
    }
}
