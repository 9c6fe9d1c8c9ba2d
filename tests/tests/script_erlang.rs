//! D programs on a real Erlang VM. The workloads are in `erlang/script_work.erl`.

use serde_json::json;
use tracetap_tests::{Run, Scratch, erl};

/// Traces a workload. In the program, `work:` stands for the workloads' module.
fn trace(workload: &str, flags: &[&str], program: &str) -> Run {
    let (command, program) =
        (erl(&format!("script_work:{workload}")), program.replace("work:", "erlang:script_work:"));
    Scratch::default().tracetap(&[&["-c", &command, "-n", &program], flags].concat()).ok()
}

/// The numbers on each of the workload's own lines that begin with this word.
fn printed(run: &Run, word: &str) -> Vec<Vec<u64>> {
    let lines = run.stdout.lines().filter_map(|line| line.strip_prefix(word));
    lines.map(|line| line.split_whitespace().map(|number| number.parse().unwrap()).collect()).collect()
}

#[test]
fn a_latency_histogram_is_right_while_processes_move_between_schedulers() {
    let program = "work:timed:function-entry { self->start = timestamp; self->thread = tid; }
        work:timed:function-return /self->start/ {
            @ns = quantize(timestamp - self->start); @moved = sum(tid != self->thread);
            self->start = 0; self->thread = 0;
        }";
    let run = trace("migrate()", &["--json"], program);
    let (calls, histogram) = (printed(&run, "call "), run.json("quantize", 1).remove(0));
    assert_eq!(
        (calls.len(), &histogram["count"], &run.json("sum", 1)[0]["sum"]),
        (200, &json!(200), &json!(200))
    );

    // However slow the machine, a traced call lasts longer than its inside and less than its
    // outside. The VM may slew its clock by 1%.
    for bound in (10..40).map(|power| 1u64 << power) {
        let buckets = histogram["buckets"].as_array().unwrap().iter();
        let longer = buckets.filter(|bucket| bucket["min"].as_u64().unwrap() >= bound);
        let traced: u64 = longer.map(|bucket| bucket["count"].as_u64().unwrap()).sum();
        let seen = |side: usize, percent| {
            calls.iter().filter(|call| call[side] * percent / 100 >= bound).count() as u64
        };
        assert!(
            (seen(0, 99)..=seen(1, 101)).contains(&traced),
            "{traced} calls of {bound} ns or more: {histogram}"
        );
    }
}

#[test]
fn ten_million_keys_stop_at_the_limit_and_the_rest_are_counted() {
    let program = "work:step:function-entry { @[args.args[0]] = count(); }";
    let run = trace("keys()", &["--json", "-x", "aggsize=1m"], program).says(0, "aggsize");
    let (kept, dropped) = (run.counts(1).iter().sum::<u64>(), run.summary(1)["dropped"].as_u64().unwrap());
    assert!((1_000..100_000).contains(&kept), "{kept}");
    assert_eq!(kept + dropped, 10_000_000);
    assert!(run.stderr.contains(&dropped.to_string()), "{}", run.stderr);
    let kilobytes = printed(&run, "grew ")[0][0];
    assert!(kilobytes < 20_000, "the VM grew by {kilobytes} KB");
}

#[test]
fn speculation_shows_only_the_requests_that_failed() {
    let program = r#"#pragma D option nspec=40
        work:handle:function-entry { self->spec = speculation(); }
        work:step:function-entry /self->spec/ { speculate(self->spec); printf("%s\n", args.args[0]); }
        work:handle:function-return { discard(self->spec); self->spec = 0; }
        work:handle:function-exception { commit(self->spec); self->spec = 0; }"#;
    let run = trace("requests()", &["-q"], program);
    let mut lines: Vec<_> = run.stdout.split_whitespace().collect();
    lines.sort_by_key(|line| &line[..3]);
    let expected = [10, 20, 30, 40].map(|request| format!("{{{request},parse}} {{{request},store}}"));
    assert_eq!((lines.join(" "), run.stderr.as_str()), (expected.join(" "), ""));
}

#[test]
fn a_script_reads_into_live_values() {
    let program = r#"work:step:function-entry {
            this->v = args.args[0];
            printf("%s %d [%.9s] ", kindof(this->v), length(this->v), kindof(this->v) == "map" ? "" : this->v);
            printf("%d [%s] [%s] [%s] [%s]\n", this->v.id, this->v["name"], this->v[3][1], this->v[3][2], this->v[1]);
        }"#;
    let expected = r#"map 3 [] 7 [tea] [B c] [chars] []
tuple 2 [{call,<<"] - [] [] [] [\033[2J]
symbol 11 [Elixir.Sh] - [] [] [] []
bytes 6 [чай] - [] [] [] []
list - [[1,2,3,4,] - [] [] [] [2]
integer - [-5] - [] [] [] []

"#;
    assert_eq!(trace("values()", &["-q"], program).stdout, expected);
}

#[test]
fn a_member_that_no_event_has_is_reported_unless_it_is_asked_after() {
    let program = r#"work:step:function-entry { this->v = args.args[0]; }
        work:step:function-entry /this->v.id == 7 || this->v.idd.inner == 7/ { @ = count(); }
        work:step:function-entry /kindof(this->v.one.two) == "map" || this->v["three"] != NULL/ { @ = count(); }"#;
    let run = trace("values()", &["-q"], program);
    let warning = "tracetap: script:2: no event had this->v.idd; trace() shows what a value holds\n";
    assert_eq!((run.stdout.trim(), run.stderr.as_str()), ("1", warning));
}

#[test]
fn a_live_key_is_the_string_that_the_script_reads() {
    let program = r#"work:step:function-entry {
            @[task, copyinstr(arg1), args.args[0]] = count();
            @[strjoin(task, ""), strjoin(copyinstr(arg1), ""), args.args[0]] = count();
        }"#;
    assert_eq!(trace("values()", &["--json"], program).counts(1), [2; 6]);
}

#[test]
fn a_task_s_variables_are_freed_when_it_ends() {
    // There is room for 1,024 entries at most, so more can be kept only in the room of ended tasks.
    let program = r#"work:step:function-entry { self->a[1] = 1; kept += self->a[1]; }
        tick-10ms /kept > 3000/ { printf("room was freed\n"); exit(0); }"#;
    assert_eq!(trace("short_lives()", &["-q", "-x", "dynvarsize=64k"], program).stdout, "room was freed\n\n");
}

#[test]
fn flow_indentation_follows_the_calls() {
    let run = trace("steps(1)", &["-F"], "work::function-entry, work::function-return /arg2 > 0/ {}");
    let lines: Vec<_> = run.stdout.trim_end().lines().map(|line| line[3..].trim_end()).collect();
    let expected = [
        " FUNCTION",
        "  -> steps/1",
        "    -> step/1",
        "    <- step/1",
        "    -> steps/1",
        "    <- steps/1",
        "  <- steps/1",
    ];
    assert_eq!(lines, expected);
}

#[test]
fn two_targets_have_their_own_variables_and_one_output() {
    let program = r#"BEGIN { printf("begin\n"); }
        work:step:function-entry /pid == $target/ { @calls = count(); n++; }
        END { @most = max(n); printa("%@d %@d\n", @calls, @most); }"#;
    assert_eq!(
        trace("steps(3)", &["-q", "-c", &erl("script_work:steps(5)")], program).stdout,
        "begin\n8 5\n\n"
    );
}

#[test]
fn pass_hands_events_to_the_next_backend() {
    let pipeline = "erlang:script_work:step:function-entry | script text='::: /args.args[0] % 10 == 0/ { pass(); }' | counter";
    assert_eq!(Scratch::default().trace(&erl("script_work:steps(1000)"), &[pipeline]).ok().counts(1), [100]);
}
