//! Undoes what a server had armed, when it cannot do that itself.
//!
//! Only Erlang code can disarm the VM, and `init:restart()` or a purge may have taken every process and
//! module of ours. So the library keeps the code of `tracetap_cleanup`. It
//! asks `kernel_safe_sup`, which every node has, to start a process that loads the module and runs it.

use crate::enif::owned::Owned;
use crate::enif::{Env, Immediate, Term, atoms};
use std::sync::Mutex;
use std::time::Duration;
use tracetap_host::{Error, lock, sleep};

const POLL: Duration = Duration::from_millis(5);
/// How many times [`Cleanup::finish`] looks, which makes 20 seconds.
const MAX_POLLS: u32 = 4000;

static CODE: Mutex<Option<Owned>> = Mutex::new(None);

/// `tracetap_nif:keep_cleanup(Code)`.
pub fn keep_code([code]: [Term; 1]) -> Immediate {
    *lock(&CODE) = Some(Owned::copy(code));
    atoms::ok()
}

/// One that is due. Nothing may be armed until it is finished, or it would clear that too.
pub struct Cleanup {
    server: Immediate,
    /// The supervisor that has been asked, and then the process that it has started.
    in_hands_of: Option<Immediate>,
}

impl Cleanup {
    pub fn after(server: Immediate) -> Self {
        Self { server, in_hands_of: None }
    }

    /// After an error it is still due, and this is to be called again.
    pub fn finish(&mut self) -> Result<(), Error> {
        for _ in 0..MAX_POLLS {
            if self.advance() {
                return Ok(());
            }
            sleep(POLL);
        }
        Err("what an earlier tracetap_server had armed is not yet cleared; waited 20s for kernel_safe_sup to \
             run tracetap_cleanup"
            .into())
    }

    /// True when it is finished. If whoever has it in hand ends, as in a restart, it is asked for again.
    fn advance(&mut self) -> bool {
        let is_in_hand = self.in_hands_of.is_some_and(Immediate::is_alive);
        if let Some(cleaner) =
            Immediate::registered("tracetap_cleaned").filter(|_| self.in_hands_of.is_some())
        {
            Owned::make(|env| env.name("seen")).send(cleaner);
            return true;
        }
        if let Some(cleaner) =
            Immediate::registered("tracetap_cleaning").filter(|_| self.in_hands_of.is_some())
        {
            self.in_hands_of = Some(cleaner);
        } else if !is_in_hand && let Some(supervisor) = Immediate::registered("kernel_safe_sup") {
            let Some(code) = &*lock(&CODE) else { return true };
            Owned::make(|env| self.request(env, env.copy(code.term()))).send(supervisor);
            self.in_hands_of = Some(supervisor);
        }
        false
    }

    /// What `supervisor:start_child/2` sends. `erlang:spawn/3` returns a bare pid, which the supervisor
    /// takes for a failure to start: so it keeps no child, and logs nothing. The old server gets the reply.
    fn request<'e>(&self, env: Env<'e>, code: Term<'e>) -> Term<'e> {
        let (module, server) = (env.name("tracetap_cleanup"), env.lend(self.server));
        let steps = env.list([
            env.external_fun("erlang", "apply", 3),
            env.list([env.name("erlang"), module]),
            env.list([env.name("load_module"), env.name("run")]),
            env.list([env.list([module, code]), env.list([server])]),
        ]);
        let spawn = env.list([env.name("lists"), env.name("zipwith3"), steps]);
        let child = env.map([
            (env.name("id"), module),
            (env.name("start"), env.tuple([env.name("erlang"), env.name("spawn"), spawn])),
            (env.name("restart"), env.name("temporary")),
        ]);
        env.tuple([
            env.name("$gen_call"),
            env.tuple([server, module]),
            env.tuple([env.name("start_child"), child]),
        ])
    }
}
