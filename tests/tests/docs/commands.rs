//! Runs a page's commands, in order and in one folder. CONTRIBUTING.md says how they are written.

use crate::page::Page;
use tracetap_tests::{Epmd, Scratch, built, root};

/// Columns may be wider or narrower than the page has them.
fn squeeze(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Makes all numbers alike.
fn blur(text: &str) -> String {
    let mut letters: Vec<_> = text.replace(|letter: char| letter.is_ascii_digit(), "0").chars().collect();
    letters.dedup_by(|next, last| (*last, *next) == ('0', '0'));
    String::from_iter(letters).replace("0.0", "0")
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

pub fn run(page: &Page) {
    let scratch = Scratch::default();
    for (name, place) in
        [("abi", root().join("abi")), ("examples", root().join("examples")), ("target", built(".."))]
    {
        std::os::unix::fs::symlink(place, scratch.path(name)).unwrap();
    }
    let epmd = page.text.contains("$ erl -sname").then(|| Epmd::start(&scratch));
    let environment = epmd.as_ref().map_or(String::new(), |epmd| {
        let loopback = "-kernel inet_dist_use_interface {127,0,0,1} -setcookie docs -start_epmd false";
        format!("export ERL_EPMD_PORT={} ERL_FLAGS='{loopback}' TRACETAP_COOKIE=docs\n", epmd.port)
    });
    // What a command leaves running lives as long as the page. Even a daemon is in the command's group at first.
    let mut started = Vec::new();
    for block in page.blocks() {
        if let Some((_, name)) = block.body.lines().next().and_then(|line| line.split_once(" file: ")) {
            scratch.write(name, format!("{}\n", block.body));
        } else if block.kind == "d" {
            scratch.tracetap(&["-e", "-n", block.body]).ok();
        }
        let view = match block.kind {
            "console" => str::to_owned,
            "console numbers-vary" => blur,
            _ => continue,
        };
        for (command, expected) in commands(block.body) {
            let mut running = scratch.start_shell(&format!("{environment}{command}"));
            let run = running.finish();
            started.push(running);
            let is_expected = |text: &str| fits(&view(&expected), &view(text));
            let is_right = match run.status {
                0 => is_expected(&run.stdout),
                _ => !expected.is_empty() && is_expected(&(run.stdout.clone() + &run.stderr)),
            };
            assert!(
                is_right,
                "{command}expected:\n{expected}got {}:\n{}{}",
                run.status, run.stdout, run.stderr
            );
        }
    }
}
