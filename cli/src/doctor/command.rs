//! Whether a `-c` command can be traced. It is never run: its VM is tried in its place.

use super::Finding;
use super::FindingPrinter;
use super::vm;
use super::vm::Language;
use anyhow::Context;
use anyhow::Result;
use anyhow::ensure;
use std::io;
use std::path::Path;
use std::path::PathBuf;
use tracetap_client::program;
use tracetap_client::program::interpreter_line;

/// The `erl` beside one of these runs it, or else the one on the PATH.
const ERLANG_TOOLS: [&str; 6] = ["erlc", "escript", "elixir", "elixirc", "iex", "mix"];

pub fn examine(words: &[String], sheet: &mut FindingPrinter) -> io::Result<()> {
    let subject = shell_words::join(words);
    match find_vm(words) {
        Ok(Some((language, program, flags))) => sheet.add(&subject, vm::examine(language, &program, &flags)),
        Ok(None) => {
            let text = "it is no VM, and doctor does not run it; -c traces the VMs that it starts, such as those \
                        below, and a program that calls tracetap's start function";
            sheet.add(&subject, vec![Finding::note("command", text)])?;
            vm::examine_path(sheet)
        }
        Err(error) => sheet.add(&subject, vec![Finding::of("command", Err(error))]),
    }
}

/// The VM that runs it, and those of its flags that bear on tracing.
fn find_vm(words: &[String]) -> Result<Option<(Language, PathBuf, Vec<String>)>> {
    let (mut program, mut arguments) = find_program(words)?;
    let is_tool = |program: &Path| ERLANG_TOOLS.iter().any(|tool| program.ends_with(tool));
    let mut is_direct = !words[0].ends_with("env");
    if Language::of(&program).is_none() && !is_tool(&program) {
        let Some(line) = interpreter_line(&program) else { return Ok(None) };
        (program, arguments) = find_program(&line).context("its first line")?;
        is_direct = false;
    }
    if is_tool(&program) {
        program = program::locate(&program.with_file_name("erl")).map_or_else(|| locate("erl"), Ok)?;
    }
    let Some(language) = Language::of(&program) else { return Ok(None) };
    let flags = telling_flags(language, &arguments);
    ensure!(
        is_direct || language != Language::Perl || flags.is_empty(),
        "under -T perl ignores PERL5OPT, by which tracetap gets into a script; write -c 'perl -T SCRIPT'"
    );
    Ok(Some((language, program, flags)))
}

fn locate(program: &str) -> Result<PathBuf> {
    program::locate(program.as_ref()).with_context(|| {
        format!("no program '{program}'; check its name, that it may be executed, and the PATH")
    })
}

/// The program and its arguments, past any `env`.
fn find_program(words: &[String]) -> Result<(PathBuf, Vec<String>)> {
    let is_env = |word: &String| Path::new(word).ends_with("env") || word == "-S" || word.contains('=');
    let (prefix, rest) = words.split_at(words.iter().take_while(|word| is_env(word)).count());
    let Some((program, arguments)) = rest.split_first().filter(|(program, _)| !program.starts_with('-'))
    else {
        return Ok((locate(&words[0])?, Vec::new()));
    };
    for name in ["ERL_AFLAGS", "PYTHONPATH", "PERL5OPT"] {
        ensure!(
            !prefix.iter().any(|word| word.starts_with(&format!("{name}="))),
            "it replaces {name}, by which tracetap gets in; set that for tracetap instead, which passes it on"
        );
    }
    Ok((locate(program)?, arguments.into()))
}

/// The flags with which a VM ignores its environment. They may be bundled with others that take no value.
fn telling_flags(language: Language, arguments: &[String]) -> Vec<String> {
    let (telling, plain) = match language {
        Language::Erlang => return Vec::new(),
        Language::Python => ("EIS", "bBdiOPqsuv"),
        Language::Perl => ("T", "acnpstwWX"),
    };
    let bundles = arguments.iter().map_while(|word| word.strip_prefix('-'));
    let letters =
        bundles.flat_map(|bundle| bundle.chars().take_while(|c| telling.contains(*c) || plain.contains(*c)));
    letters.filter(|letter| telling.contains(*letter)).map(|letter| format!("-{letter}")).collect()
}
