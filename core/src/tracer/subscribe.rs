//! Which probes a tracer gets: its descriptions are matched, then its backends are asked.

use super::core_probes;
use crate::backend::stage::Answer;
use crate::backend::stage::BackendCall;
use crate::backend::stage::Stage;
use crate::event::route::Demand;
use crate::event::route::FastPath;
use crate::event::route::ROUTES;
use crate::event::route::Subscription;
use crate::event::route::Tracking;
use crate::event::state::Selector;
use crate::event::state::TracerState;
use crate::model::description::Description;
use crate::model::description::LANGUAGES;
use crate::model::error::Cause;
use crate::model::error::Error;
use crate::model::error::Result;
use crate::model::options::Settings;
use crate::model::probe::Family;
use crate::model::probe::Fidelity;
use crate::model::probe::Probe;
use crate::tracer::host;
use crate::tracer::host::Discovery;
use crate::tracer::registry;
use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_abi::Role;
use tracetap_abi::raw::TT_AGGREGATED_LATER;
use tracetap_abi::raw::TT_LIMITED;
use tracetap_abi::raw::TT_MAY_HAVE_FIELDS;
use tracetap_abi::raw::TT_ONLY_COUNTS;
use tracetap_abi::raw::TT_READS_CALLS;
use tracetap_abi::raw::TT_READS_ENTRY;
use tracetap_abi::raw::TT_SKIPS;
use tracetap_abi::raw::TT_SKIPS_APART;
use tracetap_abi::raw::TT_SPENDS;

impl Selector {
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
            let is_own = core_probes::discover(description)?;
            let discovery =
                if is_own { Discovery::Complete } else { host::current().discover(description)? };
            registry::introduce(&core_probes::all());
            let probes = registry::probes();
            let matched = probes.iter().any(|probe| description.matches(probe));
            let names = host::current().probe_names();
            let why = match discovery {
                _ if matched || settings.zdefs => None,
                Discovery::MayGrow => None,
                Discovery::Missing(why) => {
                    Some(description.explain_missing_name(ours, &names).unwrap_or(why))
                }
                Discovery::Complete if is_other && LANGUAGES.contains(&ours) => Some(format!(
                    "'{description}' is not for this target, whose language is {ours}; -l lists its probes"
                )),
                Discovery::Complete => {
                    let mismatch = || description.explain_mismatch(probes, &names);
                    Some(description.explain_missing_name(ours, &names).unwrap_or_else(mismatch))
                }
            };
            if let Some(why) = why {
                return Err(Error::from(why).because(Cause::NoProbe(description.to_string())));
            }
            Ok(Self { description: description.clone(), matched: matched.into(), is_foreign: false })
        };
        descriptions.iter().map(find).collect()
    }
}

/// What a run of stages has answered for one probe.
#[derive(Default)]
struct Answers {
    calls: Vec<BackendCall>,
    demand: Demand,
}

impl TracerState {
    pub fn descriptions(&self) -> impl Iterator<Item = &Description> {
        self.selectors.iter().filter(|selector| !selector.is_foreign).map(|selector| &selector.description)
    }

    pub(crate) fn foreign(&self) -> Vec<String> {
        self.selectors
            .iter()
            .filter(|selector| selector.is_foreign)
            .map(|selector| selector.description.to_string())
            .collect()
    }

    /// What it needs of a probe; `None` if it has no subscription there.
    pub fn demand(&self, probe: &Probe) -> Option<Demand> {
        ROUTES.load().subscription(probe.id(), self).map(|subscription| subscription.demand)
    }

    /// The `TT_READS_` flags that it may want for a probe that it has yet to be offered.
    pub fn may_read(&self) -> u32 {
        self.stages.iter().fold(0, |all, stage| all | stage.reads)
    }

    /// Whether it has begun to take events.
    pub fn has_started(&self) -> bool {
        self.gate.has_opened()
    }

    pub(crate) fn unmatched(&self) -> Vec<String> {
        let unmatched = self.selectors.iter().filter(|selector| !selector.matched.load(Relaxed));
        let mut told = HashSet::new();
        unmatched
            .map(|selector| selector.description.to_string())
            .filter(|text| told.insert(text.clone()))
            .collect()
    }

    pub(crate) fn lists(&self, probe: &Probe) -> bool {
        let matching = self.selectors.iter().filter(|selector| selector.description.matches(probe));
        matching.map(|selector| selector.matched.store(true, Relaxed)).count() > 0
    }

    /// Says so if its pipeline's probes are all of no use to its first backend.
    pub(super) fn warn_if_idle(&self) {
        let probes = registry::probes();
        let mut listed = probes.iter().filter(|probe| self.names_probes && self.lists(probe)).peekable();
        let is_refused = |probe: &&Probe| {
            !core_probes::is_own(probe)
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
            let later = &self.stages[usize::from(stage.index) + 1..];
            let is_last = stage.keeps_events || later.is_empty();
            let is_limited = limited && is_last && self.max_events.is_some();
            let circumstances = [
                (later.iter().any(|stage| !stage.tables.is_empty()), TT_AGGREGATED_LATER),
                (is_limited, TT_LIMITED),
                (stage.index > 0 || self.is_replay, TT_MAY_HAVE_FIELDS),
            ];
            let circumstances = circumstances.iter().filter(|(holds, _)| *holds).map(|(_, flag)| flag).sum();
            let answer = stage.ask(probe, circumstances).map_err(|why| self.fail(stage.index.into(), &why));
            let Ok(Some(Answer { backend_call, reads, arguments, promises })) = answer else { break };
            all.calls.push(BackendCall { limited: is_limited && promises & TT_SPENDS == 0, ..backend_call });
            if promises & TT_ONLY_COUNTS == 0 && !core_probes::is_own(probe) {
                self.tables[stage.tables.clone()]
                    .iter()
                    .for_each(|table| table.is_finer_than_probes.store(true, Relaxed));
            }
            let demand = &mut all.demand;
            (demand.reads, demand.arguments) = (demand.reads | reads, demand.arguments | arguments);
            // Only the first stage can answer for an event's going nowhere.
            if stage.index == 0 && !self.settings.noplan && !is_limited {
                demand.only_counts = promises & TT_ONLY_COUNTS != 0 && is_last && self.filter.is_none();
                (demand.skips, demand.skips_apart) =
                    (promises & TT_SKIPS != 0, promises & TT_SKIPS_APART != 0);
            }
            if is_last {
                break;
            }
        }
        all
    }

    /// The tracer's subscriptions on a family of the host's probes.
    pub(crate) fn offer(&self, family: Family) -> Vec<(&'static Probe, Subscription)> {
        if core_probes::is_own(&family[0])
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
            answers.iter().any(|(probe, its)| roles.contains(&probe.shape.role) && !its.calls.is_empty())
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
        let keeps_time = answers.iter().any(|(_, its)| its.demand.reads & TT_READS_ENTRY != 0);
        let subscription = |(probe, its): (&'static Probe, Answers)| {
            let tracking = match probe.shape.role {
                Role::Entry if tracks => Tracking::Opens,
                Role::Return | Role::Exception if tracks => Tracking::Closes,
                _ if its.calls.is_empty() => return None,
                _ => Tracking::None,
            };
            self.may_reuse_tasks.fetch_and(probe.shape.role != Role::Instant, Relaxed);
            let plain = matches!(its.calls[..], [BackendCall { enabled: None, limited: false, .. }])
                && self.filter.is_none();
            let only_call = (plain && tracking == Tracking::None && !its.demand.skips).then(|| its.calls[0]);
            let Answers { calls, mut demand } = its;
            if tracking != Tracking::None {
                demand = Demand { reads: demand.reads, arguments: demand.arguments, ..Demand::default() };
            }
            let fast_path = match demand {
                Demand { only_counts: true, .. } => Some(FastPath::Counts),
                Demand { skips: true, .. } if self.filter.is_none() => Some(FastPath::Skips),
                _ => None,
            };
            Some((
                probe,
                Subscription {
                    tracer: self,
                    calls: calls.into(),
                    slot: self.slot.0,
                    stack: self.stack_needed(),
                    fast_path,
                    only_call,
                    tracking,
                    paired,
                    keeps_time,
                    demand,
                },
            ))
        };
        answers.into_iter().filter_map(subscription).collect()
    }

    /// Each way by which the core's own probes reach the backends: from the first, where the pipeline
    /// names the probe; and straight to each that has selected it, which is not counted as an event.
    pub(super) fn keeper_routes(&self) -> Vec<KeeperRoute> {
        let mut routes = Vec::new();
        for probe in core_probes::all().into_iter().flatten().filter(|probe| core_probes::is_own(probe)) {
            for (index, stage) in self.stages.iter().enumerate() {
                let counted = index == 0 && self.names_probes && self.lists(probe);
                if counted || stage.selects(probe) {
                    let mut calls = self.ask(probe, &self.stages[index..], counted).calls;
                    // A later stage that has selected the probe has a route of its own.
                    let own = calls
                        .iter()
                        .skip(1)
                        .position(|backend_call| self.stages[usize::from(backend_call.stage)].selects(probe));
                    calls.truncate(own.map_or(calls.len(), |place| place + 1));
                    routes.push(KeeperRoute { probe, calls, counted });
                }
            }
        }
        routes
    }
}

pub(super) struct KeeperRoute {
    pub probe: &'static Probe,
    pub calls: Vec<BackendCall>,
    pub counted: bool,
}
