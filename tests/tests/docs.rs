//! Runs the commands in the docs. In a `console` block each `$ ` line is a command, and the lines
//! after it are what it prints on standard output; `...` stands for anything. A page's commands run
//! in order, in one folder. A fenced block whose first line is a comment `file: NAME` is saved there.
//! A page that starts a node has an epmd of its own.

use std::fs;
use std::path::{Path, PathBuf};
use tracetap_tests::{Epmd, Scratch, built, root};

fn pages(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| if path.is_dir() { pages(&path) } else { vec![path] })
        .filter(|path| path.extension().is_some_and(|it| it == "md"))
        .collect()
}

/// Columns may be wider or narrower than the page has them.
fn squeeze(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn fits(expected: &str, actual: &str) -> bool {
    let (expected, actual) = (squeeze(expected), squeeze(actual));
    let pieces: Vec<_> = expected.split("...").map(str::trim).collect();
    let [first, middle @ .., last] = &pieces[..] else { return expected == actual };
    let rest = middle.iter().fold(actual.strip_prefix(first), |rest, piece| Some(rest?.split_once(piece)?.1));
    rest.is_some_and(|rest| rest.ends_with(last))
}

/// Each command of a console block, and its output.
fn commands(block: &str) -> Vec<(String, String)> {
    let mut commands = Vec::<(String, String)>::new();
    for line in block.lines() {
        let is_open = |command: &str| {
            command.ends_with("\\\n")
                || command.matches('\'').count() % 2 == 1
                || command.contains("<<'EOF'") && !command.ends_with("\nEOF\n")
        };
        match (commands.last_mut(), line.strip_prefix("$ ")) {
            (Some((command, _)), _) if is_open(command) => *command += &format!("{line}\n"),
            (_, Some(command)) => commands.push((format!("{command}\n"), String::new())),
            (Some((_, output)), None) => *output += &format!("{line}\n"),
            (None, None) => panic!("output with no command: {line}"),
        }
    }
    commands
}

/// Returns how many commands it has.
fn run_page(page: &Path) -> usize {
    let mut ran = 0;
    let scratch = Scratch::default();
    for (name, place) in
        [("abi", root().join("abi")), ("examples", root().join("examples")), ("target", built(".."))]
    {
        std::os::unix::fs::symlink(place, scratch.path(name)).unwrap();
    }
    let text = fs::read_to_string(page).unwrap();
    let epmd = text.contains("$ erl -sname").then(|| Epmd::start(&scratch));
    let environment = epmd.as_ref().map_or(String::new(), |epmd| {
        let loopback = "-kernel inet_dist_use_interface {127,0,0,1} -setcookie docs -start_epmd false";
        format!("export ERL_EPMD_PORT={} ERL_FLAGS='{loopback}' TRACETAP_COOKIE=docs\n", epmd.port)
    });
    // What a command leaves running lives as long as the page. Even a daemon is in the command's group at first.
    let mut started = Vec::new();
    for block in text.split("\n```").skip(1).step_by(2) {
        let (language, body) = block.split_once('\n').unwrap();
        if let Some((_, name)) = body.lines().next().and_then(|line| line.split_once(" file: ")) {
            scratch.write(name, format!("{body}\n"));
        }
        for (command, expected) in if language == "console" { commands(body) } else { Vec::new() } {
            let mut running = scratch.start_shell(&format!("{environment}{command}"));
            let run = running.finish();
            started.push(running);
            let is_error = run.status != 0
                && fits(&expected, &(run.stdout.clone() + &run.stderr))
                && !expected.is_empty();
            assert!(
                run.status == 0 && fits(&expected, &run.stdout) || is_error,
                "{}: {command}expected:\n{expected}got {}:\n{}{}",
                page.display(),
                run.status,
                run.stdout,
                run.stderr
            );
            ran += 1;
        }
    }
    ran
}

/// `PAGE=planner` runs only the pages whose paths have that word.
#[test]
fn every_command_in_the_docs_prints_what_they_say() {
    let only = std::env::var("PAGE").unwrap_or_default();
    let all = pages(&root().join("docs")).into_iter().chain([root().join("README.md")]);
    let chosen = all.filter(|page| page.to_string_lossy().contains(&only));
    // A page that fails has said why, and the others are still run.
    let ran: Vec<_> = chosen.map(|page| std::panic::catch_unwind(|| run_page(&page)).ok()).collect();
    assert!(ran.into_iter().sum::<Option<usize>>() > Some(0));
}

#[test]
fn the_demo_traces_the_compiler_with_three_tracers() {
    let run = Scratch::default()
        .shell(&format!("'{}' '{}'", root().join("scripts/demo").display(), built("").display()))
        .ok();
    for part in ["erlang:lists:foldl/3:function-entry", "weight=1000", "|@"] {
        assert!(run.stdout.contains(part), "{run:?}");
    }
    assert_eq!(run.stderr.matches(" 0 dropped, 0 errors").count(), 3);
}

#[test]
fn each_test_that_the_page_on_safety_names_is_there() {
    let page = fs::read_to_string(root().join("docs/safety.md")).unwrap();
    let is_a_test = |word: &&str| word.matches('_').count() > 2 && !word.contains(' ');
    let names: Vec<_> = page.split('`').skip(1).step_by(2).filter(is_a_test).collect();
    let search = r"grep -rhoE --include='*.'{rs,erl,py} --exclude-dir=target '(^|fn |def )\w+\('";
    let defined = Scratch::default().shell(&format!("{search} '{}'", root().display())).ok().stdout;
    let is_missing =
        |name: &&&str| !defined.lines().any(|line| line.rsplit(' ').next() == Some(&format!("{name}(")));
    assert!(names.len() > 40);
    assert_eq!(names.iter().filter(is_missing).collect::<Vec<_>>(), [&""; 0]);
}
