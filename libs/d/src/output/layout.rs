//! dtrace's default layout: the columns before a record, flow indentation, and bare values.

use super::Item;
use crate::diagnostic::harmless;
use crate::options::Options;
use crate::record::Header;
use crate::types::Type;
use std::collections::HashMap;
use std::fmt::Write;

/// Tasks whose indentation is remembered. One that is killed inside a call never returns from it.
const INDENTED_TASKS: usize = 1 << 16;
const MAX_INDENT: usize = 400;

/// Bytes from the traced program, fit for the user's terminal.
pub(super) fn shown(bytes: &[u8]) -> String {
    harmless(&String::from_utf8_lossy(bytes))
}

/// Appends a text in a field, whose width is in bytes, as in C.
pub(super) fn pad(text: &str, width: usize, left: bool, out: &mut String) {
    let spaces = " ".repeat(width.saturating_sub(text.len()));
    out.extend(if left { [text, &spaces] } else { [&spaces, text] });
}

pub(super) fn stack(frames: &[u8], indent: usize, out: &mut String) {
    out.push('\n');
    for frame in shown(frames).lines() {
        let _ = writeln!(out, "{:indent$}{frame}", "");
    }
}

/// A value in a column as wide as its type, with no format.
pub(super) fn column(options: &Options, item: &Item, ty: Type, string_width: usize, out: &mut String) {
    match item {
        Item::Text(frames) if ty == Type::Stack => stack(frames, options.stackindent, out),
        Item::Text(text) => {
            out.push_str("  ");
            pad(&shown(text), string_width, true, out);
        }
        _ => {
            let width = [3, 5, 8, 16][ty.as_int().map_or(8, |ty| ty.bytes).ilog2() as usize];
            let _ = write!(out, " {:>width$}", bare_number(item, ty));
        }
    }
}

/// A number with no format. A missing one is a dash.
pub(super) fn bare_number(item: &Item, ty: Type) -> String {
    match (item, ty) {
        (Item::Number(number), Type::Int(ty)) => ty.read(*number as i64).to_string(),
        (Item::Number(number), _) => number.to_string(),
        (Item::Float(float), _) => format!("{float:?}"),
        _ => "-".into(),
    }
}

pub(super) fn trace(options: &Options, item: &Item, ty: Type, out: &mut String) {
    match item {
        _ if !options.quiet || ty == Type::Stack => column(options, item, ty, 33, out),
        Item::Text(text) => out.push_str(&shown(text)),
        _ => out.push_str(&bare_number(item, ty)),
    }
}

#[derive(Default)]
pub(super) struct Layout {
    has_heading: bool,
    /// For a target and a task. dtrace indents by CPU, but tasks take turns on one far too often.
    indents: HashMap<(u32, u64), usize>,
}

impl Layout {
    /// What stands before a record, which is one of `count` from the same firing.
    pub fn begin_record(
        &mut self,
        options: &Options,
        header: &Header,
        target: u32,
        (place, count): (usize, usize),
        out: &mut String,
    ) {
        let first = !std::mem::replace(&mut self.has_heading, true);
        let [_, _, function, name] = header.fields.each_ref().map(|field| harmless(field));
        if options.flowindent {
            if first {
                let _ = writeln!(out, "CPU {:41}", "FUNCTION");
            }
            let is = |ending| name.rsplit('-').next() == Some(ending);
            let (enters, leaves) =
                (is("entry") && place == 0, (is("return") || is("exception")) && place + 1 == count);
            let indent = self.indent((target, header.task), enters, leaves);
            let label = match (enters, leaves) {
                (true, _) => format!(" -> {function}"),
                (_, true) => format!(" <- {function}"),
                _ => format!("| {function}:{name}"),
            };
            let _ = write!(out, "{:3} ", header.cpu);
            pad(&format!("{:indent$}{label}", ""), 41, true, out);
            out.push(' ');
        } else if !options.quiet {
            if first {
                let _ = writeln!(out, "CPU {:>6} {:>32}", "ID", "FUNCTION:NAME");
            }
            let _ = write!(out, "{:3} {:6} ", header.cpu, header.id);
            pad(&format!("{function}:{name}"), 32, false, out);
            out.push(' ');
        }
    }

    fn indent(&mut self, task: (u32, u64), enters: bool, leaves: bool) -> usize {
        if self.indents.len() > INDENTED_TASKS {
            self.indents.clear();
        }
        let indent = self.indents.remove(&task).unwrap_or(0).saturating_sub(if leaves { 2 } else { 0 });
        let next = indent + if enters { 2 } else { 0 };
        self.indents.extend((next > 0).then_some((task, next)));
        indent.min(MAX_INDENT)
    }
}
