//! Someone with a home folder, the URL of the repository and the manual.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use tempfile::TempDir;
use tracetap_tests::{Run, Running, Scratch, built, root};

/// Commits the working tree, as it is, to a repository in `$1`.
const SNAPSHOT: &str = r#"git init -qb main "$1"
    git -C "$CHECKOUT" ls-files -zco --exclude-standard | tar c -C "$CHECKOUT" --null -T - | tar x -C "$1"
    git -C "$1" add -A && git -C "$1" -c user.name=test -c user.email=test@localhost commit -qm test"#;

/// What [`User::tracing`] prints for Erlang, Python and Perl.
pub const EACH_LANGUAGE: &str = "3 3 4 4 5 5\n";

pub struct User {
    pub home: Scratch,
    pub environment: Vec<(&'static str, String)>,
    repository: TempDir,
}

impl User {
    /// One for whom the libraries are those that `make build` has made.
    pub fn with_the_build() -> Self {
        let mut user = Self::new(built(".."));
        user.environment
            .extend([("CARGO", "true".into()), ("TRACETAP_BUILT", built("").display().to_string())]);
        user
    }

    pub fn cold() -> Self {
        Self::new(built("..").join("install/parts"))
    }

    fn new(target: PathBuf) -> Self {
        let repository = tempfile::tempdir().unwrap();
        let environment = vec![
            ("CHECKOUT", root().display().to_string()),
            ("BUILD", built("..").display().to_string()),
            ("CARGO_TARGET_DIR", target.display().to_string()),
            ("REPOSITORY", format!("file://{}", repository.path().display())),
        ];
        let user = Self { home: Scratch::default(), environment, repository };
        user.home
            .spawn(user.command("bash").args(["-ec", SNAPSHOT, "-"]).arg(user.repository.path()))
            .finish()
            .ok();
        user
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env("LC_ALL", "C.UTF-8").envs(self.environment.iter().cloned());
        command
    }

    pub fn shell(&self, script: &str) -> Run {
        self.home.spawn(self.command("bash").args(["-ec", script])).finish()
    }

    /// Runs a script that may take long, with no `tracetap` of the build's on its path.
    pub fn build(&self, script: &str) {
        let output =
            self.command("bash").args(["-ec", script]).current_dir(self.home.path("")).output().unwrap();
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
        assert!(output.status.success(), "{script}\n{stdout}\n{stderr}");
    }

    /// Runs the commands of a section of the manual, after those of `first`.
    pub fn follow(&self, heading: &str, first: &str) {
        self.build(&format!("{first}\n{}", self.commands(heading)));
    }

    /// Saves the files of a section of the manual, and returns its commands.
    pub fn commands(&self, heading: &str) -> String {
        let read = |page| fs::read_to_string(root().join(page)).unwrap();
        let page = ["docs/packages.md", "docs/install.md"].map(read).join("#");
        let section =
            page.split("\n##").find(|it| it.trim_start_matches(['#', ' ']).lines().next() == Some(heading));
        let mut commands = String::new();
        for block in section.unwrap().split("\n```").skip(1).step_by(2) {
            let (_, body) = block.split_once('\n').unwrap();
            match body.lines().next().and_then(|line| line.split_once(" file: ")) {
                Some((_, name)) => {
                    let url = format!("file://{}", self.repository.path().display());
                    self.home.write(name, body.replace("REPOSITORY", &url));
                }
                // Only then does each failure end the script.
                None => commands += &format!("{}\n", body.replace(" && ", "\n")),
            }
        }
        assert!(!commands.is_empty());
        commands
    }

    /// The command that traces these languages with the `tracetap` on the path.
    pub fn tracing(&self, languages: &str) -> String {
        self.build(r#"cp "$CHECKOUT"/tests/packages/trace.sh ."#);
        format!("./trace.sh {languages}")
    }

    /// Starts a script for which the build, the checkout and the repository are empty folders.
    pub fn start_elsewhere(&self, script: &str) -> Running {
        let hide = r#"for folder in "$BUILD" "$CHECKOUT" "${REPOSITORY#file://}"; do mount -t tmpfs none "$folder"; done"#;
        self.home.spawn(self.command("unshare").args([
            "--mount",
            "bash",
            "-ec",
            &format!("{hide}\n{script}"),
        ]))
    }

    pub fn elsewhere(&self, script: &str) -> Run {
        self.start_elsewhere(script).finish().ok()
    }
}
