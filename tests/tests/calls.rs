//! `tracetap calls`, `tracetap top`, and the Erlang and Elixir APIs, in programs and on a real terminal.

use std::process::Command;
use tracetap_tests::{Otp, Scratch, built, erl, root, suites, wait_until};

suites!(beside_tests, calls_tests);

/// A terminal of 100 columns by 30 lines, with a tmux server of its own.
struct Terminal(Scratch);

impl Terminal {
    fn open(command: &str) -> Self {
        let terminal = Self(Scratch::default());
        let (release, libraries) = (built("").display().to_string(), built("lib").display().to_string());
        let script = format!(
            "export PATH='{release}':$PATH ERL_LIBS='{libraries}'\n{command}\necho \"status $?\"\nread -r"
        );
        terminal.0.write("run", script);
        let folder = terminal.0.path("").display().to_string();
        terminal.tmux(&["new-session", "-d", "-x", "100", "-y", "30", "-c", &folder, "bash", "run"]);
        terminal
    }

    fn tmux(&self, arguments: &[&str]) -> String {
        let mut tmux = Command::new("tmux");
        tmux.args(["-u", "-f", "/dev/null", "-S"]).arg(self.0.path("tmux")).env("LC_ALL", "C.UTF-8");
        String::from_utf8_lossy(&tmux.args(arguments).output().unwrap().stdout).into()
    }

    fn press(&self, keys: &[&str]) {
        self.tmux(&[&["send-keys"], keys].concat());
    }

    fn enter(&self, line: &str) {
        self.press(&["-l", line]);
        self.press(&["Enter"]);
    }

    /// Waits until the screen is as wanted, and returns it.
    fn await_screen(&self, what: &str, is_wanted: impl Fn(&str) -> bool) -> String {
        let mut screen = String::new();
        wait_until(what, || {
            let last = std::mem::replace(&mut screen, self.tmux(&["capture-pane", "-p"]));
            if last != screen {
                println!("{}", screen.trim_end());
            }
            assert!(is_wanted(&screen) || !screen.contains("\nstatus "), "it ended before {what}");
            is_wanted(&screen)
        });
        screen
    }

    fn await_text(&self, text: &str) -> String {
        self.await_screen(&format!("'{text}' is shown"), |screen| screen.contains(text))
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}

#[test]
fn elixir_s_patterns_terms_and_module_are_as_elixir_has_them() {
    let mut elixir = Command::new("elixir");
    elixir.args(["--erl", "+sbwt none", "-pa"]).arg(built("fixtures")).env("ERL_LIBS", built("lib"));
    Scratch::default().spawn(elixir.arg(root().join("tests/elixir/calls_test.exs"))).finish().ok();
}

#[test]
fn from_otp_27_dbg_and_tprof_run_beside_tracetap_undisturbed() {
    for otp in [Otp::Release(27), Otp::Release(29)] {
        let command = otp.command("beside_tests:in_sessions()");
        Scratch::default().shell(&format!("ERL_LIBS='{}' {command}", built("lib").display())).ok();
    }
}

#[test]
fn the_first_call_shows_at_once_in_erl() {
    for otp in [Otp::System, Otp::Release(29)] {
        let shell = Terminal::open(&format!("'{}' +sbwt none", otp.program().display()));
        shell.await_text("1>");
        shell.enter("tracetap:calls(\"calendar:is_leap_year(2024\").");
        shell.await_text("    calendar:is_leap_year(2024\n                              ^\n");
        shell.enter("tracetap:calls(\"calendar:is_leap_year/1 -> return\", #{duration => 3600000}).");
        shell.await_text("matched 1 function; stopping after 100 events or 1h");
        shell.enter("calendar:is_leap_year(2000 + 24).");
        assert!(shell.await_text("calendar:is_leap_year/1 -> true").contains("calendar:is_leap_year(2024)"));
    }
}

#[test]
fn the_first_call_shows_at_once_in_iex() {
    let shell = Terminal::open("iex --erl '+sbwt none'");
    shell.await_text("iex(1)>");
    shell.enter("Tracetap.calls(\"URI.to_string(%URI{port: 80}) -> return\", duration: 3_600_000)");
    shell.await_text("matched 1 function");
    shell.enter("\"http://a/\" |> URI.parse() |> URI.to_string() |> byte_size()");
    assert!(shell.await_text("URI.to_string/1 -> \"http://a/\"").contains("URI.to_string(%URI{"));
}

#[test]
fn the_command_says_what_matched_and_why_it_stopped() {
    let scratch = Scratch::default();
    let busy = erl("[watched:one(watched:user(N)) || N <- lists:seq(1, 500)]");
    let run =
        scratch.tracetap(&["calls", "-c", &busy, "watched:one(#user{id = N}) when N > 7", "watched:two"]);
    let run = run.says(0, "matched 2 functions; stopping after 100 events or 15s");
    let run = run.says(0, "stopped after 100 events; --max-events allows more");
    assert_eq!(run.stdout.lines().count(), 100);
    assert!(
        run.stdout
            .lines()
            .next()
            .unwrap()
            .ends_with(" watched:one(#user{id = 8,name = <<\"Ann\">>,tags = undefined})")
    );

    let idle = erl("receive after infinity -> ok end");
    let run = scratch.start(&["calls", "-c", &idle, "watched:one", "--duration", "100ms"]).finish();
    run.says(0, "no call matched; stopped after 100ms; --duration allows longer");
}

#[test]
fn slow_calls_and_counts_come_as_json() {
    let program = erl("watched:nap(0, quick), watched:nap(300, slow)");
    let arguments =
        ["calls", "--json", "-c", &program, "watched:nap -> return, count", "--slower-than", "300ms"];
    let run = Scratch::default().tracetap(&arguments).says(0, "stopped: the program ended");
    let slow = &run.json("event", 1).pop().unwrap()["args"];
    assert_eq!((&slow["arguments"], &slow["value"]), (&"300, slow".into(), &"slow".into()));
    assert!(slow["duration"].as_u64().unwrap() >= 300_000_000);
    assert_eq!(run.counts(1), [run.json("event", 1).len() as u64]);
}

#[test]
fn a_mistake_in_an_elixir_pattern_is_shown_before_the_program_runs() {
    let (scratch, program) = (Scratch::default(), "elixir -e 'File.write!(~s(ran), [])'");
    let run = scratch.tracetap(&["calls", "-c", program, "Enum.map(%{id := x}, _)"]);
    run.says(1, "Elixir writes '=>'\n    Enum.map(%{id := x}, _)\n                  ^\n");
    let run = scratch.tracetap(&["calls", "-c", program, "Enum.mapp(_, _)"]);
    run.says(1, "function Enum.mapp/2 is undefined; did you mean 'map'?\n    Enum.mapp(_, _)\n         ^\n");
    assert_eq!(scratch.files(), [""; 0]);
    scratch.tracetap(&["calls", "Enum.map"]).says(2, "calls needs a target");
}

/// The words of the line under the heading that has this text.
fn first_line<'a>(screen: &'a str, heading: &str) -> Vec<&'a str> {
    let mut lines = screen.lines().skip_while(|line| !line.contains(heading));
    lines.nth(1).unwrap_or_default().split_whitespace().collect()
}

#[test]
fn top_shows_what_is_busiest_and_sorts_by_the_keys() {
    let program = erl("bustle:run()").replace('\'', r"'\''");
    let top = Terminal::open(&format!(
        "stty -g >before; tracetap top -m watched -c '{program}'; stty -g | cmp before"
    ));
    let leads = |heading: &str, name: &str| {
        top.await_screen(&format!("{name} leads by {heading}"), |screen| {
            first_line(screen, heading).contains(&name)
        })
    };
    leads("CPU%▼", "spinner");
    leads("CALLS/s▼", "watched:one/1");
    top.await_screen("the pair leads", |screen| {
        matches!(first_line(screen, "MSG/s▼")[..], [_, "ticker", _, "listener", _])
    });
    top.press(&["Right"]);
    leads("GC%▼", "collector");
    top.press(&["Right", "Right", "Right"]);
    assert!(first_line(&leads("QUEUE▼", "hoarder"), "QUEUE▼").contains(&"5000"));
    top.press(&["Right"]);
    leads("MEMORY▼", "collector");
    top.press(&["Down", "Enter"]);
    top.await_text("reductions");
    top.press(&["Escape"]);
    leads("MEMORY▼", "collector");
    top.press(&["Tab", "Tab", "Tab", "r"]);
    leads("CALLS/s▲", "watched:two/2");
    top.press(&["Space"]);
    top.await_text("(paused)");
    top.tmux(&["resize-window", "-x", "20", "-y", "3"]);
    top.tmux(&["resize-window", "-x", "90", "-y", "20"]);
    top.await_screen("it fills the new size", |screen| {
        screen.lines().nth(19).is_some_and(|line| line.ends_with("q: quit"))
    });
    top.press(&["q"]);
    assert!(!top.await_text("stopped: interrupted\nstatus 0").contains("CPU%"));
}

#[test]
fn top_leaves_the_terminal_as_it_was_after_an_interrupt() {
    let program = erl("receive after infinity -> ok end").replace('\'', r"'\''");
    let top = Terminal::open(&format!(
        "trap : INT; stty -g >before; tracetap top -c '{program}'; stty -g | cmp before"
    ));
    top.await_text("CPU%");
    top.press(&["C-c"]);
    top.await_text("stopped: interrupted\nstatus 0");
}

#[test]
fn top_writes_plain_tables_to_a_pipe() {
    let scratch = Scratch::default();
    let mut top = scratch.start(&["top", "-c", &erl("bustle:run()"), "--sort", "queue"]);
    let leads = |table: &str| table.lines().nth(1).is_some_and(|line| line.contains("hoarder"));
    tracetap_tests::wait_until("the idle process leads", || {
        top.await_output("").split("QUEUE▼").skip(1).any(leads)
    });
    top.signal(libc::SIGINT);
    assert!(!top.finish().says(0, "stopped: interrupted").stdout.contains('\x1b'));
}
