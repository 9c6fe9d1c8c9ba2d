//! Whether a VM that is installed here can be traced. It is given a program of ours, under a real tracer.

use super::Finding;
use super::FindingPrinter;
use anyhow::Context;
use anyhow::Result;
use anyhow::bail;
use anyhow::ensure;
use std::env;
use std::io;
use std::path::Path;
use std::process::Command;
use std::process::Output;
use tracetap_client::node::HostFiles;
use tracetap_client::parts;
use tracetap_client::program::locate;

/// A failure is told by the last lines of what the trial has said.
const LAST_LINES: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    Erlang,
    Python,
    Perl,
}

impl Language {
    const ALL: [Self; 3] = [Self::Erlang, Self::Python, Self::Perl];

    /// The language that a program of this name runs: `python3.13t`, but not `perldoc` or `python3_job`.
    pub fn of(program: &Path) -> Option<Self> {
        let name = program.file_name()?.to_str()?;
        match name.trim_end_matches('t').trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') {
            "erl" | "beam.smp" => Some(Self::Erlang),
            "python" => Some(Self::Python),
            "perl" => Some(Self::Perl),
            _ => None,
        }
    }

    pub fn program(self) -> &'static str {
        ["erl", "python3", "perl"][self as usize]
    }

    /// The arguments of a program that prints the version.
    fn arguments(self) -> &'static [&'static str] {
        const FACTS: &str =
            r#"io:format("~s ~s", [erlang:system_info(Fact) || Fact <- [otp_release, system_architecture]])"#;
        match self {
            Self::Erlang => &["-noshell", "-boot", "no_dot_erlang", "-eval", FACTS, "-s", "erlang", "halt"],
            Self::Python => &["-c", "import sys; print(sys.version.split()[0])"],
            Self::Perl => &["-e", "printf q(%vd), $^V"],
        }
    }

    fn pipeline(self) -> &'static str {
        ["erlang:::process-exit | counter", "python:::gc-start | counter", "perl:::op-entry | counter"]
            [self as usize]
    }

    /// What one that is already running needs.
    fn attaching(self) -> Result<String> {
        Ok(match self {
            Self::Erlang => {
                "--node and -p reach one that is distributed, with nothing installed in it".into()
            }
            Self::Python => "-p reaches one that you have the right to debug".into(),
            Self::Perl => {
                format!(
                    "-p reaches one only if it was started with -I{} -MDevel::Tracetap",
                    parts::perl()?.display()
                )
            }
        })
    }
}

/// Each language's VM that the PATH leads to.
pub fn examine_path(sheet: &mut FindingPrinter) -> io::Result<()> {
    Language::ALL.into_iter().try_for_each(|language| match locate(language.program().as_ref()) {
        Some(program) => sheet.add(&program.to_string_lossy(), examine(language, &program, &[])),
        None => {
            let mut findings =
                vec![Finding::note("vm", "it is not on the PATH; doctor -c checks one that is elsewhere")];
            let lack = parts::erlang().err().filter(|_| language == Language::Erlang);
            findings.extend(lack.map(|why| Finding::note("parts", why.to_string())));
            sheet.add(language.program(), findings)
        }
    })
}

pub fn examine(language: Language, program: &Path, flags: &[String]) -> Vec<Finding> {
    let program = program.to_string_lossy();
    let words = [&*program].into_iter().chain(flags.iter().map(String::as_str));
    let words: Vec<_> = words.chain(language.arguments().iter().copied()).collect();
    let facts = match run(Command::new(words[0]).args(&words[1..])) {
        Ok(facts) => facts,
        Err(error) => return vec![Finding::of("vm", Err(error.context("it does not run")))],
    };
    let (version, architecture) = facts.split_once(' ').unwrap_or((&facts, ""));
    let name = format!("{} {version}", ["OTP", "Python", "Perl"][language as usize]);
    let trial = || {
        if language == Language::Erlang {
            HostFiles::read(architecture)?.check(version, architecture)?;
        }
        run(Command::new(env::current_exe()?).args([
            "-q",
            "-c",
            &shell_words::join(&words),
            "-t",
            language.pipeline(),
        ]))
    };
    match trial().with_context(|| format!("{name} cannot be traced")).and_then(|_| language.attaching()) {
        Ok(attaching) => {
            vec![Finding::ok("vm", format!("{name} is traced by -c")), Finding::note("attaching", attaching)]
        }
        Err(error) => vec![Finding::of("vm", Err(error))],
    }
}

/// What it prints. The user's own flags for Erlang could make it a node, which would contact others.
fn run(command: &mut Command) -> Result<String> {
    for flags in ["ERL_AFLAGS", "ERL_FLAGS", "ERL_ZFLAGS"] {
        command.env_remove(flags);
    }
    let Output { status, stdout, stderr } = command.env("ERL_CRASH_DUMP_SECONDS", "0").output()?;
    if status.success() {
        return Ok(String::from_utf8_lossy(&stdout).trim().into());
    }
    let said = String::from_utf8_lossy(&stderr);
    let lines: Vec<_> = said.lines().map(|line| line.trim_start_matches("tracetap: ")).collect();
    ensure!(!lines.is_empty(), "it ended with {status}");
    bail!("{}", lines[lines.len().saturating_sub(LAST_LINES)..].join("\n"))
}
