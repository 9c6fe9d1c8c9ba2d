//! Valgrind's callgrind format, which KCachegrind and `callgrind_annotate` read.
//!
//! Its readers add up the calls of a function to get its total. So the outermost functions are called
//! by `[all]`, and a recursive call costs nothing.

use super::tree::FunctionId;
use super::tree::Profile;
use std::collections::BTreeMap;
use std::io;
use std::io::Write;

/// By a function's place, its callee or none for its own cost, and its line.
type Costs = BTreeMap<(usize, Option<FunctionId>), BTreeMap<u32, f64>>;

fn costs_by_line(profile: &Profile) -> Costs {
    let mut costs = Costs::new();
    for (frames, amount) in
        profile.walk().into_iter().flat_map(|node| profile.by_lines(node)).filter(|(_, amount)| *amount > 0.0)
    {
        for (depth, (function, line)) in frames.iter().enumerate() {
            let callee = depth.checked_sub(1).map(|inner| frames[inner].0);
            if frames[depth..].iter().all(|(caller, _)| Some(*caller) != callee) {
                *costs.entry((function.index(), callee)).or_default().entry(*line).or_default() += amount;
            }
        }
    }
    costs
}

pub fn callgrind(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    writeln!(
        out,
        "# callgrind format\nversion: 1\ncreator: tracetap\ndesc: Profile: {}",
        profile.unit.title()
    )?;
    profile.notes.iter().try_for_each(|note| writeln!(out, "desc: Note: {note}"))?;
    writeln!(out, "positions: line\nevents: {}", profile.unit.word())?;
    let (table, arcs) = (profile.table(), profile.arcs());
    let mut costs = if profile.unit.is_time() { Costs::new() } else { costs_by_line(profile) };
    writeln!(out, "summary: {}", table.iter().map(|line| line.own.round()).sum::<f64>())?;
    // A name follows its number the first time, so one that starts with a number in brackets stays whole.
    let mut is_named = vec![false; table.len()];
    let mut name = |out: &mut dyn Write, [file_key, key]: [&str; 2], index: usize| {
        let function = table[index].function;
        if std::mem::replace(&mut is_named[index], true) {
            return writeln!(out, "{file_key}=({index})\n{key}=({index})");
        }
        let name = if function.name.trim().is_empty() { "???" } else { &function.name };
        writeln!(out, "{file_key}=({index}) {}\n{key}=({index}) {name}", file(&function.file))
    };
    let mut arcs = arcs.iter().filter(|(_, arc)| arc.calls > 0.0 || arc.total > 0.0).peekable();
    for (index, line) in table.iter().enumerate() {
        if index > 0 && line.total == 0.0 && line.function.calls == 0.0 {
            continue;
        }
        writeln!(out)?;
        name(out, ["fl", "fn"], index)?;
        let mut lines_of = |callee, whole| {
            costs.remove(&(index, callee)).unwrap_or_else(|| [(line.function.line, whole)].into())
        };
        lines_of(None, line.own).iter().try_for_each(|(at, cost)| writeln!(out, "{at} {}", cost.round()))?;
        while let Some(((_, callee), arc)) = arcs.next_if(|((caller, _), _)| caller.index() == index) {
            for (at, cost) in lines_of(Some(*callee), arc.total) {
                name(out, ["cfi", "cfn"], callee.index())?;
                // Samples do not count calls, and an arc with none would be read as the caller's own cost.
                let calls = if profile.unit.is_time() { arc.calls } else { cost }.round().max(1.0);
                let target = table[callee.index()].function.line;
                writeln!(out, "calls={calls} {target}\n{at} {}", cost.round())?;
            }
        }
    }
    Ok(())
}

/// `callgrind_annotate` takes its working directory off a function's file, but not off a callee's, and
/// would then see two functions. It does not know a path that starts with `/./`.
fn file(path: &str) -> String {
    match path.trim() {
        "" => "???".into(),
        path if path.starts_with('/') => format!("/.{path}"),
        path => path.into(),
    }
}
