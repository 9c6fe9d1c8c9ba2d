//! Finds the functions that a description names, by having Erlang list their modules.

use super::is_module;
use super::shapes::{SHAPES, mode_of};
use super::{Function, Mode, introduce, is_own};
use crate::enif::owned::with_env;
use crate::enif::{Immediate, Term};
use crate::vm::erlang;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use tracetap_abi::Role;
use tracetap_host::{self as host, Description, Error, TracerState, lock};

static SIZES: Mutex<BTreeMap<Immediate, Option<usize>>> = Mutex::new(BTreeMap::new());

/// How many functions a module has, if all of them have been listed.
pub fn module_size(module: Immediate) -> Option<usize> {
    lock(&SIZES).get(&module).copied().flatten()
}

/// Introduces the functions of some modules, loaded or on the code path, that these descriptions may match; or
/// with none, all of them. Returns for each module that exists whether all could be listed.
pub fn introduce_modules(modules: &[String], descriptions: &[&Description]) -> Result<Vec<bool>, Error> {
    let listings = erlang::list_functions(modules)?;
    let of_any_kind = |description| SHAPES.of(description).any(|shape| shape.role != Role::Instant);
    let descriptions: Vec<_> = descriptions.iter().map(|its| (*its, of_any_kind(its))).collect();
    let (mut found, mut natives) = (Vec::new(), Vec::new());
    with_env(|env| {
        let [local, bif, nif] = ["local", "bif", "nif"].map(|kind| env.atom(kind));
        for (module, is_whole, functions) in &listings {
            lock(&SIZES).insert(*module, is_whole.then_some(functions.len()));
            for &(name, arity, kind) in functions {
                let native = (kind == bif).then_some(&SHAPES.bif).or((kind == nif).then_some(&SHAPES.nif));
                let is_named = |(its, of_any_kind): &(&Description, bool)| {
                    (*of_any_kind || native.is_some()) && names_function(its, env.lend(name), arity)
                };
                if descriptions.is_empty() || descriptions.iter().any(is_named) {
                    let function = Function::record(env.lend(*module), env.lend(name), arity, kind != local);
                    let native = native.filter(|_| !is_own(function.module_name()));
                    natives.extend(native.map(|shapes| function.make_native(shapes)));
                    found.push(function);
                }
            }
        }
    });
    introduce(&found);
    host::introduce(&natives);
    Ok(listings.iter().map(|(_, is_whole, _)| *is_whole).collect())
}

fn names_function(description: &Description, name: Term, arity: u32) -> bool {
    let matches =
        |name| description.function.matches(name) || description.function.matches(&format!("{name}/{arity}"));
    name.atom_name(&mut [0; 1024]).is_some_and(matches)
}

/// Introduces what the tracers may want of modules that have just been loaded. Modules that the same descriptions
/// match are asked for together.
pub fn introduce_loaded(modules: &BTreeSet<Immediate>, tracers: &[Arc<TracerState>]) -> Result<(), Error> {
    let descriptions = tracers.iter().flat_map(|tracer| tracer.descriptions());
    let of_calls: Vec<_> = descriptions.filter(|it| mode_of(it) != Mode::Off).collect();
    let mut groups = BTreeMap::<Vec<usize>, Vec<String>>::new();
    for module in modules.iter().map(|module| module.to_text()) {
        let matching = (0..of_calls.len()).filter(|index| is_module(&of_calls[*index].module, &module));
        groups.entry(matching.collect()).or_default().push(module);
    }
    for (matching, modules) in groups.iter().filter(|(matching, _)| !matching.is_empty()) {
        introduce_modules(modules, &matching.iter().map(|index| of_calls[*index]).collect::<Vec<_>>())?;
    }
    Ok(())
}
