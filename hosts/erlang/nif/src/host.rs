//! What the core asks of the Erlang host: above all, to find the functions that a description names.

use crate::arm::{self, explain};
use crate::enif::{Immediate, Term};
use crate::filter::Filter;
use crate::functions::hooks::HOOKS;
use crate::functions::shapes::{PROVIDER, SHAPES, mode_of};
use crate::functions::{self, Function, KNOWN_TAPS, Mode, listing};
use crate::probes::{TAPS, declared};
use crate::vm::{NODE, erlang, names, server};
use crate::{api, profile};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use tracetap_erlang_notation::elixir;
use tracetap_host::text::suggestion;
use tracetap_host::{self as host, Description, Discovery, Error, FilterRequest, Host, TracerState};

struct Erlang;

/// Sets the host up, the first time that the library is loaded. False if it cannot be.
pub fn install(folder: Term) -> bool {
    let env = folder.env;
    let backend_folder =
        NODE.backend_folder.get_or_init(|| OsStr::from_bytes(folder.as_bytes().unwrap_or_default()).into());
    KNOWN_TAPS.get_or_init(|| TAPS);
    arm::direct::HOOKS.get_or_init(crate::callbacks::direct::hooks);
    host::install(&Erlang);
    // A guest has no folder, and its library's file is deleted as soon as it has been loaded.
    if !backend_folder.is_dir() {
        host::keep_own_file();
    }
    let hooks = HOOKS.iter().map(|hook| (hook.0, hook.1, hook.2));
    let watched = hooks.chain(TAPS.iter().map(|tap| (tap.module, tap.name, tap.arity)));
    let record = |(module, name, arity)| {
        let [module, name] = [module, name].map(|atom| env.name(atom));
        Function::record(module, name, arity, module.exports(name, arity))
    };
    functions::introduce(&watched.map(record).collect::<Vec<_>>());
    arm::start(api::remote::close_orphans)
}

/// The macro that a description's function would be, if it were one.
fn macro_named(description: &Description) -> Option<String> {
    let (module, name) = (description.module.literal()?, description.function.literal()?.split('/').next()?);
    let compiled = format!("MACRO-{name}");
    let is_it = |its: &Function| {
        functions::is_module(&description.module, its.module_name())
            && its.probes[0].place.function_alias == Some(&compiled)
    };
    Function::all().any(is_it).then(|| format!("{}.{name}", &module[elixir::prefix_length(module)..]))
}

impl Host for Erlang {
    fn language(&self) -> &'static str {
        "erlang"
    }

    fn node(&self) -> String {
        server::node()
    }

    fn backend_folder(&self) -> Option<PathBuf> {
        NODE.backend_folder.get().cloned()
    }

    fn discover(&self, description: &Description) -> Result<Discovery, Error> {
        if let Some(discovery) = api::erl_tracer::discover(description) {
            return Ok(discovery);
        }
        if let Some(discovery) = declared::discover(description)? {
            return Ok(discovery);
        }
        let Some(module) = description.module.literal() else {
            if mode_of(description) == Mode::Off {
                return Ok(Discovery::Complete);
            }
            let mut modules = erlang::loaded_modules()?;
            modules.retain(|module| {
                functions::is_module(&description.module, module) && !functions::is_own(module)
            });
            return listing::introduce_modules(&modules, &[description]).map(|_| Discovery::MayGrow);
        };
        if !description.matches_provider(PROVIDER) {
            return Ok(Discovery::Complete);
        }
        if functions::is_own(module) {
            return Ok(Discovery::Missing(format!("'{module}' is part of tracetap, and has no probes")));
        }
        let in_elixir = Some(format!("Elixir.{module}")).filter(|name| elixir::prefix_length(name) > 0);
        let listed = listing::introduce_modules(
            &[module.into()].into_iter().chain(in_elixir).collect::<Vec<_>>(),
            &[],
        )?;
        if let Some(name) = macro_named(description) {
            return Ok(Discovery::Missing(format!(
                "{name} is a macro, which is expanded as its caller is compiled; trace a function that it calls"
            )));
        }
        Ok(match listed[..] {
            [] => {
                let available = erlang::available_modules()?;
                let known = available.iter().map(String::as_str).filter(|name| !functions::is_own(name));
                let known = known.map(|name| {
                    if module.starts_with("Elixir.") { name } else { &name[elixir::prefix_length(name)..] }
                });
                let hint = Some(suggestion(module, known)).filter(|hint| !hint.is_empty());
                let hint = hint.unwrap_or_else(|| {
                    "; if it is not on the code path but will be loaded, -Z waits for it".into()
                });
                Discovery::Missing(format!("no module '{module}' on {}{hint}", self.node()))
            }
            [false] if mode_of(description) != Mode::Off => Discovery::MayGrow,
            // A library's functions are known to be NIFs only when it has been loaded.
            _ if SHAPES.of(description).all(|shape| shape.name.starts_with("nif-"))
                && mode_of(description) != Mode::Off =>
            {
                Discovery::MayGrow
            }
            _ => Discovery::Complete,
        })
    }

    fn probe_names(&self) -> Vec<&'static str> {
        SHAPES.family(true).map(|shape| shape.name).into()
    }

    fn dialect(&self) -> &'static str {
        if erlang::has_elixir().unwrap_or(false) { "elixir" } else { "" }
    }

    fn request_flow(&self) -> Option<&'static [&'static str]> {
        Some(&[])
    }

    fn send_notes(&self, node: u64, notes: &[host::origins::Note]) {
        erlang::send_notes(Immediate::of_task(node), notes);
    }

    fn samples(&self) -> bool {
        true
    }

    fn surveys(&self) -> bool {
        true
    }

    fn survey(&self, asked: &host::Survey) -> Result<(), Error> {
        crate::probes::states::survey(asked)
    }

    fn filter(&self, asked: FilterRequest) -> Result<Box<dyn host::Filter>, Error> {
        Ok(Box::new(Filter::new(asked)?))
    }

    fn explain(&self, tracer: &TracerState) -> Vec<String> {
        explain::explain(tracer)
    }

    fn name_tasks(&self, tasks: &[u64]) -> Vec<(String, String)> {
        names::of(tasks)
    }

    fn extension(&self, name: &str) -> *const std::ffi::c_void {
        api::mailboxes::extension(name)
    }

    fn answer(&self, question: &[String]) -> Result<Vec<Vec<String>>, Error> {
        api::answer(question)
    }

    fn flush(&self) {
        // Sessions end with the server. A tracer that is stopping must learn of that, even before the armer has.
        server::pid().filter(|its| !its.is_alive()).inspect(|dead| server::give_up(*dead, server::GONE));
        profile::flush();
    }

    fn calibrate(&self) {
        let _ = crate::event::costs::measure();
    }

    fn is_charged(&self, tracer: &TracerState) -> bool {
        !crate::plan::flags::of_probes(tracer).is_empty()
            || crate::plan::flags::reads_kinds(tracer)
            || Filter::selection(tracer).is_some_and(|tasks| tasks.follows)
    }

    fn losses(&self, tracer: &host::TracerState) -> Vec<String> {
        let uncaught = crate::arm::uncaught::warning(tracer, &crate::event::returns::Ended::list());
        api::remote::losses(tracer)
            .into_iter()
            .chain(uncaught)
            .chain(crate::probes::missed_ports(tracer))
            .collect()
    }

    fn thread_word(&self) -> &'static str {
        "scheduler"
    }

    fn rearm(&self) {
        arm::rearm();
    }

    fn settle(&self) -> Result<(), Error> {
        arm::settle()
    }

    fn retain_ended(&self, tasks: &mut Vec<u64>) {
        tasks.retain(|task| !Immediate::of_task(*task).is_alive());
    }
}
