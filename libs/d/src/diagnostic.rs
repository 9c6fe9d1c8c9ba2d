//! Why a script is refused, and where.

use crate::Source;
use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use std::fmt::Write;

pub(crate) type Result<T> = std::result::Result<T, Diagnostic>;

/// A range of bytes in one of a script's sources.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Span {
    pub source: u32,
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// From the start of this one to the end of the other.
    pub fn to(self, last: Span) -> Span {
        Span { end: last.end.max(self.end), ..self }
    }

    /// Refuses the script because of what stands here.
    pub fn refuse<T>(self, message: impl Into<String>, hint: impl Into<String>) -> Result<T> {
        Err(Diagnostic::new(Some(self), message, hint))
    }

    pub fn text(self, sources: &[Source]) -> &str {
        sources[self.source as usize].code().get(self.start as usize..self.end as usize).unwrap_or_default()
    }

    /// `name:line`.
    pub fn place(self, sources: &[Source]) -> String {
        let source = &sources[self.source as usize];
        let before = &source.code().as_bytes()[..self.start as usize];
        format!("{}:{}", source.name, memchr::memchr_iter(b'\n', before).count() + 1)
    }
}

/// A refusal: what is wrong, where, and what to do.
#[derive(Debug)]
pub struct Diagnostic(Box<Parts>);

#[derive(Debug)]
struct Parts {
    span: Option<Span>,
    message: String,
    hint: String,
}

impl Diagnostic {
    pub(crate) fn new(span: Option<Span>, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self(Box::new(Parts { span, message: message.into(), hint: hint.into() }))
    }

    /// The message, the line with a caret under the place, and the hint.
    pub fn render(&self, sources: &[Source]) -> String {
        let Parts { span, message, hint } = &*self.0;
        let mut group = Group::with_title(Level::ERROR.primary_title(message));
        if let Some(span) = span {
            let source = &sources[span.source as usize];
            let caret = AnnotationKind::Primary.span(span.start as usize..span.end as usize);
            group = group.element(Snippet::source(source.code()).path(&source.name).annotation(caret));
        }
        Renderer::plain().render(&[group.element(Level::HELP.message(harmless(hint)))])
    }
}

/// "did you mean ...?" if one of the known names is close, and `otherwise` if none is.
pub(crate) fn suggest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>, otherwise: &str) -> String {
    let close = (name.len() / 3).min(3);
    let alike =
        known.into_iter().filter(|known| name.len() < 64 && known.len().abs_diff(name.len()) <= close);
    match alike.map(|known| (strsim::osa_distance(name, known), known)).min() {
        Some((distance, known)) if distance <= close => format!("did you mean `{known}`?"),
        _ => otherwise.to_owned(),
    }
}

/// A text that cannot drive a terminal: control characters but newline and tab are spelled out.
pub(crate) fn harmless(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() && !matches!(c, '\n' | '\t') {
            c.encode_utf8(&mut [0; 4]).bytes().for_each(|byte| escape(byte, &mut out));
        } else {
            out.push(c);
        }
    }
    out
}

/// Appends a byte as it would stand in a C string.
pub(crate) fn escape(byte: u8, out: &mut String) {
    let _ = match byte {
        7..=13 => write!(out, "\\{}", char::from(b"abtnvfr"[usize::from(byte) - 7])),
        b'"' | b'\\' => write!(out, "\\{}", char::from(byte)),
        b' '..=b'~' => out.write_char(byte.into()),
        _ => write!(out, "\\{byte:03o}"),
    };
}
