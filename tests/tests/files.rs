//! Trace files: written by the `file` backend in a real VM, and read by `tracetap report`.

use serde_json::{Value, json};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use tracetap_format::event::Events;
use tracetap_format::reader::{Chunk, Chunks};
use tracetap_format::value::{Name, Stored};
use tracetap_tests::{Otp, Run, Scratch, erl, wait_until};

fn record(scratch: &Scratch, expressions: &str, options: &str) -> Run {
    scratch.trace(&erl(expressions), &[&format!("erlang:work:f:function-return | file {options}")])
}

fn report(scratch: &Scratch, files: &[&str]) -> Run {
    scratch.tracetap(&[&["report", "--format", "json"], files].concat()).ok()
}

fn values(run: &Run) -> Vec<Value> {
    run.json("event", 1).iter().map(|event| event["args"]["value"].clone()).collect()
}

fn chunks(path: &Path) -> Vec<Chunk> {
    Chunks::new(&fs::read(path).unwrap_or_default()[..]).map(Result::unwrap).collect()
}

/// The events in a file, and its drops.
fn totals(path: &Path) -> (u64, u64) {
    chunks(path).into_iter().fold((0, 0), |(events, drops), chunk| match chunk {
        Chunk::Events { count, .. } => (events + u64::from(count), drops),
        Chunk::Drops { count, .. } => (events, drops + u64::from(count)),
        _ => (events, drops),
    })
}

/// A value with its structure spelt out, and its marks as their characters.
fn spelt(value: tracetap_format::value::Value) -> String {
    match value.decode() {
        Stored::Array(parts) => format!("[{}]", parts.map(spelt).collect::<Vec<_>>().join(" ")),
        Stored::Mark(mark) => char::from(mark as u8).into(),
        Stored::Name(Name::Symbol, name) => format!(":{name}"),
        Stored::Bytes(bytes) if bytes.len() < 100 => "few-bytes".into(),
        other => format!("{other:?}"),
    }
}

#[test]
fn a_report_shows_what_print_showed() {
    for otp in Otp::ALL {
        let scratch = Scratch::default();
        let command = otp.command("[work:f(T) || T <- work:terms() ++ [self(), make_ref(), lists:seq(1, 9999), lists:duplicate(9999, $a), <<0:99999/unit:8>>]], work:f($d), work:catches(), work:calls(2, 2)");
        let probes = "erlang:work:f:, erlang:work:link2:, erlang:::process-* | counter every=1";
        let live =
            scratch.trace(&command, &[probes, &format!("{probes} | file path=all.tap compress=true")]).ok();
        let comparable = |run: &Run| {
            let mut events: Vec<_> = run
                .json("event", 1)
                .iter()
                .map(|event| format!("{} {} {}", event["task"], event["probe"], event["args"]))
                .collect();
            // Two tracers may number the events of different threads in different orders.
            events.iter_mut().for_each(|event| event.truncate(event.rfind(",\"count\":").unwrap()));
            events.sort();
            events
        };
        assert!(comparable(&live).len() > 60);
        assert_eq!(comparable(&report(&scratch, &["all.tap"])), comparable(&live));
    }
}

#[test]
fn values_are_stored_as_structure_with_their_cuts_marked() {
    let scratch = Scratch::default();
    record(
        &scratch,
        "work:f({a, [1 | 2], #{k => {{deep}}}, <<0:8000>>, more})",
        "path={node}.tap depth=3 size=100",
    )
    .ok();
    let path = scratch.path("nonode@nohost.tap");
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    let chunks = chunks(&path);
    let [Chunk::Header(header), .., Chunk::Events { count: 1, payload, .. }, Chunk::End { .. }] = &chunks[..]
    else {
        panic!("{chunks:?}")
    };
    assert_eq!((&*header.language, &*header.node, header.depth), ("erlang", "nonode@nohost", 3));
    assert!(header.pipeline.ends_with("depth=3 size=100"));
    let schema = &header.probes[0];
    assert_eq!(
        (&*schema.name, &*schema.role, &*schema.arguments[3].0),
        ("erlang:work:f/1:function-return", "return", "value")
    );
    let value = Events(payload).next().unwrap().arguments.nth(3).unwrap();
    assert_eq!(spelt(value), "[t :a [Int(1) | Int(2)] [m :k [t [t .]]] [p few-bytes] .]");
}

#[test]
fn a_sampled_event_keeps_its_weight_and_arguments_can_be_left_out() {
    let scratch = Scratch::default();
    scratch
        .trace(
            &erl("work:calls(1, 30)"),
            &["erlang:work:f:function-entry | sampler every=10 per=task | file path=s.tap args=none"],
        )
        .ok();
    let events = report(&scratch, &["s.tap"]).json("event", 1);
    assert_eq!(
        events.iter().map(|event| (&event["weight"], &event["args"])).collect::<Vec<_>>(),
        [(&json!(10), &json!({})); 3]
    );
}

#[test]
fn rotated_files_hold_every_event_in_order_and_only_the_newest_are_kept() {
    let scratch = Scratch::default();
    record(&scratch, "work:calls(1, 50000)", "path=r.tap rotate=256k").ok();
    let files = scratch.files();
    assert!(
        files.len() > 5
            && files.iter().all(|file| fs::metadata(scratch.path(file)).unwrap().len() <= 256 << 10)
    );
    let files: Vec<_> = files.iter().map(String::as_str).collect();
    assert!(
        values(&report(&scratch, &files)).iter().eq(&(1..=50000).rev().map(Value::from).collect::<Vec<_>>())
    );
    report(&scratch, &["r.2.tap"])
        .says(0, "2 files of the trace before r.2.tap not given")
        .says(0, "goes on after r.2.tap");
    scratch.tracetap(&["report", "r.tap", "./r.tap"]).says(1, "counted twice");

    fs::remove_file(scratch.path("r.tap")).unwrap();
    record(&scratch, "ok", "path=r.tap rotate=256k").says(1, "exists");
    record(&scratch, "work:calls(1, 50000)", "path=r.tap rotate=256k keep=2 overwrite=true").ok();
    let [a, b] = &scratch.files()[..] else { panic!("{:?}", scratch.files()) };
    assert_eq!(values(&report(&scratch, &[a, b])).last(), Some(&json!(1)));
}

#[test]
fn an_earlier_trace_is_overwritten_only_when_asked_and_only_by_a_tracer_that_starts() {
    let scratch = Scratch::default();
    record(&scratch, "work:calls(1, 100)", "path=t.tap").ok();
    let earlier = fs::read(scratch.path("t.tap")).unwrap();
    record(&scratch, "ok", "path=t.tap").says(1, "'t.tap' exists; choose another path, with {pid} in it");
    let again = "erlang:work:f: | file path=t.tap overwrite=true";
    scratch.trace(&erl("ok"), &[again, "erlang:nothing::"]).says(1, "no module");
    scratch.trace(&erl("ok"), &[again, again]).says(1, "another tracer is writing");
    scratch.tracetap(&["report", "t.tap", "-o", "t.tap"]).says(1, "would spoil the trace");
    assert_eq!(fs::read(scratch.path("t.tap")).unwrap(), earlier);
    record(&scratch, "work:f(new)", "path=t.tap overwrite=true").ok();
    assert_eq!(values(&report(&scratch, &["t.tap"])), ["new"]);
}

#[test]
fn an_idle_thread_s_events_reach_the_disk_and_survive_kill_9() {
    let scratch = Scratch::default();
    let running =
        scratch.start(&["-c", &erl("work:idle()"), "-t", "erlang:work:f:function-return | file path=k.tap"]);
    running.await_output("ready");
    wait_until("the events are on disk", || totals(&scratch.path("k.tap")).0 == 100);
    drop(running);
    let run = report(&scratch, &["k.tap"]).says(0, "k.tap is cut off");
    assert_eq!((values(&run).len(), &run.summary(1)["stopped"]), (100, &json!("cut-off")));
}

#[test]
fn what_is_no_trace_is_refused() {
    let scratch = Scratch::default();
    for (contents, message) in [
        (&b""[..], "it is empty"),
        (b"some other file", "not a tracetap trace"),
        (b"\x92\xa8tracetap\x63", "version 99, and this tracetap reads up to 2"),
    ] {
        scratch.write("x.tap", contents);
        scratch.tracetap(&["report", "x.tap"]).says(1, message);
    }
    scratch.tracetap(&["report", "missing.tap"]).says(1, "cannot read missing.tap");
}

#[test]
fn a_full_disk_is_reported_and_counted() {
    let scratch = Scratch::default();
    let run = record(&scratch, "work:calls(2, 5000)", "path=/dev/full").says(0, "No space left on device");
    assert_eq!((&run.summary(1)["offered"], &run.summary(1)["dropped"]), (&json!(10000), &json!(10000)));

    // A disk that fills part of the way through: here, a limit on the size of files.
    scratch.write(
        "program",
        format!(
            "exec {}",
            erl("os:cmd(\"prlimit --fsize=1000000 --pid \" ++ os:getpid()), work:calls(1, 600000)")
        ),
    );
    let run = scratch
        .shell("tracetap --json -c 'bash program' -t 'erlang:work:f:function-entry | file path=part.tap'")
        .says(0, "File too large");
    let (path, (events, _)) = (scratch.path("part.tap"), totals(&scratch.path("part.tap")));
    assert!(events > 0 && !chunks(&path).iter().any(|chunk| matches!(chunk, Chunk::Gap(_) | Chunk::Cut(_))));
    assert_eq!(events + run.summary(1)["dropped"].as_u64().unwrap(), 600_000);
}

#[test]
fn on_a_stalled_disk_the_program_runs_on_and_every_event_is_accounted_for() {
    let scratch = Scratch::default();
    scratch.shell("mkfifo stalled").ok();
    let run = scratch
        .trace(
            &erl("work:calls(4, 100000), io:format(\"ran~n\")"),
            &["erlang:::function-entry | file path=stalled"],
        )
        .says(0, "stalled");
    let summary = run.summary(1);
    assert!(run.stdout.starts_with("ran\n") && summary["offered"].as_u64().unwrap() > 800_000);
    assert_eq!(summary["dropped"], summary["offered"]);
}

#[test]
fn drops_are_records_in_the_stream() {
    let scratch = Scratch::default();
    scratch.write("program", erl("work:calls(2, 500000), file:write_file(\"done\", \"\"), check:eventually(fun() -> filelib:file_size(\"late.tap\") > 0 end)"));
    let script = "mkfifo slow; (until [ -e done ]; do sleep 0.01; done; cat slow > late.tap) &
        tracetap --json -c 'sh program' -t 'erlang:work:f:function-entry | file path=slow'; wait";
    let dropped = scratch.shell(script).ok().summary(1)["dropped"].as_u64().unwrap();
    assert!(dropped > 0 && fs::metadata(scratch.path("late.tap")).unwrap().len() <= 12 << 20);
    assert_eq!(totals(&scratch.path("late.tap")), (1_000_000 - dropped, dropped));
}

#[test]
fn a_trace_says_which_tasks_were_chosen_however_they_were() {
    let scratch = Scratch::default();
    let pipeline = "erlang:served:f:function-entry | file path=some.tap";
    scratch.tracetap(&["-c", &erl("ok"), "--tasks", "new", "-t", pipeline]).ok();
    scratch.tracetap(&["report", "some.tap"]).says(0, "function-entry tasks=new | file");
}
