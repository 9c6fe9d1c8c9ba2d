//! What is sent: spans, log records and metrics, with known totals.

use crate::collector::{CALLS, Collector, ORDERS, trace_orders};
use serde_json::{Value, json};
use std::collections::{HashMap, HashSet};
use tracetap_tests::{built, erl};

fn time(span: &Value, which: &str) -> u64 {
    span[format!("{which}_time_unix_nano")].as_u64().unwrap()
}

/// Each span's parent, if that has come. It must be in the same trace and task, and enclose its child.
fn with_parents(spans: &[Value]) -> Vec<(&Value, Option<&Value>)> {
    let by_id: HashMap<_, _> = spans.iter().map(|span| (span["span_id"].as_str(), span)).collect();
    assert_eq!(by_id.len(), spans.len());
    let parents: Vec<_> =
        spans.iter().map(|span| (span, by_id.get(&span["parent_span_id"].as_str()).copied())).collect();
    for &(span, parent) in &parents {
        if let Some(parent) = parent {
            assert_eq!(parent["trace_id"], span["trace_id"]);
            assert_eq!(parent["attributes"]["tracetap.task"], span["attributes"]["tracetap.task"]);
            assert!(time(parent, "start") < time(span, "start") && time(span, "end") <= time(parent, "end"));
        }
    }
    parents
}

#[test]
fn erlang_calls_are_nested_spans_with_their_exceptions() {
    let collector = Collector::start(json!({}));
    let probes = "erlang:work:down:function-*, erlang:work:catches:function-*, erlang:work:link2:function-*";
    let program = erl("work:in_parallel(8, fun() -> work:down(20) end), work:catches()");
    let run = collector.scratch.trace(&program, &[&format!("{probes} | {}", collector.forwarder())]).ok();
    let spans = collector.items("traces");
    assert_eq!((spans.len(), &run.summary(1)["dropped"]), (8 * 21 + 2, &json!(0)), "{run:?}");
    assert_eq!(spans.iter().map(|span| &span["trace_id"]).collect::<HashSet<_>>().len(), 8 + 1);
    for (span, parent) in with_parents(&spans) {
        let (own, parent) = (&span["attributes"], parent.unwrap_or(&Value::Null));
        match span["name"].as_str().unwrap() {
            "work:down/1" if own["args.value"] == 20 => assert!(span["parent_span_id"].is_null()),
            "work:down/1" => {
                assert_eq!(own["args.args"], json!([own["args.value"]]));
                assert_eq!(parent["attributes"]["args.value"], own["args.value"].as_u64().unwrap() + 1);
            }
            "work:link2/1" => {
                assert_eq!(span["status"], json!({"code": 2, "message": "throw: ball"}));
                assert!(parent["name"] == "work:catches/0" && parent["status"].is_null());
            }
            _ => assert!(parent.is_null()),
        }
    }
}

#[test]
fn other_events_are_log_records_within_their_spans() {
    let collector = Collector::start(json!({}));
    let sends = format!("erlang:work:sends:function-*, erlang:::message-send | {}", collector.forwarder());
    collector.scratch.trace(&erl("work:sends()"), &[&sends]).ok();
    let ([span], logs) = (&collector.items("traces")[..], collector.items("logs")) else { panic!() };
    let within: Vec<_> = logs.iter().filter(|log| log["span_id"] == span["span_id"]).collect();
    assert!(within.iter().all(|log| log["trace_id"] == span["trace_id"]));
    let sent = |log: &&Value| {
        log["event_name"] == "erlang:::message-send"
            && log["attributes"]["args.message"] == json!(["other", "order"])
    };
    assert_eq!(within.into_iter().filter(sent).count(), 1, "{logs:?}");
}

#[test]
fn spans_are_right_through_drops_and_every_event_is_delivered_or_counted() {
    let collector = Collector::start(json!({"answers": [{"status": 503, "headers": {"Retry-After": "1"}}]}));
    let pipeline = format!("{CALLS} | {} buffer=1m size=32k", collector.forwarder());
    let run = trace_orders(&collector.scratch, 5000, &pipeline, &[]).ok();
    let (summary, spans) = (run.summary(1), collector.items("traces"));
    let whole = spans.iter().filter(|span| !span["attributes"]["args.args"].is_null()).count();
    let delivered = (spans.len() + whole + collector.items("logs").len()) as u64;
    assert!(summary["offered"] == 20_000 && summary["dropped"] != 0 && delivered > 0, "{run:?}");
    assert_eq!(summary["dropped"], 20_000 - delivered, "{run:?}");
    for (span, parent) in with_parents(&spans) {
        assert_eq!(span["parent_span_id"].is_null(), span["name"] == "__main__:order");
        let arguments = &span["attributes"]["args.args"];
        if span["name"] == "__main__:price" && !arguments.is_null() {
            assert_eq!(span["status"]["code"] == 2, arguments["number"].as_u64().unwrap() % 5 == 4, "{span}");
            let theirs = parent.map_or(&Value::Null, |parent| &parent["attributes"]["args.args"]);
            assert!(theirs.is_null() || theirs == arguments);
        }
    }
}

#[test]
fn a_counter_is_a_sum_and_keeps_its_cheap_plan() {
    let collector = Collector::start(json!({}));
    let pipeline = format!("erlang:work:f:function-entry | counter | {}", collector.forwarder());
    let attach = format!("{{ok, T}} = tracetap:attach({pipeline:?}, #{{explain => true}})");
    let program = erl(&format!(
        "work:f(0), {attach}, work:calls(4, 2500), {{ok, #{{dropped := 0}}}} = tracetap:detach(T)"
    ));
    let run = collector.scratch.shell(&format!("ERL_LIBS='{}' {program}", built("lib").display())).ok();
    assert!(run.stdout.contains("1 function: counted with no call"), "{run:?}");
    let [metric] = &collector.items("metrics")[..] else { panic!() };
    assert_eq!(
        (&metric["sum"]["aggregation_temporality"], &metric["sum"]["is_monotonic"]),
        (&json!(2), &json!(true))
    );
    let [point] = &collector.sums("tracetap.count")[..] else { panic!() };
    assert_eq!(point["as_int"], 10_000);
    assert_eq!(point["attributes"], json!({"probe": "erlang:work:f/1:function-entry"}));
    assert!(point["start_time_unix_nano"].as_u64() < point["time_unix_nano"].as_u64());
}

/// The buckets that have a count: the upper bound of each, and the count.
fn buckets(point: &Value) -> Vec<(f64, u64)> {
    let counts = point["bucket_counts"].as_array().unwrap();
    assert_eq!(counts.len(), point["explicit_bounds"].as_array().unwrap().len() + 1);
    let bound = |index: usize| point["explicit_bounds"][index].as_f64().unwrap_or(f64::INFINITY);
    let all = counts.iter().enumerate().map(|(index, count)| (bound(index), count.as_u64().unwrap()));
    all.filter(|(_, count)| *count > 0).collect()
}

#[test]
fn the_aggregations_of_a_script_and_of_a_plugin_are_metrics() {
    let collector = Collector::start(json!({}));
    let script = "erlang:work:f:function-entry { this->n = args.args[0]; @calls[probefunc, this->n % 2] = count(); \
                  @total = sum(this->n); @least = min(this->n); @most = max(this->n); @mean = stddev(this->n); \
                  @powers = quantize(this->n - 3); @steps = lquantize(this->n, 0, 10, 5); }";
    let forwarder = collector.forwarder();
    let pipelines = [
        format!("| script text='{script}' | {forwarder} prefix=shop"),
        format!(
            "erlang:::message-send | \"{}\" bytes=400000 | {forwarder}",
            built("big_binaries.so").display()
        ),
        format!("erlang:work:f:function-entry | sampler every=5 per=task | counter | {forwarder}"),
    ];
    collector
        .scratch
        .trace(&erl("work:call_f(10), work:sends()"), &pipelines.each_ref().map(String::as_str))
        .ok();
    let metrics = collector.items("metrics");
    let point = |name: &str, kind: &str| {
        let metric = metrics.iter().find(|metric| metric["name"] == name);
        metric.unwrap_or_else(|| panic!("no {name} in {metrics:?}"))[kind]["data_points"][0].clone()
    };
    let calls = collector.sums("shop.calls");
    assert!(
        calls.len() == 2
            && calls.iter().all(|it| it["as_int"] == 5 && it["attributes"]["probefunc"] == "f/1"),
        "{calls:?}"
    );
    for (name, kind, value) in [("total", "sum", 55), ("least", "gauge", 1), ("most", "gauge", 10)] {
        assert_eq!(point(&format!("shop.{name}"), kind)["as_int"], value);
    }
    let mean = point("shop.mean", "histogram");
    assert!(
        mean["count"] == 10 && mean["sum"] == 55.0 && point("shop.mean.squares", "sum")["as_double"] == 385.0
    );
    let powers = point("shop.powers", "histogram");
    assert_eq!(buckets(&powers), [(-2.0, 1), (-1.0, 1), (0.0, 1), (1.0, 1), (3.0, 2), (7.0, 4)]);
    assert!(powers["count"] == 10 && powers["sum"].is_null());
    assert_eq!(buckets(&point("shop.steps", "histogram")), [(4.0, 4), (9.0, 5), (f64::INFINITY, 1)]);
    let bytes = point("tracetap.bytes", "histogram");
    assert!(buckets(&bytes) == [(524_287.0, 1)] && bytes["sum"] == 500_000.0, "{bytes}");
    assert!(
        point("tracetap.count", "sum")["as_int"] == 2
            && point("tracetap.count.estimate", "sum")["as_double"] == 10.0
    );
}

#[test]
fn a_table_too_large_for_one_request_arrives_whole() {
    let collector = Collector::start(json!({}));
    let script = format!("{ORDERS} {{ @[++n] = quantize(n); }}");
    let run = trace_orders(
        &collector.scratch,
        1200,
        &format!("| script text='{script}' | {}", collector.forwarder()),
        &[],
    )
    .ok();
    let metrics = collector.items("metrics");
    let points = metrics.iter().flat_map(|metric| metric["histogram"]["data_points"].as_array().unwrap());
    assert_eq!(points.map(|point| point["attributes"].to_string()).collect::<HashSet<_>>().len(), 1200);
    assert!(collector.requests().len() > 1 && run.stderr.contains("delivered 1200 data points"), "{run:?}");
}

#[test]
fn percentiles_are_an_exponential_histogram_and_no_secret_is_sent() {
    let collector = Collector::start(json!({}));
    let script = "erlang:work:f:function-entry { @p = percentiles(args.args[0][1].n); @keys[args.args[0]] = count(); pass(); }";
    let pipeline = format!("| script text='{script}' | {}", collector.forwarder());
    let program = erl("[work:f({a, #{n => N, password => hunter2}}) || N <- [0, 4, 4]]");
    collector.scratch.trace(&program, &[&pipeline]).ok();
    let metrics = collector.items("metrics");
    let point = &metrics.iter().find(|metric| metric["name"] == "tracetap.p").unwrap()["exponential_histogram"]
        ["data_points"][0];
    let found = [&point["count"], &point["zero_count"], &point["scale"], &point["positive"]];
    assert_eq!(
        found,
        [&json!(3), &json!(1), &json!(6), &json!({"offset": 127, "bucket_counts": [2]})],
        "{point}"
    );
    let sent = format!("{:?}", collector.requests());
    assert!(
        collector.items("logs").len() == 3 && sent.contains("***") && !sent.contains("hunter2"),
        "{sent}"
    );
}

#[test]
fn a_sum_that_can_fall_stays_cumulative_and_a_histogram_of_negatives_has_no_sum() {
    let collector = Collector::start(json!({}));
    collector
        .scratch
        .write("a.d", format!("{ORDERS} {{ @owed = sum(-2); @spread = quantize(-3); @orders = count(); }}"));
    let run = trace_orders(
        &collector.scratch,
        10,
        &format!("| script file=a.d | {} temporality=delta", collector.forwarder()),
        &[],
    )
    .ok();
    let metrics = collector.items("metrics");
    let named =
        |name: &str| metrics.iter().find(|metric| metric["name"] == format!("tracetap.{name}")).unwrap();
    assert_eq!(["orders", "owed"].map(|name| &named(name)["sum"]["aggregation_temporality"]), [1, 2]);
    let spread = &named("spread")["histogram"]["data_points"][0];
    assert!(spread["count"] == 10 && spread["sum"].is_null() && run.summary(1)["dropped"] == 0, "{spread}");
}

#[test]
fn a_request_is_one_trace_whose_spans_have_their_true_parents() {
    let collector = Collector::start(json!({}));
    let program = "import asyncio\ndef price(n): return n\nasync def quote(n): return await asyncio.to_thread(price, n)\n\
        async def order(n): return await asyncio.create_task(quote(n))\n\
        async def main(): await asyncio.gather(*map(order, range(20)))\nasyncio.run(main())\n";
    collector.scratch.write("shop.py", program);
    let tracer = format!("python:__main__:price:function-* | {}", collector.forwarder());
    collector.scratch.tracetap(&["-c", "python3 shop.py", "--request", "__main__:order", "-t", &tracer]).ok();
    let spans = collector.items("traces");
    let parent = |span: &&Value| {
        spans.iter().find(|it| it["span_id"] == span["parent_span_id"] && it["trace_id"] == span["trace_id"])
    };
    let prices: Vec<_> = spans.iter().filter(|span| span["name"] == "__main__:price").collect();
    assert_eq!(
        prices.iter().map(|span| span["trace_id"].as_str()).collect::<std::collections::HashSet<_>>().len(),
        20
    );
    for price in prices {
        let ways: Vec<_> = std::iter::successors(Some(price), parent)
            .skip(1)
            .map(|span| &span["attributes"]["args.way"])
            .collect();
        assert_eq!(ways, ["job", "spawn", "request"]);
    }
}

/// Each request's spans must be in the trace that it has printed, and its own call under the span that it has printed.
fn assert_joined(collector: &Collector, printed: &str, spans_each: usize) {
    let spans = collector.items("traces");
    let contexts: Vec<_> = printed.lines().filter_map(|line| line.split_once(' ')).collect();
    assert_eq!((contexts.len(), spans.len()), (5, 5 * spans_each), "{printed}{spans:?}");
    for (trace, outer) in contexts {
        let its: Vec<_> = spans.iter().filter(|span| span["trace_id"] == trace).collect();
        let under: Vec<_> = its.iter().filter(|span| span["parent_span_id"] == outer).collect();
        assert!(its.len() == spans_each && under.len() == 1, "{trace} {outer}: {spans:?}");
    }
}

#[test]
fn a_request_joins_the_trace_of_python_s_own_sdk() {
    let collector = Collector::start(json!({}));
    let program = "import asyncio\nfrom opentelemetry.sdk.trace import TracerProvider\n\
        def price(): pass\nasync def order(): await asyncio.to_thread(price)\n\
        async def serve():\n  with TracerProvider().get_tracer('shop').start_as_current_span('serve') as span:\n    \
        print('%032x %016x' % span.get_span_context()[:2]); await order()\n\
        async def main(): await asyncio.gather(*[serve() for _ in range(5)])\nasyncio.run(main())\n";
    collector.scratch.write("shop.py", program);
    let command = format!("'{}' shop.py", tracetap_tests::installed("python-3.14/bin/python").display());
    let tracer = format!("python:__main__:price:function-* | {}", collector.forwarder());
    let run =
        collector.scratch.tracetap(&["-c", &command, "--request", "__main__:order", "-t", &tracer]).ok();
    assert_joined(&collector, &run.stdout, 3);
}

/// The library is in none of the registries that the tests install from, so the program sets the entry as that does.
#[test]
fn a_request_joins_the_trace_in_an_erlang_process_s_context() {
    let program = r#"-module(otel_ctx). -export([main/0, order/0]).
        order() -> {_, Monitor} = spawn_monitor(fun() -> ok end), receive {'DOWN', Monitor, _, _, _} -> ok end.
        main() -> [begin
            [Trace, Span] = [rand:uniform(1 bsl Bits - 1) || Bits <- [128, 64]],
            io:format("~32.16.0b ~16.16.0b~n", [Trace, Span]),
            Ids = if N rem 2 =:= 0 -> [Trace, Span]; true -> [Trace, <<"text">>, Span, <<"text">>] end,
            put('$__current_otel_ctx', #{{otel_tracer, span_ctx} => list_to_tuple([span_ctx | Ids] ++ [1, []])}),
            ?MODULE:order()
        end || N <- lists:seq(1, 5)], timer:sleep(100)."#;
    for otp in tracetap_tests::Otp::ALL {
        let collector = Collector::start(json!({}));
        collector.scratch.write("otel_ctx.erl", program);
        collector.scratch.shell("erlc otel_ctx.erl").ok();
        let tracer = format!("tracetap:::request-hop | {}", collector.forwarder());
        let command = otp.command("otel_ctx:main()");
        let run = collector
            .scratch
            .tracetap(&["-c", &command, "--request", "otel_ctx:order/0", "-t", &tracer])
            .ok();
        assert_joined(&collector, &run.stdout, 2);
    }
}
