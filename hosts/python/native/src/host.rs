//! What the core asks of the Python host.

use crate::event::show;
use crate::probes::{CALL_SHAPES, GLOBAL, PROVIDER, line_of, names_calls};
use crate::tasks::{names, numbers};
use crate::{armer, discovery, jobs, plan, states};
use std::path::PathBuf;
use std::sync::OnceLock;
use tracetap_host::selector::TaskSelector;
use tracetap_host::{
    self as host, Description, Discovery, Error, Filter, FilterRequest, Host, Probe, TracerState, declared,
};

/// Where the package has the stock backends. A host that the command has loaded is sent them.
pub static BACKEND_FOLDER: OnceLock<PathBuf> = OnceLock::new();

struct Python;

pub fn install() {
    host::install(&Python);
    host::introduce(&*GLOBAL);
    host::introduce(&[host::states::task_probe(PROVIDER)]);
}

impl Host for Python {
    fn language(&self) -> &'static str {
        "python"
    }

    fn notation(&self) -> &'static str {
        show::WORDS
    }

    fn backend_folder(&self) -> Option<PathBuf> {
        BACKEND_FOLDER.get().cloned()
    }

    fn discover(&self, description: &Description) -> Result<Discovery, Error> {
        if line_of(description).is_some() {
            return discovery::on_line(description);
        }
        if !names_calls(description) {
            let shapes = CALL_SHAPES.iter().copied().chain(GLOBAL.iter().map(|family| family[0].shape));
            let may_come = declared::may_come(description, PROVIDER, shapes.map(|shape| shape.name));
            return Ok(if may_come { Discovery::MayGrow } else { Discovery::Complete });
        }
        match description.module.literal() {
            Some(module) => discovery::in_module(module, description),
            None => {
                discovery::in_loaded_modules(description, discovery::SURVEYED).map(|()| Discovery::MayGrow)
            }
        }
    }

    fn discover_all(&self, description: &Description) {
        if names_calls(description) && description.module.literal().is_none() {
            let _ = discovery::in_loaded_modules(description, usize::MAX);
        }
    }

    fn probe_names(&self) -> Vec<&'static str> {
        CALL_SHAPES.iter().map(|shape| shape.name).collect()
    }

    fn request_flow(&self) -> Option<&'static [&'static str]> {
        Some(crate::requests::FLOW)
    }

    fn carries_requests(&self, probe: &Probe) -> bool {
        crate::requests::is_carried_by(probe)
    }

    fn place(&self, name: &str) -> Result<[String; 2], Error> {
        discovery::place(name)
    }

    fn samples(&self) -> bool {
        true
    }

    fn surveys(&self) -> bool {
        true
    }

    fn survey(&self, asked: &host::Survey) -> Result<(), Error> {
        states::survey(asked)
    }

    fn filter(&self, asked: FilterRequest) -> Result<Box<dyn Filter>, Error> {
        TaskSelector::parse(asked, true)
    }

    fn name_tasks(&self, tasks: &[u64]) -> Vec<(String, String)> {
        tasks.iter().filter_map(|thread| Some((thread.to_string(), names::published(*thread)?))).collect()
    }

    fn answer(&self, question: &[String]) -> Result<Vec<Vec<String>>, Error> {
        match question {
            [verb, dotted] if verb == "place" => Ok(vec![discovery::place(dotted)?.into()]),
            [verb, task] if verb == "task" => states::describe(task),
            [verb] if verb == "memory" => states::memory(),
            _ => Err("the python host does not know that question".into()),
        }
    }

    fn explain(&self, tracer: &TracerState) -> Vec<String> {
        plan::explain(tracer)
    }

    fn counts(&self, tracer: &TracerState) -> Vec<(&'static Probe, u64)> {
        plan::counts(tracer)
    }

    fn is_charged(&self, tracer: &TracerState) -> bool {
        tracer.descriptions().any(|description| {
            names_calls(description)
                || line_of(description).is_some()
                || description.matches(crate::probes::Global::Allocate.probe())
        })
    }

    fn rearm(&self) {
        armer::rearm();
    }

    fn settle(&self) -> Result<(), Error> {
        jobs::ask(armer::arm)
    }

    fn retain_ended(&self, numbers: &mut Vec<u64>) {
        numbers.retain(|task| numbers::has_ended(*task));
    }
}
