//! A request that passes through several nodes.

use crate::collector::Collector;
use crate::machine::{Machine, Node, interrupt};
use serde_json::{Value, json};
use std::collections::HashSet;
use tracetap_tests::Otp;

/// Order N calls the server on `b`, which calls that on `c`. Each tenth is in a trace of the program's own, numbered N.
const RELAY: &str = r#"-module(relay). -export([start/1, place/1, order/1, init/1, handle_call/3]).
    start(Next) -> {ok, _} = gen_server:start({local, relay}, relay, Next, []), ok.
    init(Next) -> {ok, Next}.
    handle_call(N, _, none) -> {reply, N, none};
    handle_call(N, _, Next) -> {reply, gen_server:call({relay, Next}, N, infinity), Next}.
    order(N) -> gen_server:call({relay, b@localhost}, N, infinity).
    place(Count) ->
        Orders = [spawn_monitor(fun() ->
            [put('$__current_otel_ctx', #{{otel_tracer, span_ctx} => {span_ctx, N, N, 1, []}}) || N rem 10 =:= 0],
            relay:order(N)
        end) || N <- lists:seq(1, Count)],
        [receive {'DOWN', Monitor, _, _, normal} -> ok end || {_, Monitor} <- Orders],
        order_of_no_request = gen_server:call({relay, b@localhost}, order_of_no_request, infinity), ok."#;
const ORDERS: usize = 200;
const CALLS: &str = "erlang:relay:handle_call:function-*";

fn three_nodes(otp: Otp) -> (Machine, [Node; 3]) {
    let machine = Machine::new();
    machine.theirs.write("relay.erl", RELAY);
    // Contexts are read only where there is a module of the library's name.
    machine.theirs.shell("echo '-module(otel_ctx).' >otel_ctx.erl; erlc relay.erl otel_ctx.erl").ok();
    let mut nodes = ["a", "b", "c"].map(|name| machine.node_on(otp, name));
    for (node, next) in nodes.iter_mut().zip(["b@localhost", "c@localhost", "none"]) {
        node.eval(&format!("code:load_abs(\"relay\"), relay:start({next})"));
    }
    assert_eq!(nodes[0].eval("[net_adm:ping(Node) || Node <- [b@localhost, c@localhost]]"), "[pong,pong]");
    (machine, nodes)
}

fn assert_each_order_is_one_trace(spans: &[Value]) {
    let parent = |span: &&Value| {
        spans.iter().find(|it| it["span_id"] == span["parent_span_id"] && it["trace_id"] == span["trace_id"])
    };
    let mut traces = HashSet::new();
    for call in spans.iter().filter(|span| span["name"] == "relay:handle_call/3") {
        let above: Vec<_> = std::iter::successors(Some(call), parent).skip(1).collect();
        let ways: Vec<_> =
            above.iter().map(|span| span["attributes"]["args.way"].as_str().unwrap()).collect();
        let (arguments, top) = (&call["attributes"]["args.args"], above.last().unwrap());
        let Some(order) = arguments[0].as_u64() else {
            assert!(ways == ["call"] && top["parent_span_id"].is_null(), "{above:#?}");
            continue;
        };
        let on_c = ["call", "remote", "call", "remote", "request"];
        assert_eq!(ways, on_c[if arguments[2] == "none" { 0 } else { 2 }..], "{above:#?}");
        assert_eq!(above[0]["attributes"]["args.what"], order.to_string());
        assert_eq!(call["trace_id"] == format!("{order:032x}"), order % 10 == 0, "{call}");
        traces.insert((call["trace_id"].as_str().unwrap(), order));
    }
    let ids: HashSet<_> = traces.iter().map(|(trace, _)| trace).collect();
    // An order has five hops and two calls. What is no order has three hops, and its two calls.
    assert_eq!([traces.len(), ids.len(), spans.len()], [ORDERS, ORDERS, 7 * ORDERS + 5]);
}

#[test]
fn a_request_through_three_nodes_is_one_trace_live_and_from_their_recordings() {
    for otp in [Otp::System, Otp::Release(29)] {
        let ((machine, mut nodes), [live, replayed]) =
            (three_nodes(otp), [(); 2].map(|()| Collector::start(json!({}))));
        let tracers =
            [format!("{CALLS} | {}", live.forwarder()), format!("{CALLS} | file path={{node}}.tap")];
        let words = ["--node", "a", "--cluster", "--max-overhead", "off", "--request", "relay:order/1"];
        let running = machine.attach(3, &[&words[..], &["-t", &tracers[0], "-t", &tracers[1]]].concat());
        assert_eq!(nodes[0].eval(&format!("relay:place({ORDERS})")), "ok");
        tracetap_tests::wait_until("every span has come", || live.items("traces").len() >= 7 * ORDERS + 5);
        interrupt(running).ok();
        assert_each_order_is_one_trace(&live.items("traces"));

        let replay =
            format!("tracetap report *.tap -t '{CALLS}, tracetap:::request-hop | {}'", replayed.forwarder());
        machine.scratch.shell(&replay).ok();
        assert_each_order_is_one_trace(&replayed.items("traces"));
    }
}
