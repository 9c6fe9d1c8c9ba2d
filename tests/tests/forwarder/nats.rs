//! `nats://`, and `tracetap report` on a stream.

use crate::server::Server;
use crate::{account, forward, forward_from_within, number, own_address, python, report, upto, values};
use serde_json::json;
use tracetap_tests::{Scratch, erl, root};

fn to(server: &Server) -> String {
    format!("to={} linger=8s", server.url())
}

#[test]
fn two_languages_are_merged_by_time_and_a_script_runs_over_them() {
    let scratch = Scratch::default();
    let server = Server::start(&scratch, "");
    report(&scratch, &[&server.url()]).says(1, "there is no such stream");
    let mut python = forward(&scratch, "5000 5000", &format!("{} compress=true", to(&server)));
    python.await_output("done 1");
    let pipeline = format!("erlang:work:f:function-return | forwarder {}", to(&server));
    assert_eq!(account(&scratch.trace(&erl("work:calls(4, 500)"), &[&pipeline]).ok()), (2000, 0));
    scratch.write("go 1", "");
    assert_eq!(account(&python.finish().ok()), (10000, 0));
    let config = &server.await_messages(1)["config"];
    assert_eq!((&config["subjects"], &config["max_bytes"]), (&json!(["tracetap.SHOP.>"]), &json!(1 << 30)));
    server.request("tracetap.SHOP.other", "not a trace");

    let run = report(&scratch, &[&server.url()]).says(0, "is no trace");
    let mut order: Vec<_> =
        run.stdout.lines().filter_map(|line| line.get(..26)?.strip_prefix("{\"type\":\"event\",")).collect();
    order.dedup();
    assert_eq!(order, ["\"tracer\":1", "\"tracer\":2", "\"tracer\":1"]);
    assert_eq!((values(&run, 1), values(&run, 2).len()), (upto(10000), 2000));
    assert!([1, 2].iter().all(|tracer| run.summary(*tracer)["stopped"] == "closed"), "{}", run.stderr);

    let script = "function-return { @[probeprov] = sum(args.value); } END { printa(\"%s %@d\\n\", @); }";
    let sums = scratch.tracetap(&["report", &server.url(), "-q", "-n", script]).ok();
    assert_eq!(sums.stdout.trim_end(), "erlang 501000\npython 49995000");
}

#[test]
fn small_messages_are_read_after_the_oldest_have_gone_and_what_is_missing_is_counted() {
    let scratch = Scratch::default();
    let server = Server::start(&scratch, "max_payload: 2048");
    server.ask("STREAM.CREATE.SHOP", r#"{"name": "SHOP", "subjects": ["tracetap.SHOP.>"], "max_msgs": 10}"#);
    scratch.write("go 1", "");
    let run = forward(&scratch, "large 3000", &to(&server))
        .finish()
        .says(0, "larger than the server's max_payload");
    assert_eq!(account(&run), (3000, 1));
    let read = report(&scratch, &[&server.url()]).ok();
    let (values, gone) = (values(&read, 1), number(&server.await_messages(1)["state"]["first_seq"]) - 1);
    let lacking = 3000 - values.len();
    assert!(lacking < 2950 && values == upto(3000)[lacking..]);
    assert_eq!(read.json("event", 1)[0]["probe"], "python:__main__:f:function-return");
    read.says(0, &format!("lacks {lacking} events, and any record of drops, in {gone} messages"));
}

#[test]
fn what_is_sent_again_to_a_stalled_server_is_stored_once() {
    let scratch = Scratch::default();
    let server = Server::start(&scratch, "");
    let mut running = forward(&scratch, "0 100 0", &to(&server));
    server.await_messages(1);
    server.process.signal(libc::SIGSTOP);
    scratch.write("go 1", "");
    running.await_message("JetStream does not answer");
    server.process.signal(libc::SIGCONT);
    scratch.write("go 2", "");
    assert_eq!(account(&running.finish().ok()), (100, 0));
    server.assert_no_doubles();
    assert_eq!(values(&report(&scratch, &[&server.url()]).ok(), 1), upto(100));
}

#[test]
fn a_server_may_start_late_and_be_restarted() {
    let (scratch, address) = (Scratch::default(), own_address());
    let mut running = forward(&scratch, "100 100 0", &format!("to=nats://{address}/SHOP linger=8s"));
    running.await_message("Connection refused");
    let mut first = Server::at(&scratch, address, "");
    first.await_messages(1);
    first.process.signal(libc::SIGKILL);
    first.process.finish();
    scratch.write("go 1", "");
    running.await_output("done 2");
    let second = Server::at(&scratch, address, "");
    second.await_messages(2);
    scratch.write("go 2", "");
    assert_eq!(account(&running.finish().ok()), (200, 0));
    assert_eq!(values(&report(&scratch, &[&second.url()]).ok(), 1), upto(200));
}

#[test]
fn when_a_cluster_s_leader_is_killed_nothing_is_lost_or_doubled() {
    let scratch = Scratch::default();
    let mut servers = Server::cluster(&scratch);
    let hosts: Vec<_> = servers.iter().map(|server| server.address.to_string()).collect();
    let url = format!("nats://{}/SHOP", hosts.join(","));
    let mut running = forward(&scratch, "pour 0", &format!("to={url} linger=8s"));
    assert_eq!(servers[0].await_messages(2)["config"]["num_replicas"], 3);
    let mut follower = scratch.start(&["report", "--json", "--follow", &url]);
    follower.await_output("\"value\":0,");

    let before =
        servers[0].await_answer("STREAM.INFO.SHOP", "", |info| info["cluster"]["leader"].is_string());
    let leader: u16 = before["cluster"]["leader"].as_str().unwrap().parse().unwrap();
    servers.retain(|server| server.address.port() != leader);
    assert_eq!(servers.len(), 2);
    let after = servers[0].await_messages(1);
    servers[0].await_messages(number(&after["state"]["messages"]) + 3);
    scratch.write("go 1", "");
    let (delivered, dropped) = account(&running.finish().ok());
    assert_eq!(dropped, 0);

    servers[0].assert_no_doubles();
    assert_eq!(values(&report(&scratch, &[&url]).ok(), 1), upto(delivered));
    follower.await_output(&format!("\"value\":{},", delivered - 1));
    follower.signal(libc::SIGINT);
    let mut followed = values(&follower.finish().ok(), 1);
    followed.sort();
    assert_eq!(followed, upto(delivered));
}

#[test]
fn a_forked_child_forwards_for_itself_and_a_detach_leaves_nothing() {
    let scratch = Scratch::default();
    let server = Server::start(&scratch, "");
    forward_from_within(&scratch, &server.url(), "8s");
    let run = report(&scratch, &[&server.url()]).ok();
    let mut both = [values(&run, 1), values(&run, 2)];
    both.sort();
    assert_eq!(both, [upto(3), upto(5)]);
}

/// With the right options ten events get there and back, and with the wrong ones the user is told why not.
fn assert_admits(scratch: &Scratch, url: &str, right: &[(&str, &str)], wrong: &str, why: &str) {
    let mut refused = forward(scratch, "10 0", &format!("{wrong} linger=0s"));
    refused.await_output("done 1");
    refused.await_message(why);
    refused.signal(libc::SIGINT);
    let refused = refused.finish();
    assert_eq!(account(&refused), (0, 10));
    let options: String = right.iter().map(|(name, file)| format!(" {name}={file}")).collect();
    let admitted = forward(scratch, "10", &format!("to={url}{options} linger=8s")).finish().ok();
    let flags: Vec<_> = right.iter().map(|(name, file)| format!("--{name}={file}")).collect();
    let read = report(scratch, &flags.iter().map(String::as_str).chain([url]).collect::<Vec<_>>()).ok();
    assert_eq!((account(&admitted), values(&read, 1)), ((10, 0), upto(10)));
    assert!(!format!("{refused:?}{admitted:?}{read:?}").contains("hush"));
}

#[test]
fn a_token_or_a_creds_file_lets_it_in() {
    let scratch = Scratch::default();
    let server = Server::start(&scratch, "authorization { token: hush }");
    let url = |login: &str| server.url().replace("//", &format!("//{login}@"));
    assert_admits(&scratch, &url("hush"), &[], &format!("to={}", url("hush2")), "authorization violation");
    report(&scratch, &[&url("hush2")])
        .says(1, &format!("cannot read {}: authorization violation", url("***")));

    scratch.shell(&python("nats_operator.py")).ok();
    // As it may be saved on Windows.
    scratch.shell(r"printf '\xef\xbb\xbf' | cat - user.creds | sed 's/$/\r/' >saved.creds").ok();
    let server = Server::start(&scratch, "include operator.conf");
    let (right, wrong) = ([("creds", "saved.creds")], format!("to={}", server.url()));
    assert_admits(&scratch, &server.url(), &right, &wrong, "authorization violation");
}

#[test]
fn tls_checks_both_ends_and_is_never_passed_over() {
    let (scratch, address) = (Scratch::default(), own_address());
    scratch
        .shell(&format!(
            "bash '{}' {}",
            root().join("tests/fixtures/certificates.sh").display(),
            address.ip()
        ))
        .ok();
    let config = "tls { cert_file: server.pem, key_file: server.key, ca_file: ca.pem, verify: true }";
    let server = Server::at(&scratch, address, config);
    let right = [("ca", "ca.pem"), ("cert", "client.pem"), ("tls-key", "client.key")];
    let wrong = format!("to={} ca=stranger.pem cert=client.pem tls-key=client.key", server.url());
    assert_admits(&scratch, &server.url(), &right, &wrong, "UnknownIssuer");
    let plain = Server::start(&scratch, "");
    report(&scratch, &[&plain.url().replace("nats:", "nats+tls:")]).says(1, "does not offer it");
}

#[test]
fn a_password_from_the_environment_is_shown_and_stored_nowhere() {
    let scratch = Scratch::default();
    let server = Server::start(&scratch, r#"authorization { user: me, password: "hush@ /:%41" }"#);
    let (url, shown) = (server.url().replace("//", "//me:${WORD}@"), server.url().replace("//", "//***@"));
    let shell = |script: &str| {
        let mut bash = std::process::Command::new("bash");
        scratch.spawn(bash.args(["-c", script]).env("WORD", "hush@ /:%41"))
    };
    let pipeline = format!("python:__main__:f:function-return | forwarder to={url} linger=8s");
    let mut running =
        shell(&format!("tracetap --explain -c \"{} 10 0\" -t '{pipeline}' -t tick-1h", python("steps.py")));
    let pid = running.await_output("done 1").split_whitespace().nth(1).unwrap().to_string();
    let status = scratch.tracetap(&["status", "--json", "-p", &pid]).ok();
    scratch.write("go 1", "");
    let run = running.finish().says(0, "delivered 10 events");
    let read = shell(&format!("tracetap report --json '{url}'")).finish().ok();
    assert_eq!(values(&read, 1), upto(10));
    assert!(status.stdout.contains(&shown) && read.stdout.contains(&shown), "{status:?}{read:?}");
    assert!(!format!("{run:?}{status:?}{read:?}").contains("hush"));
    assert_eq!(scratch.shell("! grep -r hush --exclude=*.conf .").ok().stdout, "");
}

const SHOP: &str = r#"{"name": "SHOP", "subjects": ["tracetap.SHOP.>"]}"#;

fn both_releases(scratch: &Scratch, config: &str) -> [Server; 2] {
    [Server::start(scratch, config), Server::current(scratch, config)]
}

#[test]
fn what_another_stream_would_take_is_not_delivered() {
    let scratch = Scratch::default();
    for server in both_releases(&scratch, "") {
        server.ask("STREAM.CREATE.ALL", r#"{"name": "ALL", "subjects": ["tracetap.>"]}"#);
        let run =
            forward(&scratch, "10", &format!("to={} linger=1s", server.url())).finish().says(0, "overlap");
        assert_eq!(account(&run), (0, 10));
        assert_eq!(server.ask("STREAM.INFO.ALL", "")["state"]["messages"], 0);
    }
}

#[test]
fn a_follower_skips_nothing_of_a_stream_that_is_made_anew() {
    let scratch = Scratch::default();
    for server in both_releases(&scratch, "max_payload: 2048") {
        forward(&scratch, "100", &to(&server)).finish().ok();
        let mut follower = scratch.start(&["report", "--json", "--follow", &server.url()]);
        follower.await_output(r#""value":99"#);
        follower.signal(libc::SIGSTOP);
        server.ask("STREAM.DELETE.SHOP", "");
        forward(&scratch, "1000", &to(&server)).finish().ok();
        follower.signal(libc::SIGCONT);
        follower.await_output(r#""value":999"#);
        follower.signal(libc::SIGINT);
        assert_eq!(values(&follower.finish(), 2), upto(1000));
    }
}

#[test]
fn a_small_limit_on_pulls_is_kept_and_no_consumer_is_left() {
    let scratch = Scratch::default();
    for server in both_releases(&scratch, "max_payload: 2048\njetstream { limits { max_request_batch: 7 } }")
    {
        server.ask("STREAM.CREATE.SHOP", SHOP);
        forward(&scratch, "2000", &to(&server)).finish().ok();
        assert_eq!(values(&report(&scratch, &[&server.url()]).ok(), 1), upto(2000));
        let start = std::time::Instant::now();
        server.await_answer("STREAM.INFO.SHOP", "", |info| info["state"]["consumer_count"] == 0);
        assert!(start.elapsed().as_secs() < 25, "the server has had to forget it");
    }
}

#[test]
fn a_lone_leaf_node_gets_a_stream() {
    let (scratch, hub) = (Scratch::default(), own_address());
    let _hub = Server::start(&scratch, &format!("leafnodes {{ listen: \"{hub}\" }}"));
    let config =
        format!("jetstream {{ domain: leaf }}\nleafnodes {{ remotes: [{{ url: \"nats://{hub}\" }}] }}");
    for leaf in both_releases(&scratch, &config) {
        assert_eq!(account(&forward(&scratch, "10", &to(&leaf)).finish().ok()), (10, 0));
    }
}

#[test]
fn a_server_that_wants_the_tls_handshake_first_is_reached() {
    let scratch = Scratch::default();
    let ip = own_address().ip();
    scratch.shell(&format!(
        "new='openssl req -x509 -newkey rsa:2048 -nodes'; $new -subj /CN=ca -keyout ca.key -out ca.pem
        $new -subj /CN=nats -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:{ip} -keyout a.key -out a.pem"
    )).ok();
    let server =
        Server::current(&scratch, "tls { cert_file: a.pem, key_file: a.key, handshake_first: true }");
    assert_eq!(
        account(&forward(&scratch, "10", &format!("{} ca=ca.pem", to(&server))).finish().ok()),
        (10, 0)
    );
    assert_eq!(values(&report(&scratch, &[&server.url(), "--ca", "ca.pem"]).ok(), 1), upto(10));
}
