//! gdb and perf, on a program that has been traced.

use crate::{embedder, serve};
use std::fs;
use std::process::Command;
use tracetap_tests::{Epmd, Scratch, built, plugin};

/// Asserts that gdb attaches, reads every library, and knows each of these functions.
fn gdb_knows(scratch: &Scratch, pid: &str, functions: &[&str]) {
    let mut gdb = Command::new("gdb");
    gdb.args(["-nx", "-batch", "-p", pid]).env_remove("DEBUGINFOD_URLS");
    functions.iter().for_each(|function| _ = gdb.args(["-ex", &format!("info address {function}")]));
    let run = scratch.spawn(&mut gdb).finish().ok();
    let knows = |function: &&str| run.stdout.contains(&format!("Symbol \"{function}\" is"));
    assert!(functions.iter().all(knows) && !run.stderr.contains("Could not load"), "{run:#?}");
}

#[test]
fn a_plugin_s_copy_has_its_symbols_and_a_stock_backend_is_its_own_file() {
    let scratch = Scratch::default();
    let (_shop, pid) = serve(&scratch, &embedder("shop", "serve"));
    let pipelines = [format!("shop:::sold | {} in=nothing", plugin("stuck")), "shop:::sold | counter".into()];
    scratch.tracetap(&["-p", &pid, "--max-events", "1", "-t", &pipelines[0], "-t", &pipelines[1]]).ok();
    gdb_knows(&scratch, &pid, &["finish_presenter", "tracetap_start"]);
    // This is where perf looks for symbols.
    let counter = built("lib/tracetap/priv/libtracetap_counter.so").canonicalize().unwrap();
    assert!(
        fs::read_to_string(format!("/proc/{pid}/maps"))
            .unwrap()
            .contains(&format!("{}\n", counter.display()))
    );
}

#[test]
fn a_node_s_host_has_its_symbols_though_its_file_has_gone() {
    let scratch = Scratch::default();
    let port = Epmd::start(&scratch);
    let variables = format!("env ERL_EPMD_PORT={} TRACETAP_COOKIE=sesame", port.port);
    let erl = "erl -sname app@localhost -setcookie sesame -start_epmd false -noinput +S 1 +SDio 1 \
               -kernel inet_dist_use_interface '{127,0,0,1}' -eval 'io:format(\"~s~n\", [os:getpid()])'";
    let (_node, pid) = serve(&scratch, &format!("{variables} {erl}"));
    scratch
        .shell(&format!("{variables} tracetap --node app@localhost --max-events 1 -t 'tick-10ms | counter'"))
        .ok();
    gdb_knows(&scratch, &pid, &["nif_init", "tracetap_backend"]);
}
