//! The ways to a node, and what is said when there is none.

use crate::machine::{CALLS, COOKIE, COUNT, Machine, Node, interrupt};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use tracetap_tests::{Otp, built, free_port, root};

fn counts_exactly(machine: &Machine, node: &mut Node, target: &[&str]) {
    let running = machine.attach(1, &[target, &["-t", COUNT]].concat());
    node.eval("served:work(1000)");
    assert_eq!(interrupt(running).ok().counts(1), [1000]);
}

#[test]
fn one_build_attaches_to_each_release_and_leaves_no_trace() {
    for otp in Otp::ALL {
        let machine = Machine::new();
        let mut node = machine.node_on(otp, "app");
        let before = node.eval("served:state()");
        for _ in 0..2 {
            let others = "erlang:served:g:function-return, message-send, process-exit, gc_minor-end, profile-97 | counter";
            counts_exactly(&machine, &mut node, &["--node", "app"]);
            interrupt(machine.attach(1, &["--node", "app", "-t", others])).ok();
            node.await_value("served:state()", &before);
        }
        assert_eq!((node.log.as_str(), machine.theirs.files()), ("", vec![]), "{otp:?}");
        let maps = fs::read_to_string(format!("/proc/{}/maps", node.pid)).unwrap();
        let copies = |name| maps.lines().filter(|line| line.contains("r-xp") && line.contains(name)).count();
        assert_eq!((copies("libtracetap_erlang"), copies("memfd:counter")), (1, 1));
    }
}

#[test]
fn a_build_from_a_newer_release_is_refused_with_both_named() {
    let machine = Machine::new();
    let (mut node, tool) = (machine.node("app"), machine.copy_of_tool());
    let mut erlc = Command::new(Otp::Release(29).program().with_file_name("erlc"));
    machine
        .run(
            erlc.args(["-o", "copy/lib/tracetap/ebin"])
                .arg(root().join("hosts/erlang/src/tracetap_remote.erl")),
        )
        .ok();
    let release = node.eval("list_to_integer(erlang:system_info(otp_release))");
    let run = machine.run(machine.command(tool).args(["--node", "app", "-t", COUNT]));
    run.says(1, &format!("it runs OTP {release}, and this tracetap was built on OTP 29"));
    assert_eq!(
        (node.eval("erlang:module_loaded(tracetap_remote)").as_str(), node.log.as_str()),
        ("false", "")
    );
}

#[test]
fn users_of_two_builds_attach_at_once_and_in_turn() {
    let machine = Machine::new();
    let (mut node, other) = (machine.node("app"), machine.copy_of_tool());
    machine.scratch.shell("echo >>copy/lib/tracetap/priv/libtracetap_erlang.so").ok();
    // In a crowd the guests stay loaded, for the next build to find.
    node.eval("length([spawn(timer, sleep, [infinity]) || _ <- lists:seq(1, 20001)])");
    let first = machine.attach(1, &["--node", "app", "-t", COUNT]);
    node.eval("served:work(10)");
    let second = machine.attach_with(&other, 1, &["--node", "app", "-t", COUNT]);
    node.eval("served:work(100)");
    assert_eq!(interrupt(first).ok().counts(1), [110]);
    node.eval("served:work(1000)");
    assert_eq!(interrupt(second).ok().counts(1), [1100]);
    node.await_value("{whereis(tracetap_remote), served:is_armed()}", "{undefined,false}");
    counts_exactly(&machine, &mut node, &["--node", "app"]);
    node.await_value("whereis(tracetap_remote)", "undefined");
    let last = machine.attach_with(&other, 1, &["--node", "app", "-t", COUNT]);
    node.eval("served:work(7)");
    assert_eq!((interrupt(last).ok().counts(1), node.log.as_str()), (vec![7], ""));
}

#[test]
fn users_who_arrive_together_all_attach() {
    let machine = Machine::new();
    let mut node = machine.node("app");
    node.eval("served:every(5, fun() -> served:f(1) end)");
    let mut command = machine.command(built("tracetap"));
    command.args(["--json", "--node", "app", "--max-events", "3", "-t", COUNT]);
    let mut all: Vec<_> = (0..5).map(|_| machine.scratch.spawn(&mut command)).collect();
    all.iter_mut().for_each(|running| assert_eq!(running.finish().ok().counts(1), [3]));
    node.eval("ok");
    assert_eq!(node.log, "");
}

#[test]
fn a_long_name_a_port_a_pid_and_a_cookie_file_each_lead_there() {
    let (machine, port) = (Machine::new(), free_port().to_string());
    for home in [&machine.scratch, &machine.theirs] {
        home.write(".erlang.cookie", format!("{COOKIE}\n"));
        fs::set_permissions(home.path(".erlang.cookie"), fs::Permissions::from_mode(0o400)).unwrap();
    }
    let mut erl = Command::new("erl");
    let mut node = machine.launch(erl.args([
        "-name",
        "app@127.0.0.1",
        "-mode",
        "embedded",
        "-kernel",
        "inet_dist_listen_min",
        &port,
    ]));
    node.eval("served:every(5, fun() -> served:f(1) end)");
    let by_port = format!("app@127.0.0.1:{port}");
    for (target, epmd) in
        [(["--node", "app@127.0.0.1"], machine.epmd_port), (["--node", &by_port], 0), (["-p", &node.pid], 0)]
    {
        let mut command = machine.command(built("tracetap"));
        command.env_remove("TRACETAP_COOKIE").env("ERL_EPMD_PORT", epmd.to_string());
        let run = machine.run(command.args(target).args(["--json", "--max-events", "1", "-t", CALLS])).ok();
        assert_eq!(run.json("event", 1)[0]["node"], "app@127.0.0.1");
    }
}

#[test]
fn a_pid_reaches_a_vm_that_has_tracetap_and_no_distribution() {
    let machine = Machine::new();
    let mut node = machine.launch(Command::new("erl").env("ERL_LIBS", built("lib")));
    let pid = node.pid.clone();
    machine.tracetap(&["-p", &pid, "-t", COUNT]).says(1, "not distributed");
    node.eval(r#"{ok, _} = tracetap:attach("erlang:served:g:function-entry | counter")"#);
    counts_exactly(&machine, &mut node, &["-p", &pid]);
    let status = machine.tracetap(&["status", "-p", &pid]).ok().stdout;
    assert!(status.contains("the program") && status.contains("served:g"), "{status}");
}

#[test]
fn each_failure_names_its_cause_and_never_the_cookie() {
    let machine = Machine::new();
    let _node = machine.node("orders");
    let unused = free_port();
    for (target, message) in [
        (
            &["--node", "orders", "--cookie", "hush-hush"][..],
            "orders@localhost refused the cookie from --cookie",
        ),
        (&["--node", "order"], "no node 'order' on localhost, which has orders; did you mean 'orders'?"),
        (&["--node", &format!("orders@localhost:{unused}")], &format!("cannot connect to port {unused}")),
        (&["--node", "@"], "write NAME, NAME@HOST or NAME@HOST:PORT"),
        (&["-p", "2147483647"], "there is no such process"),
        (&["-p", &std::process::id().to_string()], "does not have tracetap loaded"),
    ] {
        let run = machine.tracetap(&[target, &["-t", COUNT]].concat()).says(1, message);
        assert!(!run.stderr.contains("hush-hush") && !run.stderr.contains(COOKIE));
    }
    let mut command = machine.command(built("tracetap"));
    command.args(["--node", "orders", "-t", COUNT]);
    machine.run(command.env("ERL_EPMD_PORT", unused.to_string())).says(1, "no epmd answers");
    machine.run(command.env_remove("TRACETAP_COOKIE")).says(1, "no cookie: give --cookie");
    machine
        .tracetap(&["--node", "orders", "-t", "erlang:list:seq:function-entry"])
        .says(1, "did you mean 'lists'?");
}

/// The authorities `ca` and `other`, and a certificate of the first's, `node`, for another machine's name.
const CERTIFICATES: &str = "new='openssl req -x509 -newkey rsa:2048 -nodes'
    for name in ca other; do $new -subj /CN=$name -keyout $name.key -out $name.pem; done
    $new -subj /CN=web1 -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:web1 \\
        -keyout node.key -out node.pem";

#[test]
fn tls_distribution_is_reached_with_a_client_certificate_by_name_and_by_pid() {
    let machine = Machine::new();
    machine.theirs.shell(CERTIFICATES).ok();
    let own = r#"{certfile, "node.pem"}, {keyfile, "node.key"}"#;
    let files = format!(r#"{own}, {{cacertfile, "ca.pem"}}, {{verify, verify_peer}}"#);
    let options = format!(
        "% As a guide has it.\r\n[{{server, [{files}, {{fail_if_no_peer_cert, true}}]}},\r\n{{client, [{own}]}}].\r\n"
    );
    machine.theirs.write("dist.conf", options);
    let path = |name: &str| machine.theirs.path(name).display().to_string();
    let [ca, cert, key, other, other_key] =
        ["ca.pem", "node.pem", "node.key", "other.pem", "other.key"].map(path);
    let start = |otp: Otp, name: &str| {
        let mut erl = Command::new(otp.program());
        erl.args([
            "-sname",
            name,
            "-setcookie",
            COOKIE,
            "-proto_dist",
            "inet_tls",
            "-ssl_dist_optfile",
            &path("dist.conf"),
        ]);
        machine.launch(&mut erl)
    };
    let (mut node, mut peer) =
        (start(Otp::System, "app@localhost"), start(Otp::Release(29), "peer@localhost"));
    let pid = node.pid.clone();
    counts_exactly(&machine, &mut node, &["--node", "app", "--ca", &ca, "--cert", &cert, "--tls-key", &key]);
    assert_eq!(node.log, "");
    assert_eq!(node.eval("net_adm:ping(peer@localhost)"), "pong");
    let running = machine.attach(2, &["-p", &pid, "--cluster", "-t", COUNT]);
    [&mut node, &mut peer].into_iter().for_each(|node| _ = node.eval("served:work(100)"));
    assert_eq!((interrupt(running).ok().counts(1), &*peer.log), (vec![200], ""));

    for (flags, said) in [
        (&[][..], "uses TLS distribution"),
        (&["--ca", &other, "--cert", &cert, "--tls-key", &key], "UnknownIssuer"),
        (&["--ca", &ca, "--cert", &other, "--tls-key", &other_key], "--cert"),
        (&["--ca", "absent"], "cannot read absent"),
    ] {
        machine.tracetap(&[&["--node", "app", "-t", COUNT], flags].concat()).says(1, said);
    }
}

#[test]
fn the_cookie_is_the_one_that_the_vm_has_taken() {
    let machine = Machine::new();
    machine.theirs.write(".erlang.cookie", "from-the-file\n");
    fs::set_permissions(machine.theirs.path(".erlang.cookie"), fs::Permissions::from_mode(0o400)).unwrap();
    let given = [
        "-setcookie first -setcookie second",
        "-setcookie peer@there theirs -setcookie own",
        "-setcookie peer@there theirs",
    ];
    for (place, flags) in given.into_iter().enumerate() {
        let node = machine.launch(
            Command::new("erl").args(["-sname", &format!("app{place}@localhost")]).args(flags.split(' ')),
        );
        let mut command = machine.command(built("tracetap"));
        machine
            .run(command.env_remove("TRACETAP_COOKIE").args(["-p", &node.pid, "-n", "BEGIN { exit(0); }"]))
            .ok();
    }
}

#[test]
fn a_cluster_with_no_epmd_and_a_node_on_ipv6_are_reached() {
    let (machine, port) = (Machine::new(), free_port().to_string());
    let start = |host: &str| {
        let (name, interface) = (format!("app@{host}"), format!("{{{}}}", host.replace('.', ",")));
        let mut erl = Command::new("erl");
        erl.args([
            "-name",
            &name,
            "-setcookie",
            COOKIE,
            "-erl_epmd_port",
            &port,
            "-kernel",
            "inet_dist_use_interface",
            &interface,
        ]);
        machine.launch(&mut erl)
    };
    let (mut first, _second) = (start("127.0.0.2"), start("127.0.0.3"));
    assert_eq!(first.eval("net_adm:ping('app@127.0.0.3')"), "pong");
    for target in [["--node", &format!("app@127.0.0.2:{port}")], ["-p", &first.pid]] {
        interrupt(machine.attach(2, &[&target[..], &["--cluster"]].concat())).ok();
    }

    let mut erl = Command::new("erl");
    erl.args(["-name", "six@::1", "-setcookie", COOKIE, "-proto_dist", "inet6_tcp"]);
    let mut node = machine.launch(erl.args(["-kernel", "inet_dist_use_interface", "{0,0,0,0,0,0,0,1}"]));
    counts_exactly(&machine, &mut node, &["--node", "six"]);
}

#[test]
fn a_noexec_folder_is_passed_over_or_named() {
    let machine = Machine::new();
    let mut erl = Command::new("unshare");
    erl.args(["-rm", "sh", "-c", r#"mount -t tmpfs -o noexec none "$TMPDIR" && exec erl "$@""#, "-"]);
    let mut node = machine.launch(erl.args(["-sname", "app@localhost", "-setcookie", COOKIE]));
    let mut command = machine.command(built("tracetap"));
    command.env("TRACETAP_NODE_TMPDIR", machine.theirs.path("")).args(["--node", "app", "-t", COUNT]);
    machine.run(&mut command).says(1, "it is mounted noexec\nset TRACETAP_NODE_TMPDIR");
    counts_exactly(&machine, &mut node, &["--node", "app"]);
    assert_eq!(node.log, "");
}

#[test]
fn another_machine_needs_no_shared_disk_and_disarms_when_the_network_is_cut() {
    let machine = Machine::new();
    let mut command = machine.command("unshare");
    let run = machine.run(command.arg("-rn").arg(root().join("tests/fixtures/far.sh")).arg(built(""))).ok();
    assert!(run.json("histogram", 1).iter().any(|row| row["buckets"][0]["value"] == 4096), "{run:?}");
    assert_eq!(run.json("text", 3)[0]["text"], "from a file of the client's\n");
    let report = machine.tracetap(&["report", "--json", "far.tap"]).ok();
    assert_eq!(report.stdout.matches(r#""type":"event""#).count(), 5);
    assert!(
        fs::read_to_string(machine.scratch.path("node.log"))
            .unwrap()
            .ends_with("armed: true\narmed: false\n")
    );
}
