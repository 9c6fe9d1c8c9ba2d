//! Probes on one line, such as `python:shop:bill:line-12`. Each is made when its line is first reached.

use crate::functions::Function;
use crate::probes::{self, line_of};
use crate::python::{Gil, Guarded};
use std::cell::RefCell;
use std::collections::BTreeMap;
use tracetap_host::{self as host, Description, Probe};

/// The tracers' descriptions that name a line.
static WANTED: Guarded<RefCell<Vec<(u32, Description)>>> = Guarded::new(RefCell::new(Vec::new()));
/// By the address of its function, and its line.
static PROBES: Guarded<RefCell<BTreeMap<(usize, u32), &Probe>>> = Guarded::new(RefCell::new(BTreeMap::new()));

pub fn set_descriptions(gil: Gil, descriptions: &[Description]) {
    WANTED
        .get(gil)
        .replace(descriptions.iter().filter_map(|its| Some((line_of(its)?, its.clone()))).collect());
}

#[inline]
pub fn is_any_wanted(gil: Gil) -> bool {
    !WANTED.get(gil).borrow().is_empty()
}

/// The probe on a function's line, if some tracer names that.
pub fn at(gil: Gil, function: &'static Function, line: u32) -> Option<&'static Probe> {
    WANTED
        .get(gil)
        .borrow()
        .iter()
        .find(|(its, description)| *its == line && function.is_named_by(description))?;
    let introduce = || {
        let mut shape = probes::line_shape(format!("line-{line}").leak());
        shape.by_name_only = true;
        let family = Probe::family(function.place(), &[shape.leak()]);
        host::introduce(&[family]);
        &family[0]
    };
    Some(
        *PROBES
            .get(gil)
            .borrow_mut()
            .entry((std::ptr::from_ref(function).addr(), line))
            .or_insert_with(introduce),
    )
}
