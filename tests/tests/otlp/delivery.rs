//! How it is sent: what OTLP says of answers, and of the `OTEL_` variables.

use crate::collector::{CALLS, Collector, ORDERS, trace_orders};
use serde_json::{Value, json};
use tracetap_tests::{Run, Scratch, root};

/// Ten orders as log records, which are one request unless the machine stalls between them.
fn log_orders(collector: &Collector, options: &str, variables: &[(&str, &str)]) -> Run {
    trace_orders(
        &collector.scratch,
        10,
        &format!("{ORDERS} | {} {options}", collector.forwarder()),
        variables,
    )
    .ok()
}

#[test]
fn transient_failures_are_retried_with_the_same_request_when_the_collector_says() {
    let after = |seconds| json!({"status": 429, "headers": {"Retry-After": seconds}});
    let answers =
        json!([after("1"), {"status": 503, "retry_at": 2}, {"status": 502}, {"status": 504}, "hang up"]);
    let collector = Collector::start(json!({"answers": answers}));
    let pipeline = format!("{ORDERS} | {}", collector.forwarder());
    let _running =
        collector.scratch.spawn(crate::collector::orders("1 wait").env("TRACETAP_TRACER", pipeline));
    collector.await_requests(6);
    let requests = collector.requests();
    assert!(
        requests.iter().all(|request| request["items"] == requests[0]["items"])
            && collector.items("logs").len() == 1
    );
    let wait = |index: usize| {
        requests[index + 1]["time"].as_f64().unwrap() - requests[index]["time"].as_f64().unwrap()
    };
    // A date has whole seconds. The back-off is at least half of 50 ms, doubled at each failure.
    assert!(wait(0) >= 1.0 && wait(1) >= 1.0 && wait(2) >= 0.1 && wait(3) >= 0.2 && wait(4) >= 0.4);
}

#[test]
fn a_refusal_or_a_redirect_is_final_and_counted_and_shows_no_secret() {
    let elsewhere = Collector::start(json!({}));
    let location = json!({"Location": format!("http://{}/v1/logs", elsewhere.address)});
    for (answer, said) in [
        (json!({"status": 401, "message": "bad token s3cret-word"}), "401 Unauthorized: bad token ***"),
        (json!({"status": 500}), "500 Internal Server Error"),
        (json!({"page": "<h1>Sign in</h1>"}), "200 OK with text/html is not OTLP's response"),
        (json!({"status": 202}), "is not OTLP's response"),
        (json!({"status": 307, "headers": location}), "a redirect is not followed"),
    ] {
        let collector = Collector::start(json!({"then": answer}));
        let run = log_orders(&collector, "headers=Authorization=Bearer%20s3cret-word", &[]).says(0, said);
        let requests = collector.requests();
        assert_eq!(requests.iter().map(|it| it["items"].as_array().unwrap().len()).sum::<usize>(), 10);
        assert!(
            run.summary(1)["dropped"] == 10
                && requests[0]["headers"]["authorization"] == "Bearer s3cret-word"
        );
        assert!(!format!("{run:?}{}", requests[0]["scope"]).contains("s3cret"));
    }
    assert_eq!(elsewhere.requests(), [] as [Value; 0]);
}

#[test]
fn what_a_partial_success_rejects_is_dropped_and_not_sent_again() {
    let collector = Collector::start(json!({"answers": [{"rejected": 1, "message": "too old"}]}));
    let run = trace_orders(&collector.scratch, 10, &format!("{CALLS} | {}", collector.forwarder()), &[]);
    let run = run.says(0, "has rejected some spans: too old").says(0, "delivered 38 events");
    assert_eq!(run.summary(1)["dropped"], 2);
    assert_eq!(
        collector.requests().iter().map(|it| it["items"].as_array().unwrap().len()).sum::<usize>(),
        20
    );
}

#[test]
fn a_collector_that_never_answers_is_given_up_and_all_that_it_lacks_is_dropped() {
    let collector = Collector::start(json!({"then": "hang"}));
    for (stages, dropped) in [("", 10), ("counter |", 10), ("counter every=5 |", 12)] {
        let pipeline =
            format!("{ORDERS} | {stages} forwarder to=otlp+http://{} linger=100ms", collector.address);
        let run = trace_orders(&collector.scratch, 10, &pipeline, &[("OTEL_EXPORTER_OTLP_TIMEOUT", "0")]);
        assert_eq!(run.says(0, "gave up waiting").summary(1)["dropped"], dropped);
    }
}

#[test]
fn the_environment_says_where_and_how_and_a_signal_s_own_variable_prevails() {
    let collector = Collector::start(json!({"answers": ["hang"]}));
    let [base, own] = ["base/", "my-metrics"].map(|path| format!("http://{}/{path}", collector.address));
    let variables = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*base),
        ("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", &own),
        ("OTEL_EXPORTER_OTLP_HEADERS", " api-key = a%2Cb=c , team=shop,"),
        ("OTEL_EXPORTER_OTLP_METRICS_HEADERS", "team=money"),
        ("OTEL_EXPORTER_OTLP_LOGS_COMPRESSION", "gzip"),
        ("OTEL_EXPORTER_OTLP_LOGS_TIMEOUT", "2000"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "HTTP/protobuf"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", ""),
        ("OTEL_SERVICE_NAME", "caf\u{e9}"),
        ("OTEL_RESOURCE_ATTRIBUTES", "service.name=other,zone=a%20b,rack=1"),
    ];
    let pipeline = format!("{ORDERS} | counter every=10 | forwarder to=otlp linger=8s resource=rack=2");
    trace_orders(&collector.scratch, 10, &pipeline, &variables).says(0, "timeout");
    let requests = collector.requests();
    let [_, .., logs, metrics] = &requests[..] else { panic!("{requests:?}") };
    assert!(logs["path"] == "/base/v1/logs" && metrics["path"] == "/my-metrics");
    let sent = |request: &Value| {
        json!(["api-key", "team", "content-encoding"].map(|name| &request["headers"][name]))
    };
    assert_eq!([sent(logs), sent(metrics)], [json!(["a,b=c", "shop", "gzip"]), json!([null, "money", null])]);
    let resource =
        ["service.name", "zone", "rack", "telemetry.sdk.language"].map(|key| &logs["resource"][key]);
    assert_eq!(json!(resource), json!(["caf\u{e9}", "a b", "2", "python"]));
    assert_eq!(logs["items"][0]["attributes"]["args.count"], 10);
}

#[test]
fn the_secrets_of_the_program_s_own_collector_go_to_no_other() {
    let (collector, theirs) = (Collector::start(json!({})), Collector::start(json!({})));
    for endpoint in ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"] {
        let variables = [
            (endpoint, &*format!("http://{}", theirs.address)),
            ("OTEL_EXPORTER_OTLP_HEADERS", "api-key=theirs"),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ];
        log_orders(&collector, "", &variables);
    }
    let requests = collector.requests();
    assert!(requests.len() >= 2 && requests.iter().all(|request| request["headers"]["api-key"].is_null()));
    assert!(theirs.requests().is_empty());
}

#[test]
fn tls_checks_both_ends() {
    let scratch = Scratch::default();
    scratch
        .shell(&format!("bash '{}' 127.0.0.1", root().join("tests/fixtures/certificates.sh").display()))
        .ok();
    // As they may be saved on Windows.
    for name in ["ca.pem", "client.key"] {
        let text = std::fs::read_to_string(scratch.path(name)).unwrap().replace('\n', "\r\n");
        scratch.write(&format!("saved-{name}"), format!("\u{feff}{text}"));
    }
    let collector = Collector::start_in(scratch, json!({"tls": ["server.pem", "server.key", "ca.pem"]}));
    let send = |options: &str, variables: &[(&str, &str)]| {
        let pipeline = format!("{ORDERS} | forwarder to=otlp+https://{} {options}", collector.address);
        trace_orders(&collector.scratch, 10, &pipeline, variables)
    };
    let variables = [
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "saved-ca.pem"),
        ("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", "client.pem"),
        ("OTEL_EXPORTER_OTLP_CLIENT_KEY", "saved-client.key"),
    ];
    send("linger=8s", &variables).says(0, "delivered 10 events");
    send("ca=stranger.pem linger=100ms", &variables).says(0, "delivered 0 events");
    send("cert=client.pem tls-key=server.key", &[]).says(1, "cannot be used together");
    assert_eq!(collector.items("logs").len(), 10);
}

#[test]
fn a_wrong_setting_is_refused_by_its_name() {
    let collector = Collector::start(json!({}));
    let endpoint = ("OTEL_EXPORTER_OTLP_ENDPOINT", &*format!("http://{}", collector.address));
    for (options, variable, said) in [
        (
            "to=otlp",
            ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
            "OTEL_EXPORTER_OTLP_PROTOCOL: only http/protobuf",
        ),
        ("to=otlp", ("OTEL_SDK_DISABLED", "TRUE"), "OTEL_SDK_DISABLED is true"),
        ("to=otlp headers=a=s3cret%0D%0AHost:x", endpoint, "headers=: a name or a value has a character"),
        (
            &format!("to=otlp+http://me:s3cret@{}", collector.address),
            endpoint,
            "give credentials as a header",
        ),
        ("to=otlp | print", endpoint, "forwarder passes no events on"),
        ("to=unix://socket interval=5s", endpoint, "interval= goes only with to=otlp"),
        ("to=unix://socket", endpoint, "counter passes no events on"),
    ] {
        let mut command = std::process::Command::new(tracetap_tests::built("tracetap"));
        command.args(["--duration", "1ms", "-t", &format!("BEGIN | counter | forwarder {options}")]);
        let run = collector.scratch.spawn(command.envs([endpoint, variable])).finish().says(1, said);
        assert!(!run.stderr.contains("s3cret"));
    }
}

#[test]
fn a_malformed_variable_is_named_and_ignored() {
    let collector = Collector::start(json!({}));
    let variables = [
        ("OTEL_EXPORTER_OTLP_LOGS_TIMEOUT", "10s"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Bearer s3cret"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "zip"),
        ("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "sometimes"),
        ("OTEL_METRIC_EXPORT_INTERVAL", "-1"),
        ("OTEL_RESOURCE_ATTRIBUTES", "zone"),
    ];
    let run = log_orders(&collector, "", &variables);
    assert!(
        variables.iter().all(|(name, _)| run.stderr.contains(name)) && !run.stderr.contains("s3cret"),
        "{run:?}"
    );
    assert_eq!(collector.items("logs").len(), 10);
}
