//! A program with `libtracetap` lets the command in by itself, so there is only a mistake to name.

use anyhow::{Result, ensure};

/// False if the process has no `libtracetap`; otherwise an error, which says what to do.
pub fn wake(pid: i32) -> Result<bool> {
    ensure!(
        !super::has_mapped(pid, "/libtracetap.so"),
        "it has libtracetap, and does not listen; it must call tracetap_start, and again after a fork, and \
         not be set-user-ID"
    );
    Ok(false)
}
