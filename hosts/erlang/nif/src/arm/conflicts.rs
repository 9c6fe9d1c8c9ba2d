//! What could not be armed because another tool has it, as can happen before OTP 27.

use crate::functions::shapes::tracer_mode;
use crate::functions::{Function, Mode};
use crate::plan::calls::Calls;
use crate::plan::spec::Spec;
use crate::vm::Mfa;
use std::sync::Arc;
use tracetap_host::TracerState;

/// How many functions a warning names.
const MAX_NAMED: usize = 5;

/// `taken` is from [`arm_calls`](crate::vm::erlang::arm_calls). Each tracer is told what it lacks, and the plan forgets
/// that it has those: so they are tried again as the next tracer comes, and that one is told too.
pub fn report(taken: &[Option<Mfa>], calls: &mut Calls, tracers: &[Arc<TracerState>]) {
    let functions: Vec<_> = taken.iter().flatten().filter_map(|mfa| mfa.find()).collect();
    functions.iter().for_each(|function| calls.invalidate(function.mfa));
    let has_on_load = taken.contains(&None);
    if has_on_load {
        calls.on_load = Spec::default();
    }
    for tracer in tracers {
        let lacking: Vec<_> = functions.iter().filter(|function| needs(tracer, function)).collect();
        let named: Vec<_> =
            lacking.iter().take(MAX_NAMED).map(|function| function.frame.text.as_str()).collect();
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
        if has_on_load && tracer_mode(tracer) != Mode::Off {
            tracer.warn(
                "another tool traces code as it is loaded, so code that is loaded from now on is not traced",
            );
        }
    }
}

/// It is not known which tracers rely on a hook or a tap, so all are warned about those.
fn needs(tracer: &TracerState, function: &Function) -> bool {
    function.hook.is_some()
        || function.tap.is_some()
        || function.entries().chain(function.ends()).any(|probe| tracer.demand(probe).is_some())
}
