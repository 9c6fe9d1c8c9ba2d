//! How the Perl host gets into a program.
//!
//! Many commands run some perl on their way to another language. So nothing is done unless the tracers
//! speak of Perl, or the command is a Perl program and they speak of no other language.

use super::Alarm;
use super::Purpose;
use super::names_provider;
use crate::parts;
use crate::program;
use anyhow::Result;
use anyhow::bail;
use std::env;
use std::ffi::OsStr;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

const PROBES: [&str; 7] =
    ["sub-entry", "sub-return", "sub-*", "op-entry", "phase-change", "loading-file", "loaded-file"];

/// `perl`, `perl5.36.0` or `perl5.36-x86_64-linux-gnu`, but not `perldoc`.
fn is_perl(path: &Path) -> bool {
    let rest = path.file_name().and_then(|name| name.as_bytes().strip_prefix(b"perl"));
    rest.is_some_and(|rest| rest.first().is_none_or(u8::is_ascii_digit))
}

/// Whether the first line of the program names perl.
fn is_script(program: &Path) -> bool {
    let line = program::locate(program).and_then(|file| program::interpreter_line(&file));
    line.into_iter().flatten().any(|word| is_perl(word.as_ref()))
}

fn is_wanted(command: &Command, pipelines: &str) -> bool {
    let program = Path::new(command.get_program());
    let names_perl =
        names_provider(pipelines, "perl") || PROBES.iter().any(|probe| pipelines.contains(probe));
    let names_other = ["erlang", "python"].iter().any(|other| names_provider(pipelines, other))
        || pipelines.contains("function-");
    let runs_perl = is_perl(program)
        || is_script(program)
        || command
            .get_args()
            .flat_map(|word| word.as_bytes().split(u8::is_ascii_whitespace))
            .any(|word| word == b"perl");
    names_perl || runs_perl && !names_other
}

/// A switch that runs the file. It has no space, at which PERL5OPT would be split, and needs neither a
/// module nor another variable, for want of which a perl further down would refuse to start.
fn switch(boot: &Path) -> String {
    let hex: String = boot.as_os_str().as_bytes().iter().map(|byte| format!("{byte:02x}")).collect();
    format!("-M-99;BEGIN{{local($@,$!);delete$INC{{$_}}for(grep{{do$_}}@{{[pack(q(H*),q({hex}))]}})}}")
}

/// Has any Perl that the command starts load the host first.
pub fn prepare(command: &mut Command, purpose: &Purpose) -> Result<()> {
    if !is_wanted(command, &purpose.pipelines) {
        return Ok(());
    }
    let switch = switch(&parts::perl()?.join("boot.pl"));
    // PERL5OPT comes after the command's own -M, and is ignored under -T.
    let is_direct = is_perl(command.get_program().as_ref());
    if is_direct {
        let mut first = Command::new(command.get_program());
        first.arg(&switch).args(command.get_args());
        for (name, value) in command.get_envs() {
            match value {
                Some(value) => first.env(name, value),
                None => first.env_remove(name),
            };
        }
        *command = first;
    }
    // A -T at the start of PERL5OPT hides the rest, and anywhere else is an error.
    let own = env::var_os("PERL5OPT").unwrap_or_default();
    if !own.as_bytes().trim_ascii_start().starts_with(b"-T") {
        let variable = if is_direct { "TRACETAP_PERL5OPT" } else { "PERL5OPT" };
        command.env(variable, [OsString::from(switch), own].join(OsStr::new(" ")));
    }
    match purpose.lists {
        true => command.env("TRACETAP_PERL_LIST", "1"),
        false => command.env_remove("TRACETAP_PERL_LIST"),
    };
    Ok(())
}

/// `None` if it is no Perl; an error, which says what to do, if it is one and cannot be asked.
pub fn alarm(pid: i32) -> Result<Option<Alarm>> {
    if super::has_mapped(pid, "libtracetap_perl.so") {
        // It is starting, or is the child of a fork that has yet to run an op.
        return Ok(Some(Box::new(|| Ok(()))));
    }
    if fs::read_link(format!("/proc/{pid}/exe")).is_ok_and(|program| is_perl(&program)) {
        bail!(
            "a perl can be attached to only if it was started with Devel::Tracetap; start it with -c, or as \
             perl -I{} -MDevel::Tracetap ...",
            parts::perl()?.display()
        );
    }
    Ok(None)
}
