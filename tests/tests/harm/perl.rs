//! Perl programs are not harmed: by any value, by a signal within an event, or beside other modules.

use crate::values::{Generator, seed};
use std::process::Command;
use tracetap_tests::perl::{fixture, with_module};
use tracetap_tests::{Run, Scratch, built, on_each_perl};

const COUNT_LEAVES: &str = "perl:main:leaf: | counter";

fn every_kind_of_value_is_read_within_bounds_and_left_as_it_was(perl: &str) {
    let command = &format!("{perl} {} {} 300", fixture("values.pl"), seed());
    // The shim is built first, outside the limits.
    let untraced =
        Scratch::default().shell(&format!("{} -MDevel::Tracetap -e1 && {command}", with_module(perl))).ok();
    assert!(untraced.stdout.ends_with("\n0 traps, 0 changes\n"), "{untraced:?}");
    let generator = Generator {
        command,
        probe: "perl:main:take:",
        keys: ["args.args.0", "args.value"],
        in_d: ["args[4][0]", "args[4][1]"],
        events: 1200,
    };
    assert_eq!(generator.read_in_every_way(), untraced.stdout);
}

fn what_cannot_be_reached_in_a_hash_is_marked_and_its_keys_are_still_found(perl: &str) {
    let program =
        "use Hash::Util q(lock_keys); sub f {} keys %$_ = 2**20 for \\%a, \\%b; $b{$_} = 7 for 1 .. 9;
        %c = (1 => 7, 2 => 8); lock_keys %c; delete $c{2}; f({ qq(\\xe9) => 7 }); f(\\%a); f(\\%b); f(\\%c)";
    let script = r#"perl:main:f:sub-entry { this->h = args.args[0]; this->text = stringof(this->h);
        printf("%d %d %d, ", length(this->h), this->h[1] == 7 || this->h["é"] == 7, index(this->text, "...}") >= 0) }"#;
    let run =
        Scratch::default().tracetap(&["-q", "-c", &format!("{perl} -e '{program}'"), "-n", script]).ok();
    assert_eq!(run.stdout.trim(), "1 1 0, 0 0 0, 9 1 1, 1 1 0,");
}

fn packages_that_are_deep_or_aliased_do_not_hold_up_an_attach(perl: &str) {
    let program =
        "BEGIN { *{q(A::) x 3000 . q(f)} = sub {}; *{q(Round::again::)} = *{q(Round::)} } sub leaf {} leaf()";
    let scratch = Scratch::default();
    scratch.write("program.pl", program);
    scratch.shell(&format!("{} -MDevel::Tracetap -e1", with_module(perl))).ok();
    let command = format!("bash -c \"ulimit -t 30 -s 128; exec {perl} program.pl\"");
    assert_eq!(scratch.trace(&command, &[COUNT_LEAVES]).ok().counts(1), [1, 1]);
}

fn a_signal_s_handler_waits_for_the_end_of_an_event_and_may_then_die(perl: &str) {
    for signals in ["safe", "unsafe"] {
        let test = format!("{} '{}'", fixture("signals.t"), built("fixtures/raising.so").display());
        Scratch::default().shell(&format!("PERL_SIGNALS={signals} {} {test}", with_module(perl))).ok();
    }
}

on_each_perl!(
    every_kind_of_value_is_read_within_bounds_and_left_as_it_was,
    what_cannot_be_reached_in_a_hash_is_marked_and_its_keys_are_still_found,
    packages_that_are_deep_or_aliased_do_not_hold_up_an_attach,
    a_signal_s_handler_waits_for_the_end_of_an_event_and_may_then_die
);

#[test]
fn coro_s_coroutines_are_traced_whichever_module_is_loaded_first() {
    for modules in ["-MDevel::Tracetap", "-MDevel::Tracetap -mCoro", "-mCoro -MDevel::Tracetap"] {
        Scratch::default().shell(&format!("{} {modules} {}", with_module("perl"), fixture("coro.t"))).ok();
    }
}

const JOBS: &str = "sub leaf {} sub job { leaf(), cede for 1 .. 100 }";

#[test]
fn coro_runs_on_when_the_command_has_gone() {
    let scratch = Scratch::default();
    let program = format!("use Coro; {JOBS} $_->join for map {{ async \\&job }} 1 .. 3");
    assert_eq!(scratch.trace(&format!("perl -e '{program}'"), &[COUNT_LEAVES]).ok().counts(1), [300, 300]);
    let waits = "select undef, undef, undef, 0.01 until -e q(gone); async { cede }->join; print q(finished)";
    let command = format!("perl -e '{program}; {waits}'");
    let mut client = scratch.start(&["-c", &command, "-n", "perl:main:leaf:sub-entry { exit(0) }"]);
    client.finish().ok();
    scratch.write("gone", "");
    client.await_output("finished");
}

#[test]
fn coro_is_attached_to_again_and_again_while_it_switches() {
    let scratch = Scratch::default();
    let fresh_switch = "eval q(async { cede; leaf() }->join; 1) or die $@";
    let program =
        format!("use Coro; sub leaf {{}} $| = 1; print qq($$\\n); do {{ {fresh_switch} }} until -e q(end)");
    let command = format!("exec {} -MDevel::Tracetap -e '{program}'", with_module("perl"));
    let mut server = scratch.spawn(Command::new("bash").args(["-c", &command]));
    let pid = server.await_output("\n");
    for _ in 0..8 {
        let tracer = "perl:main:leaf:sub-entry | counter by=task";
        let run = scratch.tracetap(&["--json", "-p", pid.trim(), "--max-events", "20", "-t", tracer]).ok();
        assert_eq!(run.counts(1), [1; 20]);
    }
    scratch.write("end", "");
    assert_eq!(server.finish().ok().stderr, "");
}

#[test]
fn coroutines_that_ran_before_the_module_was_loaded_make_it_too_late() {
    let program = "use Coro; BEGIN { async { cede }; cede } use Devel::Tracetap;
        Devel::Tracetap::attach(q(sub-entry | counter))";
    Scratch::default()
        .shell(&format!("{} -e '{program}'", with_module("perl")))
        .says(255, "had begun to run");
}

#[test]
fn an_async_sub_is_called_once_however_often_it_is_resumed() {
    let script = r#"perl:main:order:sub-entry, perl:main:leaf:sub-entry { @[args.sub, probename] = count() }
        perl:main:order:sub-return { @[substr(args.value[0], 0, 6), probename] = count() }
        END { printa("%s %s %@d, ", @) }"#;
    let command = format!("perl {}", fixture("awaits.pl"));
    let run = Scratch::default().tracetap(&["-q", "-c", &command, "-n", script]).ok();
    assert_eq!(run.stdout.trim(), "5 5 5\nFuture sub-return 3, order sub-entry 3, leaf sub-entry 9,");
}

/// Runs a program that traces itself, with other tools' switches. It calls a sub, and an XS sub from Perl and from C.
fn trace_beside(scratch: &Scratch, switches: &str) -> Run {
    let program = "use List::Util; sub leaf { 1 } *Native::DESTROY = \\&List::Util::min;
        for (1, 2) { my $tracer = Devel::Tracetap::attach(q(perl:main:leaf:, perl:List.Util:min: | counter));
            leaf(), List::Util::min(1), bless [], q(Native) for 1 .. 3;
            print map { qq($_->{count} ) } $tracer->read }
        leaf()";
    scratch.write("program.pl", program);
    scratch.shell(&format!("PERLDB_OPTS=NonStop {} {switches} program.pl", with_module("perl")))
}

#[test]
fn a_profiler_and_the_debugger_work_beside_a_tracer() {
    for switches in
        ["-d:NYTProf -MDevel::Tracetap", "-MDevel::Tracetap -MDevel::NYTProf", "-d -MDevel::Tracetap"]
    {
        let scratch = Scratch::default();
        assert_eq!(trace_beside(&scratch, switches).ok().stdout, "3 3 6 6 ".repeat(2), "{switches}");
        if switches.contains("NYTProf") {
            let theirs = scratch.shell(&format!("perl {} nytprof.out", fixture("nytprof-counts.pl"))).ok();
            assert!(theirs.stdout.lines().any(|line| line == "main::leaf\t7"), "{switches}: {theirs:?}");
        }
    }
}

#[test]
fn a_module_that_has_the_run_loop_keeps_it_and_is_named() {
    let cover = "-MDevel::Cover=-silent,1,-replace_ops,0";
    for switches in [format!("{cover} -MDevel::Tracetap"), format!("-MDevel::Tracetap {cover}")] {
        let run = trace_beside(&Scratch::default(), &switches);
        assert!(run.stderr.contains("Devel::Cover has replaced perl's run loop"), "{run:?}");
    }
}
