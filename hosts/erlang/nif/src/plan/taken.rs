//! What could not be armed because another tool has it, as can happen before OTP 27.

use super::calls::Calls;
use super::mode_of;
use super::spec::Spec;
use crate::enif::Term;
use crate::functions::{Function, Mfa, Mode};
use std::sync::Arc;
use tracetap_core::host::Live;

/// How many functions a warning names.
const MOST_NAMED: usize = 5;

/// Takes the answer of `tracetap_vm:arm/1`. Each tracer is told what it lacks, and the plan forgets that it
/// has those: so they are tried again as the next tracer comes, and that one is told too.
pub fn heed(taken: Term, calls: &mut Calls, tracers: &[Arc<Live>]) {
    let function = |[module, name, arity]: [Term; 3]| Mfa::of(module, name, arity.as_u64()? as u32).find();
    let functions: Vec<_> = taken.list().filter_map(Term::as_tuple).filter_map(function).collect();
    functions.iter().for_each(|function| calls.doubt(function.mfa));
    let has_on_load = taken.list().any(|its| its.is(its.env.atom("on_load")));
    if has_on_load {
        calls.on_load = Spec::default();
    }
    for tracer in tracers {
        let lacking: Vec<_> = functions.iter().filter(|function| needs(tracer, function)).collect();
        let named: Vec<_> = lacking.iter().take(MOST_NAMED).map(|function| function.text.as_str()).collect();
        let more = match lacking.len() - named.len() {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        if !named.is_empty() {
            tracer.warn(&format!(
                "another tool traces {}{more}, so those calls are not seen; before OTP 27 a function can be \
                 shared only with a local pattern, such as dbg:tpl sets",
                named.join(", ")
            ));
        }
        if has_on_load && mode_of(tracer) != Mode::Off {
            tracer.warn(
                "another tool traces code as it is loaded, so code that is loaded from now on is not traced",
            );
        }
    }
}

/// It is not known which tracers rely on a hook or a tap, so all are told of those.
fn needs(tracer: &Live, function: &Function) -> bool {
    function.hook.is_some()
        || function.tap.is_some()
        || function.entries().chain(function.ends()).any(|probe| tracer.demand(probe).is_some())
}
