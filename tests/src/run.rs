//! Running the tool as a user would, in a folder of its own.

use crate::{built, equip};
use serde_json::Value;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};
use tempfile::{NamedTempFile, TempDir};

/// Only a test that has failed waits this long.
const TIMEOUT: Duration = Duration::from_secs(240);

/// Waits for a condition, and fails the test if it never holds.
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < TIMEOUT, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

/// A working directory, whose name has a space and a letter beyond ASCII.
pub struct Scratch(TempDir);

impl Default for Scratch {
    fn default() -> Self {
        Self(tempfile::Builder::new().prefix("tracetap tëst ").tempdir().unwrap())
    }
}

impl Scratch {
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    /// The names of its files, sorted.
    pub fn files(&self) -> Vec<String> {
        let mut names: Vec<_> = fs::read_dir(&self.0)
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    /// Starts any command here, in a process group of its own.
    pub fn spawn(&self, command: &mut Command) -> Running {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let append = |file: &NamedTempFile| File::options().append(true).open(file).unwrap();
        equip(command)
            .current_dir(&self.0)
            .env("LC_ALL", "C.UTF-8")
            .env_remove("RUST_BACKTRACE")
            .process_group(0);
        let child =
            command.stdin(Stdio::null()).stdout(append(&stdout)).stderr(append(&stderr)).spawn().unwrap();
        Running { child, stdout, stderr, command: format!("{command:?}") }
    }

    /// Starts `tracetap`, in a process group of its own.
    pub fn start(&self, arguments: &[&str]) -> Running {
        self.spawn(Command::new(built("tracetap")).args(arguments))
    }

    /// Runs `tracetap` to its end.
    pub fn tracetap(&self, arguments: &[&str]) -> Run {
        self.start(arguments).finish()
    }

    /// Runs `tracetap --json` on a command, with these pipelines.
    pub fn trace(&self, command: &str, pipelines: &[&str]) -> Run {
        let tracers = pipelines.iter().flat_map(|pipeline| ["-t", pipeline]);
        self.tracetap(&["--json", "-c", command].into_iter().chain(tracers).collect::<Vec<_>>())
    }

    /// Starts a script in bash, with `tracetap` on its path.
    pub fn start_shell(&self, script: &str) -> Running {
        self.spawn(Command::new("bash").args(["-e", "-c", script]))
    }

    /// Runs such a script to its end.
    pub fn shell(&self, script: &str) -> Run {
        self.start_shell(script).finish()
    }
}

/// A running command. Whatever is left of its process group is killed when this is dropped.
pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    command: String,
}

fn read(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into()
}

impl Running {
    /// Waits until standard output has this text, and returns it all.
    pub fn await_output(&self, text: &str) -> String {
        wait_until(&format!("'{text}' is printed"), || read(&self.stdout).contains(text));
        read(&self.stdout)
    }

    /// Waits until standard error has this text.
    pub fn await_message(&self, text: &str) {
        wait_until(&format!("'{text}' is said"), || read(&self.stderr).contains(text));
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Signals the whole group, as a terminal does.
    pub fn signal(&self, signal: i32) {
        #[allow(unsafe_code, reason = "the boundary with the C library")]
        // SAFETY: it takes no pointer.
        unsafe {
            libc::killpg(self.child.id() as i32, signal)
        };
    }

    /// Waits for the command itself, and not for what it has left running.
    pub fn finish(&mut self) -> Run {
        wait_until(&format!("this ends: {}", self.command), || self.has_ended());
        Run {
            status: self.child.wait().unwrap().code().unwrap_or(-1),
            stdout: read(&self.stdout),
            stderr: read(&self.stderr),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.signal(libc::SIGKILL);
        let _ = self.child.wait();
    }
}

/// What a command did.
#[derive(Debug)]
pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(self.status == 0, "exit status {}\n{}\n{}", self.status, self.stdout, self.stderr);
        self
    }

    /// Asserts an exit status, and that standard error has this text.
    #[track_caller]
    pub fn says(self, status: i32, text: &str) -> Self {
        assert!(
            self.status == status && self.stderr.contains(text),
            "expected {status} and '{text}', got {self:#?}"
        );
        self
    }

    /// A tracer's JSON objects of one type. The target's own lines are passed over.
    pub fn json(&self, kind: &str, tracer: u64) -> Vec<Value> {
        let objects = self
            .stdout
            .lines()
            .filter(|line| line.starts_with("{\""))
            .map(|line| serde_json::from_str::<Value>(line).unwrap());
        objects.filter(|object| object["type"] == kind && object["tracer"] == tracer).collect()
    }

    #[track_caller]
    pub fn summary(&self, tracer: u64) -> Value {
        self.json("summary", tracer)
            .pop()
            .unwrap_or_else(|| panic!("tracer {tracer} has no summary: {self:#?}"))
    }

    /// The count in each of a tracer's rows.
    pub fn counts(&self, tracer: u64) -> Vec<u64> {
        self.json("count", tracer).iter().map(|row| row["count"].as_u64().unwrap()).collect()
    }
}
