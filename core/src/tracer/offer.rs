//! Which probes a tracer gets: its descriptions are matched, then its backends are asked.

use super::live::Live;
use super::own_probes;
use super::stage::{Answer, Stage};
use crate::board;
use crate::description::{Description, LANGUAGES};
use crate::error::{Result, refuse};
use crate::event::route::{Demand, Saving, Step, Stop, Tracking};
use crate::host::{self, Outlook};
use crate::options::Settings;
use crate::probe::{Family, Fidelity, Probe};
use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tracetap_abi::Role;
use tracetap_abi::raw::{TT_ONLY_COUNTS, TT_READS_CALLS, TT_SKIPS};

/// One of a tracer's descriptions.
pub struct Wish {
    pub description: Description,
    matched: AtomicBool,
    /// It is for another language, in a tracer that is written for this one too.
    is_foreign: bool,
}

impl Wish {
    /// Has the host find the probes of each description, and refuses one that can match nothing.
    pub fn find_all(descriptions: &[Description], settings: &Settings) -> Result<Vec<Self>> {
        let ours = host::current().language();
        let serves_this_language =
            descriptions.iter().any(|description| description.language() == Some(ours));
        let find = |description: &Description| {
            let is_other = description.language().is_some_and(|language| language != ours);
            if is_other && serves_this_language {
                return Ok(Self {
                    description: description.clone(),
                    matched: false.into(),
                    is_foreign: true,
                });
            }
            let is_own = own_probes::discover(description)?;
            let outlook = if is_own { Outlook::Complete } else { host::current().discover(description)? };
            board::introduce(&own_probes::all());
            let probes = board::probes();
            let matched = probes.iter().any(|probe| description.matches(probe));
            match outlook {
                _ if matched || settings.zdefs => {}
                Outlook::MayGrow => {}
                Outlook::Missing(why) => refuse!("{}", description.explain_shortness(ours).unwrap_or(why)),
                Outlook::Complete if is_other && LANGUAGES.contains(&ours) => {
                    refuse!(
                        "'{description}' is not for this target, whose language is {ours}; -l lists its probes"
                    )
                }
                Outlook::Complete => {
                    let mismatch = || description.explain_mismatch(probes, &host::current().probe_names());
                    refuse!("{}", description.explain_shortness(ours).unwrap_or_else(mismatch))
                }
            }
            Ok(Self { description: description.clone(), matched: matched.into(), is_foreign: false })
        };
        descriptions.iter().map(find).collect()
    }
}

/// What a run of stages has answered for one probe.
#[derive(Default)]
struct Answers {
    steps: Vec<Step>,
    demand: Demand,
}

impl Live {
    pub fn descriptions(&self) -> impl Iterator<Item = &Description> {
        self.wishes.iter().filter(|wish| !wish.is_foreign).map(|wish| &wish.description)
    }

    pub(super) fn foreign(&self) -> Vec<String> {
        self.wishes.iter().filter(|wish| wish.is_foreign).map(|wish| wish.description.to_string()).collect()
    }

    /// What it needs of a probe; `None` if it has no stop there.
    pub fn demand(&self, probe: &Probe) -> Option<Demand> {
        board::ROUTES.load().stop(probe.id(), self).map(|stop| stop.demand)
    }

    /// The `TT_READS_` flags that it may want for a probe that it has yet to be offered.
    pub fn may_read(&self) -> u32 {
        self.stages.iter().fold(0, |all, stage| all | stage.reads)
    }

    /// Whether it has begun to take events.
    pub fn has_started(&self) -> bool {
        self.gate.has_opened()
    }

    pub(super) fn unmatched(&self) -> Vec<String> {
        let unmatched = self.wishes.iter().filter(|wish| !wish.matched.load(Relaxed));
        let mut told = HashSet::new();
        unmatched.map(|wish| wish.description.to_string()).filter(|text| told.insert(text.clone())).collect()
    }

    pub(super) fn lists(&self, probe: &Probe) -> bool {
        let matching = self.wishes.iter().filter(|wish| wish.description.matches(probe));
        matching.map(|wish| wish.matched.store(true, Relaxed)).count() > 0
    }

    /// Says so if its pipeline's probes are all of no use to its first backend.
    pub(super) fn warn_if_idle(&self) {
        let probes = board::probes();
        let mut listed = probes.iter().filter(|probe| self.names_probes && self.lists(probe)).peekable();
        let is_refused = |probe: &&Probe| {
            !own_probes::is_own(probe)
                && !matches!(probe.shape.fidelity, Fidelity::Unavailable(_))
                && self.demand(probe).is_none()
        };
        if listed.peek().is_some() && listed.all(is_refused) {
            self.warn(&format!("{} wants none of the probes that match so far", self.stages[0].backend.name));
        }
    }

    /// Asks these stages in turn, until one does not want the probe.
    fn ask(&self, probe: &'static Probe, stages: &[Stage], limited: bool) -> Answers {
        let mut all = Answers::default();
        for stage in stages {
            let answer = stage.ask(probe).map_err(|why| self.fail(stage.index.into(), &why));
            let Ok(Some(Answer { step, reads, arguments, promises, test })) = answer else { break };
            let is_last = stage.keeps_events || usize::from(stage.index) + 1 == self.stages.len();
            all.steps.push(Step { limited: limited && is_last && self.max_events.is_some(), ..step });
            let demand = &mut all.demand;
            (demand.reads, demand.arguments) = (demand.reads | reads, demand.arguments | arguments);
            // Only the first stage can answer for an event's going nowhere.
            if stage.index == 0 && !self.settings.noplan && !all.steps[0].limited {
                demand.only_counts = promises & TT_ONLY_COUNTS != 0 && is_last && self.filter.is_none();
                (demand.skips, demand.test) = (promises & TT_SKIPS != 0, test);
            }
            if is_last {
                break;
            }
        }
        all
    }

    /// The tracer's stops on a family of the host's probes.
    pub(crate) fn offer(&self, family: Family) -> Vec<(&'static Probe, Stop)> {
        if own_probes::is_own(&family[0])
            || self.stopped().is_some()
            || !family.iter().any(|probe| self.lists(probe))
        {
            return Vec::new();
        }
        let answer = |probe: &'static Probe| match probe.shape.fidelity {
            _ if !self.lists(probe) => Answers::default(),
            Fidelity::Unavailable(why) => {
                self.warn(&format!("{} is unavailable, and never fires: {why}", probe.full_name));
                Answers::default()
            }
            _ => self.ask(probe, &self.stages, true),
        };
        let answers: Vec<_> = family.iter().map(|probe| (probe, answer(probe))).collect();
        let wants = |roles: &[Role]| {
            answers.iter().any(|(probe, its)| roles.contains(&probe.shape.role) && !its.steps.is_empty())
        };
        let pairs = |(probe, its): &(&Probe, Answers)| {
            // A filter may admit an entry by its arguments, which the return does not have.
            self.filter.is_some()
                || its.demand.reads & TT_READS_CALLS != 0
                || probe.shape.depth_argument.is_some_and(|depth| its.demand.arguments >> depth & 1 == 1)
        };
        let (tracks, paired) =
            (wants(&[Role::Return, Role::Exception]) && answers.iter().any(pairs), wants(&[Role::Entry]));
        self.tracks_calls.fetch_or(tracks, Relaxed);
        let stop = |(probe, its): (&'static Probe, Answers)| {
            let tracking = match probe.shape.role {
                Role::Entry if tracks => Tracking::Opens,
                Role::Return | Role::Exception if tracks => Tracking::Closes,
                _ if its.steps.is_empty() => return None,
                _ => Tracking::None,
            };
            let plain = matches!(its.steps[..], [Step { enabled: None, limited: false, .. }])
                && self.filter.is_none();
            let only_step = (plain && tracking == Tracking::None && !its.demand.skips).then(|| its.steps[0]);
            let Answers { steps, mut demand } = its;
            if tracking != Tracking::None {
                demand = Demand { reads: demand.reads, arguments: demand.arguments, ..Demand::default() };
            }
            let saving = match demand {
                Demand { only_counts: true, .. } => Some(Saving::Counts),
                Demand { skips: true, .. } if self.filter.is_none() => Some(Saving::Skips),
                _ => None,
            };
            Some((
                probe,
                Stop {
                    tracer: self,
                    steps: steps.into(),
                    slot: self.slot.0,
                    stack: self.stack_needed(),
                    saving,
                    only_step,
                    tracking,
                    paired,
                    demand,
                },
            ))
        };
        answers.into_iter().filter_map(stop).collect()
    }

    /// Each way by which the core's own probes reach the backends: from the first, where the pipeline
    /// names the probe; and straight to each that has selected it, which is not counted as an event.
    pub(super) fn own_routes(&self) -> Vec<OwnRoute> {
        let mut routes = Vec::new();
        for probe in own_probes::all().into_iter().flatten().filter(|probe| own_probes::is_own(probe)) {
            for (index, stage) in self.stages.iter().enumerate() {
                let counted = index == 0 && self.names_probes && self.lists(probe);
                if counted || stage.selects(probe) {
                    let mut steps = self.ask(probe, &self.stages[index..], counted).steps;
                    // A later stage that has selected the probe has a route of its own.
                    let own = steps
                        .iter()
                        .skip(1)
                        .position(|step| self.stages[usize::from(step.stage)].selects(probe));
                    steps.truncate(own.map_or(steps.len(), |place| place + 1));
                    routes.push(OwnRoute { probe, steps, counted });
                }
            }
        }
        routes
    }
}

pub(super) struct OwnRoute {
    pub probe: &'static Probe,
    pub steps: Vec<Step>,
    pub counted: bool,
}
