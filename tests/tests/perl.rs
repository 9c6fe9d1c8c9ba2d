//! The Perl host, on the system's perl and on the oldest and the newest from conda-forge.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use tracetap_tests::perl::{fixture, with_module};
use tracetap_tests::{Run, Running, Scratch, built, erl, installed, on_each_perl};

const COUNT_CALLS: &str = "perl:main:f:sub-entry | counter";
const TOP_TEN: &str = r#"#!/usr/sbin/dtrace -qZs
sub-entry { @[strjoin(strjoin(copyinstr(arg3),"::"),copyinstr(arg0))] = count() }
END { trunc(@, 10) }
"#;

/// NYTProf loads strict.pm and XSLoader.pm before it starts. So it sees neither their loading, nor the calls
/// that their subs make; a BEGIN block is called by perl itself. Nameless XS subs are left out on both
/// sides, since NYTProf counts among them each call of an `import` that does not exist.
const AS_NYTPROF_COUNTS: &str = r#"
loading-file /args.path == "strict.pm" || args.path == "XSLoader.pm"/ { self->early++ }
loaded-file /args.path == "strict.pm" || args.path == "XSLoader.pm"/ { self->early-- }
sub-entry { this->by = stringof(caller); this->hidden = this->by == "XSLoader::load" || index(this->by, "strict::") == 0 }
sub-entry /args.sub == "__ANON__" && args.line == NULL/ { this->hidden = 1 }
sub-entry /!self->early && (!this->hidden || args.sub == "BEGIN")/ { @[args.package, args.sub] = count() }
END { printa("%s::%s\t%@d\n", @) }
"#;

/// The count under each key of a tracer's rows, whose parts are joined by `::`.
fn counts(run: &Run, tracer: u64) -> BTreeMap<String, u64> {
    let row = |row: &serde_json::Value| {
        let parts = row["key"].as_object().unwrap().values();
        let parts: Vec<_> = parts.map(|part| part.as_str().map_or(part.to_string(), String::from)).collect();
        (parts.join("::"), row["count"].as_u64().unwrap())
    };
    run.json("count", tracer).iter().map(row).collect()
}

fn every_way_into_and_out_of_a_sub_is_seen(perl: &str) {
    let subs = ["Flow*:", "List.Util:", "Scalar.Util:readonly"];
    let on = |name| subs.map(|sub| format!("perl:{sub}:{name}")).join(", ");
    let script = format!(
        r#"case:::begins {{ self->on = 1; printf("\n%s|%s|", args.name, args.flow) }} case:::ends {{ self->on = 0 }}
        {} /self->on/ {{ printf("%s( ", args.sub) }} {} /self->on/ {{ printf(")%s ", args.sub) }}"#,
        on("sub-entry"),
        on("sub-return")
    );
    let scratch = Scratch::default();
    let command = format!("{perl} {}", fixture("flows.pl"));
    let run = scratch.tracetap(&["-q", "-o", "flows", "-c", &command, "-n", &script]).ok();
    let flows = fs::read_to_string(scratch.path("flows")).unwrap();
    let cases: Vec<Vec<_>> = flows.trim().lines().map(|line| line.trim().split('|').collect()).collect();
    assert_eq!(format!("{} cases\n", cases.len()), run.stdout);
    let wrong: Vec<_> = cases.iter().filter(|case| case[1] != case[2]).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

fn a_program_traces_itself(perl: &str) {
    Scratch::default().shell(&format!("{} {}", with_module(perl), fixture("api.t"))).ok();
}

#[test]
fn the_first_process_of_a_container_is_traced_on_after_a_signal_that_does_not_end_it() {
    let program = format!(
        r#"sub f {{ }} $t = Devel::Tracetap::attach("{COUNT_CALLS}"); kill TERM => $$; f(); print $t->detach->{{offered}}"#
    );
    let command = format!("unshare -rpf {} -MDevel::Tracetap -e '{program}'", with_module("perl"));
    assert_eq!(Scratch::default().shell(&command).ok().stdout, "1");
}

fn files_phases_and_ops_are_seen(perl: &str) {
    let scratch = Scratch::default();
    scratch.write("Outer.pm", "require Inner; 1");
    scratch.write("Inner.pm", "return 1");
    scratch.write("Bad.pm", "die");
    let program = r#"INIT { } END { $x++ } require Outer; eval { require Bad }; require 5.006;
        "Inner.pm" =~ /(.*)/; require $1; do $1; { local @INC = sub { \"1" }; do [] }
        @a = sort { do "Outer.pm"; 0 } 1, 2; getppid for 1 .. 3"#;
    let script = r#"loading-file { printf("+%s ", strtok(args.path, "(")) } loaded-file { printf("-%s ", strtok(copyinstr(arg0), "(")) }
        phase-change { printf("%s>%s ", copyinstr(arg1), copyinstr(arg0)) }
        op-entry /args.op == "getppid"/ { printf("op ") }"#;
    let run = scratch.tracetap(&["-q", "-c", &format!("{perl} -I. -e '{program}'"), "-n", script]).ok();
    assert_eq!(
        run.stdout.trim(),
        "START>INIT INIT>RUN +Outer.pm +Inner.pm -Inner.pm -Outer.pm +Bad.pm +Inner.pm -Inner.pm +ARRAY -ARRAY \
         +Outer.pm -Outer.pm op op op RUN>END END>DESTRUCT"
    );
}

fn children_are_traced_however_they_end(perl: &str) {
    let ends = [
        "exit",
        "POSIX::_exit(0)",
        "exec q(true)",
        "kill TERM => $$; sleep",
        "exec $^X, q(-e), q(sub f {} f())",
    ];
    let children: String = ends.iter().map(|end| format!("fork or do {{ f(); {end} }}; wait; ")).collect();
    let command = format!("{perl} -MPOSIX -e 'sub f {{}} f(); {children} system q(true); f()'");
    let run = Scratch::default().trace(&command, &[COUNT_CALLS]).ok();
    assert_eq!(run.counts(1), [8], "{run:?}");
    assert!(!run.stderr.contains("abruptly"), "{run:?}");
}

/// The program ends as soon as its probe is off, while the slow backend still has `END` in hand.
fn an_abrupt_end_waits_for_a_tracer_that_is_stopping(perl: &str) {
    let pipeline = format!("shop:::sold, END | '{}'", built("fixtures/slow.so").display());
    for end in ["POSIX::_exit(0)", "exec q(true)"] {
        let command = format!(
            "{perl} -e 'use POSIX (); use Devel::Tracetap shop => {{ sold => [] }}; \
             1 while $shop::sold; select undef, undef, undef, 0.0005; {end}'"
        );
        let arguments = ["--json", "-Z", "--duration", "300ms", "-c", &command, "-t", &pipeline];
        let summary = Scratch::default().tracetap(&arguments).ok().summary(1);
        assert!(summary["stopped"] == "duration" && summary["offered"] == 1, "{summary}");
    }
}

fn it_is_an_ordinary_distribution(perl: &str) {
    let scratch = Scratch::default();
    let prefix = tempfile::tempdir().unwrap();
    let (lib, prefix) = (built("lib").display().to_string(), prefix.path().display());
    let libraries = format!("'{lib}'/perl/libtracetap_perl.so '{lib}'/tracetap/priv/libtracetap_counter.so");
    let unpack = format!("cp -r '{lib}'/perl/Devel-Tracetap/. . && install -D -t native {libraries}");
    let strict = "OPTIMIZE='-O0 -Wall -Werror'";
    let steps = format!("{perl} Makefile.PL INSTALL_BASE={prefix} {strict} && make test && make install");
    let installed = format!("{perl} -I{prefix}/lib/perl5 t/basic.t");
    scratch.shell(&format!("{unpack} && {steps} && rm -r blib native && {installed}")).ok();
}

on_each_perl!(
    every_way_into_and_out_of_a_sub_is_seen,
    a_program_traces_itself,
    files_phases_and_ops_are_seen,
    children_are_traced_however_they_end,
    an_abrupt_end_waits_for_a_tracer_that_is_stopping,
    it_is_an_ordinary_distribution
);

#[test]
fn it_is_loaded_first_and_leaves_no_trace() {
    let scratch = Scratch::default();
    scratch.write("Early.pm", "sub f {} f(); 1");
    let show = r#"print join(q(,), grep { !/Tracetap/ } sort keys %INC), "|@INC[0]|$@|$?\n""#;
    for start in ["perl -I. -MEarly -e '", "perl -T -I. -MEarly -e '", "env perl -I. -e 'use Early; "] {
        let command = format!("{start}{show}'");
        let run = scratch.trace(&command, &[COUNT_CALLS]).ok();
        assert!(run.stdout.starts_with("Early.pm|.||0\n") && run.counts(1) == [1], "{run:?}");
    }
    let own = "PERL5OPT='-I. -MEarly' tracetap --json -t 'sub-entry | counter' -c 'sh -c \"perl -e1\"'";
    assert_eq!(counts(&scratch.shell(own).ok(), 1)["perl:main:f:sub-entry"], 1);
}

#[test]
fn a_child_that_has_lost_part_of_the_environment_runs_quietly() {
    let child = r#"%ENV = (PERL5OPT => $ENV{PERL5OPT}); system $^X, q(-we), q(print "ran\n")"#;
    let run =
        Scratch::default().tracetap(&["-q", "-c", &format!("perl -e '{child}'"), "-t", "loading-file"]).ok();
    assert_eq!((&*run.stdout, &*run.stderr), ("ran\n", ""));
}

#[test]
fn a_perl_on_the_way_to_another_language_is_left_alone() {
    let wrapper = r#"perl -e 'print "[$ENV{PERL5OPT}@{[%INC]}]\n"; exec @ARGV' --"#;
    let command = format!("{wrapper} {}", erl("lists:seq(1, 2, 1)"));
    let run = Scratch::default().trace(&command, &["erlang:lists:seq/3:function-entry | counter"]).ok();
    assert!(run.stdout.starts_with("[]\n") && run.counts(1) == [1] && !run.stderr.contains("erl"), "{run:?}");
}

#[test]
fn a_module_that_comes_too_late_says_so() {
    let program = "require Devel::Tracetap; Devel::Tracetap::attach(q(sub-entry | counter))";
    let run = Scratch::default().shell(&format!("{} -e '{program}'", with_module("perl")));
    assert!(run.status != 0 && run.stderr.contains("load it with 'use' or -M"), "{run:?}");
}

#[test]
fn a_run_loop_that_is_taken_away_is_a_failure_and_not_a_count_of_nothing() {
    let other = "use DynaLoader; BEGIN { DynaLoader::dl_install_xsub(q(take),
        DynaLoader::dl_find_symbol(DynaLoader::dl_load_file(shift), q(install_floor)))->() } sub f {} f()";
    let command = format!("perl -e '{other}' '{}'", built("bench/perl_floor.so").display());
    Scratch::default().trace(&command, &[COUNT_CALLS]).says(1, "has replaced perl's run loop");
}

#[test]
fn subs_are_listed_without_running_the_program() {
    let run = Scratch::default()
        .tracetap(&[
            "-l",
            "-c",
            "perl -MPod::Usage -e 'print q(ran)'",
            "-n",
            "perl:Pod.Usage::sub-entry, phase-change",
        ])
        .ok();
    assert!(
        run.stdout.contains("perl:Pod.Usage:pod2usage:sub-entry") && run.stdout.contains("derived"),
        "{run:?}"
    );
    assert!(!run.stdout.starts_with("ran"), "{run:?}");
}

#[test]
fn names_past_the_limit_are_counted_together_and_reported() {
    let program = "use Sub::Util q(set_subname); set_subname(qq(Made::s$_), sub { $_ })->() for 1 .. 50_100";
    let run =
        Scratch::default().trace(&format!("perl -e '{program}'"), &["perl:\\(other\\)::sub-entry | counter"]);
    assert!(run.counts(1)[0] >= 100 && run.stderr.contains("over 50000 subs"), "{run:?}");
}

#[test]
fn only_a_sub_that_never_existed_is_reported() {
    let pipelines = [COUNT_CALLS, "perl:main:g:sub-entry | counter"];
    let run = Scratch::default().trace("perl -e 'eval q(sub f {})'", &pipelines);
    assert!(
        run.stderr.contains("'perl:main:g:sub-entry' never matched") && !run.stderr.contains(":f:"),
        "{run:?}"
    );
}

#[test]
fn an_interrupt_ends_the_program_and_loses_nothing() {
    let command = r#"perl -e 'sub f {} f() for 1 .. 5; $| = 1; print "asleep\n"; sleep; print "woke\n"'"#;
    let scratch = Scratch::default();
    let mut running = scratch.start(&["--json", "-c", command, "-t", COUNT_CALLS]);
    running.await_output("asleep");
    running.signal(libc::SIGINT);
    let run = running.finish();
    assert!(
        run.counts(1) == [5] && !run.stderr.contains("abruptly") && !run.stdout.contains("woke"),
        "{run:?}"
    );
}

/// Starts `server.pl`, and returns it, the process that serves, and the way to send requests.
fn start_server(scratch: &Scratch, command: &str) -> (Running, String, File) {
    let server =
        scratch.spawn(Command::new("bash").args(["-c", &format!("mkfifo requests && exec {command}")]));
    let pid = server.await_output("\n").trim().strip_prefix("ready ").unwrap().into();
    (server, pid, File::options().write(true).open(scratch.path("requests")).unwrap())
}

#[test]
fn a_dormant_perl_and_its_forked_worker_are_attached_to_while_they_sleep() {
    for forks in ["", "fork"] {
        let scratch = Scratch::default();
        let command = format!("{} -MDevel::Tracetap {} {forks}", with_module("perl"), fixture("server.pl"));
        let (mut server, pid, mut requests) = start_server(&scratch, &command);
        let listed = scratch.tracetap(&["-l", "-p", &pid, "-n", "perl:main::"]).ok();
        assert!(listed.stdout.contains("perl:main:never_called:sub-return"), "{listed:?}");
        for round in 0..2 {
            let script = r#"BEGIN { printf("on\n") } perl:main:serve:sub-entry { @ = count() }"#;
            let mut tracer = scratch.start(&["-q", "-p", &pid, "-n", script]);
            tracer.await_output("on");
            write!(requests, "a\nb\n{round}\n").unwrap();
            server.await_output(&format!("served {round}"));
            tracer.signal(libc::SIGINT);
            assert_eq!(tracer.finish().ok().stdout.split_whitespace().collect::<Vec<_>>(), ["on", "3"]);
        }
        drop(requests);
        assert_eq!(server.finish().ok().stderr, "");
    }
}

#[test]
fn children_that_end_in_the_middle_of_an_attach_are_no_loss() {
    let scratch = Scratch::default();
    let program = r#"sub f {} $| = 1; print "$$\n"; while (1) {
        for my $child (1 .. 4) { fork or do { f(); select undef, undef, undef, $child / 100; exit } }
        1 while wait > 0 }"#;
    let server =
        scratch.start_shell(&format!("exec {} -MDevel::Tracetap -e '{program}'", with_module("perl")));
    let pid = server.await_output("\n").trim().to_string();
    for _ in 0..15 {
        scratch.tracetap(&["-p", &pid, "--duration", "100ms", "-t", "perl:main:f:sub-entry | counter"]).ok();
    }
}

#[test]
fn a_perl_without_the_module_is_told_how_to_start() {
    let scratch = Scratch::default();
    let (_server, pid, _requests) = start_server(&scratch, &format!("perl {}", fixture("server.pl")));
    scratch.tracetap(&["-p", &pid, "-t", COUNT_CALLS]).says(1, "-MDevel::Tracetap");
}

#[test]
fn a_script_reads_into_values() {
    let program =
        r#"sub f { 7 } $x = f(bless({ id => 4, items => [qw(tea milk)], 5 => 6 }, q(Order)), q(b))"#;
    let script = r#"perl:main:f:sub-entry { this->o = args.args[0];
            printf("%d %s %d %d %s %s ", this->o.id, this->o.items[1], this->o[5], length(args.args), kindof(this->o.no), caller) }
        perl:main:f:sub-return { printf("%d", args.value) }"#;
    let run = Scratch::default().tracetap(&["-q", "-c", &format!("perl -e '{program}'"), "-n", script]).ok();
    assert_eq!(run.stdout.trim(), "4 milk 6 2 none main 7");
}

#[test]
fn a_recording_is_reported_in_perl_s_notation() {
    let scratch = Scratch::default();
    let command = "perl -e 'sub f {} f(1, q(é), { a => [undef] })'";
    scratch
        .trace(command, &["perl:main:f:sub-entry | sampler every=1 stack=true | file path=calls.tap"])
        .ok();
    let run = scratch.tracetap(&["report", "--format", "json", "calls.tap"]).ok();
    let event: serde_json::Value = run
        .stdout
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .find(|it: &serde_json::Value| it["type"] == "event")
        .unwrap();
    assert_eq!(event["args"]["args"], r#"[1, "é", {"a" => [undef]}]"#, "{event}");
    assert!(event.to_string().contains(r"main::f (-e:1)\nmain (-e:1)"), "{event}");
}

fn page(name: &str) -> PathBuf {
    Scratch::default().shell(&format!("perldoc -U -l {name}")).ok().stdout.trim().into()
}

#[test]
fn a_dtrace_script_runs_as_it_stands_on_perldoc() {
    let scratch = Scratch::default();
    scratch.write("top.d", TOP_TEN);
    let plain = scratch.shell("perldoc -T -otext perlre").ok();
    let run = scratch.tracetap(&["-s", "top.d", "-c", "perldoc -T -otext perlre", "-o", "top"]).ok();
    assert!(
        plain.stdout.len() > 50_000 && run.stdout == plain.stdout && run.stderr == plain.stderr,
        "{}",
        run.stderr
    );
    let top = fs::read_to_string(scratch.path("top")).unwrap();
    assert!(top.split_whitespace().count() == 20 && top.contains("Pod::Text::"), "{top}");
}

#[test]
fn counts_equal_nytprof_s_on_a_long_page() {
    let scratch = Scratch::default();
    let arguments = format!("/usr/bin/pod2text '{}' page.txt", page("perlfunc").display());
    let profile = format!("NYTPROF=stmts=0:slowops=0:calls=0 perl -d:NYTProf {arguments}");
    let theirs =
        scratch.shell(&format!("{profile} && perl {} nytprof.out", fixture("nytprof-counts.pl"))).ok();
    let parse = |(name, count): (&str, &str)| (name.to_owned(), count.parse::<u64>().unwrap());
    let theirs: BTreeMap<_, _> =
        theirs.stdout.lines().filter_map(|line| line.split_once('\t')).map(parse).collect();
    scratch.write("count.d", AS_NYTPROF_COUNTS);
    let run = scratch.tracetap(&["-qs", "count.d", "-c", &format!("perl {arguments}")]).ok();
    let ours: BTreeMap<_, _> =
        run.stdout.lines().filter_map(|line| line.split_once('\t')).map(parse).collect();
    assert!(ours.len() > 150 && ours.values().sum::<u64>() > 100_000, "{run:?}");
    assert_eq!(ours, theirs);
}

/// Files of Perl's own suite that go through what the host touches.
const PERL_S_TESTS: &str = "op/sub op/goto op/sort op/die op/die_unwind op/eval op/caller op/closure op/lexsub \
    op/sub_lval op/signatures op/local op/tiearray op/method op/args op/recurse op/inccode op/incfilter op/require_errors op/do \
    op/defer op/try op/loopctl op/coreamp op/gmagic re/reg_eval_scope";

#[test]
fn perl_s_own_tests_give_the_same_results_traced() {
    let tracers = [
        "sub-entry, sub-return, load*, phase-change | sampler every=97 | file path=../{pid}.tap",
        "profile-997 | counter by=stack",
    ];
    let verdicts = |run: &Run| -> Vec<String> {
        let lines = run.stdout.lines().filter(|line| line.starts_with("ok ") || line.starts_with("not ok "));
        lines.map(|line| line.split(|c: char| c.is_ascii_digit()).next().unwrap().into()).collect()
    };
    let scratch = Scratch::default();
    let suite = installed("perl-tests");
    scratch.shell(&format!("cp -rs '{0}/t' . && ln -s '{0}/lib' .", suite.display())).ok();
    for test in PERL_S_TESTS.split_whitespace() {
        let plain = scratch.shell(&format!("cd t && perl {test}.t"));
        let traced = scratch
            .shell(&format!("cd t && tracetap -o ../out -c 'perl {test}.t' -t '{}'", tracers.join("' -t '")));
        assert!(verdicts(&plain).contains(&"ok ".into()), "{test}: {plain:?}");
        assert!(
            verdicts(&plain) == verdicts(&traced) && traced.stderr.contains(" 0 errors"),
            "{test}: {traced:?}"
        );
    }
}
