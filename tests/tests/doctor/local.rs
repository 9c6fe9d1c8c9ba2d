//! `tracetap doctor` on this machine's VMs, commands and processes. Nodes are in `attaching/doctor.rs`.

use std::fs;
use tracetap_tests::{Running, Scratch, built, installed, root};

fn python(version: &str) -> String {
    format!("'{}'", installed(&format!("python-{version}/bin/python")).display())
}

#[track_caller]
fn finds(scratch: &Scratch, line: &str, status: i32, parts: &[&str]) {
    let run = scratch.shell(line).says(status, "");
    assert!(parts.iter().all(|part| run.stdout.contains(part)), "expected {parts:?} in {run:#?}");
}

/// Starts a program that prints a word and its pid.
fn start(scratch: &Scratch, command: &str) -> (Running, String) {
    let running = scratch.start_shell(&format!("exec {command}"));
    let pid = running.await_output("\n").split_whitespace().nth(1).unwrap().into();
    (running, pid)
}

#[test]
fn with_no_target_each_vm_on_the_path_is_tried_and_none_becomes_a_node() {
    let scratch = Scratch::default();
    let tried =
        ["ok       OTP 2", "ok       Python 3.1", "ok       Perl 5.", "running VM", "from TRACETAP_COOKIE"];
    // With that flag a VM would not start at all.
    finds(&scratch, "ERL_FLAGS='-s nonesuch' TRACETAP_COOKIE=c tracetap doctor", 0, &tried);
    let bare = format!("PATH=/nonesuch HOME=. XDG_CONFIG_HOME= '{}' doctor", built("tracetap").display());
    finds(&scratch, &bare, 0, &["perl\n  note     it is not on the PATH", "for --node there is no cookie"]);
}

#[test]
fn missing_and_damaged_parts_are_named() {
    let scratch = Scratch::default();
    fs::copy(built("tracetap"), scratch.path("tracetap")).unwrap();
    finds(&scratch, "./tracetap doctor -c erl", 1, &["problem  cannot find tracetap's Python host"]);
    let partly = "mkdir -p lib/{python,perl,tracetap/priv}; echo >lib/tracetap/priv/libtracetap_print.so";
    let parts = ["lacks the stock backends calls,", "print", "built where there was no Erlang"];
    finds(&scratch, &format!("{partly}; ./tracetap doctor -c erl"), 1, &parts);
}

#[test]
fn a_command_is_judged_by_its_vm_and_never_run() {
    let scratch = Scratch::default();
    for (name, line) in
        [("job", "/usr/bin/env -S python3 -uI"), ("tainted", "/usr/bin/perl -wT"), ("wrapper", "/bin/sh")]
    {
        scratch.write(name, format!("#!{line}\nmkdir (\"ran\")\n"));
    }
    scratch.shell("chmod +x *").ok();
    let newest = format!("env A=1 {} -u -m json.tool -S", python("3.14"));
    for (command, status, text) in [
        (newest.as_str(), 0, "Python 3.14"),
        ("erlc big.erl", 0, "ok       OTP 2"),
        ("perl -T tainted", 0, "ok       Perl 5."),
        ("./wrapper", 0, "note     it is no VM, and doctor does not run it"),
        ("./job", 1, "(without -I, -E or -S)"),
        ("./tainted", 1, "write -c 'perl -T SCRIPT'"),
        ("env PYTHONPATH=. python3 job", 1, "it replaces PYTHONPATH"),
        ("nonesuch", 1, "no program 'nonesuch'"),
    ] {
        finds(&scratch, &format!("tracetap doctor -c \"{command}\""), status, &[text]);
    }
    assert_eq!(scratch.files(), ["job", "tainted", "wrapper"]);
}

#[test]
fn a_perl_that_cannot_build_its_shim_is_told_what_that_needs() {
    let scratch = Scratch::default();
    // A perl in another place is another build, and there is no make on this PATH.
    let line = format!(
        "cp \"$(command -v perl)\" . && PATH=/nonesuch '{}' doctor -c ./perl",
        built("tracetap").display()
    );
    finds(&scratch, &line, 1, &["cannot be traced", "that needs make, a C compiler and perl's headers"]);
}

#[test]
fn a_process_is_judged_without_being_woken() {
    let scratch = Scratch::default();
    scratch.shell("mkfifo requests").ok();
    let server = |version| {
        format!("{} '{}' main", python(version), root().join("tests/python/programs/server.py").display())
    };
    let (parts, perl) = (built("lib"), root().join("tests/perl/server.pl"));
    for (command, status, text) in [
        (server("3.14"), 0, "-p can ask it to"),
        (server("3.11"), 0, "-p can ask it to"),
        (
            format!("env PYTHONPATH='{}/python/boot' {}", parts.display(), server("3.11")),
            0,
            "answers, with 0 tracers",
        ),
        (format!("perl '{}'", perl.display()), 1, "-MDevel::Tracetap"),
        (format!("perl '-I{}/perl' -MDevel::Tracetap '{}'", parts.display(), perl.display()), 0, "answers"),
    ] {
        let (_running, pid) = start(&scratch, &command);
        let has_host = || {
            fs::read_to_string(format!("/proc/{pid}/maps"))
                .unwrap()
                .contains(parts.canonicalize().unwrap().to_str().unwrap())
        };
        let before = has_host();
        finds(&scratch, &format!("tracetap doctor -p {pid}"), status, &[text]);
        assert_eq!(has_host(), before);
    }
}
