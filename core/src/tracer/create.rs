//! Creates a tracer from its pipeline: its backends, their tables, and the state that the event path shares.

use super::registry;
use super::setup::TracerSetup;
use crate::backend::stage::Stage;
use crate::event::budget::Budget;
use crate::event::derive::Relay;
use crate::event::derive::hold::QUEUE_WORDS;
use crate::event::protocol::Gate;
use crate::event::requests::HOP;
use crate::event::route::MAX_TRACERS;
use crate::event::route::Slot;
use crate::event::rows::RunningCounts;
use crate::event::state::CachePadded;
use crate::event::state::Purpose;
use crate::event::state::Selector;
use crate::event::state::Table;
use crate::event::state::TracerState;
use crate::event::stream::Stream;
use crate::event::tasks::Tasks;
use crate::model::batch::Attached;
use crate::model::description::Description;
use crate::model::error::Cause;
use crate::model::error::Result;
use crate::model::error::refuse;
use crate::model::options::Request;
use crate::model::options::Settings;
use crate::model::pipeline::StageText;
use crate::model::table::TableInfo;
use crate::tracer::host;
use crate::tracer::host::FilterRequest;
use std::hash::BuildHasher;
use std::hash::RandomState;
use std::sync::Mutex;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::AtomicU64;
use std::thread;
use std::time::Instant;
use tracetap_abi::raw::{TT_READS_HOPS, TT_RECORDS_HOPS};

/// What ends a pipeline that would otherwise pass its events on to nobody.
pub(crate) const IMPLIED_BACKEND: &str = "print";

impl TracerState {
    /// Creates the backends, on the thread that is to be the keeper.
    pub(crate) fn create(mut tracer_setup: TracerSetup) -> Result<Self> {
        let slot = Slot::take().ok_or_else(|| format!("there are {MAX_TRACERS} tracers here already"))?;
        let names_probes = !tracer_setup.pipeline.probes.is_empty();
        let mut selectors = Selector::find_all(&tracer_setup.pipeline.probes, &tracer_setup.settings)?;
        let (stages, tables, task_words) = create_stages(&mut tracer_setup)?;
        if !names_probes {
            selectors = Selector::find_all(&stages[0].selections, &tracer_setup.settings)?;
            if selectors.is_empty() {
                refuse!("the pipeline names no probes; write 'PROBES | {}'", stages[0].backend.name);
            }
        }
        let tasks = tracer_setup.pipeline.tasks.as_deref().or(tracer_setup.options.tasks.as_deref());
        let match_spec = tracer_setup.pipeline.match_spec.as_deref();
        let probes = selectors.iter().map(|selector| &selector.description).collect();
        let asked = FilterRequest { probes, tasks, match_spec, waits: tracer_setup.settings.zdefs };
        let filter = tasks.or(match_spec).map(|_| host::current().filter(asked)).transpose();
        let filter = filter.map_err(|error| error.because(Cause::Filter))?;
        if !tracer_setup.process.is_replayed {
            let reads = stages.iter().fold(0, |all, stage| all | stage.reads);
            selectors.extend(request_selectors(&selectors, &tracer_setup.settings, reads)?);
        }
        if let Some(export) = &tracer_setup.export {
            export.tables.get_or_init(|| tables.iter().map(|(info, _)| info.clone()).collect());
        }
        let mut settings = tracer_setup.settings;
        settings.aggsize = settings.aggsize_for(tables.iter().map(|(info, _)| info));
        let relay = |words: &usize| Relay {
            tasks: Tasks::new(*words, settings.dynvarsize),
            tracks_calls: false.into(),
            queues: Tasks::new(QUEUE_WORDS, settings.holdsize),
            emitted: OnceLock::new(),
        };
        let table = |(info, running): (TableInfo, bool)| Table {
            is_finer_than_probes: false.into(),
            running: running.then(|| RunningCounts::new(settings.aggsize / 6)),
            info,
        };
        let tracer = Self {
            gate: Gate::unopened(),
            may_reuse_tasks: stages.iter().all(|stage| !stage.awaits_task_end).into(),
            stages,
            tables: tables.into_iter().map(table).collect(),
            export: tracer_setup.export,
            seed: RandomState::new().hash_one(0),
            filter,
            pipeline: tracer_setup.text.clone().into(),
            revision: 0.into(),
            changes: Mutex::default(),
            request: Request { pipeline: tracer_setup.text, options: tracer_setup.options.clone() },
            stream: Stream::default(),
            selectors,
            names_probes,
            pid: tracer_setup.process.pid,
            is_replay: tracer_setup.process.is_replayed,
            max_events: tracer_setup.options.max_events,
            spent_events: CachePadded(AtomicU64::new(0)),
            offered: Mutex::new((0, Instant::now())),
            counted_rate: 0.into(),
            tasks: Tasks::new(task_words[0], settings.dynvarsize),
            relays: task_words[1..].iter().map(relay).collect(),
            onwards: Mutex::default(),
            table_budget: Budget::new(settings.aggsize / 2),
            record_budget: Budget::new(settings.bufsize / 2),
            tracks_calls: AtomicBool::new(false),
            reads_values: false.into(),
            missed: Default::default(),
            dropped: AtomicU64::new(0),
            keeper: thread::current(),
            woken: AtomicBool::new(false),
            names: Mutex::default(),
            warnings: Mutex::default(),
            stopped: OnceLock::new(),
            ending: OnceLock::new(),
            failure: OnceLock::new(),
            delivered: Default::default(),
            start: (tracer_setup.start_time, tracer_setup.start_wall_time),
            slot,
            settings,
        };
        tracer.connect_emitters();
        Ok(tracer)
    }

    pub(crate) fn describe(&self) -> Attached {
        let probes = registry::probes().into_iter().filter(|probe| self.lists(probe)).count() as u64;
        let tables = self.tables.iter().map(|table| table.info.clone()).collect();
        Attached {
            pid: (host::current().language() != "erlang").then_some(self.pid),
            node: host::current().node(),
            dialect: host::current().dialect().into(),
            start_time: self.start.0,
            start_wall_time: self.start.1,
            probes,
            foreign: self.foreign(),
            plan: host::current().explain(self),
            tables,
        }
    }
}

type Stages = (Vec<Stage>, Vec<(TableInfo, bool)>, Vec<usize>);

/// Creates each stage; returns them with their tables, and the words that each segment keeps for a task.
fn create_stages(tracer_setup: &mut TracerSetup) -> Result<Stages> {
    let (mut stages, mut tables, mut task_words) = (Vec::<Stage>::new(), Vec::new(), vec![0]);
    loop {
        let index = stages.len();
        if index == tracer_setup.backends.len() {
            tracer_setup.append(StageText { backend: IMPLIED_BACKEND.into(), options: Vec::new() })?;
        }
        let (backend, was_exported) = (tracer_setup.backends[index], tracer_setup.export.is_some());
        let created = tracer_setup.create(index, backend.table.create)?;
        let own_tables = tables.len()..tables.len() + created.tables.len();
        let (instance, selections) = (created.instance, created.selections);
        let (segment, passes_all) = (task_words.len() - 1, tracer_setup.passes[index]);
        if passes_all && !created.keeps_events {
            refuse!(
                "{} chooses which events go on; pass=true is for a backend that would end the pipeline",
                backend.name
            );
        }
        stages.push(Stage {
            derives: created.derives,
            segment: segment as u8,
            passes_all,
            backend,
            instance,
            index: index as u8,
            tables: own_tables,
            first_task_word: task_words[segment],
            selections,
            reads: created.reads,
            keeps_events: created.keeps_events && !passes_all,
            extra_stack: created.extra_stack,
            awaits_task_end: created.awaits_task_end && backend.table.task_end.is_some(),
        });
        if let [.., before, _] = &stages[..]
            && before.ends_the_pipeline()
            && (was_exported || tracer_setup.export.is_none())
        {
            let (before, name) = (&before.backend.name, &backend.name);
            refuse!("{before} passes no events on, so {name} would get none; give {before} pass=true");
        }
        let earlier = tables.len();
        for (mut info, running) in created.tables {
            if tables[..earlier].iter().any(|(other, _): &(TableInfo, bool)| other.name == info.name) {
                info.name += &format!("#{}", index + 1);
            }
            tables.push((info, running));
        }
        task_words[segment] += created.task_words;
        task_words.extend(stages[index].is_relay().then_some(0));
        let is_implied = tracer_setup.pipeline.stages[index].backend == IMPLIED_BACKEND && !passes_all;
        if index + 1 == tracer_setup.backends.len() && (stages[index].ends_the_pipeline() || is_implied) {
            return Ok((stages, tables, task_words));
        }
    }
}

/// The descriptions that a tracer needs beside its own. `reads` is what its backends may.
fn request_selectors(own: &[Selector], settings: &Settings, reads: u32) -> Result<Vec<Selector>> {
    let has_hops = own.iter().any(|selector| selector.description.matches(&HOP[0]));
    if settings.request.is_none() && !has_hops {
        if reads & TT_READS_HOPS != 0 {
            refuse!("there are no requests to go by; name their function with --request");
        }
        return Ok(Vec::new());
    }
    let (host, mut more) = (host::current(), Vec::new());
    let Some(flow) = host.request_flow() else {
        refuse!("requests cannot be followed in {}", host.language())
    };
    if let Some(function) = &settings.request {
        let [module, function] = host.place(function)?;
        let calls = Description::parse(&format!("{}:{module}:{function}:function-*", host.language()))?;
        let found = Selector::find_all(&[calls], settings)?;
        more.extend(found.into_iter().map(|selector| Selector { purpose: Purpose::Requests, ..selector }));
        if !has_hops && reads & (TT_READS_HOPS | TT_RECORDS_HOPS) != 0 {
            more.extend(Selector::find_all(&[Description::parse(HOP[0].full_name)?], settings)?);
        }
    }
    for text in flow {
        more.push(Selector {
            description: Description::parse(text)?,
            matched: true.into(),
            is_foreign: false,
            purpose: Purpose::Flow,
        });
    }
    Ok(more)
}
