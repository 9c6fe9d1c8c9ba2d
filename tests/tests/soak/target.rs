//! A program under soak: its VM, how it is reached, and what it holds of the machine.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::{fs, thread};
use tracetap_tests::{Otp, Scratch, built, free_port, installed, root};

const COOKIE: &str = "open-sesame";

#[derive(Clone, Copy, Debug)]
pub enum Vm {
    Erlang(Otp),
    /// By its minor number, and a `t` if it is free-threaded.
    Python(&'static str),
    /// The system's, or one from conda-forge.
    Perl(Option<&'static str>),
}

/// The probes that tracers choose from.
pub struct Probes {
    /// It fires only when the program is asked.
    pub counted: &'static str,
    pub entries: &'static str,
    pub returns: &'static str,
    pub others: &'static [&'static str],
}

impl Vm {
    pub fn probes(self) -> Probes {
        match self {
            Self::Erlang(_) => Probes {
                counted: "erlang:soaked:counted:function-entry",
                entries: "erlang:soaked::function-entry, erlang:churned::function-entry",
                returns: "erlang:soaked:busy:function-return, erlang:churned::function-return",
                others: &["message-*", "process-*", "gc_*", "erlang:lists::function-entry", "profile-499"],
            },
            Self::Python(_) => Probes {
                counted: "python:__main__:counted:function-entry",
                entries: "python:__main__::function-entry, python:churned::function-entry",
                returns: "python:__main__:busy:function-return, python:churned::function-return",
                others: &["gc-*", "audit", "python:__main__::line", "function-*", "profile-499"],
            },
            Self::Perl(_) => Probes {
                counted: "perl:main:counted:sub-entry",
                entries: "perl:main::sub-entry, perl:Churned::sub-entry",
                returns: "perl:main:busy:sub-return, perl:Churned::sub-return",
                others: &["op-entry", "sub-*", "profile-499"],
            },
        }
    }

    /// Also returns the arguments that reach it, unless those are its pid.
    fn command(self) -> (Command, Option<Vec<String>>) {
        match self {
            Self::Erlang(otp) => {
                let port = free_port().to_string();
                let mut erl = Command::new(otp.program());
                erl.args(["+S", "2:2", "+sbwt", "none", "-noshell", "-sname", "soaked@localhost"])
                    .args(["-setcookie", COOKIE, "-start_epmd", "false", "-erl_epmd_port", &port])
                    .args([
                        "-kernel",
                        "inet_dist_use_interface",
                        "{127,0,0,1}",
                        "-s",
                        "soaked",
                        "main",
                        "-pa",
                    ])
                    .arg(built("fixtures"));
                let reach = ["--node", &format!("soaked@localhost:{port}"), "--cookie", COOKIE];
                (erl, Some(reach.map(String::from).into()))
            }
            Self::Python(minor) => {
                let mut python = Command::new(installed(&format!("python-3.{minor}/bin/python")));
                python.arg(root().join("tests/python/programs/soaked.py"));
                python.env("PYTHONPATH", built("lib/python/boot"));
                (python, None)
            }
            Self::Perl(version) => {
                let program = version.map_or("perl".into(), |it| installed(&format!("perl-{it}/bin/perl")));
                let mut perl = Command::new(program);
                perl.arg("-I").arg(built("lib/perl")).arg("-MDevel::Tracetap");
                perl.arg(root().join("tests/perl/soaked.pl"));
                (perl, None)
            }
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Holdings {
    pub threads: usize,
    pub descriptors: usize,
    pub mappings: usize,
    pub atoms: usize,
    /// Resident, and not backed by a file.
    pub kilobytes: usize,
}

pub struct Target {
    child: Child,
    answers: Lines<BufReader<ChildStdout>>,
    /// The command's arguments for it.
    pub reach: Vec<String>,
}

impl Target {
    pub fn start(vm: Vm, scratch: &Scratch) -> Self {
        let (mut command, reach) = vm.command();
        command.current_dir(scratch.path("")).env("LC_ALL", "C.UTF-8");
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let reach = reach.unwrap_or_else(|| vec!["-p".into(), child.id().to_string()]);
        Self { answers: BufReader::new(child.stdout.take().unwrap()).lines(), child, reach }
    }

    /// Returns its number of atoms. Anything else that it prints, such as a crash report, is a failure.
    pub fn order(&mut self, line: &str) -> usize {
        self.child.stdin.as_ref().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
        let answer = self.answers.next().unwrap_or_else(|| panic!("it has ended: {:?}", self.child.wait()));
        let answer = answer.unwrap();
        answer.strip_prefix("done ").unwrap_or_else(|| panic!("it has printed: {answer}")).parse().unwrap()
    }

    /// Whether a whole line of JSON names this process, or none.
    pub fn has_sent(&self, line: &str) -> bool {
        let event = serde_json::from_str::<serde_json::Value>(line);
        event.is_ok_and(|event| event["pid"].as_u64().is_none_or(|pid| pid == u64::from(self.child.id())))
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{name}", self.child.id())).unwrap()
    }

    fn entries(&self, name: &str) -> impl Iterator<Item = String> {
        let entries = fs::read_dir(format!("/proc/{}/{name}", self.child.id())).unwrap().flatten();
        entries.map(|entry| entry.file_name().into_string().unwrap())
    }

    /// Whether it has a thread that serves a client or a tracer.
    pub fn is_visited(&self) -> bool {
        let name = |thread| fs::read_to_string(format!("/proc/{}/task/{thread}/comm", self.child.id())).ok();
        let visits = ["tracetap-serve", "tracetap-post", "tracetap-read", "tracetap"];
        self.entries("task").filter_map(name).any(|name| visits.contains(&name.trim()))
    }

    pub fn holdings(&mut self) -> Holdings {
        let status = self.read("status");
        let resident = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB"));
        Holdings {
            threads: self.entries("task").count(),
            descriptors: self.entries("fd").count(),
            mappings: self.read("maps").lines().filter(|line| line.contains("tracetap")).count(),
            kilobytes: resident.unwrap().trim().parse().unwrap(),
            // Last, since an order starts threads, which may outlive its answer.
            atoms: self.order("0"),
        }
    }
}

impl Drop for Target {
    /// It ends well at the end of its input.
    fn drop(&mut self) {
        if thread::panicking() {
            let _ = self.child.kill();
        }
        let status = self.child.wait().unwrap();
        assert!(status.success() || thread::panicking(), "it ended with {status}");
    }
}
