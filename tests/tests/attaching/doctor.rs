//! `tracetap doctor` on nodes. Each problem that it finds must be the one that an attach then meets.

use crate::machine::{COOKIE, COUNT, Machine, interrupt};
use serde_json::Value;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use tracetap_tests::{Otp, built, root};

/// `command` makes a `tracetap` with its environment.
#[track_caller]
fn foretells(machine: &Machine, command: impl Fn() -> Command, target: &[&str], check: &str, text: &str) {
    let run = machine.run(command().args(["doctor", "--json"]).args(target)).says(1, "");
    let mut findings = run.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let problem = findings.rfind(|finding| finding["verdict"] == "problem").unwrap();
    let told = problem["text"].as_str().unwrap();
    assert!(problem["check"] == check && told.contains(text), "{run:#?}");
    machine.run(command().args(target).args(["-t", COUNT])).says(1, told);
}

#[test]
fn a_sound_node_of_each_release_is_found_so_and_left_as_it_was() {
    for otp in Otp::ALL {
        let machine = Machine::new();
        let mut node = machine.node_on(otp, "app");
        let before = node.eval("served:state()");
        for target in [["--node", "app"], ["-p", &node.pid]] {
            let said = machine.tracetap(&[&["doctor"], &target[..]].concat()).ok().stdout;
            let folder = format!("library through {}", machine.theirs.path("").display());
            let parts = ["\napp@localhost\n", "it runs OTP 2", "C library has all of glibc", &folder];
            assert!(parts.iter().all(|part| said.contains(part)) && !said.contains("  note "), "{said}");
        }
        node.await_value("served:state()", &before);
        assert_eq!((node.log.as_str(), machine.theirs.files()), ("", vec![]));
    }
}

#[test]
fn each_failure_to_reach_a_node_is_foretold() {
    let machine = Machine::new();
    let (_node, alone) = (machine.node("orders"), machine.launch(&mut Command::new("erl")));
    let tool = || machine.command(built("tracetap"));
    foretells(&machine, tool, &["--node", "order"], "reach", "did you mean 'orders'?");
    foretells(
        &machine,
        tool,
        &["--node", "orders", "--cookie", "hush"],
        "reach",
        "refused the cookie from --cookie",
    );
    foretells(&machine, tool, &["-p", &alone.pid], "reach", "not distributed");
    let without_epmd = || {
        let mut command = tool();
        command.env("ERL_EPMD_PORT", tracetap_tests::free_port().to_string());
        command
    };
    let run = machine.run(without_epmd().args(["doctor", "--node", "orders"])).says(1, "");
    assert!(run.stdout.contains("problem  no epmd answers"), "{run:?}");

    let copy = machine.copy_of_tool();
    fs::set_permissions(machine.scratch.path(""), fs::Permissions::from_mode(0o755)).unwrap();
    let as_nobody = || {
        let mut command = machine.command(&copy);
        command.uid(65534).gid(65534);
        command
    };
    foretells(&machine, as_nobody, &["-p", &alone.pid], "reach", "it is another user's");
}

#[test]
fn a_build_for_a_newer_c_library_or_release_is_foretold() {
    let machine = Machine::new();
    let (_node, copy) = (machine.node("app"), machine.copy_of_tool());
    let tool = || machine.command(&copy);
    machine
        .scratch
        .shell(r"sed -i 's/GLIBC_2\.28/GLIBC_2.98/' copy/lib/tracetap/priv/libtracetap_erlang.so")
        .ok();
    foretells(&machine, tool, &["--node", "app"], "c-library", "older than glibc 2.98");
    let _other = machine.node("other");
    let mut erlc = Command::new(Otp::Release(29).program().with_file_name("erlc"));
    erlc.args(["-o", "copy/lib/tracetap/ebin"]).arg(root().join("hosts/erlang/src/tracetap_remote.erl"));
    machine.run(&mut erlc).ok();
    foretells(&machine, tool, &["--node", "other"], "vm", "this tracetap was built on OTP 29");
}

#[test]
fn a_noexec_folder_is_passed_over_or_foretold() {
    let machine = Machine::new();
    let mut erl = Command::new("unshare");
    erl.args(["-rm", "sh", "-c", r#"mount -t tmpfs -o noexec none "$TMPDIR" && exec erl "$@""#, "-"]);
    let _node = machine.launch(erl.args(["-sname", "app@localhost", "-setcookie", COOKIE]));
    assert!(machine.tracetap(&["doctor", "--node", "app"]).ok().stdout.ends_with("library through /tmp\n"));
    let tool = || {
        let mut command = machine.command(built("tracetap"));
        command.env("TRACETAP_NODE_TMPDIR", machine.theirs.path(""));
        command
    };
    foretells(&machine, tool, &["--node", "app"], "folder", "it is mounted noexec");
}

#[test]
fn other_tracers_are_named_on_each_node_of_a_cluster_and_a_ready_script_runs_there() {
    let machine = Machine::new();
    let (mut old, mut new) = (machine.node("old"), machine.node_on(Otp::Release(29), "new"));
    assert_eq!(old.eval("net_adm:ping(new@localhost)"), "pong");
    new.eval("dbg:tracer()");
    old.eval("erlang:trace(new_processes, true, [procs, {tracer, served:count(exit)}])");
    old.eval("erlang:system_monitor(served:count(none), [busy_port])");
    let doctor = || machine.tracetap(&["doctor", "--node", "old", "--cluster"]).ok().stdout;
    let said = doctor();
    for part in ["ok       dbg is there too", "note     another tool is there too", "has the system monitor"]
    {
        assert!(said.contains(part) && !said.contains("tracetap is there"), "{said}");
    }
    let running = machine.attach(2, &["--node", "old", "--cluster", "-s", "latency", "served:f"]);
    assert_eq!(doctor().matches("tracetap is there already").count(), 2);
    [&mut old, &mut new]
        .map(|node| node.eval("served:work(50)"))
        .iter()
        .for_each(|done| assert_eq!(done, "ok"));
    assert_eq!(interrupt(running).ok().counts(1), [100]);
}
