//! What is wrong with a pattern, and where.

use tracetap_core::Error;
use unicode_width::UnicodeWidthStr;

pub type Result<T = ()> = std::result::Result<T, Mistake>;

pub struct Mistake {
    /// A place in the pattern, in bytes.
    at: usize,
    message: String,
}

/// Returns with a mistake at a place.
macro_rules! refuse {
    ($at:expr, $($message:tt)*) => {
        return Err($crate::mistake::Mistake::new($at, format!($($message)*)))
    };
}
pub(crate) use refuse;

impl Mistake {
    pub fn new(at: usize, message: impl Into<String>) -> Self {
        Self { at, message: message.into() }
    }

    /// The message, then the pattern with a mark under the place.
    pub fn within(self, pattern: &str) -> Error {
        let flat = |text: &str| text.replace(char::is_control, " ");
        let indent = " ".repeat(flat(&pattern[..self.at]).width());
        format!("{}\n    {}\n    {indent}^", flat(&self.message), flat(pattern)).into()
    }
}
