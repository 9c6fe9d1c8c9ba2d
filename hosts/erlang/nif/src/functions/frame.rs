//! A function, or a place in one, as Erlang writes it.

use std::fmt::{self, Write};
use tracetap_erlang_notation::write_atom;
use tracetap_host::Frame;

pub fn write_mfa(out: &mut impl Write, module: &str, name: &str, arity: u32) -> fmt::Result {
    write_atom(out, module)?;
    out.write_char(':')?;
    write_atom(out, name)?;
    write!(out, "/{arity}")
}

pub struct FrameText {
    /// `lists:seq/2 (lists.erl:243)`, or without the brackets if the place is not known.
    pub text: String,
    /// Where in that the module ends, which for a label is 0; and where the arity does.
    module_end: usize,
    name_end: usize,
    file: String,
    line: u32,
}

impl FrameText {
    pub fn new(module: &str, name: &str, arity: u32, place: Option<(String, u32)>) -> Self {
        let (mut quoted, mut text) = (String::new(), String::new());
        let _ = write_atom(&mut quoted, module).and(write_mfa(&mut text, module, name, arity));
        let (file, line) = place.unwrap_or_default();
        let frame = Self { module_end: quoted.len(), name_end: text.len(), text, file, line };
        Self { text: frame.lend().to_string(), ..frame }
    }

    /// A frame that is no function.
    pub fn label(text: &str) -> Self {
        Self { text: text.into(), module_end: 0, name_end: text.len(), file: String::new(), line: 0 }
    }

    /// `lists:seq/2`.
    pub fn name(&self) -> &str {
        &self.text[..self.name_end]
    }

    pub fn lend(&self) -> Frame<'_> {
        match self.name().split_at(self.module_end) {
            ("", label) => Frame::label(label),
            (module, rest) => Frame::new(module, ":", &rest[1..]).at(&self.file, self.line),
        }
    }
}
