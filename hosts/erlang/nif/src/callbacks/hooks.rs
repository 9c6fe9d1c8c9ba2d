//! What is done when one of the [hooks](crate::functions::hooks) is called.

use crate::arm::conflicts;
use crate::enif::{Term, Traced, Type, atoms};
use crate::event::{loads, returns, stacks, structs};
use crate::filter::tasks::{self, Root};
use crate::functions::hooks::Hook;
use crate::functions::shapes::mode_of;
use crate::functions::{self, Mode};
use crate::jit::on_load;
use crate::probes;
use crate::vm::names;
use tracetap_host as host;
use tracetap_host::Description;

impl Hook {
    /// The event's message is the call's arguments.
    #[cold]
    pub fn enter(self, call: &Traced) -> Option<()> {
        let argument = |index| call.message.list().nth(index);
        match self {
            Self::Halt if !skips_exit_handlers(call.message) => {}
            Self::Halt | Self::Shutdown => {
                on_load::close();
                host::program_ends();
            }
            Self::Trace => {}
            Self::Pattern => {
                if on_load::close() {
                    host::warn_all(
                        "another tool has set a pattern, so the rest of an on_load function's calls are not seen",
                    );
                }
                conflicts::expect_change();
            }
            Self::Hibernate => returns::hibernate(call.task.promised_immediate()),
            Self::Purge if argument(1)?.is(atoms::complete()) => {
                stacks::forget_addresses();
                probes::forget_funs();
            }
            Self::Purge => {}
            Self::Prepare => structs::note_module(argument(0)?)?,
            Self::Load | Self::Finish => loads::begin(),
            Self::OnLoad => {
                loads::begin();
                on_load::disarm(argument(0)?);
            }
            Self::Register => {
                let is_free = |name: &Term| name.type_of() == Type::Atom && name.env.whereis(*name).is_none();
                let (name, task) =
                    (argument(0).filter(is_free)?.promised_immediate(), argument(1)?.as_local_task()?);
                names::note(task, name);
                tasks::adopt(Root::Name(name), task);
            }
            Self::ApplicationStart => {
                // The only tuple is the record `appl_data`, whose first field is the name.
                let name =
                    call.message.list().find_map(|argument| argument.tuple().nth(1))?.promised_immediate();
                tasks::adopt(Root::Application(name), call.task.promised_immediate());
            }
        }
        Some(())
    }

    /// It is given the value returned, or the exception.
    pub fn leave(self, outcome: Term) {
        match self {
            Self::Finish => {
                loads::end();
                let waiting = outcome.as_tuple().filter(|[tag, _]| tag.is(outcome.env.atom("on_load")));
                waiting.into_iter().flat_map(|[_, modules]| modules.list()).for_each(arm_early);
            }
            Self::Load | Self::OnLoad => loads::end(),
            Self::Trace => probes::another_tool_has_come(),
            _ => {}
        }
    }
}

/// The VM does not arm a module until its `on_load` function has returned.
#[inline(never)]
fn arm_early(module: Term) {
    let name = module.to_text().unwrap_or_default();
    let names_it = |description: &Description| {
        mode_of(description) != Mode::Off && functions::is_module(&description.module, &name)
    };
    let mut tracers = host::running_tracers();
    tracers.retain(|tracer| !functions::is_own(&name) && tracer.descriptions().any(names_it));
    if !tracers.is_empty() && on_load::arm(module).is_none() {
        let warning = format!(
            "{name} is traced from the end of its on_load function; its calls before then are seen only on the direct route, and before OTP 27 not beside another tool"
        );
        tracers.iter().for_each(|tracer| tracer.warn(&warning));
    }
}

/// Whether `erlang:halt/2` with these arguments ends the VM by `abort` or `_exit`, as it does after
/// a crash dump.
fn skips_exit_handlers(arguments: Term) -> bool {
    let (env, mut arguments) = (arguments.env, arguments.list());
    let no_flush = |[name, value]: [Term; 2]| name.is(env.atom("flush")) && value.is(env.atom("false"));
    arguments.next().is_some_and(|status| {
        status.is(env.atom("abort")) || matches!(status.type_of(), Type::List | Type::Bitstring)
    }) || arguments.next().is_some_and(|options| options.list().filter_map(Term::as_tuple).any(no_flush))
}
