//! The help, the reference page, and the mistakes of a command line.

use std::fs;
use tracetap_tests::{Scratch, root};

/// What comes before this on the page is shared by several commands.
const SHARED: &str = "## Each command's own flags";

/// The entries under the headings of a command's help for which `wanted` holds, without their descriptions.
fn entries(help: &str, wanted: impl Fn(&str) -> bool) -> Vec<&str> {
    let sections = help.split("\n\n").filter_map(|section| section.split_once(":\n"));
    let lines = sections.filter(|(heading, _)| wanted(heading)).flat_map(|(_, body)| body.lines());
    lines
        .filter(|line| !line.starts_with("       "))
        .filter_map(|line| line.trim().split("  ").next())
        .collect()
}

fn flags(text: &str) -> Vec<&str> {
    text.split([' ', ',', '`']).filter(|word| word.starts_with('-') && !word.ends_with('-')).collect()
}

/// Returns how many flags it and its subcommands have.
fn check_reference(command: &str, page: &str) -> usize {
    let help = Scratch::default().shell(&format!("{command} --help")).ok().stdout;
    let subcommands = entries(&help, |heading| heading == "Commands");
    let has = entries(&help, |heading| !["Commands", "Examples"].contains(&heading)).join(" ");
    let (shared, table) = page.split_once(SHARED).unwrap();
    let own = table.split_once(&format!("`{command}`")).map(|(_, rest)| {
        let rows = rest.lines().enumerate().take_while(|(place, row)| *place == 0 || row.starts_with("| |"));
        rows.filter_map(|(_, row)| row.rsplit(" | ").nth(1)).collect::<Vec<_>>().join(" ")
    });
    assert!(own.is_some() || !subcommands.is_empty(), "the page lacks {command}");
    let own = own.unwrap_or_default();
    for flag in flags(&has) {
        assert!(
            flags(&own).contains(&flag) || flags(shared).contains(&flag),
            "the page lacks {command} {flag}"
        );
    }
    flags(&own).iter().for_each(|flag| assert!(flags(&has).contains(flag), "there is no {command} {flag}"));
    let inner = subcommands.iter().map(|name| check_reference(&format!("{command} {name}"), page));
    flags(&has).len() + inner.sum::<usize>()
}

#[test]
fn the_reference_has_every_command_and_flag_of_the_help() {
    let page = fs::read_to_string(root().join("docs/command.md")).unwrap();
    assert!(check_reference("tracetap", &page) > 100);
}

#[test]
fn zsh_completes_within_subcommands_too() {
    let typist = root().join("tests/fixtures/complete.zsh");
    for (typed, added) in
        [("--dura", "tion"), ("prof", "ile"), ("backend che", "ck"), ("report --format flame", "graph")]
    {
        let run = Scratch::default().shell(&format!("zsh '{}' 'tracetap {typed}'", typist.display())).ok();
        assert_eq!(run.stdout.trim_end_matches(['\n', ' ', '=']), format!("tracetap {typed}{added}"));
    }
}

#[test]
fn a_mistake_in_the_line_is_named_with_what_to_do() {
    let scratch = Scratch::default();
    for (line, message) in [
        ("help stop", "unexpected argument 'help'; write --help, after any command"),
        ("stauts", "did you mean 'status'?"),
        ("backend lst", "did you mean 'list'?"),
        ("--nod app", "did you mean '--node'?"),
        ("--node app status", "write it first: tracetap status"),
        ("--node app latency", "a script goes after -s"),
        ("--node app -t gc", "'gc' is a ready script; give it to -s"),
        ("--node app -t 'BEGIN { exit(0); }'", "give a D program to -n"),
        ("-n app@host -t BEGIN", "write --node app@host"),
        ("-p app -t BEGIN", "a node's name goes after --node"),
        ("-c python3 app.py -t BEGIN", "quote a command or a pipeline as one word"),
        ("-c 'A=1 erl' -t BEGIN", "write env NAME=VALUE PROGRAM"),
        ("-c 'erl | tee log' -t BEGIN", "no shell runs it"),
        ("--max-events 1k -t BEGIN", "expected a whole number above 0"),
        ("--cluster -t BEGIN", "--cluster needs a running target"),
        ("-F -t BEGIN", "-F needs a D program"),
        (
            "top",
            "top needs a target; give --node NAME, -p PID or -c COMMAND\ntracetap: see tracetap top --help",
        ),
        ("top app@host", "unexpected argument 'app@host' found; a node goes after --node"),
        ("profile 4321", "a process id goes after -p"),
        ("profile --pid 4321", "a process id goes after -p"),
        ("status -c erl", "status needs a running target"),
        ("report", "were not provided: <SOURCE>..."),
        ("report a.tap --format flamgraph", "did you mean 'flamegraph'?"),
    ] {
        let run = scratch.shell(&format!("tracetap {line}")).says(2, message);
        assert!(run.stderr.lines().all(|line| line.starts_with("tracetap: ")), "{run:?}");
    }
    scratch.tracetap(&["report", "a.tap"]).says(1, "cannot read a.tap: No such file or directory\n");
    scratch
        .tracetap(&["top", "-c", "perl -e sleep(1)"])
        .says(1, "needs Erlang or Python, and the target is perl\n");
}
