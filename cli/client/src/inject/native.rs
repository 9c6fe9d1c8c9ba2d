//! A program with `libtracetap` lets the command in by itself, so there is only a mistake to name.

use anyhow::Result;
use anyhow::ensure;

/// For a process that does not listen: an error, which says what to do, if it has `libtracetap`.
pub fn check(pid: i32) -> Result<()> {
    ensure!(
        !super::has_mapped(pid, "/libtracetap.so"),
        "it has libtracetap, and does not listen; it must call tracetap_start, and again after a fork, and \
         not be set-user-ID"
    );
    Ok(())
}
