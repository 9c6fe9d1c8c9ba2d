//! Probes on one line, such as `python:shop:bill:line-12`. Each is made when a tracer names it.

use crate::functions::Function;
use crate::probes;
use crate::python::{Gil, Guarded};
use std::cell::RefCell;
use tracetap_host::{self as host, Error, Location, Probe};

const MAX_POINTS: usize = 1000;

static POINTS: Guarded<RefCell<Vec<(u32, &Probe)>>> = Guarded::new(RefCell::new(Vec::new()));

/// With no function, it is that line of whichever of the module's functions has it.
pub fn introduce(gil: Gil, place: Location, line: u32) -> Result<(), Error> {
    let mut points = POINTS.get(gil).borrow_mut();
    let is_it = |(its, probe): &(u32, &Probe)| {
        (*its, probe.place.module, probe.place.function) == (line, place.module, place.function)
    };
    if points.iter().any(is_it) {
        return Ok(());
    }
    if points.len() >= MAX_POINTS {
        return Err(format!("a program can have probes on at most {MAX_POINTS} single lines").into());
    }
    let mut shape = probes::line_shape(format!("line-{line}").leak());
    shape.by_name_only = true;
    let family = Probe::family(place, &[shape.leak()]);
    points.push((line, &family[0]));
    host::introduce(&[family]);
    Ok(())
}

#[inline]
pub fn is_any_wanted(gil: Gil) -> bool {
    POINTS.get(gil).borrow().iter().any(|(_, probe)| probe.is_wanted())
}

/// The wanted probes on a function's line.
pub fn at(gil: Gil, function: &Function, line: u32) -> impl Iterator<Item = &'static Probe> {
    let all = (0..).map_while(move |index| POINTS.get(gil).borrow().get(index).copied());
    let is_in_it = |Location { module, function: name, .. }| {
        module == function.name.module && ["", function.name.function].contains(&name)
    };
    all.filter(move |(its, probe)| *its == line && probe.is_wanted() && is_in_it(probe.place))
        .map(|(_, probe)| probe)
}
