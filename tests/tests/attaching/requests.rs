//! Requests are followed, by tests that know why each slow one was slow.

use crate::troubled::{Cowboy, FastApi, Load};
use serde_json::Value;
use std::collections::BTreeSet;
use tracetap_tests::{Otp, Run};

const LIMITS: [&str; 7] = ["--json", "--duration", "5s", "--max-events", "100000", "--max-overhead", "off"];

fn hops(request: &Value) -> impl Iterator<Item = &Value> {
    request["hops"].as_array().unwrap().iter()
}

fn parts(request: &Value) -> impl Iterator<Item = (u64, &Value, &str)> {
    let awaited = hops(request).filter(|hop| hop["awaited"] == true);
    awaited.flat_map(|hop| {
        hop["parts"]
            .as_object()
            .unwrap()
            .iter()
            .map(move |(part, time)| (time.as_u64().unwrap(), hop, &**part))
    })
}

/// Each request with the one order that its hops name in this member, whose parts add up to its time.
fn orders(run: &Run, member: &str) -> Vec<(u64, Value)> {
    let objects = run.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let order = |request: Value| {
        let number =
            |hop: &Value| hop[member].as_str()?.rsplit_once([',', '-'])?.1.trim_end_matches('}').parse().ok();
        let named: BTreeSet<u64> = hops(&request).skip(1).filter_map(number).collect();
        assert!(named.len() <= 1, "requests are mixed up: {request}");
        let (sum, whole) =
            (parts(&request).map(|(time, ..)| time).sum::<u64>(), request["duration"].as_u64().unwrap());
        assert!(sum.abs_diff(whole) <= whole / 20, "{request}");
        Some((*named.first()?, request))
    };
    let orders: Vec<_> = objects.filter(|object| object["type"] == "request").filter_map(order).collect();
    assert!(orders.len() > 20, "{:.2000}{}", run.stdout, run.stderr);
    orders
}

/// On a busy machine some also wait behind another order, so the planted time must be there, and need not be the greatest.
#[track_caller]
fn is_put_down_to(orders: &[(u64, Value)], ending: u64, what: &str, cause: &str) {
    let planted: Vec<_> = orders.iter().filter(|(order, _)| order % 100 == ending).collect();
    let is_it = |(time, hop, part): (u64, &Value, &str)| {
        part == cause && time > 10_000_000 && hop["what"].as_str().unwrap().contains(what)
    };
    let right = planted.iter().filter(|(_, request)| parts(request).any(is_it)).count();
    assert!(right > 0 && 2 * right >= planted.len(), "{what} {cause}: {planted:#?}");
}

#[test]
fn each_slow_request_of_two_nodes_is_put_down_to_its_hop_and_cause() {
    for otp in Otp::ALL {
        let service = Cowboy::start(otp);
        let _load = Load::start(service.port, 0);
        let run = service
            .machine
            .tracetap(&[&["follow", "--node", "web", "--cluster", "troubled:init/2"][..], &LIMITS].concat())
            .ok();
        let orders = orders(&run, "what");
        is_put_down_to(&orders, 11, "{price,", "queued");
        is_put_down_to(&orders, 22, "{collect,", "gc");
        is_put_down_to(&orders, 33, "{get,", "waiting");
        let has_crossed =
            |request: &Value| hops(request).any(|hop| hop["target"] == "db@localhost" && hop["depth"] == 3);
        assert!(orders.iter().filter(|(_, request)| has_crossed(request)).count() * 10 >= orders.len() * 8);
    }
}

#[test]
fn each_slow_request_of_fastapi_is_put_down_to_its_hop_and_cause() {
    let service = FastApi::start();
    let _load = Load::start(service.port, 0);
    let run = service
        .scratch
        .tracetap(&[&["follow", "-p", &service.pid, "troubled_shop:order"][..], &LIMITS].concat())
        .ok();
    let orders = orders(&run, "task");
    is_put_down_to(&orders, 11, "price", "queued");
    is_put_down_to(&orders, 22, "order", "gc");
    is_put_down_to(&orders, 33, "supplier", "waiting");
    let has_been_stopped = |(order, request): &(u64, Value)| {
        order % 100 != 22 && parts(request).any(|(time, _, part)| part == "gc" && time > 10_000_000)
    };
    assert!(orders.iter().any(has_been_stopped));
}

#[test]
fn a_request_s_id_serves_counters_samplers_and_tail() {
    let service = Cowboy::start(Otp::System);
    let _load = Load::start(service.port, 0);
    let calls = "erlang:troubled:handle_call:function-entry";
    let tracers = [
        format!("{calls} | counter by=request"),
        format!("{calls} | sampler every=5 by=request | counter by=request"),
        "erlang:troubled:init/2:function-*, erlang:troubled:handle_call:function-* | tail per=request on=slow:50ms".into(),
    ];
    let mut words = vec![
        "--node",
        "web",
        "--request",
        "troubled:init/2",
        "--json",
        "--duration",
        "3s",
        "--max-overhead",
        "off",
    ];
    words.extend(tracers.iter().flat_map(|tracer| ["-t", tracer]));
    let run = service.machine.tracetap(&words).ok();
    // An order calls a worker and `rates`. Those at either end of the trace, and the few that collect, differ.
    let twos = |tracer| run.counts(tracer).iter().filter(|count| **count == 2).count();
    assert!(twos(1) * 10 > run.counts(1).len() * 7 && (1..twos(1) / 2).contains(&twos(2)), "{run:?}");
    let held = run.json("event", 3);
    let tasks_of = |request: &Value| {
        held.iter()
            .filter(|it| it["args"]["request"] == *request)
            .map(|it| it["task"].to_string())
            .collect::<BTreeSet<_>>()
    };
    assert!(held.iter().any(|event| tasks_of(&event["args"]["request"]).len() >= 3), "{run:?}");
}

#[test]
fn a_request_goes_with_the_greenlets_that_it_spawns_and_the_program_s_hook_on_switches_is_kept() {
    let program = "import gevent, greenlet\nswitches = []\ngreenlet.settrace(lambda *_: switches.append(1))\n\
        def supplier(number): gevent.sleep(0.02 * number)\n\
        def order(number): gevent.spawn(supplier, number).join()\n\
        gevent.joinall([gevent.spawn(order, number) for number in range(1, 6)])\nassert len(switches) > 30\n";
    let scratch = tracetap_tests::Scratch::default();
    scratch.write("shop.py", program);
    let command = format!("'{}' shop.py", tracetap_tests::installed("python-3.14/bin/python").display());
    let run = scratch.tracetap(&["follow", "--json", "-c", &command, "__main__:order"]).ok();
    let objects = run.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let requests: Vec<_> = objects.filter(|object| object["type"] == "request").collect();
    assert!(requests.len() == 5 && !run.stderr.contains("ended with"), "{run:?}");
    for (number, request) in (1..).zip(&requests) {
        let is_its_wait = |(time, hop, part): (u64, &Value, &str)| {
            hop["what"] == "supplier" && part == "waiting" && time >= number * 15_000_000
        };
        assert!(hops(request).count() == 2 && parts(request).any(is_its_wait), "{request}");
    }
}
