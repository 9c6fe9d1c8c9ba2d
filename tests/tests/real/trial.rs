//! Runs one scenario untraced, attached and under `-c`, and compares what the program did each time.

use serde_json::Value;
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;
use tracetap_tests::{Running, Scratch, built, wait_until};

/// What tracing may add to the peak resident memory of any one process, besides a tenth of that peak.
const EXTRA_KB: u64 = 48 * 1024;

/// Keeps the program's output and exit status apart from tracetap's. `$0` is the folder for them.
const WRAPPER: &str = r#"(echo $BASHPID >"$0/pid"; exec bash -c "$1") >"$0/stdout" 2>"$0/stderr"
echo $? >"$0/status""#;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Untraced,
    Attached,
    /// Under `-c`.
    Started,
}

pub const BOTH: &[Way] = &[Way::Attached, Way::Started];

/// One run of a scenario, which calls [`start`](Self::start) and [`attach`](Self::attach), puts the
/// program under load, calls [`measure`](Self::measure) and [`detach`](Self::detach), and has it end.
pub struct Trial {
    pub way: Way,
    /// The program's working directory. The files that are left in it are compared.
    pub theirs: Scratch,
    /// tracetap's working directory, and the place for files that are not to be compared.
    pub ours: Scratch,
    /// Set for both the program and tracetap.
    pub environment: Vec<(String, String)>,
    /// The words of a command that runs the program, and under `-c` tracetap too.
    pub sandbox: &'static [&'static str],
    tracers: Vec<String>,
    program: Option<Running>,
    client: Option<Running>,
    peak_kb: u64,
}

/// What must be the same, however the program is traced.
#[derive(Debug, PartialEq)]
struct Outcome {
    /// What the scenario returned, such as a server's answers.
    observed: String,
    stdout: String,
    stderr: String,
    status: String,
    files: BTreeMap<String, String>,
}

/// Runs a scenario untraced, and then in each way with these pipelines, each of which must see events.
/// `steady` takes out of the program's output and files what differs between any two runs.
pub fn compare(
    ways: &[Way],
    tracers: &[&str],
    steady: impl Fn(&str) -> String,
    scenario: impl Fn(&mut Trial) -> String,
) {
    let run = |way| {
        let mut trial = Trial {
            way,
            theirs: Scratch::default(),
            ours: Scratch::default(),
            environment: Vec::new(),
            sandbox: &[],
            tracers: tracers.iter().map(|pipeline| pipeline.to_string()).collect(),
            program: None,
            client: None,
            peak_kb: 0,
        };
        let observed = scenario(&mut trial);
        (trial.finish(observed, &steady), trial.peak_kb)
    };
    let (expected, untraced_kb) = run(Way::Untraced);
    assert!(untraced_kb > 0, "the scenario has not measured the program's memory");
    for &way in ways {
        let (outcome, kb) = run(way);
        assert!(outcome == expected, "{way:?}: {outcome:#?}\nUntraced: {expected:#?}");
        println!("{way:?}: a peak of {kb} KB, and {untraced_kb} KB untraced");
        assert!(kb <= untraced_kb + untraced_kb / 10 + EXTRA_KB, "{way:?} took too much memory");
    }
}

/// A `steady` for logs: each number, such as a time, a port or a pid, becomes `#`, and the lines are sorted.
pub fn without_numbers(text: &str) -> String {
    let mask = |line: &str| {
        let words: Vec<_> =
            line.split(' ').map(|word| if word.starts_with("0x") { "0" } else { word }).collect();
        let mut masked: Vec<_> =
            words.join(" ").chars().map(|c| if c.is_ascii_digit() { '#' } else { c }).collect();
        masked.dedup_by(|a, b| (*a, *b) == ('#', '#'));
        String::from_iter(masked)
    };
    let mut lines: Vec<_> = text.lines().map(mask).collect();
    lines.sort();
    lines.join("\n")
}

/// One word of a shell command.
pub fn quoted(word: impl AsRef<Path>) -> String {
    format!("'{}'", word.as_ref().display().to_string().replace('\'', r"'\''"))
}

/// The processes that a process has started, and that have not been waited for.
pub fn children(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists = threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    lists.collect::<String>().split_whitespace().map(|child| child.parse().unwrap()).collect()
}

impl Trial {
    /// Starts a shell command in `theirs`, and returns its pid. A command that begins with `exec` keeps it.
    pub fn start(&mut self, command: &str) -> u32 {
        let command = format!("cd {} || exit\n{command}", quoted(self.theirs.path("")));
        let words = [quoted(WRAPPER), quoted(self.ours.path("")), quoted(command)];
        let wrapped = format!("bash -c {}", words.join(" "));
        let mut program = match self.way {
            Way::Started => self.tracetap(&["-c", &wrapped]),
            _ => self.spawn(self.command("bash").args(["-c", &wrapped])),
        };
        wait_until("the program has started", || {
            let has_ended = program.has_ended();
            let has_started = self.read("pid").ends_with('\n');
            assert!(has_started || !has_ended, "{:#?}", program.finish());
            has_started
        });
        self.program = Some(program);
        self.read("pid").trim().parse().unwrap()
    }

    /// In the attached run, attaches to a target such as `["-p", "123"]`, and waits until the tracers run.
    pub fn attach(&mut self, target: &[&str]) {
        if self.way == Way::Attached {
            let mut client = self.tracetap(target);
            wait_until("the tracers have started", || {
                assert!(!client.has_ended(), "{:#?}", client.finish());
                client.await_output("").contains(r#""count":1}"#)
            });
            self.client = Some(client);
        }
    }

    /// Ends the attached client, if there is one, as ^C does. The program runs on.
    pub fn detach(&mut self) {
        if let Some(mut client) = self.client.take() {
            client.signal(libc::SIGINT);
            self.check_tracers(&mut client);
        }
    }

    /// Waits until the attached client, if there is one, has said that its node has gone. False if there is none.
    pub fn await_loss(&mut self) -> bool {
        self.client.take().map(|mut client| client.finish().says(1, "stopped: lost")).is_some()
    }

    /// Notes the peak memory of a process and of each of its descendants.
    pub fn measure(&mut self, pid: u32) {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
        self.note_memory(peak.map_or(0, |kb| kb.parse().unwrap()));
        children(pid).into_iter().for_each(|child| self.measure(child));
    }

    pub fn note_memory(&mut self, kilobytes: u64) {
        self.peak_kb = self.peak_kb.max(kilobytes);
    }

    /// Sends SIGTERM to a process that the scenario has started.
    pub fn terminate(&self, pid: u32) {
        self.ours.shell(&format!("kill -TERM {pid}")).ok();
    }

    /// What the program has written so far, to standard output and then to standard error.
    pub fn output(&self) -> String {
        self.read("stdout") + &self.read("stderr")
    }

    /// Waits for a condition, and fails at once if the program ends first.
    pub fn wait_until(&self, what: &str, mut condition: impl FnMut() -> bool) {
        wait_until(what, || {
            let (status, holds) = (self.read("status"), condition());
            assert!(holds || status.is_empty(), "exit status {status}before {what}\n{}", self.output());
            holds
        });
    }

    pub fn await_end(&self) {
        wait_until("the program ends", || self.read("status").ends_with('\n'));
    }

    /// Starts any other command, such as a load, in `ours` and with the `environment`.
    pub fn spawn(&self, command: &mut Command) -> Running {
        self.ours.spawn(command.envs(self.environment.iter().cloned()))
    }

    fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new("env");
        command.args(self.sandbox).arg(program.as_ref());
        command
    }

    fn tracetap(&self, target: &[&str]) -> Running {
        let mut command = self.command(built("tracetap"));
        command.arg("--json").args(target).args(self.tracers.iter().flat_map(|pipeline| ["-t", pipeline]));
        if self.way == Way::Attached {
            // Tracers start in order, so this one's first tick comes after the others have started.
            command.args(["-t", "tick-50ms | counter every=1"]);
        }
        self.spawn(&mut command)
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.ours.path(name)).unwrap_or_default()).into()
    }

    fn check_tracers(&self, client: &mut Running) {
        let run = client.finish();
        // tracetap reports a failure if a signal has ended the program, as some programs mean it to.
        let was_signalled = self.read("status").trim().parse().is_ok_and(|status: u8| status > 128);
        assert!(run.status == 0 || was_signalled, "tracetap's exit status is {}\n{}", run.status, run.stderr);
        for (number, pipeline) in (1..).zip(&self.tracers) {
            let summary: Value = run.summary(number);
            println!("{:?}: {pipeline}: {summary}", self.way);
            assert!(summary["offered"].as_u64() > Some(0), "'{pipeline}' saw nothing: {}", run.stderr);
        }
    }

    fn finish(&mut self, observed: String, steady: &impl Fn(&str) -> String) -> Outcome {
        let mut program = self.program.take().expect("the scenario starts a program");
        self.await_end();
        self.detach();
        if self.way == Way::Started {
            self.check_tracers(&mut program);
        }
        // The two folders have other names in each run.
        let steady = |text: &str| {
            let folders = [&self.theirs, &self.ours].map(|folder| folder.path(""));
            let names = folders.iter().map(|folder| folder.file_name().unwrap().to_str().unwrap());
            steady(&names.fold(text.to_owned(), |text, name| text.replace(name, "FOLDER")))
        };
        let mut files = BTreeMap::new();
        collect_files(&self.theirs.path(""), "", &mut files);
        Outcome {
            observed,
            stdout: steady(&self.read("stdout")),
            stderr: steady(&self.read("stderr")),
            status: self.read("status"),
            files: files.into_iter().map(|(name, contents)| (name, steady(&contents))).collect(),
        }
    }
}

fn collect_files(folder: &Path, prefix: &str, files: &mut BTreeMap<String, String>) {
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (name, kind) = (format!("{prefix}{}", entry.file_name().display()), entry.file_type().unwrap());
        if kind.is_dir() {
            collect_files(&entry.path(), &format!("{name}/"), files);
        }
        let contents = if kind.is_file() { fs::read(entry.path()).unwrap() } else { Vec::new() };
        files.insert(name, String::from_utf8_lossy(&contents).into());
    }
}
