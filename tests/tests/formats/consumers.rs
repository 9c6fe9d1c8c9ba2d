//! What each format's real consumer makes of a profile.

use std::collections::BTreeMap;
use std::process::Command;
use tracetap_tests::{Scratch, installed, root};

/// A number for each function that has one above 0.
pub type Numbers = BTreeMap<String, u64>;

#[derive(Debug, Default, PartialEq)]
pub struct Times {
    pub own: Numbers,
    pub total: Numbers,
}

pub fn add(numbers: &mut Numbers, name: &str, number: u64) {
    if number > 0 {
        *numbers.entry(name.into()).or_default() += number;
    }
}

impl Times {
    /// Adds to a stack, outermost first.
    pub fn add(&mut self, stack: &[&str], amount: u64) {
        for (depth, name) in stack.iter().enumerate() {
            add(&mut self.own, name, if depth + 1 == stack.len() { amount } else { 0 });
            add(&mut self.total, name, if stack[..depth].contains(name) { 0 } else { amount });
        }
    }

    pub fn sum(&self) -> u64 {
        self.own.values().sum()
    }
}

/// The digits of a word such as `1,500ns`.
fn number(word: &str) -> u64 {
    word.replace(|its: char| !its.is_ascii_digit(), "")
        .parse()
        .unwrap_or_else(|_| panic!("{word} is no number"))
}

/// What a program prints, which must have no complaint.
fn output(scratch: &Scratch, command: &mut Command) -> String {
    let run = scratch.spawn(command).finish().ok();
    assert_eq!(run.stderr, "");
    run.stdout
}

pub fn folded(text: &str) -> Times {
    let mut times = Times::default();
    for (stack, amount) in text.lines().map(|line| line.rsplit_once(' ').unwrap()) {
        times.add(&stack.split(';').collect::<Vec<_>>(), amount.parse().unwrap());
    }
    times
}

/// `kind` is one of the profile's types of sample.
pub fn pprof(scratch: &Scratch, file: &str, kind: &str) -> Times {
    let mut go = Command::new(installed("go/bin/go"));
    go.args(["tool", "pprof", "-top", "-nodefraction=0", "-unit=ns", "-sample_index", kind, file]);
    let mut times = Times::default();
    for line in output(scratch, &mut go).lines().skip_while(|line| !line.contains("flat%")).skip(1) {
        let [own, _, total, name] = line.splitn(4, '%').collect::<Vec<_>>()[..] else { panic!("{line}") };
        for (numbers, cell) in [(&mut times.own, own), (&mut times.total, total)] {
            add(numbers, name.trim(), number(cell.split_whitespace().next().unwrap()));
        }
    }
    times
}

pub fn callgrind(scratch: &Scratch, file: &str) -> Times {
    let [own, total] = ["--inclusive=no", "--inclusive=yes"].map(|mode| {
        let arguments = [mode, "--threshold=100", "--auto=no", "--show-percs=no", file];
        let (text, mut numbers) =
            (output(scratch, Command::new("callgrind_annotate").args(arguments)), Numbers::new());
        let lines = text.lines().skip_while(|line| !line.contains("file:function")).skip(2);
        for (amount, place) in lines.filter_map(|line| line.trim().split_once(' ')) {
            let name = place.split_once(':').unwrap().1;
            assert!(!numbers.contains_key(name), "{name} is there twice: {text}");
            add(&mut numbers, name, if name == "[all]" { 0 } else { number(amount) });
        }
        numbers
    });
    Times { own, total }
}

/// The name and the amount of each box, as an XML parser reads them.
pub fn flamegraph(scratch: &Scratch, file: &str, unit: &str) -> Vec<(String, u64)> {
    let titles =
        output(scratch, Command::new("python3").arg(root().join("tests/python/formats/titles.py")).arg(file));
    let read = |title: &str| {
        let (name, rest) = title.rsplit_once(" (").unwrap();
        (name.into(), number(rest.split_once(&format!(" {unit}, ")).unwrap().0))
    };
    titles.lines().map(read).collect()
}
