//! What another user of the machine cannot do. These tests play that user too, so they need root.

use crate::machine::{CALLS, COOKIE, COUNT, Machine, interrupt};
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use tracetap_tests::{Run, built, root};

const NOBODY: u32 = 65534;

fn set_mode(path: impl AsRef<Path>, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

fn as_nobody(machine: &Machine, command: &mut Command) -> Run {
    set_mode(machine.scratch.path(""), 0o755);
    machine.run(command.uid(NOBODY).gid(NOBODY))
}

#[test]
fn the_control_socket_says_nothing_to_another_user() {
    let machine = Machine::new();
    let mut node = machine.launch(Command::new("erl").env("ERL_LIBS", built("lib")));
    assert_eq!(node.eval("tracetap:listen()"), "ok");
    fs::copy(root().join("tests/python/programs/knock.py"), machine.scratch.path("knock.py")).unwrap();
    let knock = || {
        let mut python = Command::new("/usr/bin/python3");
        python.args(["knock.py", &node.pid]);
        python
    };
    assert_eq!(machine.run(&mut knock()).ok().stdout, "greeted\n");
    assert_eq!(as_nobody(&machine, &mut knock()).ok().stdout, "hung up\n");
}

#[test]
fn another_user_cannot_read_a_trace_or_any_of_its_rotated_parts() {
    let machine = Machine::new();
    let mut erl = Command::new("sh");
    erl.args(["-c", r#"umask 0 && exec erl "$@""#, "-", "-sname", "app@localhost", "-setcookie", COOKIE]);
    let mut node = machine.launch(&mut erl);
    let theirs =
        format!("{CALLS} | file path=\"{}\" on=node rotate=100k", machine.scratch.path("node.tap").display());
    let ours = format!("{CALLS} | file path=client.tap rotate=100k");
    let running = machine.attach(1, &["--node", "app", "--max-overhead", "off", "-t", &theirs, "-t", &ours]);
    node.eval("served:work(5000)");
    interrupt(running).ok();
    let files = machine.scratch.files();
    assert!(files.len() >= 4, "{files:?}");
    for file in files {
        as_nobody(&machine, Command::new("cat").arg(file)).says(1, "Permission denied");
    }
}

#[test]
fn the_host_is_not_loaded_from_a_folder_in_which_another_user_could_swap_it() {
    for (mode, owner, is_used) in [(0o777, 0, false), (0o755, NOBODY, false), (0o1777, 0, true)] {
        let machine = Machine::new();
        let mut node = machine.node("app");
        set_mode(machine.theirs.path(""), mode);
        chown(machine.theirs.path(""), Some(owner), None).unwrap();
        let running = machine.attach(1, &["--node", "app", "-t", COUNT]);
        node.eval("served:work(10)");
        assert_eq!(interrupt(running).ok().counts(1), [10]);
        let maps = fs::read_to_string(format!("/proc/{}/maps", node.pid)).unwrap();
        assert_eq!(maps.contains(machine.theirs.path("").to_str().unwrap()), is_used, "{mode:o} {owner}");
    }
}

#[test]
fn stop_does_not_load_a_backend_that_another_user_could_have_swapped() {
    let machine = Machine::new();
    let _node = machine.node("app");
    let plugin = machine.scratch.path("mine.so");
    fs::copy(built("libtracetap_counter.so"), &plugin).unwrap();
    let pipeline = format!("{CALLS} | ./mine.so");
    machine.tracetap(&["--node", "app", "--background", "--duration", "1h", "-t", &pipeline]).ok();
    let stop = || machine.tracetap(&["stop", "--node", "app", "--all"]);

    chown(&plugin, Some(NOBODY), None).unwrap();
    stop().says(1, "another user could have changed").says(1, "its results are still there");
    chown(&plugin, Some(0), None).unwrap();
    set_mode(machine.scratch.path(""), 0o777);
    stop().says(1, "another user could have changed");
    set_mode(machine.scratch.path(""), 0o700);
    stop().says(0, "0 dropped");
}
