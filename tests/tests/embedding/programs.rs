//! Programs in C, C++ and Rust.

use crate::{rows, serve, shop, source};
use std::process::Command;
use tracetap_tests::{Run, Scratch, built};

const BY_ITEM: &str = "shop:::sold | counter by=args.item";

fn rust(what: &str) -> String {
    format!("'{}' {what}", built("../debug/examples/started").display())
}

fn trace(command: &str, pipelines: &[&str]) -> Run {
    Scratch::default().trace(command, pipelines)
}

#[test]
fn every_thread_is_counted_from_the_first_event_to_an_exit_on_another() {
    let run = trace(&shop("threads"), &[BY_ITEM, "shop:::opened | counter"]).ok();
    assert_eq!(rows(&run, 1), ["milk 50000", "tea 200000", "чай 200000"]);
    assert_eq!((run.counts(2), &run.summary(1)["stopped"]), (vec![1], &"target-exit".into()));
    assert_eq!(rows(&trace(&rust(""), &[BY_ITEM]).ok(), 1), ["tea 4000"]);
}

#[test]
fn the_child_of_a_fork_is_traced_once_it_starts() {
    assert_eq!(rows(&trace(&shop("forks"), &[BY_ITEM]).ok(), 1), ["parent 2", "started 5"]);
}

#[test]
fn a_running_program_is_attached_to_and_runs_on() {
    for (command, item) in [(shop("serve"), "tea 5"), (rust("serve"), "milk 5")] {
        let scratch = Scratch::default();
        let (mut program, pid) = serve(&scratch, &command);
        for _ in 0..2 {
            let run = scratch.tracetap(&["--json", "-p", &pid, "--max-events", "5", "-t", BY_ITEM]).ok();
            assert_eq!(rows(&run, 1), [item]);
        }
        assert!(!program.has_ended());
    }
}

#[test]
fn a_program_that_does_not_start_is_told_to() {
    let scratch = Scratch::default();
    let (_program, pid) = serve(&scratch, &shop("unready"));
    scratch.tracetap(&["-p", &pid, "-t", BY_ITEM]).says(1, "it must call tracetap_start");
}

#[test]
fn a_slip_is_refused_before_the_program_runs_and_probes_are_listed() {
    for pipeline in ["shop:::solt | counter", "shpo:::sold | counter"] {
        assert_eq!(trace(&shop(""), &[pipeline]).says(1, "did you mean").stdout, "");
    }
    let listing = Scratch::default().tracetap(&["-l", "-c", &shop(""), "-t", "shop:::"]).ok().stdout;
    assert!(
        listing.contains("shop:::opened") && listing.contains("price") && !listing.contains("done"),
        "{listing}"
    );
    trace(&shop("faulty"), &[BY_ITEM]).says(0, "cannot declare shop:::closed: write \"hour:int\" as");
}

#[test]
fn calls_that_are_declared_late_are_paired_through_a_longjmp() {
    let script = r#"shop:mine:: { printf("%s:%s:%d ", probefunc, probename, args.depth); }"#;
    let run = Scratch::default().tracetap(&["-q", "-c", &shop("calls"), "-n", script]).ok();
    let expected = "site:entry:1 dig:entry:2 dig:entry:3 site:return:1 dig:entry:1 dig:entry:2 dig:return:2 dig:return:1";
    assert_eq!(run.stdout.replace("done\n", "").trim(), expected);
}

#[test]
fn a_signal_loses_no_results_and_kills_only_a_program_that_it_would_have() {
    assert_eq!(rows(&trace(&shop("killed"), &[BY_ITEM]).says(0, "SIGTERM"), 1), ["tea 4"]);
    let run = trace(&shop("handles"), &[BY_ITEM]).ok();
    assert!(
        rows(&run, 1) == ["tea 4"] && run.stdout.contains("done") && !run.stderr.contains("SIGTERM"),
        "{run:?}"
    );
}

#[test]
fn a_vm_traces_itself() {
    let mut itself = Command::new(built("fixtures/itself"));
    itself.arg(built("fixtures/plugin_with_probe.so"));
    itself.arg(format!("shop:::sent | \"{}\" bytes=1", built("big_binaries.so").display()));
    let run = Scratch::default().spawn(&mut itself).finish().ok();
    assert!(run.stdout.trim() == "flushed at exit", "{run:?}");
}

#[test]
fn no_event_waits_for_the_kernel_to_register_its_barrier() {
    Scratch::default().spawn(&mut Command::new(built("fixtures/barrier"))).finish().ok();
}

#[test]
fn cpp_is_built_by_pkg_config_against_a_library_that_has_been_moved() {
    let scratch = Scratch::default();
    let build = format!(
        r#"mkdir lib; (cd '{}'; cp -a include "$OLDPWD"; cp -a lib/libtracetap.so* lib/pkgconfig "$OLDPWD/lib")
           eval "c++ -std=c++17 -pedantic -Wall -Wextra -Werror -pthread -o scoped {} \
             $(PKG_CONFIG_PATH=$PWD/lib/pkgconfig pkg-config --cflags --libs tracetap)"
           ldd scoped"#,
        built("").display(),
        source("scoped.cpp")
    );
    assert!(scratch.shell(&build).ok().stdout.contains(scratch.path("lib").to_str().unwrap()));
    let pipelines =
        ["shop::pack: | counter by=probe,args.depth", "sold | counter by=args.item,args.weight,args.paid"];
    let run = scratch.trace("./scoped", &pipelines).ok();
    let calls =
        "entry 1 3,entry 2 2,entry 3 1,exception 1 1,exception 2 1,exception 3 1,return 1 2,return 2 1";
    assert_eq!(rows(&run, 1).join(",").replace("shop:shop:pack:", ""), calls);
    assert_eq!(rows(&run, 2), ["tea 0.5 true 2"]);
}
