//! The core's tables for `tracetap.hold`, `tracetap.edit`, `tracetap.emit` and `tracetap.origins`, and what those do in `create`.

#![allow(unsafe_code, reason = "the boundary with backends")]

use super::export;
use super::host;
use super::setup::SetupContext;
use crate::backend::stage::MemberFilter;
use crate::event::derive::extensions as services;
use crate::model::probe::{Location, MAX_ARGUMENTS, Probe, Shape};
use crate::sys::c::{c_string, string};
use crate::sys::{PerProcess, lock};
use std::collections::BTreeMap;
use std::ffi::{c_char, c_void};
use std::ptr;
use std::sync::Mutex;
use tracetap_abi::ArgumentType;
use tracetap_abi::raw::{tt_edit, tt_emit, tt_hold, tt_origin, tt_origins, tt_setup};

const MAX_PROBES: usize = 256;

static HOLD: tt_hold = tt_hold {
    size: size_of::<tt_hold>() as u32,
    open: open_hold,
    hold: services::hold,
    held: services::held,
    release: services::release,
    discard: services::discard,
    by_request,
};

static EDIT: tt_edit = tt_edit {
    size: size_of::<tt_edit>() as u32,
    open: open_edit,
    replace: services::replace,
    with_element: services::with_element,
    cut: services::cut,
    build: services::build,
    filter_members,
};

static EMIT: tt_emit = tt_emit { size: size_of::<tt_emit>() as u32, declare, emit: services::emit };

static ORIGINS: tt_origins = tt_origins { size: size_of::<tt_origins>() as u32, find: find_origin };

/// A probe is never freed, so each is made once: by its provider, its name and those of its arguments.
static DECLARED: PerProcess<Mutex<BTreeMap<Vec<String>, &'static Probe>>> = PerProcess::new();

/// See `tt_setup::extension`.
pub unsafe extern "C" fn find(name: *const c_char) -> *const c_void {
    // SAFETY: a backend lends the name.
    match unsafe { string(name) }.as_str() {
        "tracetap.results" => ptr::from_ref(&export::EXTENSION).cast(),
        "tracetap.hold" => ptr::from_ref(&HOLD).cast(),
        "tracetap.edit" => ptr::from_ref(&EDIT).cast(),
        "tracetap.emit" => ptr::from_ref(&EMIT).cast(),
        "tracetap.origins" => ptr::from_ref(&ORIGINS).cast(),
        name => host::current().extension(name),
    }
}

unsafe extern "C" fn open_hold(setup: *mut tt_setup) {
    // SAFETY: a backend passes back the setup that it was lent.
    unsafe { SetupContext::of(setup) }.created.derives.holds = true;
}

unsafe extern "C" fn by_request(setup: *mut tt_setup) {
    // SAFETY: a backend passes back the setup that it was lent.
    let lent = unsafe { SetupContext::of(setup) };
    lent.created.derives.holds_by_request = true;
    lent.created.reads |= tracetap_abi::raw::TT_READS_HOPS;
}

unsafe extern "C" fn find_origin(request: u64, out: *mut tt_origin) -> bool {
    // SAFETY: a backend lends room for an origin.
    crate::event::origins::find(request).map(|origin| unsafe { out.write(origin) }).is_some()
}

unsafe extern "C" fn open_edit(setup: *mut tt_setup) {
    // SAFETY: a backend passes back the setup that it was lent.
    unsafe { SetupContext::of(setup) }.created.derives.edits = true;
}

unsafe extern "C" fn filter_members(setup: *mut tt_setup, filter: MemberFilter) {
    // SAFETY: a backend passes back the setup that it was lent.
    unsafe { SetupContext::of(setup) }.created.derives.member_filter = Some(filter);
}

unsafe extern "C" fn declare(
    setup: *mut tt_setup,
    name: *const c_char,
    arguments: *const *const c_char,
    count: u32,
) -> u32 {
    // SAFETY: a backend passes back the setup that it was lent, and lends the name and `count` more.
    let (lent, name, arguments) = unsafe {
        let arguments = (0..MAX_ARGUMENTS.min(count as usize)).map(|index| string(*arguments.add(index)));
        (SetupContext::of(setup), string(name), arguments.collect::<Vec<_>>())
    };
    let number = lent.created.derives.emits.len();
    if name.is_empty() || count as usize > MAX_ARGUMENTS || number == MAX_PROBES {
        lent.misuse = Some("it may declare up to 256 probes, each with a name and up to 64 arguments");
    } else {
        let names = [vec![lent.backend().name.clone(), name], arguments].concat();
        lent.created
            .derives
            .emits
            .push(*lock(&DECLARED).entry(names).or_insert_with_key(|names| make_probe(names)));
    }
    number as u32
}

fn make_probe(names: &[String]) -> &'static Probe {
    let argument = |name: &String| (&*Box::leak(c_string(name).into_boxed_c_str()), ArgumentType::Any);
    let arguments: Vec<_> = names[2..].iter().map(argument).collect();
    let shape = Shape::new(names[0].clone().leak(), names[1].clone().leak(), &arguments);
    &Probe::family(Location::default(), &[shape.leak()])[0]
}
