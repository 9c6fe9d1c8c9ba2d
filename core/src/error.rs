//! Errors are messages for the user: what was wrong, where, and what to do.

use std::fmt;

/// Why a tracer was refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(String);

pub(crate) type Result<T = ()> = std::result::Result<T, Error>;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

impl From<String> for Error {
    fn from(message: String) -> Self {
        Self(message)
    }
}

impl From<&str> for Error {
    fn from(message: &str) -> Self {
        Self(message.into())
    }
}

/// Returns an error, formatted.
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err(format!($($message)*).into())
    };
}
pub(crate) use refuse;
