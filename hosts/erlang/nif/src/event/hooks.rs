//! The functions that the host must hear of, whether or not a tracer wants them. They are armed with
//! a state of their own, so that no [gate](crate::plan::gate) turns their calls away.

use super::{Traced, returns};
use crate::enif::{Term, Type};
use crate::filter::tasks::{self, Root};
use crate::functions::Mode;
use crate::plan::{counts, loads};
use crate::{names, probes};
use tracetap_core::host;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hook {
    /// It may end the VM without running the C library's exit handlers.
    Halt,
    /// `init:stop` or `init:restart` is about to kill every process and unload every module.
    Shutdown,
    /// It throws the process's stack away, pending returns and all.
    Hibernate,
    /// The module that is its first argument is about to be replaced or deleted.
    Forewarning,
    /// It changes which code is loaded.
    Load,
    Register,
    ApplicationStart,
    /// Another tool is setting trace flags.
    Trace,
}

pub const HOOKS: [(&str, &str, u32, Hook); 13] = [
    ("init", "kill_all_pids", 2, Hook::Shutdown),
    ("erlang", "halt", 2, Hook::Halt),
    ("erlang", "hibernate", 3, Hook::Hibernate),
    ("proc_lib", "hibernate", 3, Hook::Hibernate),
    ("erlang", "prepare_loading", 2, Hook::Forewarning),
    ("code", "delete", 1, Hook::Forewarning),
    ("erlang", "finish_loading", 1, Hook::Load),
    ("erlang", "finish_after_on_load", 2, Hook::Load),
    ("erlang", "delete_module", 1, Hook::Load),
    ("erlang", "register", 2, Hook::Register),
    ("erlang", "trace", 3, Hook::Trace),
    // The first is from OTP 27.
    ("application_master", "init", 3, Hook::ApplicationStart),
    ("application_master", "init", 4, Hook::ApplicationStart),
];

impl Hook {
    pub fn of(module: &str, name: &str, arity: u32) -> Option<Self> {
        HOOKS.iter().find(|hook| (hook.0, hook.1, hook.2) == (module, name, arity)).map(|hook| hook.3)
    }

    pub fn mode(self) -> Mode {
        if matches!(self, Self::Load | Self::Trace) { Mode::Returns } else { Mode::Entries }
    }

    /// The event's message is the call's arguments.
    #[cold]
    pub fn enter(self, call: &Traced) -> Option<()> {
        let argument = |index| call.message.list().nth(index);
        match self {
            Self::Halt if !skips_exit_handlers(call.message) => {}
            Self::Halt | Self::Shutdown => host::program_ends(),
            Self::Trace => {}
            Self::Hibernate => returns::forget(call.task),
            Self::Forewarning => counts::forewarn(argument(0)?),
            Self::Load => {
                counts::await_last_reading();
                loads::begin();
            }
            Self::Register => {
                let is_free = |name: &Term| name.type_of() == Type::Atom && !name.env.is_registered(*name);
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
            Self::Load => loads::end(),
            Self::Trace => probes::another_tool_has_come(),
            _ => {}
        }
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
