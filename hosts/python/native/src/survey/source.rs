//! The names of the functions and classes in a file of Python. `def` and `class` can only begin a
//! statement, so it is enough to follow texts, comments, brackets and indentation. What has no name, such
//! as a `lambda`, is not found.

use super::Functions;
use crate::functions::Sort;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use tracetap_host::isolated;

/// The rest of a longer file is not read.
const MAX_BYTES: u64 = 16 << 20;
/// Python allows no more levels of indentation.
const MAX_DEPTH: usize = 100;

/// What follows the text that this begins with.
fn after_text(source: &str) -> &str {
    let is_triple = source.starts_with("'''") || source.starts_with(r#"""""#);
    let (quotes, mut rest) = source.split_at(if is_triple { 3 } else { 1 });
    loop {
        if let Some(after) = rest.strip_prefix(quotes) {
            return after;
        }
        let mut characters = rest.chars();
        match characters.next() {
            Some('\\') => _ = characters.next(),
            Some(character) if is_triple || character != '\n' => {}
            _ => return rest,
        }
        rest = characters.as_str();
    }
}

/// The name that a line defines, and whether that is a function's.
fn definition(line: &str) -> Option<(&str, bool)> {
    fn after<'a>(keyword: &str, text: &'a str) -> Option<&'a str> {
        text.strip_prefix(keyword)?.strip_prefix([' ', '\t']).map(str::trim_start)
    }
    let function = after("def", after("async", line).unwrap_or(line));
    let rest = function.or_else(|| after("class", line))?;
    let name = rest.split(|c: char| c.is_ascii() && !c.is_ascii_alphanumeric() && c != '_').next()?;
    (!name.is_empty()).then_some((name, function.is_some()))
}

/// What follows the statement that this begins with. A definition ends it, even if a bracket seems open.
fn after_statement(mut rest: &str) -> &str {
    let mut brackets = 0usize;
    while let Some(place) = rest.find(['\'', '"', '#', '\\', '\n', '(', '[', '{', ')', ']', '}']) {
        let (mark, after) = (rest.as_bytes()[place], &rest[place + 1..]);
        match mark {
            b'(' | b'[' | b'{' => brackets += 1,
            b')' | b']' | b'}' => brackets = brackets.saturating_sub(1),
            b'\n' if brackets == 0 || definition(after.trim_start_matches([' ', '\t'])).is_some() => {
                return after;
            }
            _ => {}
        }
        rest = match mark {
            b'\'' | b'"' => after_text(&rest[place..]),
            b'#' => after.trim_start_matches(|c| c != '\n'),
            b'\\' => after.strip_prefix('\n').unwrap_or(after),
            _ => after,
        };
    }
    ""
}

fn read(path: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    isolated(|| File::open(path)?.take(MAX_BYTES).read_to_end(&mut bytes)).ok()?;
    Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

/// The module and the name in the `from` statement that binds a name.
pub fn import_of(path: &Path, name: &str) -> Option<(String, String)> {
    let source = read(path)?;
    let rests = std::iter::successors(Some(&*source), |rest| {
        Some(after_statement(rest)).filter(|rest| !rest.is_empty())
    });
    rests.filter(|rest| rest.trim_start_matches([' ', '\t']).starts_with("from ")).find_map(|rest| {
        let lines = rest[..rest.len() - after_statement(rest).len()]
            .lines()
            .filter_map(|line| line.split('#').next());
        let statement = lines.collect::<Vec<_>>().join(" ").replace(['(', ')', '\\'], " ");
        let (module, names) = statement.trim().strip_prefix("from ")?.split_once(" import ")?;
        let mut names = names.split(',').map(|words| words.split_whitespace().collect::<Vec<_>>());
        Some((module.trim().into(), names.find(|words| words.last() == Some(&name))?[0].into()))
    })
}

pub fn functions(path: &Path) -> Functions {
    let Some(source) = read(path) else { return Functions::new() };
    let mut rest = &*source;
    let mut found = Functions::from([(["<module>"; 2].map(String::from), Sort::Plain)]);
    // The definitions around this line: each one's indentation, and how its members' names begin.
    let mut scopes = Vec::<(usize, String)>::new();
    while !rest.is_empty() {
        let line = rest.trim_start_matches([' ', '\t', '\x0c']);
        let indentation = rest.len() - line.len();
        if !line.starts_with(['\n', '#']) {
            scopes.retain(|(outer, _)| *outer < indentation);
        }
        if let Some((name, is_function)) = definition(line).filter(|_| scopes.len() < MAX_DEPTH) {
            let qualname = format!("{}{name}", scopes.last().map_or("", |(_, start)| start));
            scopes.push((indentation, format!("{qualname}.{}", if is_function { "<locals>." } else { "" })));
            found.insert((
                [name.into(), qualname],
                if line.starts_with("async") { Sort::Async } else { Sort::Plain },
            ));
        }
        rest = after_statement(line);
    }
    found
}
