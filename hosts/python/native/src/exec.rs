//! Whether an `exec` will succeed. One that does leaves no time for results to leave, so the tracers are
//! ended just before it; but a program may try one that fails, and run on.

#![allow(unsafe_code, reason = "the boundary with the C library")]

use crate::python::{Object, View};
use std::ffi::{CString, OsStr};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// Linux's limits: on scripts that run each other, on a script's first line, and on one argument.
const MAX_SCRIPTS: usize = 5;
const HEAD_BYTES: usize = 256;
const MAX_PAGES_IN_AN_ARGUMENT: usize = 32;
/// The kind of ELF segment that names the loader.
const INTERPRETER: u64 = libc::PT_INTERP as u64;

fn may_execute(path: &Path) -> bool {
    let Ok(name) = CString::new(path.as_os_str().as_bytes()) else { return false };
    // SAFETY: the name outlives the call.
    path.is_file() && unsafe { libc::access(name.as_ptr(), libc::X_OK) } == 0
}

/// The loader that a 64-bit ELF file names.
fn loader(file: &File) -> Option<PathBuf> {
    let number = |place: u64, size: usize| {
        let mut bytes = [0; 8];
        file.read_exact_at(&mut bytes[..size], place).ok().map(|()| u64::from_le_bytes(bytes))
    };
    (number(4, 1)? == u64::from(libc::ELFCLASS64)).then_some(())?;
    let (first, size, count) = (number(32, 8)?, number(54, 2)?, number(56, 2)?);
    let mut headers = (0..count).map_while(|index| first.checked_add(index * size));
    let header = headers.find(|header| number(*header, 4) == Some(INTERPRETER))?;
    let mut name = vec![0; number(header + 32, 8)?.min(libc::PATH_MAX as u64) as usize];
    file.read_exact_at(&mut name, number(header + 8, 8)?).ok()?;
    Some(OsStr::from_bytes(name.strip_suffix(b"\0")?).into())
}

fn can_run(mut path: PathBuf) -> bool {
    for _ in 0..=MAX_SCRIPTS {
        if !may_execute(&path) {
            return false;
        }
        // A program may be run by those who cannot read it.
        let Ok(file) = File::open(&path) else { return true };
        let mut head = [0; HEAD_BYTES];
        let _ = file.read_at(&mut head, 0);
        let Some(line) = head.strip_prefix(b"#!") else {
            return head.starts_with(b"\x7fELF") && loader(&file).is_none_or(|loader| may_execute(&loader));
        };
        let line = line.split(|byte| b"\n\0".contains(byte)).next().unwrap_or_default();
        let interpreter = line.split(|byte| b" \t".contains(byte)).find(|word| !word.is_empty());
        path = OsStr::from_bytes(interpreter.unwrap_or_default()).into();
    }
    false
}

/// Whether the arguments alone are within the kernel's limits.
fn fit(arguments: Object) -> bool {
    // SAFETY: it takes no pointer.
    let [page, most] =
        [libc::_SC_PAGESIZE, libc::_SC_ARG_MAX].map(|name| unsafe { libc::sysconf(name) } as usize);
    let size = |argument: Object| match argument.view() {
        View::Text(text) => text.chars().count() + 1,
        View::Bytes(bytes) => bytes.len() + 1,
        _ => 1,
    };
    arguments.items().all(|argument| size(argument) <= MAX_PAGES_IN_AN_ARGUMENT * page)
        && arguments.items().map(|argument| size(argument) + size_of::<usize>()).sum::<usize>() <= most
}

/// It is given the arguments of the audit event `os.exec`, which comes once Python has accepted them.
pub fn will_succeed(audited: Object) -> bool {
    let path = match audited.item(0).map(Object::view) {
        Some(View::Text(text)) => text.to_path(),
        Some(View::Bytes(bytes)) => OsStr::from_bytes(bytes).into(),
        Some(View::Int(descriptor)) => format!("/proc/self/fd/{descriptor}").into(),
        _ => return true,
    };
    can_run(path) && audited.item(1).is_none_or(fit)
}
