//! The VM's probes, but for those of calls. The [table] says what each is. Some come from the VM's
//! trace events, some from [taps] on functions, and some from a [process of ours](system).
//!
//! # Adding a probe
//!
//! 1. Add a row to `table.rs`: its name, its arguments, the `Need`s that are to be armed for it, and its
//!    `Fidelity`. That is `Exact`, `Derived(note)` or `Unavailable(note)`, and the note appears in the manual.
//! 2. Fire it, with its arguments in the row's order. `lend::term` and `lend::local_task` make values of terms.
//!    Leave out an event that names one of tracetap's own processes (`server::is_own`).
//!    - If it comes from one of the VM's trace events, do so where `on_event` in `mod.rs` leads.
//!    - If it comes from calls of some function, it has no `Need`. Add a row to `TAPS` in `taps.rs`, and a handler
//!      such as `signal_exit` in `processes.rs`. The event's `message` is the list of arguments. A tap fires even
//!      if the call then fails, so check those.
//! 3. Test its count and each argument with `seen:during/3`, in a function `..._test` of
//!    `tests/erlang/KIND_probes_tests.erl`. `KIND` is `message`, `port`, or for all else `process`. Run `make
//!    fixtures`, and then `cargo test --workspace --test erlang_probes KIND_probes_tests`.
//! 4. `UPDATE_DOCS=1 cargo test --workspace --test erlang_probes the_manual_s_table` rewrites the table in
//!    `docs/erlang-probes.md`. Add a line under New in the changelog.

mod arming;
pub mod asking;
mod cheap;
mod code;
pub mod declared;
mod dyntrace;
mod files;
mod flow;
mod message_queue;
mod messages;
mod ports;
mod processes;
mod queue_layout;
mod starts;
pub mod states;
mod system;
mod table;
mod taps;
pub mod text;

pub use arming::{
    another_tool_has_come, arm, flags, forget, make_room, missed_ports, shares_match_specs,
    stop_if_atoms_are_spent,
};
pub use ports::spares_new_ports;
pub use starts::forget_funs;
pub use taps::TAPS;

use crate::enif::export::{Nif, nif};
use crate::enif::{Env, Term, Traced};
use table::Id;
use tracetap_abi::Value;
use tracetap_host as host;

pub const NIFS: &[Nif] =
    &[nif!(c"observed", 2, system::observed), nif!(c"learn_origins", 1, flow::learn_origins)];

crate::enif::atoms::atoms! {
    mod tags: send send_to_non_existing_process receive clock_service timeout tracetap_nif queued burst
    spawn spawned exit link unlink register unregister r#in out erlang hibernate proc_lib wake_up
    gc_minor_start gc_minor_end gc_major_start gc_major_end wordsize heap_block_size
    open getting_linked tcp_inet closed close command control call connect
    error undefined undef r#true complete
    apply init_p r#gen init_it init supervisor cast gen_call="$gen_call" gen_cast="$gen_cast"
}

/// Runs each time that the library is loaded.
pub fn install(env: Env) {
    tags::make(env);
    host::introduce(&table::FAMILIES);
    host::introduce(&*states::FAMILIES);
}

pub fn names_spawns() -> bool {
    Id::Spawn.is_wanted()
}

/// Handles any event but a call's.
pub fn on_event(tag: Term, event: &Traced) -> Option<()> {
    if tag.is(tags::send()) || tag.is(tags::send_to_non_existing_process()) {
        messages::send(event)
    } else if event.task.is_port() {
        ports::on_event(tag, event)
    } else if tag.is(tags::receive()) {
        processes::wake(event);
        messages::arrive(event)
    } else {
        processes::on_event(tag, event)
    }
}

/// Fires a probe whose arguments are all at hand.
#[inline]
fn fire(event: &Traced, id: Id, arguments: &[Value]) {
    event.fire(id.probe(), &|index| arguments.get(index).copied().unwrap_or_default());
}

/// An event in a task that comes from a NIF call, and not from the VM's tracing.
#[inline]
pub fn outside_trace(task: Term) -> Traced {
    let nothing = task.env.lend(crate::enif::atoms::empty_list());
    Traced { task, message: nothing, options: nothing }
}
