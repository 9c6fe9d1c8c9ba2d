//! The functions from whose calls probes are derived. One that a release lacks is never called.

use super::files::Operation::*;
use super::table::{Id, Need};
use super::{code, dyntrace, files, ports, processes};
use super::{flow, starts};
use crate::enif::Traced;
use crate::functions::{Mode, Tap};
use crate::vm::known_tasks;
use tracetap_host::requests;

fn entries_if(is_wanted: bool) -> Mode {
    if is_wanted { Mode::Entries } else { Mode::Off }
}

const fn tap(
    module: &'static str,
    name: &'static str,
    arity: u32,
    wanted: fn() -> Mode,
    enter: fn(&Traced),
) -> Tap {
    Tap { module, name, arity, wanted, enter, leave: |_, _| {} }
}

const fn exit(name: &'static str, arity: u32) -> Tap {
    let wanted = || entries_if(Id::ExitSignal.is_wanted() || Id::ExitSignalRemote.is_wanted());
    tap("erlang", name, arity, wanted, |call| _ = processes::signal_exit(call))
}

fn hibernations() -> Mode {
    entries_if(Id::Hibernate.is_wanted())
}

fn names() -> Mode {
    entries_if(known_tasks::is_on())
}

fn flows() -> Mode {
    entries_if(requests::is_on())
}

macro_rules! hibernate_in_place {
    ($module:literal, $name:literal, $arity:literal) => {
        tap($module, $name, $arity, hibernations, |call| {
            processes::hibernate_in_place(call, $module, $name, $arity)
        })
    };
}

macro_rules! file {
    ($name:literal, $arity:literal, $operation:expr) => {
        Tap {
            leave: files::leave,
            ..tap("prim_file", $name, $arity, files::wanted, |call| files::enter(call, $operation))
        }
    };
}

pub static TAPS: &[Tap] = &[
    exit("exit", 2),
    exit("exit", 3),
    exit("exit_signal", 2),
    exit("exit_signal", 3),
    tap("erlang", "hibernate", 3, hibernations, |call| _ = processes::hibernate(call)),
    tap("proc_lib", "hibernate", 3, hibernations, |call| _ = processes::hibernate(call)),
    hibernate_in_place!("gen_server", "loop_hibernate", 4),
    hibernate_in_place!("gen_statem", "loop_hibernate", 3),
    tap("erlang", "register", 2, names, |call| _ = starts::name(call, Some(1))),
    tap("erlang", "unregister", 1, names, |call| _ = starts::unregister(call)),
    tap("global", "register_name", 3, names, |call| _ = starts::name(call, Some(1))),
    tap("proc_lib", "set_label", 1, names, |call| _ = starts::name(call, None)),
    tap("Elixir.Task.Supervised", "invoke_mfa", 2, names, |call| _ = starts::run_task(call)),
    tap("erlang", "send", 2, flows, |call| _ = flow::send(call)),
    tap("erlang", "send", 3, flows, |call| _ = flow::send(call)),
    // The shorter ones are from OTP 28.
    tap("gen_server", "handle_msg", 3, flows, |call| _ = flow::serve(call, 2)),
    tap("gen_server", "handle_msg", 4, flows, |call| _ = flow::serve(call, 2)),
    tap("gen_server", "handle_msg", 6, flows, |call| _ = flow::serve(call, 0)),
    tap("gen_server", "handle_msg", 7, flows, |call| _ = flow::serve(call, 0)),
    tap("gen_server", "loop", 4, flows, flow::release),
    tap("gen_server", "loop", 5, flows, flow::release),
    tap("gen_server", "loop", 7, flows, flow::release),
    tap("gen_statem", "loop_event", 5, flows, |call| _ = flow::serve_event(call)),
    tap("gen_statem", "loop", 3, flows, flow::release),
    tap(
        "prim_inet",
        "accept_opts",
        3,
        || entries_if(Need::Ports.is_wanted()),
        |call| ports::accepted(call, 1),
    ),
    tap("inet_db", "register_socket", 2, || entries_if(Need::Ports.is_wanted()), ports::registered),
    Tap { leave: code::prepared, ..tap("erlang", "prepare_loading", 2, code::wanted, code::prepare) },
    Tap { leave: code::finished, ..tap("erlang", "finish_loading", 1, code::wanted, code::finish) },
    tap(
        "erlang",
        "finish_after_on_load",
        2,
        || entries_if(Id::ModuleLoad.is_wanted()),
        code::finish_after_on_load,
    ),
    tap("erts_internal", "purge_module", 2, || entries_if(Id::ModulePurge.is_wanted()), code::purge),
    tap("dyntrace", "user_trace_s1", 1, || entries_if(Id::UserS1.is_wanted()), dyntrace::one_text),
    tap("dyntrace", "user_trace_i4s4", 9, || entries_if(Id::UserI4s4.is_wanted()), dyntrace::unnumbered),
    tap("dyntrace", "user_trace_n", 10, || entries_if(dyntrace::wants_numbered()), dyntrace::numbered),
    file!("open_nif", 2, Open),
    file!("close_nif", 1, Close),
    file!("read_nif", 2, Read),
    file!("write_nif", 2, Write),
    file!("pread_nif", 3, Preadv),
    file!("pwrite_nif", 3, Pwritev),
    file!("seek_nif", 3, Lseek),
    file!("sync_nif", 2, Fsync),
    file!("advise_nif", 4, Fadvise),
    file!("allocate_nif", 3, Fallocate),
    file!("truncate_nif", 1, Truncate),
    file!("read_handle_info_nif", 1, Fstat),
    file!("read_info_nif", 2, Fstat),
    file!("read_file_nif", 1, ReadFile),
    file!("set_owner_nif", 3, WriteInfo),
    file!("set_permissions_nif", 2, WriteInfo),
    file!("set_time_nif", 4, WriteInfo),
    file!("list_dir_nif", 1, Readdir),
    file!("read_link_nif", 1, Readlink),
    file!("make_hard_link_nif", 2, Link),
    file!("make_soft_link_nif", 2, Symlink),
    file!("rename_nif", 2, Rename),
    file!("make_dir_nif", 1, Mkdir),
    file!("del_file_nif", 1, Delete),
    file!("del_dir_nif", 1, Rmdir),
    file!("set_cwd_nif", 1, Chdir),
    file!("get_cwd_nif", 0, Pwd),
    file!("altname_nif", 1, Altname),
];
