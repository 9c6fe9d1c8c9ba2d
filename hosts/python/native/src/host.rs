//! What the core asks of the Python host: above all, to find the functions that a description names.

use crate::event::show;
use crate::functions::{self, Function, Name};
use crate::probes::{CALL_SHAPES, GLOBAL, PROVIDER, names_calls};
use crate::python::Gil;
use crate::survey::{self, Functions, Module};
use crate::{armer, jobs, plan, tasks};
use std::path::PathBuf;
use std::sync::OnceLock;
use tracetap_host::text::suggestion;
use tracetap_host::{self as host, Description, Discovery, Error, Host, Probe, TracerState, declared};

/// A glob is matched beforehand against about this many functions. The others get their probes when
/// they are first called, so that attaching to a large program takes little time and memory.
const SURVEYED: usize = 2000;

static HOST: OnceLock<Python> = OnceLock::new();

struct Python {
    backend_folder: PathBuf,
}

pub fn install(backend_folder: PathBuf) {
    host::install(HOST.get_or_init(|| Python { backend_folder }));
    host::introduce(&*GLOBAL);
}

fn introduce<'n>(gil: Gil, module: &str, names: impl Iterator<Item = &'n [String; 2]>) {
    functions::introduce(gil, names.map(|[name, qualname]| Function::named(gil, [module, name, qualname])));
}

fn is_named(description: &Description, names: &[String; 2]) -> bool {
    names.iter().any(|name| description.function.matches(name))
}

/// A class's body has probes as a function does, but they fire only as the class is made.
fn is_class(name: &str, functions: &Functions) -> bool {
    let mut members =
        functions.iter().filter_map(|[_, qualname]| qualname.strip_prefix(name)?.strip_prefix('.'));
    members.any(|member| !member.starts_with('<'))
}

/// Introduces what a description matches in the loaded modules, until it has looked at `most` functions.
/// The program gets the interpreter lock back after each batch of modules.
fn discover_loaded(description: &Description, most: usize) -> Result<(), Error> {
    let mut modules = jobs::ask(|gil| Ok(survey::loaded_modules(gil)))?.into_iter();
    let mut seen = 0;
    while seen < most && modules.len() > 0 {
        let description = description.clone();
        (modules, seen) = jobs::ask(move |gil| {
            let end = seen + SURVEYED;
            while seen < end
                && let Some(module) = modules.find(|module| description.module.matches(module))
            {
                let found = survey::loaded_functions(gil, &module).unwrap_or_default();
                introduce(gil, &module, found.iter().filter(|names| is_named(&description, names)));
                seen += found.len();
            }
            Ok((modules, seen))
        })?;
    }
    Ok(())
}

/// A module that cannot be found may yet be loaded from anywhere, so it is refused only if it looks like
/// a typo. Libraries such as `dataclasses` make methods that are in no file, and a source file is
/// not searched for what has no name of its own, such as `<lambda>`.
fn discover_in(module: &str, description: &Description) -> Result<Discovery, Error> {
    const WAIT: &str = "; if it will be there later, -Z waits for it";
    let name = module.to_owned();
    let known = jobs::ask(move |gil| Ok(Module::look_up(gil, &name)))?;
    if known.runs_as_main() {
        return Ok(Discovery::Missing(format!(
            "'{module}' is the program's script, so its module is __main__; if it will be imported too, -Z waits for it"
        )));
    }
    let Some(found) = known.functions() else {
        return Ok(match suggestion(module, known.neighbours().iter().map(String::as_str)) {
            hint if hint.is_empty() => Discovery::MayGrow,
            hint => Discovery::Missing(format!("no module '{module}'{hint} (-Z waits for it)")),
        });
    };
    if let Some(name) = description.function.literal().filter(|name| is_class(name, &found)) {
        return Ok(Discovery::Missing(format!("'{name}' is a class; '{module}:{name}.*' names its methods")));
    }
    let (name, named) = (module.to_owned(), found.iter().filter(|names| is_named(description, names)));
    let named: Vec<_> = named.cloned().collect();
    jobs::ask(move |gil| {
        introduce(gil, &name, named.iter());
        Ok(())
    })?;
    Ok(match description.function.literal() {
        _ if module == "__main__" && found.is_empty() => Discovery::MayGrow,
        _ if found.is_empty() => Discovery::Missing(format!(
            "'{module}' has no Python functions, and functions in C have no probes"
        )),
        Some(name) if !name.ends_with("__") && !name.starts_with('<') => {
            let hint = suggestion(name, found.iter().flatten().map(String::as_str));
            Discovery::Missing(format!(
                "no function '{name}' in {module}{}",
                if hint.is_empty() { WAIT } else { &hint }
            ))
        }
        _ => Discovery::MayGrow,
    })
}

impl Host for Python {
    fn language(&self) -> &'static str {
        "python"
    }

    fn notation(&self) -> &'static str {
        show::WORDS
    }

    fn backend_folder(&self) -> Option<PathBuf> {
        Some(self.backend_folder.clone())
    }

    fn discover(&self, description: &Description) -> Result<Discovery, Error> {
        if !names_calls(description) {
            let shapes = CALL_SHAPES.iter().copied().chain(GLOBAL.iter().map(|family| family[0].shape));
            let may_come = declared::may_come(description, PROVIDER, shapes.map(|shape| shape.name));
            return Ok(if may_come { Discovery::MayGrow } else { Discovery::Complete });
        }
        match description.module.literal() {
            Some(module) if (Name { module, function: "" }).is_own() => {
                Ok(Discovery::Missing(format!("'{module}' is part of tracetap, and has no probes")))
            }
            Some(module) => discover_in(module, description),
            None => discover_loaded(description, SURVEYED).map(|()| Discovery::MayGrow),
        }
    }

    fn discover_all(&self, description: &Description) {
        if names_calls(description) && description.module.literal().is_none() {
            let _ = discover_loaded(description, usize::MAX);
        }
    }

    fn probe_names(&self) -> Vec<&'static str> {
        CALL_SHAPES.iter().map(|shape| shape.name).collect()
    }

    fn samples(&self) -> bool {
        true
    }

    fn explain(&self, tracer: &TracerState) -> Vec<String> {
        plan::explain(tracer)
    }

    fn counts(&self, tracer: &TracerState) -> Vec<(&'static Probe, u64)> {
        plan::counts(tracer)
    }

    fn is_charged(&self, tracer: &TracerState) -> bool {
        tracer.descriptions().any(names_calls)
    }

    fn rearm(&self) {
        armer::rearm();
    }

    fn settle(&self) -> Result<(), Error> {
        jobs::ask(armer::arm)
    }

    fn retain_ended(&self, numbers: &mut Vec<u64>) {
        numbers.retain(|task| tasks::has_ended(*task));
    }
}
