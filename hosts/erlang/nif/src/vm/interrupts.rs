//! While the `tracetap` command traces a VM that it started, ^C is the command's. Otherwise the VM's
//! break menu would stop the schedulers and take the terminal, just as the results are due.

#![allow(unsafe_code, reason = "the boundary with the C library")]

/// Holds the VM's own way with `SIGINT`, and puts it back when dropped.
pub struct Ignored(libc::sigaction);

impl Ignored {
    pub fn begin() -> Self {
        // SAFETY: a zeroed action is valid, and both outlive the call.
        unsafe {
            let (ignore, mut old) =
                (libc::sigaction { sa_sigaction: libc::SIG_IGN, ..std::mem::zeroed() }, std::mem::zeroed());
            libc::sigaction(libc::SIGINT, &ignore, &mut old);
            Self(old)
        }
    }
}

impl Drop for Ignored {
    fn drop(&mut self) {
        // SAFETY: it is the action that was there before.
        unsafe { libc::sigaction(libc::SIGINT, &self.0, std::ptr::null_mut()) };
    }
}
