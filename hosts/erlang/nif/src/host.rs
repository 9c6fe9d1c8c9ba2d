//! What the core asks of the Erlang host: above all, to find the functions that a description names.

use crate::call_probes::{SHAPES, mode_of};
use crate::enif::{Immediate, Term};
use crate::event::hooks::HOOKS;
use crate::filter::Filter;
use crate::functions::{self, Function, Mode};
use crate::plan::{calls, counts, explain};
use crate::probes::{PROVIDER, TAPS};
use crate::{api, armer, names, profile, server, user};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::OnceLock;
use tracetap_abi::Role;
use tracetap_core::description::Description;
use tracetap_core::host::{self, Filtering, Host, Live, Outlook};
use tracetap_core::probe::Probe;
use tracetap_core::text::suggestion;
use tracetap_core::{Error, Stopped, control};

static HOST: OnceLock<Erlang> = OnceLock::new();

struct Erlang {
    backend_folder: PathBuf,
}

/// Sets the host up, the first time that the library is loaded. False if it cannot be.
pub fn install(folder: Term) -> bool {
    let env = folder.env;
    let backend_folder = OsStr::from_bytes(folder.as_bytes().unwrap_or_default()).into();
    let erlang = HOST.get_or_init(|| Erlang { backend_folder });
    host::install(erlang);
    // A guest has no folder, and its library's file is deleted as soon as it has been loaded.
    if !erlang.backend_folder.is_dir() {
        host::keep_own_file();
    }
    let hooks = HOOKS.iter().map(|hook| (hook.0, hook.1, hook.2));
    let watched = hooks.chain(TAPS.iter().map(|tap| (tap.module, tap.name, tap.arity)));
    let record = |(module, name, arity)| {
        let [module, name] = [module, name].map(|atom| env.name(atom));
        Function::record(module, name, arity, module.exports(name, arity))
    };
    functions::introduce(&watched.map(record).collect::<Vec<_>>());
    armer::start()
}

/// Whether a client has brought the library, and it is to leave again.
pub fn is_guest() -> bool {
    HOST.get().is_some_and(|host| host.backend_folder.as_os_str() == "/dev/null")
}

/// There is a new server, or the old one has ended.
pub fn server_has_changed() {
    armer::unpark();
}

pub fn fail_all(why: &str) {
    host::tracers().iter().for_each(|tracer| tracer.stop(Stopped::Failed(why.into())));
}

/// Whether the `tracetap` command started this VM.
pub fn was_started() -> bool {
    std::env::var_os(control::SOCKET_VARIABLE).is_some()
}

fn module_names(module: &'static str, function: &'static str) -> Result<Vec<String>, Error> {
    let names = server::apply(module, function, |env| env.list([]))?;
    Ok(names.term().list().filter_map(Term::to_text).filter(|name| !functions::is_own(name)).collect())
}

/// Introduces the functions of some modules, loaded or on the code path, that these descriptions may
/// match; or with none, all of them. Returns for each module that exists whether all could be listed.
pub fn survey(modules: &[String], descriptions: &[&Description]) -> Result<Vec<bool>, Error> {
    let answer = server::apply("tracetap_code", "listings", |env| {
        env.list([env.list(modules.iter().map(|module| env.text(module)))])
    })?;
    let of_any_kind = |description| SHAPES.of(description).any(|shape| shape.role != Role::Instant);
    let descriptions: Vec<_> = descriptions.iter().map(|its| (*its, of_any_kind(its))).collect();
    let (mut found, mut natives, mut wholes) = (Vec::new(), Vec::new(), Vec::new());
    for [module, whole, listed] in answer.term().list().filter_map(Term::as_tuple) {
        let size = listed.list_length().filter(|_| whole.is_true());
        calls::learn_size(module.promised_immediate(), size.map(|size| size as usize));
        for [name, arity, kind] in listed.list().filter_map(Term::as_tuple) {
            let (arity, is) = (arity.as_u64().unwrap_or(0) as u32, |name| kind.is(kind.env.atom(name)));
            let native = is("bif").then_some(&SHAPES.bif).or(is("nif").then_some(&SHAPES.nif));
            let is_named = |(its, of_any_kind): &(&Description, bool)| {
                (*of_any_kind || native.is_some()) && names_function(its, name, arity)
            };
            if descriptions.is_empty() || descriptions.iter().any(is_named) {
                let function = Function::record(module, name, arity, !is("local"));
                natives.extend(
                    native
                        .filter(|_| !functions::is_own(function.module_name()))
                        .map(|it| function.make_native(it)),
                );
                found.push(function);
            }
        }
        wholes.push(whole.is_true());
    }
    functions::introduce(&found);
    host::introduce(&natives);
    Ok(wholes)
}

fn names_function(description: &Description, name: Term, arity: u32) -> bool {
    let matches =
        |name| description.function.matches(name) || description.function.matches(&format!("{name}/{arity}"));
    name.atom_name(&mut [0; 1024]).is_some_and(matches)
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
        if let Some(outlook) = api::fed::discover(description) {
            return Ok(outlook);
        }
        if let Some(outlook) = user::discover(description)? {
            return Ok(outlook);
        }
        let Some(module) = description.module.literal() else {
            if mode_of(description) == Mode::Off {
                return Ok(Outlook::Complete);
            }
            let mut modules = module_names("erlang", "loaded")?;
            modules.retain(|module| description.module.matches(module));
            return survey(&modules, &[description]).map(|_| Outlook::MayGrow);
        };
        if !description.matches_provider(PROVIDER) {
            return Ok(Outlook::Complete);
        }
        if functions::is_own(module) {
            return Ok(Outlook::Missing(format!("'{module}' is part of tracetap, and has no probes")));
        }
        Ok(match survey(&[module.into()], &[])?[..] {
            [] => {
                let hint = Some(suggestion(
                    module,
                    module_names("tracetap_code", "available")?.iter().map(String::as_str),
                ))
                .filter(|hint| !hint.is_empty());
                let hint = hint.unwrap_or_else(|| {
                    "; if it is not on the code path but will be loaded, -Z waits for it".into()
                });
                Outlook::Missing(format!("no module '{module}' on {}{hint}", self.node()))
            }
            [false] if mode_of(description) != Mode::Off => Outlook::MayGrow,
            // A library's functions are known to be NIFs only when it has been loaded.
            _ if SHAPES.of(description).all(|shape| shape.name.starts_with("nif-"))
                && mode_of(description) != Mode::Off =>
            {
                Outlook::MayGrow
            }
            _ => Outlook::Complete,
        })
    }

    fn probe_names(&self) -> Vec<&'static str> {
        SHAPES.family(true).map(|shape| shape.name).into()
    }

    fn samples(&self) -> bool {
        true
    }

    fn filter(&self, asked: Filtering) -> Result<Box<dyn host::Filter>, Error> {
        Ok(Box::new(Filter::new(asked)?))
    }

    fn explain(&self, tracer: &Live) -> Vec<String> {
        explain::explain(tracer)
    }

    fn counts(&self, tracer: &Live) -> Vec<(&'static Probe, u64)> {
        counts::read(tracer)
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
        // Sessions end with the server. A tracer that is stopping must hear of that, even before the armer has.
        server::pid().filter(|its| !its.is_alive()).inspect(|dead| server::give_up(*dead, server::GONE));
        profile::flush();
    }

    fn event_cost(&self) -> host::EventCost {
        crate::remote::event_cost()
    }

    fn losses(&self, tracer: &host::Live) -> Vec<String> {
        let uncaught = crate::plan::uncaught::warning(tracer, &crate::event::returns::Ended::list());
        crate::remote::losses(tracer)
            .into_iter()
            .chain(uncaught)
            .chain(crate::probes::missed_ports(tracer))
            .collect()
    }

    fn thread_word(&self) -> &'static str {
        "scheduler"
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
