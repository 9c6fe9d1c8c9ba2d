//! Test a backend on made-up events, with no VM.
//!
//! [`feed`] runs `tracetap backend feed`, so it is the real core that loads the built library and calls
//! it. Write the tests in `tests/`, and give the crate the types `["cdylib", "lib"]`: Cargo then builds
//! the library before them.
//!
//! ```no_run
//! use tracetap_abi::{Verdict, testing::feed};
//!
//! let results = feed(
//!     "tagged tag=order",
//!     &[
//!         "0.001 <0.85.0> erlang:::message-send message={order,7}",
//!         "0.002 <0.85.0> erlang:::message-send message=stop",
//!     ],
//! )?;
//! assert_eq!(results.verdicts, [Verdict::Pass, Verdict::Keep]);
//! assert_eq!(results.row("tagged", &["<0.85.0>"]).count, 1);
//! # tracetap_abi::Result::Ok(())
//! ```

use crate::{Result, Verdict};
use std::env;
use std::io::Write;
use std::process::{Command, Stdio};

#[doc(hidden)]
pub const END_OF_RECORD: &str = "\u{1e}";
#[doc(hidden)]
pub const END_OF_FIELD: &str = "\u{1f}";

/// What a backend made of some events.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Outcome {
    /// What became of each event. One that the backend did not want was kept.
    pub verdicts: Vec<Verdict>,
    /// What the user would see but for the tables, with a line for each event that was passed on.
    pub output: String,
    /// The rows of its tables.
    pub rows: Vec<Row>,
    /// What the user would be warned of.
    pub warnings: Vec<String>,
    /// The events that were dropped.
    pub dropped: u64,
    /// The errors that it survived.
    pub errors: u64,
}

/// One row of a table.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Row {
    /// The name of its table.
    pub table: String,
    /// The text of each part of its key.
    pub key: Vec<String>,
    /// How many events it counts.
    pub count: i64,
    /// The sum, the least, the greatest or the mean, if its table keeps one.
    pub value: Option<f64>,
    /// In a histogram, each bucket that has a count, and the count.
    pub buckets: Vec<(i64, i64)>,
}

impl Outcome {
    /// The row of this table and key.
    ///
    /// # Panics
    /// If there is none, saying which rows there are.
    #[track_caller]
    pub fn row(&self, table: &str, key: &[&str]) -> &Row {
        match self.rows.iter().find(|row| row.table == table && row.key == key) {
            Some(row) => row,
            None => panic!("'{table}' has no row {key:?}; the rows are {:#?}", self.rows),
        }
    }

    fn take(&mut self, record: &[&str]) -> Result {
        match *record {
            ["pass"] => self.verdicts.push(Verdict::Pass),
            ["keep"] => self.verdicts.push(Verdict::Keep),
            ["output", text] => self.output += text,
            ["warning", text] => self.warnings.push(text.into()),
            ["row", table, count, value, ref key @ ..] => self.rows.push(Row {
                table: table.into(),
                key: key.iter().copied().map(String::from).collect(),
                count: count.parse()?,
                value: value.parse().ok(),
                buckets: Vec::new(),
            }),
            ["bucket", bucket, count] => {
                let row = self.rows.last_mut().ok_or("a bucket has no row")?;
                row.buckets.push((bucket.parse()?, count.parse()?));
            }
            ["account", dropped, errors] => (self.dropped, self.errors) = (dropped.parse()?, errors.parse()?),
            _ => print!("{}", record.concat()),
        }
        Ok(())
    }
}

/// Attaches backends, gives them events, and detaches them.
///
/// `backends` is a pipeline without its probes, in which the crate's own backend goes by the crate's name.
/// An event is written as `print` shows one: `SECONDS TASK PROBE name=value ...`. The command is the
/// `tracetap` on the path, or the one that the variable `TRACETAP` names.
///
/// A refusal, a failure, a panic and a crash are errors.
pub fn feed(backends: &str, events: &[impl AsRef<str>]) -> Result<Outcome> {
    let program = env::var_os("TRACETAP").unwrap_or("tracetap".into());
    let others = env::var_os("TRACETAP_BACKEND_PATH").unwrap_or_default();
    let beside_the_test = env::current_exe()?.with_file_name("");
    let search = env::join_paths([beside_the_test].into_iter().chain(env::split_paths(&others)))?;
    let mut child = Command::new(&program)
        .args(["backend", "feed", "--records", "--", backends, "-"])
        .env("TRACETAP_BACKEND_PATH", search)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(|error| {
            format!("cannot run {program:?}: {error}; put it on PATH, or name it in TRACETAP")
        })?;
    let text: String = events.iter().flat_map(|event| [event.as_ref(), "\n"]).collect();
    // It reads all before it writes. If it stops reading, its own message says why.
    let _ = child.stdin.take().map(|mut input| input.write_all(text.as_bytes()));
    let ended = child.wait_with_output()?;

    let mut results = Outcome::default();
    for record in String::from_utf8_lossy(&ended.stdout).split(END_OF_RECORD) {
        results.take(&record.split(END_OF_FIELD).collect::<Vec<_>>())?;
    }
    let said = String::from_utf8_lossy(&ended.stderr);
    if !ended.status.success() {
        let why = format!("{said}{}", results.warnings.join("\n"));
        return Err(format!("{} ({})", why.trim_end(), ended.status).trim_start().into());
    }
    eprint!("{said}");
    Ok(results)
}
