//! What is done when one of the [hooks](crate::functions::hooks) is called.

use crate::arm::conflicts;
use crate::enif::{Term, Traced, Type, atoms};
use crate::event::{loads, returns, stacks, structs};
use crate::filter::tasks::{self, Root};
use crate::functions::Mode;
use crate::functions::hooks::Hook;
use crate::functions::shapes::mode_of;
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
            Self::Halt | Self::Shutdown => host::program_ends(),
            Self::Trace => {}
            Self::Pattern => conflicts::expect_change(),
            Self::Hibernate => returns::hibernate(call.task.promised_immediate()),
            Self::Purge if argument(1)?.is(atoms::complete()) => {
                stacks::forget_addresses();
                probes::forget_funs();
            }
            Self::Purge => {}
            Self::Prepare => structs::note_module(argument(0)?)?,
            Self::Load => loads::begin(),
            Self::OnLoad => {
                loads::begin();
                warn_of_on_load(argument(0)?.atom_name(&mut [0; 1024])?);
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

    pub fn leave(self) {
        match self {
            Self::Load | Self::OnLoad => loads::end(),
            Self::Trace => probes::another_tool_has_come(),
            _ => {}
        }
    }
}

/// The VM cannot arm a module until its `on_load` function has returned.
#[inline(never)]
fn warn_of_on_load(module: &str) {
    let names_it = |description: &Description| {
        mode_of(description) != Mode::Off && crate::functions::is_module(&description.module, module)
    };
    for tracer in host::running_tracers().iter().filter(|tracer| tracer.descriptions().any(names_it)) {
        tracer.warn(&format!(
            "{module} is traced from the end of its on_load function; the VM shows no call of it before then"
        ));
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
