//! `--background`, `status` and `stop`.

use crate::machine::{CALLS, COUNT, Machine};
use serde_json::Value;
use tracetap_tests::wait_until;

fn status(machine: &Machine) -> Vec<Value> {
    let run = machine.tracetap(&["status", "--json", "--node", "app"]).ok();
    run.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn leave(machine: &Machine, duration: &str, arguments: &[&str]) -> String {
    let background = ["--node", "app", "--background", "--duration", duration];
    machine.tracetap(&[&background, arguments].concat()).ok().stdout.trim().into()
}

#[test]
fn a_background_tracer_outlives_its_client_until_it_is_collected() {
    let machine = Machine::new();
    let mut node = machine.node("app");
    let before = node.eval("served:state()");
    let counter = leave(&machine, "8h", &["-t", COUNT]);
    let printer = leave(&machine, "8h", &["-x", "bufsize=64k", "-t", CALLS]);
    let script = leave(
        &machine,
        "8h",
        &["--max-events", "3", "-n", "erlang:served:f:function-entry { @[probefunc] = count(); }"],
    );
    let mut attached =
        machine.attach(1, &["--node", "app", "-t", "erlang:served:g:function-entry | counter"]);
    node.eval("[begin served:work(100), timer:sleep(10) end || _ <- lists:seq(1, 20)], ok");

    let all = status(&machine);
    assert_eq!(all.len(), 5);
    assert_eq!(
        (all[0]["id"].to_string(), &all[0]["pipeline"], &all[0]["background"]),
        (counter.clone(), &COUNT.into(), &true.into())
    );
    assert!(all[0]["owner"].as_str().unwrap().contains('@') && all[1]["overhead"].is_number());
    assert_eq!((&all[2]["stopped"], &all[3]["background"]), (&"max-events".into(), &false.into()));

    let stop = |id: &str| machine.tracetap(&["stop", "--json", "--node", "app", id]);
    assert_eq!(stop(&counter).ok().counts(1), [2000]);
    stop(&counter).says(1, &format!("there is no tracer {counter}"));
    let run = stop(&printer).says(0, "output came faster");
    assert_eq!(run.json("event", 1).len() as u64 + run.summary(1)["dropped"].as_u64().unwrap(), 2000);
    let table = machine.tracetap(&["stop", "--node", "app", &script]).says(0, "stopped: max-events").stdout;
    assert!(table.split_whitespace().eq(["f/1", "3"]), "{table}");

    machine.tracetap(&["stop", "--node", "app", "--all"]).says(0, "its results go to whoever attached it");
    attached.finish().says(0, "has stopped this tracer");
    node.await_value("served:state()", &before);
}

#[test]
fn status_loads_nothing_and_gives_the_rate_and_cost_of_counted_calls() {
    let machine = Machine::new();
    let mut node = machine.node("app");
    assert_eq!(status(&machine), Vec::<Value>::new());
    machine.tracetap(&["stop", "--node", "app", "--all"]).says(0, "there are no tracers");
    assert_eq!(
        node.eval(r#"catch list_to_existing_atom("tracetap" ++ "_server") =:= none"#).get(..7),
        Some("{'EXIT'")
    );

    node.eval("served:every(5, fun() -> served:f(1) end)");
    leave(&machine, "1h", &["-t", COUNT]);
    wait_until("it has a rate and a cost", || {
        let line = &status(&machine)[0];
        (1.0..400.0).contains(&line["rate"].as_f64().unwrap()) && line["overhead"].is_number()
    });
}

#[test]
fn a_background_tracer_is_bounded_in_time_and_on_disk() {
    let machine = Machine::new();
    let mut node = machine.node("app");
    machine.tracetap(&["--node", "app", "--background", "-t", COUNT]).says(2, "--duration");
    let file = format!("{CALLS} | file path=night.tap");
    machine
        .tracetap(&["--node", "app", "--background", "--duration", "1h", "-t", &file])
        .says(1, "add on=node");
    node.eval("served:every(5, fun() -> served:f(1) end)");
    let id = leave(&machine, "200ms", &["-t", &format!("{file} on=node")]);
    wait_until("its time is up", || status(&machine)[0]["stopped"] == "duration");
    node.await_value("served:is_armed()", "false");
    assert_eq!((machine.scratch.files(), machine.theirs.files()), (vec![], vec!["night.tap".into()]));
    machine.tracetap(&["stop", "--node", "app", &id]).says(0, "stopped: duration");
}

#[test]
fn a_sampler_is_changed_on_a_busy_node_and_its_estimate_stays_right() {
    let machine = Machine::new();
    let mut node = machine.node("app");
    let pipeline = format!("{CALLS} | sampler every=1000 | counter");
    let id = leave(&machine, "1h", &["--max-overhead", "off", "-t", &pipeline]);
    node.eval(
        "Work = fun Work(Done) -> receive {stop, To} -> To ! {done, Done} after 1 -> served:work(5000), Work(Done + 5000) end end, \
         persistent_term:put(workers, [spawn(fun() -> Work(0) end) || _ <- [1, 2, 3]]), ok",
    );
    let ask = |command, more: &[&str]| machine.tracetap(&[&[command, "--node", "app", &id], more].concat());
    let mut seen = 0;
    for every in ["every=7", "sampler.every=500", "1.every=20"] {
        ask("set", &[every]).says(0, "is now");
        let before = seen;
        wait_until("it has counted more", || {
            seen = ask("read", &["--json"]).ok().counts(1).iter().sum();
            seen > before + 1000
        });
    }
    ask("set", &["sampler.every=0"]).says(1, "above 0");
    ask("set", &["stack=true"]).says(1, "cannot be changed");
    assert_eq!(status(&machine)[0]["pipeline"], pipeline.replace("1000", "20"));
    let calls = "lists:sum([begin P ! {stop, self()}, receive {done, N} -> N end end || P <- persistent_term:get(workers)])";
    let calls: f64 = node.eval(calls).parse().unwrap();
    let estimate = ask("stop", &["--json"]).ok().json("count", 1)[0]["estimate"].as_f64().unwrap();
    // Each thread's stride may be cut short by each change.
    let threads: f64 = node.eval("erlang:system_info(schedulers)").parse().unwrap();
    assert!((estimate - calls).abs() <= threads * 1527.0, "{estimate} for {calls}");
    ask("read", &[]).says(1, "there is no tracer");
}
