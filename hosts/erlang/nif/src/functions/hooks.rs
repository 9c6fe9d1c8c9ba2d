//! The functions whose calls the host must know of, whether or not a tracer wants them.

use super::Mode;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hook {
    /// It may end the VM without running the C library's exit handlers.
    Halt,
    /// `init:stop` or `init:restart` is about to kill every process and unload every module.
    Shutdown,
    /// It throws the process's stack away, pending returns and all.
    Hibernate,
    /// It may free a module's old code.
    Purge,
    /// It changes which code is loaded.
    Load,
    /// The same, or it leaves code waiting for its `on_load` function.
    Finish,
    /// The same, at the end of a module's `on_load` function.
    OnLoad,
    /// A module is about to be loaded.
    Prepare,
    Register,
    ApplicationStart,
    /// Another tool is setting trace flags.
    Trace,
    /// Another tool is setting patterns, which before OTP 27 may displace ours.
    Pattern,
}

pub const HOOKS: [(&str, &str, u32, Hook); 14] = [
    ("init", "kill_all_pids", 2, Hook::Shutdown),
    ("erlang", "halt", 2, Hook::Halt),
    ("erlang", "hibernate", 3, Hook::Hibernate),
    ("proc_lib", "hibernate", 3, Hook::Hibernate),
    ("erts_internal", "purge_module", 2, Hook::Purge),
    ("erts_internal", "trace_pattern", 3, Hook::Pattern),
    ("erlang", "finish_loading", 1, Hook::Finish),
    ("erlang", "finish_after_on_load", 2, Hook::OnLoad),
    ("erlang", "prepare_loading", 2, Hook::Prepare),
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
        if matches!(self, Self::Load | Self::Finish | Self::OnLoad | Self::Trace) {
            Mode::Returns
        } else {
            Mode::Entries
        }
    }
}
