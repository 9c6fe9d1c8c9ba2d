//! Each planted fault is found by the command that `docs/symptoms.md` gives for it.

use crate::machine::Machine;
use crate::troubled::{Cowboy, FastApi, Load};
use tracetap_tests::{Otp, Run, wait_until};

/// Asserts that one line has all of these parts.
#[track_caller]
fn has_line(run: &Run, parts: &[&str]) {
    let has_all = |line: &str| parts.iter().all(|part| line.contains(part));
    assert!(run.stdout.lines().any(has_all), "no line has {parts:?}:\n{}{}", run.stdout, run.stderr);
}

/// The same of a command that samples for a moment, which on a busy machine may have seen too little.
#[track_caller]
fn soon_has_line(ask: impl Fn() -> Run, parts: &[&str]) {
    let mut runs = std::iter::repeat_with(&ask).take(4);
    if !runs.any(|run| run.stdout.lines().any(|line| parts.iter().all(|part| line.contains(part)))) {
        has_line(&ask(), parts);
    }
}

#[test]
fn the_faults_of_a_cowboy_service_are_found() {
    for otp in [Otp::System, Otp::Release(29)] {
        let mut service = Cowboy::start(otp);
        service.web.eval("troubled:plant(), timer:sleep(300)");
        let ask = |words: &str| {
            service.machine.tracetap(&[words.split(' ').collect(), vec!["--node", "web"]].concat()).ok()
        };
        let dump = ask("dump --cluster");
        has_line(&dump, &["DEADLOCK", "(stock)", "(ledger)"]);
        has_line(&dump, &["(audit), 100000 messages"]);
        has_line(&dump, &["(uploads)", "MB of binaries"]);
        has_line(&ask("dump --tasks audit"), &[r#"{entry,1,<<"sold">>}"#]);
        soon_has_line(|| ask("top --duration 2500ms"), &["most queue: audit 100"]);
        soon_has_line(|| ask("-s memory --duration 1s"), &["uploads on web@localhost"]);
        soon_has_line(|| ask("-s memory --duration 1s"), &["sessions <0."]);

        let mut crashes = service
            .machine
            .attach(1, &["--node", "web", "-s", "crashes", "troubled:share", "--max-overhead", "off"]);
        let _load = Load::start(service.port, 990);
        crashes.await_output("badarith");
        crashes.signal(libc::SIGINT);
        assert!(crashes.finish().ok().stdout.contains("[1998,0]"));
        soon_has_line(|| ask("-s server --duration 2s --max-overhead off"), &["rates", "rate"]);
    }
}

#[test]
fn the_faults_of_a_fastapi_service_are_found() {
    let service = FastApi::start();
    let ask = |words: &str| {
        service.scratch.tracetap(&[words.split(' ').collect(), vec!["-p", &service.pid]].concat()).ok()
    };
    wait_until("it is deadlocked", || ask("dump").stdout.contains("DEADLOCK"));
    has_line(&ask("dump"), &["DEADLOCK", "stock", "ledger"]);
    let _load = Load::start(service.port, 0);
    soon_has_line(|| ask("-s memory --duration 3s --max-overhead off"), &["troubled_shop:remember"]);
    soon_has_line(|| ask("profile --wall --hz 97 --duration 3s"), &["troubled_shop:supplier"]);
    soon_has_line(|| ask("top --duration 3500ms"), &[&service.pid, "MainThread"]);

    let crashes = service.scratch.start(&[
        "-p",
        &service.pid,
        "-s",
        "crashes",
        "troubled_shop:share",
        "--max-overhead",
        "off",
    ]);
    crashes.await_message("matched");
    let _crashing = Load::start(service.port, 996);
    assert!(crashes.await_output("ZeroDivisionError").contains("'parts': 0"));
}

#[test]
fn a_python_whose_threads_are_deadlocked_and_whose_lock_is_held_is_dumped() {
    let machine = Machine::new();
    let program = "import os, re, threading\nlock = threading.Lock()\nlock.acquire()\n\
        def starve(): lock.acquire()\ndef hog(): print(os.getpid(), flush=True); re.match('(a+)+$', 'a' * 99 + 'b')\n\
        threading.Thread(target=starve).start()\nhog()\n";
    machine.scratch.write("stuck.py", program);
    let python = machine.scratch.start_shell("exec nice python3 stuck.py");
    let dump = machine.tracetap(&["dump", "-p", python.await_output("\n").trim()]).ok();
    ["__main__:starve (", "__main__:hog ("].iter().for_each(|frame| has_line(&dump, &[frame]));
}

#[test]
fn a_wall_clock_profile_has_all_of_the_time_of_sleeping_calling_and_computing() {
    let machine = Machine::new();
    let mut node = machine.node("app");
    node.eval(&format!("code:add_path({:?}), troubled:start_split()", tracetap_tests::built("fixtures")));
    let profile = |flags: &[&str]| {
        machine.tracetap(&[&["profile", "--wall", "--node", "app", "--tasks", "split"], flags].concat()).ok()
    };
    let samples = |folded: &str, part: &str| {
        let lines = folded.lines().filter(|line| line.contains(part));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum::<f64>()
    };
    // How near the shares are depends on the machine, and is the benchmark's to say.
    let folded = profile(&["--hz", "199", "--max-events", "150"]).stdout;
    let [sleeping, calling, computing] =
        ["sleeping", "calling", "computing"].map(|part| samples(&folded, &format!("troubled:{part}")));
    assert!(sleeping > computing && calling > 0.0 && computing > 0.0, "{folded}");
    // No machine looks this often.
    let run = profile(&["--hz", "5000", "--duration", "4s"]).says(0, "wall-5000 looks only");
    assert!((samples(&run.stdout, "") / (4.0 * 5000.0) - 1.0).abs() < 0.3, "{}", run.stdout);
}

#[test]
fn tasks_are_named_and_chosen_by_what_they_were_called_before_the_attach() {
    let service = Cowboy::start(Otp::System);
    let _load = Load::start(service.port, 0);
    let keys = |tracer: &str| {
        let run =
            service.machine.tracetap(&["--node", "web", "--json", "--max-events", "60", "-t", tracer]).ok();
        let mut keys: Vec<_> = run.json("count", 1).iter().map(|row| row["key"].to_string()).collect();
        keys.sort();
        keys.concat()
    };
    let calls = "erlang:troubled:handle_call:function-entry";
    assert_eq!(keys(&format!("{calls} tasks=rates | counter by=name")), r#"{"name":"rates"}"#);
    assert!(keys(&format!("{calls} | counter by=kind")).contains(r#"{"kind":"troubled:init/1"}"#));
    let spawns = keys("erlang:::process-spawn | counter by=args.mfa");
    assert!(spawns.contains("cowboy_stream_h:request_process/3") && !spawns.contains("proc_lib"), "{spawns}");
}
