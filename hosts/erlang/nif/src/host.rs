//! What the core asks of the Erlang host: above all, to find the functions that a description names.

use crate::call_probes::CALL_SHAPES;
use crate::enif::{Immediate, Term};
use crate::functions::{self, Function, HOOKS, Mode};
use crate::probes::{PROVIDER, TAPS};
use crate::{api, armer, probes, profile, server, user};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::OnceLock;
use tracetap_abi::Role;
use tracetap_core::description::Description;
use tracetap_core::host::{self, Host, Outlook};
use tracetap_core::text::suggestion;
use tracetap_core::{Error, Stopped};

static HOST: OnceLock<Erlang> = OnceLock::new();

struct Erlang {
    backend_folder: PathBuf,
}

/// Sets the host up, the first time that the library is loaded. False if it cannot be.
pub fn install(folder: Term) -> bool {
    let env = folder.env;
    let backend_folder = OsStr::from_bytes(folder.as_bytes().unwrap_or_default()).into();
    host::install(HOST.get_or_init(|| Erlang { backend_folder }));
    let hooks = HOOKS.iter().map(|hook| (hook.0, hook.1, hook.2));
    let watched = hooks.chain(TAPS.iter().map(|tap| (tap.module, tap.name, tap.arity)));
    let record = |(module, name, arity)| Function::record(env.name(module), env.name(name), arity);
    functions::introduce(&watched.map(record).collect::<Vec<_>>());
    armer::start()
}

pub fn fail_all(why: &str) {
    host::tracers().iter().for_each(|tracer| tracer.stop(Stopped::Failed(why.into())));
}

/// The most that a description may want of a function.
pub fn mode_of(description: &Description) -> Mode {
    let shapes = CALL_SHAPES
        .iter()
        .filter(|shape| description.name.matches(shape.name) && description.matches_provider(PROVIDER));
    shapes
        .map(|shape| if shape.role == Role::Entry { Mode::Entries } else { Mode::Returns })
        .max()
        .unwrap_or_default()
}

fn module_names(which: &'static str) -> Result<Vec<String>, Error> {
    let names = server::ask(|env| env.name(which))?;
    Ok(names.term().list().filter_map(Term::to_text).filter(|name| !functions::is_own(name)).collect())
}

/// Introduces the chosen functions of some modules, loaded or on the code path. Returns for each
/// module that exists whether all of its functions could be listed.
pub fn survey(modules: &[String], chosen: impl Fn(&str, u32) -> bool) -> Result<Vec<bool>, Error> {
    let answer = server::ask(|env| {
        env.tuple([env.name("functions"), env.list(modules.iter().map(|module| env.text(module)))])
    })?;
    let (mut found, mut wholes) = (Vec::new(), Vec::new());
    for [module, whole, listed] in answer.term().list().filter_map(Term::as_tuple) {
        let listed: Vec<_> = listed
            .list()
            .filter_map(Term::as_tuple)
            .filter_map(|[name, arity]| Some((name, arity.as_u64()? as u32)))
            .collect();
        let is_whole = whole.is(module.env.atom("true"));
        armer::learn_size(module.promised_immediate(), is_whole.then_some(listed.len()));
        let chosen = listed
            .into_iter()
            .filter(|(name, arity)| name.atom_name(&mut [0; 1024]).is_some_and(|name| chosen(name, *arity)));
        found.extend(chosen.map(|(name, arity)| Function::record(module, name, arity)));
        wholes.push(is_whole);
    }
    functions::introduce(&found);
    Ok(wholes)
}

pub fn names_function(description: &Description, name: &str, arity: u32) -> bool {
    description.function.matches(name) || description.function.matches(&format!("{name}/{arity}"))
}

impl Host for Erlang {
    fn language(&self) -> &'static str {
        "erlang"
    }

    fn node(&self) -> String {
        server::node()
    }

    fn backend_folder(&self) -> Option<PathBuf> {
        Some(self.backend_folder.clone())
    }

    fn discover(&self, description: &Description) -> Result<Outlook, Error> {
        if let Some(outlook) = probes::discover(description)?.or(user::discover(description)?) {
            return Ok(outlook);
        }
        let Some(module) = description.module.literal() else {
            if mode_of(description) == Mode::Off {
                return Ok(Outlook::Complete);
            }
            let mut modules = module_names("loaded")?;
            modules.retain(|module| description.module.matches(module));
            return survey(&modules, |name, arity| names_function(description, name, arity))
                .map(|_| Outlook::MayGrow);
        };
        if !description.matches_provider(PROVIDER) {
            return Ok(Outlook::Complete);
        }
        if functions::is_own(module) {
            return Ok(Outlook::Missing(format!("'{module}' is part of tracetap, and has no probes")));
        }
        Ok(match survey(&[module.into()], |_, _| true)?[..] {
            [] => {
                let hint = Some(suggestion(module, module_names("available")?.iter().map(String::as_str)))
                    .filter(|hint| !hint.is_empty());
                let hint = hint.unwrap_or_else(|| {
                    "; if it is not on the code path but will be loaded, -Z waits for it".into()
                });
                Outlook::Missing(format!("no module '{module}' on {}{hint}", self.node()))
            }
            [false] if mode_of(description) != Mode::Off => Outlook::MayGrow,
            _ => Outlook::Complete,
        })
    }

    fn probe_names(&self) -> Vec<&'static str> {
        CALL_SHAPES.iter().map(|shape| shape.name).collect()
    }

    fn samples(&self) -> bool {
        true
    }

    fn explain(&self, tracer: &host::Live) -> Vec<String> {
        profile::explain(tracer)
    }

    fn answer(&self, question: &[String]) -> Result<Vec<Vec<String>>, Error> {
        api::answer(question)
    }

    fn flush(&self) {
        profile::flush();
    }

    fn rearm(&self) {
        crate::event::returns::tell_of_skipped_calls();
        armer::rearm();
    }

    fn settle(&self) -> Result<(), Error> {
        armer::settle()
    }

    fn retain_ended(&self, tasks: &mut Vec<u64>) {
        tasks.retain(|task| !Immediate::of_task(*task).is_alive());
    }
}
