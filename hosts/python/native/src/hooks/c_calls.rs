//! Calls of functions in C, from 3.12.
//!
//! The interpreter tells of them where they are made, and one place may call now one function and now another. So
//! no place can be disabled, and every call in the program passes through the hook. It is therefore set only for a
//! description that names such a function, and never for a glob that also names Python's.

use crate::event::{self, CallEvent, EventKind};
use crate::functions::{self, Function, Sort};
use crate::python::{CFunction, Gil, Guarded, Object, Quiet};
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use tracetap_host::{self as host, Description};

/// Past this many, the functions that have been met are forgotten, and met again.
const MAX_MET: usize = 50_000;

struct Calls {
    /// The texts of the descriptions that have been found to name functions in C.
    noted: BTreeSet<String>,
    /// Those of them that the tracers have now.
    wanted: Vec<Description>,
    /// Each function that has been called since then, if it has probes.
    met: BTreeMap<[usize; 2], Option<&'static Function>>,
}

static CALLS: Guarded<RefCell<Calls>> =
    Guarded::new(RefCell::new(Calls { noted: BTreeSet::new(), wanted: Vec::new(), met: BTreeMap::new() }));

/// A function in C, the [arming](functions::arming) at which it was met, and what was found.
type Recent = ([usize; 2], u64, Option<&'static Function>);

thread_local! {
    /// Those that this thread has called lately, so that it seldom takes the host's lock.
    static RECENT: Box<[Cell<Recent>; 256]> = Box::new([const { Cell::new(([0; 2], 0, None)) }; _]);
}

pub fn note(gil: Gil, description: &Description) {
    CALLS.with(gil, |calls| calls.borrow_mut().noted.insert(description.to_string()));
}

/// Takes the tracers' descriptions, before the [arming](functions::arming) changes. True if any names a function in C.
pub fn arm(gil: Gil, descriptions: &[Description]) -> bool {
    CALLS.with(gil, |calls| {
        let Calls { noted, wanted, met } = &mut *calls.borrow_mut();
        *wanted = descriptions.iter().filter(|its| noted.contains(&its.to_string())).cloned().collect();
        met.clear();
        !wanted.is_empty()
    })
}

#[cold]
fn meet(gil: Gil, callee: CFunction) -> Option<&'static Function> {
    if let Some(known) = CALLS.with(gil, |calls| calls.borrow().met.get(&callee.identity()).copied()) {
        return known;
    }
    let _quiet = Quiet::begin(gil);
    let function = Function::named(gil, callee.names().each_ref().map(String::as_str), Sort::InC);
    CALLS.with(gil, |calls| {
        let calls = &mut *calls.borrow_mut();
        if calls.wanted.iter().any(|description| function.is_named_by(description)) {
            functions::introduce(gil, [function]);
        }
        if calls.met.len() >= MAX_MET {
            calls.met.clear();
        }
        *calls.met.entry(callee.identity()).or_insert(function.probed.get().and(Some(function)))
    })
}

fn find(gil: Gil, callee: CFunction) -> Option<&'static Function> {
    let (identity, arming) = (callee.identity(), functions::arming());
    let found = RECENT.try_with(|recent| {
        let place = &recent[(host::scatter(identity[0] as u64) >> 56) as usize];
        if (place.get().0, place.get().1) != (identity, arming) {
            place.set((identity, arming, meet(gil, callee)));
        }
        place.get().2
    });
    found.unwrap_or_else(|_| meet(gil, callee))
}

pub fn on_call<'g>(callable: Object<'g>, first: Option<Object<'g>>, shape: usize, step: CallEvent<'g>) {
    let gil = callable.gil();
    let fire = || {
        let callee = CFunction::of(callable).filter(|_| event::has_begun(gil))?;
        let function = find(gil, callee)?;
        let probed = function.probed.get().filter(|probed| probed.counts[shape].is_wanted())?;
        let about = EventKind::CCall(function, step, &[callee.instance(), first]);
        probed.count(shape).then(|| event::fire_call(gil, probed, shape, about))
    };
    fire().unwrap_or_else(|| host::charge(event::hook_cost()));
}
