//! The probes of the Erlang VM and of its programs, and the D scripts that OTP ships.

use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use tracetap_tests::{Otp, Scratch, built, erl, root};

/// Lets `erlang/loopback.erl` start a second node, and gives the atom table a limit that a test can near.
const FLAGS: &str = "-epmd_module loopback -setcookie unused +t 65536";

/// Runs an EUnit module in a folder of its own, beside the driver `idle_drv`.
fn suite(module: &str, otp: Otp) {
    let (driver, libraries) = (root().join("tests/erlang/idle_drv.c"), built("lib"));
    let headers = system_otp().join("usr/include");
    let [driver, libraries, headers] =
        [driver, libraries, headers].map(|path| format!("'{}'", path.display()));
    let command = otp.command(&format!("check:suite({module})"));
    Scratch::default()
        .shell(&format!(
            "cc -Wall -Wextra -Werror -fPIC -shared -I {headers} -o idle_drv.so {driver}
             ERL_LIBS={libraries} {command} {FLAGS}"
        ))
        .ok();
}

/// Where Debian installs OTP.
fn system_otp() -> PathBuf {
    "/usr/lib/erlang".into()
}

macro_rules! suites {
    ($($module:ident),*) => {$(
        #[test]
        fn $module() {
            Otp::ALL.into_iter().for_each(|otp| suite(stringify!($module), otp));
        }
    )*};
}

suites!(message_probes_tests, process_probes_tests, port_probes_tests, user_probes_tests);

/// Each version is loaded into another of the VM's tables of code, and over what has been purged.
#[test]
fn a_spawned_fun_goes_by_the_name_that_the_vm_has_for_it() {
    let program = r#"-module(spawner). -export([main/0, funs/1]).
        main() -> [begin
            Code = io_lib:format("v~b(X) -> [fun() -> ok end, fun() -> X end, fun() -> {X, self()} end].", [N]),
            ok = file:write_file("m.erl", ["-module(m). -compile([export_all, nowarn_export_all]). ", Code]),
            {ok, m, Beam} = compile:file(m, [binary]), code:purge(m), {module, m} = code:load_binary(m, "", Beam),
            [start(Fun) || Fun <- apply(m, list_to_atom([$v, $0 + N]), [N]) ++ ?MODULE:funs(N)]
        end || N <- lists:seq(1, 5)].
        funs(N) -> [fun erlang:self/0, fun() -> N end].
        start(Fun) ->
            [{_, Module}, {_, Name}] = [erlang:fun_info(Fun, Item) || Item <- [module, name]],
            [receive {'DOWN', Monitor, _, _, _} -> io:format("~w:~w/0~n", [Module, Name]) end
             || {_, Monitor} <- [spawn_monitor(Fun), proc_lib:spawn_opt(Fun, [monitor])]]."#;
    for otp in Otp::ALL {
        let scratch = Scratch::default();
        scratch.write("spawner.erl", program);
        scratch.shell("erlc spawner.erl").ok();
        let run = scratch.trace(&otp.command("spawner:main()"), &["erlang:::process-spawn"]).ok();
        let expected: Vec<_> = run.stdout.lines().filter(|line| !line.starts_with('{')).collect();
        let events = run.json("event", 1);
        let seen = events.iter().map(|event| event["args"]["mfa"].as_str().unwrap());
        let its =
            seen.filter(|mfa| ["m:", "spawner:", "erlang:self"].iter().any(|start| mfa.starts_with(start)));
        assert!(expected.len() == 50 && its.eq(expected), "{run:?}");
    }
}

fn scripts() -> PathBuf {
    let mut libraries = fs::read_dir(system_otp().join("lib")).unwrap().map(|entry| entry.unwrap().path());
    let tools = libraries.find(|path| path.to_string_lossy().contains("/runtime_tools-"));
    tools.expect("install erlang-runtime-tools").join("examples")
}

fn fits(pattern: &str, line: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => line.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => pattern == line,
    }
}

/// Runs a script on its workload in `erlang/otp_scripts_work.erl`, which says what it must print.
fn script(name: &str) {
    let (scratch, path) = (Scratch::default(), scripts().join(format!("{name}.d")));
    let command = format!("{} {FLAGS}", erl(&format!("otp_scripts_work:'{name}'()")));
    let run = scratch.tracetap(&["-q", "-s", path.to_str().unwrap(), "-o", "printed", "-c", &command]).ok();
    let printed = fs::read_to_string(scratch.path("printed")).unwrap();
    let expected: Vec<_> = run.stdout.lines().filter_map(|line| line.strip_prefix("expect ")).collect();
    assert!(!expected.is_empty() && !run.stderr.contains("error on"), "{run:#?}");
    for pattern in expected {
        let start: String = printed.chars().take(4000).collect();
        assert!(
            printed.lines().any(|line| fits(pattern, line)),
            "no '{pattern}' in\n{start}\n{}",
            run.stderr
        );
    }
}

macro_rules! scripts {
    ($($test:ident $name:literal)*) => {
        mod otp_s_script {
            $(#[test]
            fn $test() {
                super::script($name);
            })*
        }

        #[test]
        fn each_of_otp_s_scripts_has_a_test() {
            let names = fs::read_dir(scripts()).unwrap().map(|entry| entry.unwrap().file_name());
            let mut names: Vec<_> = names.filter_map(|name| Some(name.to_str()?.strip_suffix(".d")?.to_owned())).collect();
            names.sort();
            assert_eq!(names, [$($name),*]);
        }
    };
}

scripts! {
    dist "dist"
    driver1 "driver1"
    function_calls "function-calls"
    garbage_collection "garbage-collection"
    memory1 "memory1"
    messages "messages"
    port1 "port1"
    process_scheduling "process-scheduling"
    spawn_exit "spawn-exit"
    user_probe "user-probe"
    user_probe_n "user-probe-n"
}

#[test]
fn a_probe_that_a_started_program_declares_is_traced() {
    let work = "tracetap_probe:declare(shop, #{sold => [{item, text}, {cents, integer}]}),
        [tracetap_probe:fire(shop, sold, [tea, N]) || N <- lists:seq(1, 10)]";
    for otp in Otp::ALL {
        let program = "shop$target:::sold { @[args.item] = sum(arg1); }";
        let run = Scratch::default().tracetap(&["--json", "-c", &otp.command(work), "-n", program]).ok();
        assert_eq!(run.json("sum", 1)[0]["sum"], 55, "{run:#?}");
    }
}

#[test]
fn elixir_declares_and_fires_a_probe() {
    let [libraries, script] = [built("lib"), root().join("tests/elixir/probe.exs")];
    let command =
        format!("env ERL_LIBS='{}' elixir --erl '+sbwt none' '{}'", libraries.display(), script.display());
    let run = Scratch::default().trace(&command, &["shop:::sold | counter by=args.item"]).ok();
    let rows = run.json("count", 1);
    assert_eq!(
        (rows.len(), &rows[0]["key"], &rows[0]["count"]),
        (1, &json!({"args.item": "thé"}), &json!(10))
    );
    assert!(run.stdout.contains("cannot declare {:item, :string}: an argument is"), "{run:#?}");
}

/// A probe's name and its other cells in the manual's table, or none for the numbered probes after the first.
fn row(probe: &Value) -> Option<(String, String)> {
    let name = probe["probe"].as_str()?.strip_prefix("erlang:")?.rsplit(':').next()?;
    let name = match name.strip_prefix("user_trace-n") {
        Some(number) => (number == "0").then_some("user_trace-n0` to `user_trace-n950")?,
        None => name,
    };
    let arguments: Vec<_> = probe["args"].as_array()?.iter().filter_map(|it| it["name"].as_str()).collect();
    let note = probe["note"].as_str().map_or(String::new(), |note| format!(": {note}"));
    Some((format!("`{name}`"), format!("{} | {}{note}", arguments.join(", "), probe["fidelity"].as_str()?)))
}

/// With `UPDATE_DOCS=1` it writes the table instead.
#[test]
fn the_manual_s_table_is_what_the_command_lists() {
    let probes = "erlang:::, erlang:lists::local-function-entry, erlang:lists:seq:global-function-entry";
    let run = Scratch::default().tracetap(&["--json", "-lZ", "-c", &erl("ok"), "-t", probes]).ok();
    let listed = run.stdout.lines().map(|line| serde_json::from_str(line).unwrap());
    let mut alike = BTreeMap::<_, BTreeSet<_>>::new();
    for (name, cells) in listed.filter_map(|probe| row(&probe)) {
        alike.entry(cells).or_default().insert(name);
    }
    let rows: BTreeSet<_> = alike
        .into_iter()
        .map(|(cells, names)| format!("| {} | {cells} |\n", Vec::from_iter(names).join(", ")))
        .collect();
    let table: String = rows.into_iter().filter(|row| !row.contains("| unavailable")).collect();

    let path = root().join("docs/erlang-probes.md");
    let page = fs::read_to_string(&path).unwrap();
    let heading = "| Probe | Arguments | Fidelity |\n|---|---|---|\n";
    let (before, rest) = page.split_once(heading).unwrap();
    let (written, after) = rest.split_at(rest.find("\n\n").unwrap() + 1);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return fs::write(path, [before, heading, &table, after].concat()).unwrap();
    }
    assert_eq!(written, table, "run this test with UPDATE_DOCS=1");
}
