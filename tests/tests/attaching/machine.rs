//! A machine's worth of nodes: an epmd of the test's own on loopback, and a folder.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::{fs, io};
use tracetap_tests::{Epmd, Otp, Run, Running, Scratch, built, wait_until};

pub const COOKIE: &str = "open-sesame";
pub const CALLS: &str = "erlang:served:f:function-entry";
pub const COUNT: &str = "erlang:served:f:function-entry | counter";

pub struct Machine {
    /// Where the user stands.
    pub scratch: Scratch,
    /// The nodes' working directory, home and temporary folder.
    pub theirs: Scratch,
    pub epmd_port: u16,
    _epmd: Epmd,
}

impl Machine {
    pub fn new() -> Self {
        let scratch = Scratch::default();
        let epmd = Epmd::start(&scratch);
        Self { scratch, theirs: Scratch::default(), epmd_port: epmd.port, _epmd: epmd }
    }

    pub fn node(&self, name: &str) -> Node {
        self.node_on(Otp::System, name)
    }

    pub fn node_on(&self, otp: Otp, name: &str) -> Node {
        self.launch(Command::new(otp.program()).args([
            "-sname",
            &format!("{name}@localhost"),
            "-setcookie",
            COOKIE,
        ]))
    }

    /// Starts an `erl` that has its name and cookie.
    pub fn launch(&self, erl: &mut Command) -> Node {
        let folder = self.theirs.path("");
        if !erl.get_args().any(|word| word == "inet_dist_use_interface") {
            erl.args(["-kernel", "inet_dist_use_interface", "{127,0,0,1}"]);
        }
        erl.args(["+S", "2:2", "+sbwt", "none", "-noshell", "-start_epmd", "false"])
            .args(["-eval", r#"code:load_abs(os:getenv("SERVED")), served:main()"#])
            .envs([
                ("SERVED", built("fixtures").join("served")),
                ("TMPDIR", folder.clone()),
                ("HOME", folder.clone()),
            ])
            .envs([("ERL_EPMD_PORT", self.epmd_port.to_string()), ("LC_ALL", "C.UTF-8".into())]);
        let mut child = erl.current_dir(folder).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (input, output) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()));
        let mut node = Node { child, input, output, log: String::new(), pid: String::new() };
        node.pid = node.eval("list_to_integer(os:getpid())");
        node
    }

    /// A command that finds this machine's nodes.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env("ERL_EPMD_PORT", self.epmd_port.to_string()).env("TRACETAP_COOKIE", COOKIE);
        command.env("HOME", self.scratch.path("")).env_remove("XDG_CONFIG_HOME");
        command
    }

    pub fn tracetap(&self, arguments: &[&str]) -> Run {
        self.run(self.command(built("tracetap")).args(arguments))
    }

    pub fn run(&self, command: &mut Command) -> Run {
        self.scratch.spawn(command).finish()
    }

    /// Starts `tracetap --json`, and waits until its tracers run on this many targets.
    pub fn attach(&self, targets: usize, arguments: &[&str]) -> Running {
        self.attach_with(built("tracetap"), targets, arguments)
    }

    pub fn attach_with(&self, tool: impl AsRef<Path>, targets: usize, arguments: &[&str]) -> Running {
        // Tracers start in order, so the last one's first tick comes after the others have.
        let last = ["-t", "tick-50ms | counter every=1 by=node"];
        let mut running = self.scratch.spawn(self.command(tool).arg("--json").args(arguments).args(last));
        wait_until("the tracers have started", || {
            assert!(!running.has_ended(), "{:#?}", running.finish());
            running.await_output("").matches(r#""count":1}"#).count() >= targets
        });
        running
    }

    /// A copy of the built tool, to be changed.
    pub fn copy_of_tool(&self) -> std::path::PathBuf {
        fs::create_dir(self.scratch.path("copy")).unwrap();
        let script = r#"cd "$1" && cp -r --parents tracetap lib/tracetap/{ebin,priv} "$OLDPWD/copy""#;
        self.run(Command::new("bash").args(["-c", script, "-"]).arg(built(""))).ok();
        self.scratch.path("copy/tracetap")
    }
}

/// Ends a run as ^C does.
pub fn interrupt(mut running: Running) -> Run {
    running.signal(libc::SIGINT);
    running.finish()
}

pub struct Node {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    /// What it has printed, but for its answers.
    pub log: String,
    pub pid: String,
}

impl Node {
    pub fn eval(&mut self, expressions: &str) -> String {
        writeln!(self.input, "{expressions}").unwrap();
        for line in (&mut self.output).lines().map(io::Result::unwrap) {
            match line.strip_prefix("=> ") {
                Some(value) => return value.into(),
                None => self.log += &format!("{line}\n"),
            }
        }
        panic!("the node has ended:\n{}", self.log)
    }

    /// Calls `init:restart()`, and waits until the node answers again.
    pub fn restart(&mut self) {
        let old = self.eval("self()");
        writeln!(self.input, "file:write_file(restarting, []), init:restart(), timer:sleep(infinity)")
            .unwrap();
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        assert_eq!(line, "=> restarted\n");
        assert_ne!(self.eval("self()"), old);
    }

    pub fn await_value(&mut self, expressions: &str, expected: &str) {
        wait_until(&format!("{expressions} is {expected}"), || self.eval(expressions) == expected);
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.kill();
    }
}
