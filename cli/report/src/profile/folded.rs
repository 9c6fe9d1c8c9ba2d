//! Folded stacks, and the flame graph that inferno draws from them.

use super::tree::Node;
use super::tree::NodeId;
use super::tree::Profile;
use inferno::flamegraph::Options;
use inferno::flamegraph::TextTruncateDirection;
use inferno::flamegraph::from_lines;
use std::io;
use std::io::Write;
use tracetap_core::model::text::CUT;

/// A box that is narrower than this part of the whole is not drawn.
const MIN_WIDTH: f64 = 1e-4;
const MAX_SUBTITLE: usize = 150;

/// A name that readers of folded stacks take for no separator, comment, second count or annotation.
fn frame(name: &str) -> String {
    let is_count = |word: &str| word.chars().all(|its| its.is_ascii_digit() || its == '.');
    let is_annotated = name.rfind("_[").is_some_and(|at| name.len() - at == 4);
    let is_misread =
        name.starts_with(['#', ' ']) || name.rsplit(' ').next().is_some_and(is_count) || is_annotated;
    let name = name.replace(';', ",").replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    if is_misread { format!("'{name}'") } else { name }
}

/// A line for each stack that has an amount, depth first.
fn lines<'a>(profile: &'a Profile, amounts: &'a [f64]) -> impl Iterator<Item = String> + 'a {
    let frames: Vec<_> = profile.functions().iter().map(|function| frame(&function.name)).collect();
    let line = move |node: NodeId| {
        let mut stack: Vec<_> = profile.stack(node).map(|function| &*frames[function.index()]).collect();
        stack.reverse();
        format!("{} {}", stack.join(";"), amounts[node.index()].round())
    };
    profile.walk().into_iter().filter(|node| amounts[node.index()] >= 0.5).map(line)
}

pub fn folded(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    let own: Vec<_> = profile.nodes().iter().map(|node| node.own).collect();
    lines(profile, &own).try_for_each(|line| writeln!(out, "{line}"))
}

/// The notes, as far as they fit on a line.
fn subtitle(notes: &[String]) -> Option<String> {
    let mut line = format!("Note: {}", notes.join("; "));
    if let Some((end, _)) = line.char_indices().nth(MAX_SUBTITLE) {
        line.replace_range(end.., CUT);
    }
    (!notes.is_empty()).then_some(line)
}

pub fn flamegraph(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    // Each stack that is too narrow to draw is added to its outermost narrow part, which bounds the lines.
    let totals = profile.totals();
    let is_narrow = |index: usize| totals[index] < totals[0] * MIN_WIDTH;
    let amount = |(index, node): (usize, &Node)| match is_narrow(index) {
        true if is_narrow(node.parent.index()) => 0.0,
        true => totals[index],
        false => node.own,
    };
    let amounts: Vec<_> = profile.nodes().iter().enumerate().map(amount).collect();
    let lines: Vec<_> = lines(profile, &amounts).collect();
    let mut options = Options::default();
    options.title = profile.unit.title();
    options.subtitle = subtitle(&profile.notes);
    options.count_name = profile.unit.word().into();
    options.min_width = 100.0 * MIN_WIDTH;
    options.hash = true;
    options.text_truncate_direction = TextTruncateDirection::Right;
    // A chart keeps the lines' order, last first. Sorted as text, `f/10` would come between `f/1` and its callees.
    options.flame_chart = true;
    from_lines(&mut options, lines.iter().rev().map(String::as_str), out)
}
