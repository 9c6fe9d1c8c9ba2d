//! Errors are messages for the user: what was wrong, where, and what to do.

use serde::Deserialize;
use serde::Serialize;
use std::fmt;

/// Why a tracer was refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    message: String,
    #[doc(hidden)]
    pub cause: Cause,
}

/// What kind of refusal an error is, for a client that must act on it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// This description matches no probe.
    NoProbe(String),
    /// The host does not accept the tracer's `tasks=` or `match=`.
    Filter,
    #[default]
    Other,
}

impl Error {
    pub(crate) fn because(self, cause: Cause) -> Self {
        Self { cause, ..self }
    }
}

pub(crate) type Result<T = ()> = std::result::Result<T, Error>;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<String> for Error {
    fn from(message: String) -> Self {
        Self { message, cause: Cause::Other }
    }
}

impl From<&str> for Error {
    fn from(message: &str) -> Self {
        String::from(message).into()
    }
}

/// Returns an error, formatted.
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err(format!($($message)*).into())
    };
}
pub(crate) use refuse;
