//! The loading and purging of modules.
//!
//! Code is *prepared* under its name, in any process, and later *finished* by a reference that does
//! not tell the name. So the names are kept in between. The lock is no burden beside the loading.

#![allow(unsafe_code, reason = "the boundary with the VM")]

use super::table::Id;
use super::{fire, tags};
use crate::enif::{Immediate, Term, Traced, Type, atoms, sys};
use crate::event::lend;
use crate::functions;
use crate::functions::Mode;
use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_int;
use std::sync::Mutex;
use tracetap_abi::Value;
use tracetap_host::lock;

/// The names of modules that were prepared before this many others, and never finished, are forgotten.
const MAX_PREPARED: usize = 10_000;

struct Loading {
    /// The hash of each reference, and its module.
    prepared: VecDeque<(u64, Immediate)>,
    /// The modules that each process is preparing or finishing. One prepared unseen has no name.
    in_hand: BTreeMap<usize, Vec<Option<Immediate>>>,
}

static LOADING: Mutex<Loading> = Mutex::new(Loading { prepared: VecDeque::new(), in_hand: BTreeMap::new() });

unsafe extern "C" {
    fn enif_hash(kind: c_int, term: sys::Term, salt: u64) -> u64;
}

/// The program may pass anything for a reference, and the VM would hash the whole of it.
fn hash(reference: Term) -> u64 {
    const INTERNAL: c_int = 1;
    if reference.type_of() != Type::Reference {
        return 0;
    }
    // SAFETY: the term is valid for this call. Each hash has only 32 bits.
    unsafe { enif_hash(INTERNAL, reference.raw(), 0) << 32 ^ enif_hash(INTERNAL, reference.raw(), 1) }
}

pub fn wanted() -> Mode {
    if Id::ModuleLoad.is_wanted() { Mode::Returns } else { Mode::Off }
}

pub fn forget_stale() {
    if wanted() == Mode::Off {
        *lock(&LOADING) = Loading { prepared: VecDeque::new(), in_hand: BTreeMap::new() };
    }
}

fn fire_for(event: &Traced, id: Id, module: Option<Term>) {
    if !module.is_some_and(|module| module.atom_name(&mut [0; 1024]).is_none_or(functions::is_own)) {
        fire(event, id, &[module.map_or(Value::NONE, lend::term)]);
    }
}

/// `erlang:prepare_loading(Module, Code)`.
pub fn prepare(call: &Traced) {
    if wanted() != Mode::Off {
        let module = call.message.list().next().filter(|module| module.type_of() == Type::Atom);
        lock(&LOADING).in_hand.insert(call.task.raw(), vec![module.map(Term::promised_immediate)]);
    }
}

pub fn prepared(event: &Traced, value: Option<Term>) {
    let mut loading = lock(&LOADING);
    let module = loading.in_hand.remove(&event.task.raw()).and_then(|modules| *modules.first()?);
    if let (Some(module), Some(reference)) = (module, value.filter(|value| value.tuple().len() == 0)) {
        if loading.prepared.len() == MAX_PREPARED {
            loading.prepared.pop_front();
        }
        loading.prepared.push_back((hash(reference), module));
    }
}

/// `erlang:finish_loading(References)`. It may fail, and be tried again with the same references.
pub fn finish(call: &Traced) {
    if let Some(references) = call.message.list().next().filter(|_| wanted() != Mode::Off) {
        let mut loading = lock(&LOADING);
        let name =
            |hash| loading.prepared.iter().rev().find(|(its, _)| *its == hash).map(|(_, module)| *module);
        let modules = references.list().take(MAX_PREPARED).map(hash).map(name).collect();
        loading.in_hand.insert(call.task.raw(), modules);
    }
}

pub fn finished(event: &Traced, value: Option<Term>) {
    let modules = lock(&LOADING).in_hand.remove(&event.task.raw());
    for module in modules.filter(|_| value.is_some_and(|value| value.is(atoms::ok()))).unwrap_or_default() {
        fire_for(event, Id::ModuleLoad, module.map(|module| event.task.env.lend(module)));
    }
}

/// Fires for a call with the arguments `Module, Step`, if it has come to this step.
fn fire_at(call: &Traced, step: Immediate, id: Id) {
    if call.message.list().nth(1).is_some_and(|its| its.is(step)) {
        fire_for(call, id, call.message.list().next());
    }
}

/// `erlang:finish_after_on_load(Module, Keep)`.
pub fn finish_after_on_load(call: &Traced) {
    fire_at(call, tags::r#true(), Id::ModuleLoad);
}

/// `erts_internal:purge_module(Module, Step)`.
pub fn purge(call: &Traced) {
    fire_at(call, tags::complete(), Id::ModulePurge);
}
