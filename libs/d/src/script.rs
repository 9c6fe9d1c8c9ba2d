//! What the user gave, and the way from there to a program.

use crate::diagnostic::Diagnostic;
use crate::lexer::Context;
use crate::options::Options;
use crate::parser::Parser;
use crate::{Program, checker, limits};

/// One file or `-n` argument.
#[derive(Clone, Debug)]
pub struct Source {
    /// Its name in diagnostics, and `$0`.
    pub name: String,
    pub text: String,
}

impl Source {
    pub(crate) fn code(&self) -> &str {
        self.text.strip_prefix('\u{feff}').unwrap_or(&self.text)
    }
}

/// The process that a script runs in.
#[derive(Clone, Debug, Default)]
pub struct Process {
    pub pid: i32,
    pub ppid: i32,
    /// Its process group and its session.
    pub pgid: i32,
    pub sid: i32,
    pub uid: u32,
    pub gid: u32,
    pub execname: String,
    pub node: String,
    /// What to add to `timestamp` to get `walltimestamp`.
    pub wall_offset: i64,
}

/// Everything that a program is compiled from.
#[derive(Clone, Debug, Default)]
pub struct Script {
    /// Together they form one program.
    pub sources: Vec<Source>,
    /// `$1` and those after it.
    pub arguments: Vec<String>,
    /// Each is `name` or `name=value`. They beat pragmas.
    pub options: Vec<String>,
    pub process: Process,
}

impl Script {
    /// The name of a source that is no file.
    pub const UNNAMED: &str = "script";

    /// A script of one unnamed source.
    pub fn of(text: &str) -> Self {
        Self { sources: vec![Source { name: Self::UNNAMED.into(), text: text.into() }], ..Self::default() }
    }

    /// Adds an option, as `-x` does.
    pub fn with_option(mut self, option: &str) -> Self {
        self.options.push(option.into());
        self
    }

    /// Parses and checks it.
    pub fn compile(&self) -> Result<Program, Diagnostic> {
        let size: usize = self.sources.iter().map(|source| source.text.len()).sum();
        if size > limits::SOURCE_BYTES {
            let message = format!("the script is longer than {} bytes", limits::SOURCE_BYTES);
            return Err(Diagnostic::new(None, message, "split it into several tracers"));
        }
        let mut context = Context::new(self, Options::given(&self.options)?);
        let tree = Parser::parse(&mut context)?;
        context.check_arguments_are_used()?;
        checker::check(self, &tree, context.options)
    }
}
