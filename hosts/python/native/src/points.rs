//! Probes on one line, such as `python:shop:bill:line-12`. Each is made when its line is first reached.

use crate::functions::Function;
use crate::probes::{self, line_of};
use crate::python::{Gil, Guarded};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tracetap_host::{self as host, Description, Probe};

/// The tracers' descriptions that name a line.
static WANTED: Guarded<RefCell<Vec<(u32, Description)>>> = Guarded::new(RefCell::new(Vec::new()));
/// By the address of its function, and its line.
static PROBES: Guarded<RefCell<BTreeMap<(usize, u32), &Probe>>> = Guarded::new(RefCell::new(BTreeMap::new()));

static IS_ANY_WANTED: AtomicBool = AtomicBool::new(false);

pub fn set_descriptions(gil: Gil, descriptions: &[Description]) {
    let all: Vec<_> = descriptions.iter().filter_map(|its| Some((line_of(its)?, its.clone()))).collect();
    IS_ANY_WANTED.store(!all.is_empty(), Relaxed);
    WANTED.with(gil, |wanted| wanted.replace(all));
}

#[inline]
pub fn is_any_wanted() -> bool {
    IS_ANY_WANTED.load(Relaxed)
}

/// The probe on a function's line, if some tracer names that.
pub fn at(gil: Gil, function: &'static Function, line: u32) -> Option<&'static Probe> {
    let names_it =
        |(its, description): &(u32, Description)| *its == line && function.is_named_by(description);
    WANTED.with(gil, |wanted| wanted.borrow().iter().any(names_it)).then_some(())?;
    let introduce = || {
        let mut shape = probes::line_shape(format!("line-{line}").leak());
        shape.by_name_only = true;
        let family = Probe::family(function.place(), &[shape.leak()]);
        host::introduce(&[family]);
        &family[0]
    };
    let key = (std::ptr::from_ref(function).addr(), line);
    Some(PROBES.with(gil, |probes| *probes.borrow_mut().entry(key).or_insert_with(introduce)))
}
