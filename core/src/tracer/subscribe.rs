//! Which probes a tracer gets: its descriptions are matched, then its backends are asked.

use super::core_probes;
use crate::backend::stage::Answer;
use crate::backend::stage::BackendCall;
use crate::backend::stage::Stage;
use crate::event::derive::Onward;
use crate::event::route::Demand;
use crate::event::route::FastPath;
use crate::event::route::ROUTES;
use crate::event::route::Subscription;
use crate::event::route::Tracking;
use crate::event::state::Purpose;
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
use crate::sys::lock;
use crate::tracer::host;
use crate::tracer::host::Discovery;
use crate::tracer::registry;
use std::collections::HashSet;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_abi::ArgumentType;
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
use tracetap_abi::raw::{TT_MAY_BE_DERIVED, TT_READS_CALLER, TT_READS_STACK};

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
                    purpose: Purpose::Events,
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
            Ok(Self {
                description: description.clone(),
                matched: matched.into(),
                is_foreign: false,
                purpose: Purpose::Events,
            })
        };
        descriptions.iter().map(find).collect()
    }
}

/// What a run of stages has answered for one probe.
#[derive(Default)]
struct Answers {
    calls: Vec<BackendCall>,
    demand: Demand,
    /// Some stage wants it, and does not only let it by.
    is_wanted: bool,
}

/// How a probe's events come to the stages.
#[derive(Clone, Copy)]
struct Way {
    /// They use up the tracer's `max_events`.
    is_limited: bool,
    /// If it is the keeper that fires them, the stage that they go to first.
    start: Option<usize>,
}

impl Way {
    const OF_EVENTS: Self = Self { is_limited: true, start: None };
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

    /// Whether it reads any argument that can be a collection, or has yet to be offered some of its probes.
    pub fn may_read_values(&self) -> bool {
        self.reads_values.load(Relaxed)
            || self.selectors.iter().any(|its| !its.is_foreign && !its.matched.load(Relaxed))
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
        self.has(probe, Purpose::Events)
    }

    /// Whether the probe begins its requests, and whether it carries them.
    fn request_parts(&self, probe: &Probe) -> [bool; 2] {
        [
            self.has(probe, Purpose::Requests),
            self.has(probe, Purpose::Flow) && host::current().carries_requests(probe),
        ]
    }

    fn has(&self, probe: &Probe, purpose: Purpose) -> bool {
        let matching =
            self.selectors.iter().filter(|its| its.purpose == purpose && its.description.matches(probe));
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

    /// Asks these stages in turn, until one does not want the probe. After a relay, the answers are in its `Onward`.
    fn ask(&self, probe: &'static Probe, first: usize, way: Way) -> Answers {
        let mut all = Answers::default();
        for (index, stage) in self.stages.iter().enumerate().skip(first) {
            // A later stage that has selected one of the keeper's probes has a route of its own.
            if way.start.is_some_and(|start| index > start && stage.selects(probe)) {
                break;
            }
            let (earlier, later) = (&self.stages[..index], &self.stages[index + 1..]);
            let is_limited = way.is_limited
                && (stage.ends_the_pipeline() || later.is_empty())
                && self.max_events.is_some();
            let circumstances = [
                (later.iter().any(|stage| !stage.tables.is_empty()), TT_AGGREGATED_LATER),
                (is_limited, TT_LIMITED),
                (index > 0 || self.is_replay || self.settings.request.is_some(), TT_MAY_HAVE_FIELDS),
                (earlier.iter().any(|stage| stage.is_relay() || stage.derives.edits), TT_MAY_BE_DERIVED),
            ];
            let circumstances = circumstances.iter().filter(|(holds, _)| *holds).map(|(_, flag)| flag).sum();
            let Answer { backend_call, reads, arguments, promises } = match stage.ask(probe, circumstances) {
                Ok(Some(answer)) => answer,
                Ok(None) if stage.passes_all => Answer::unwanted(stage),
                Ok(None) => break,
                Err(why) => {
                    self.fail(index, &why);
                    break;
                }
            };
            let mut call = BackendCall { limited: is_limited && promises & TT_SPENDS == 0, ..backend_call };
            all.is_wanted |= promises != Answer::UNWANTED;
            if promises & TT_ONLY_COUNTS == 0 && !core_probes::is_own(probe) {
                self.tables[stage.tables.clone()]
                    .iter()
                    .for_each(|table| table.is_finer_than_probes.store(true, Relaxed));
            }
            let demand = &mut all.demand;
            (demand.reads, demand.arguments) = (demand.reads | reads, demand.arguments | arguments);
            // Only the first stage can answer for an event's going nowhere.
            if index == 0 && !self.settings.noplan && !is_limited && !stage.passes_all {
                let is_last = stage.keeps_events || later.is_empty();
                demand.only_counts = promises & TT_ONLY_COUNTS != 0 && is_last && self.filter.is_none();
                (demand.skips, demand.skips_apart) =
                    (promises & TT_SKIPS != 0, promises & TT_SKIPS_APART != 0);
            }
            if stage.is_relay() {
                let emitted = self.relays[usize::from(stage.segment)].emitted.get().into_iter().flatten();
                demand.reads |=
                    emitted.fold(0, |all, onward| all | onward.reads) & (TT_READS_CALLER | TT_READS_STACK);
            }
            if stage.is_relay() && !stage.keeps_events {
                let onward = Box::new(self.ask_onward(probe, stage, way));
                // A later segment tells calls apart by their entry times.
                demand.reads |=
                    onward.reads | if onward.reads & TT_READS_CALLS != 0 { TT_READS_ENTRY } else { 0 };
                (demand.arguments, call.onward) =
                    (demand.arguments | onward.arguments, ptr::from_ref(&*onward).cast());
                all.is_wanted |= !onward.calls.is_empty();
                lock(&self.onwards).push(onward);
            }
            all.calls.push(call);
            if stage.keeps_events || stage.is_relay() {
                break;
            }
        }
        if all.is_wanted { all } else { Answers::default() }
    }

    fn ask_onward(&self, probe: &'static Probe, relay: &Stage, way: Way) -> Onward {
        let Answers { calls, demand, .. } = self.ask(probe, usize::from(relay.index) + 1, way);
        self.relays[usize::from(relay.segment)]
            .tracks_calls
            .fetch_or(demand.reads & TT_READS_CALLS != 0, Relaxed);
        let Demand { reads, arguments, .. } = demand;
        Onward {
            probe,
            segment: relay.segment + 1,
            calls,
            reads,
            arguments,
            is_the_keeper_s: way.start.is_some(),
        }
    }

    /// Offers each probe that a backend has declared to the stages after it.
    pub(super) fn connect_emitters(&self) {
        for stage in self.stages.iter().rev().filter(|stage| stage.is_relay()) {
            let onwards =
                stage.derives.emits.iter().map(|probe| self.ask_onward(probe, stage, Way::OF_EVENTS));
            let _ = self.relays[usize::from(stage.segment)].emitted.set(onwards.collect());
        }
    }

    /// The tracer's subscriptions on a family of the host's probes.
    pub(crate) fn offer(&self, family: Family) -> Vec<(&'static Probe, Subscription)> {
        if core_probes::is_own(&family[0])
            || self.stopped().is_some()
            || !family.iter().any(|probe| self.lists(probe) || self.request_parts(probe).contains(&true))
        {
            return Vec::new();
        }
        let answer = |probe: &'static Probe| match probe.shape.fidelity {
            _ if !self.lists(probe) => Answers::default(),
            Fidelity::Unavailable(why) => {
                self.warn(&format!("{} is unavailable, and never fires: {why}", probe.full_name));
                Answers::default()
            }
            _ => self.ask(probe, 0, Way::OF_EVENTS),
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
            let [begins_requests, carries_requests] = self.request_parts(probe);
            let adds_request = self.settings.request.is_some() && !self.is_replay;
            let tracking = match probe.shape.role {
                Role::Entry if tracks => Tracking::Opens,
                Role::Return | Role::Exception if tracks => Tracking::Closes,
                _ if its.calls.is_empty() && !begins_requests && !carries_requests => return None,
                _ => Tracking::None,
            };
            self.may_reuse_tasks.fetch_and(probe.shape.role != Role::Instant, Relaxed);
            let is_read = |(place, (_, holds)): (usize, &(_, ArgumentType))| {
                *holds == ArgumentType::Any && its.demand.arguments >> place & 1 == 1
            };
            self.reads_values.fetch_or(probe.shape.arguments.iter().enumerate().any(is_read), Relaxed);
            let plain = matches!(
                its.calls[..],
                [BackendCall { enabled: None, limited: false, is_special: false, .. }]
            ) && self.filter.is_none()
                && !self.settings.reveal
                && !adds_request;
            let only_call = (plain && tracking == Tracking::None && !its.demand.skips).then(|| its.calls[0]);
            let Answers { calls, mut demand, .. } = its;
            if tracking != Tracking::None || begins_requests || carries_requests {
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
                    reveals: self.settings.reveal,
                    adds_request,
                    begins_requests,
                    carries_requests,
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
                    let calls = self.ask(probe, index, Way { is_limited: counted, start: Some(index) }).calls;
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
