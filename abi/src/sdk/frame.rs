//! One frame of a stack.

use crate::raw::{tt_bytes, tt_frame};
use std::fmt::{self, Display, Write};

/// See [`tt_frame`]. It is displayed as `lists:seq/2 (lists.erl:243)`, with any control character escaped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame<'a> {
    /// The module or package; empty where the host gives only a text.
    pub module: &'a str,
    /// What the language writes between the module and the function.
    pub separator: &'a str,
    /// The function's qualified name within its module.
    pub function: &'a str,
    /// The path of its source; empty if that is not known.
    pub file: &'a str,
    /// 0 if it is not known.
    pub line: u32,
}

impl<'a> Frame<'a> {
    /// A frame whose file and line are not known.
    pub const fn new(module: &'a str, separator: &'a str, function: &'a str) -> Self {
        Self { module, separator, function, file: "", line: 0 }
    }

    /// A frame that is only a text, such as `[gc]`.
    pub const fn label(text: &'a str) -> Self {
        Self::new("", "", text)
    }

    /// The same frame, with its place in the source.
    pub const fn at(self, file: &'a str, line: u32) -> Self {
        Self { file, line, ..self }
    }

    /// The module and the function together: `lists:seq/2`.
    pub fn name(&self) -> impl Display + use<'a> {
        Escaped([self.module, self.separator, self.function])
    }

    /// The last part of its file's path. A name in brackets is no path, but may quote one, and stays whole.
    pub fn file_name(&self) -> &'a str {
        self.file.rsplit_once('/').filter(|_| !self.file.starts_with('(')).map_or(self.file, |(_, name)| name)
    }

    /// As C sees it.
    pub fn raw(&self) -> tt_frame {
        let [module, separator, function, file] =
            [self.module, self.separator, self.function, self.file].map(|text| tt_bytes::of(text.as_bytes()));
        tt_frame { size: size_of::<tt_frame>() as u32, line: self.line, module, separator, function, file }
    }

    /// # Safety
    /// Its texts must be lent for `'a`.
    pub(crate) unsafe fn from_raw(raw: &tt_frame) -> Self {
        // SAFETY: the caller's promise.
        let text =
            |bytes: tt_bytes| str::from_utf8(unsafe { bytes.get() }.unwrap_or_default()).unwrap_or("?");
        Self::new(text(raw.module), text(raw.separator), text(raw.function)).at(text(raw.file), raw.line)
    }
}

impl Display for Frame<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.name().fmt(f)?;
        if self.line == 0 { Ok(()) } else { write!(f, " ({}:{})", Escaped([self.file_name()]), self.line) }
    }
}

struct Escaped<'a, const N: usize>([&'a str; N]);

impl<const N: usize> Display for Escaped<'_, N> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for text in self.0 {
            if text.bytes().fold(true, |is_plain, byte| is_plain & matches!(byte, b' '..=b'~')) {
                f.write_str(text)?;
            } else {
                text.chars().try_for_each(|c| {
                    if c.is_control() { c.escape_default().fmt(f) } else { f.write_char(c) }
                })?;
            }
        }
        Ok(())
    }
}
