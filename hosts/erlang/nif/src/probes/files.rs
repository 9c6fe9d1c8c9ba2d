//! File operations. OTP 21 put the NIFs of `prim_file` in place of the driver that had these probes.

use super::table::Id;
use super::{ports, tags};
use crate::enif::{Immediate, Term, Traced};
use crate::functions::Mode;
use Operation::*;
use std::sync::LazyLock;
use tracetap_abi::Value;
use tracetap_host::Tasks;

macro_rules! operations {
    ($($operation:ident $number:literal $name:literal)*) => {
        /// Each has the number of the driver's command.
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum Operation { $($operation = $number),* }

        fn name_of(command: u64) -> Value<'static> {
            match command {
                $($number => Value::text($name).stable(),)*
                _ => Value::NONE,
            }
        }
    };
}

operations! {
    Open 1 "open" Read 2 "read" Lseek 3 "lseek" Write 4 "write" Fstat 5 "fstat" Pwd 6 "pwd" Readdir 7 "readdir"
    Chdir 8 "chdir" Fsync 9 "fsync" Mkdir 10 "mkdir" Delete 11 "delete" Rename 12 "rename" Rmdir 13 "rmdir"
    Truncate 14 "truncate" ReadFile 15 "read_file" WriteInfo 16 "write_info" Lstat 19 "lstat"
    Readlink 20 "readlink" Link 21 "link" Symlink 22 "symlink" Close 23 "close" Pwritev 24 "pwritev"
    Preadv 25 "preadv" Altname 28 "altname" Fdatasync 30 "fdatasync" Fadvise 31 "fadvise" Fallocate 33 "fallocate"
}

macro_rules! errors {
    ($($name:ident)*) => { &[$((stringify!($name), libc::$name)),*] };
}

const ERRORS: &[(&str, i32)] = errors! {
    EACCES EAGAIN EBADF EBUSY EDQUOT EEXIST EFAULT EFBIG EINTR EINVAL EIO EISDIR ELOOP EMFILE EMLINK ENAMETOOLONG
    ENFILE ENODEV ENOENT ENOMEM ENOSPC ENOSYS ENOTBLK ENOTDIR ENOTEMPTY ENOTSUP ENXIO EOVERFLOW EPERM EPIPE EROFS
    ESPIPE ESRCH ESTALE ETXTBSY EXDEV
};

/// The command that each process is in.
static PENDING: LazyLock<Tasks<()>> = LazyLock::new(|| Tasks::new(1, 8 << 20));

pub fn wanted() -> Mode {
    match (Id::FileEntry.is_wanted(), Id::FileReturn.is_wanted()) {
        (_, true) => Mode::Returns,
        (true, false) => Mode::Entries,
        (false, false) => Mode::Off,
    }
}

/// Forgets the commands whose returns will not be seen.
pub fn forget_stale() {
    let stale = PENDING.tasks().into_iter();
    let stale = stale.filter(|task| !Id::FileReturn.is_wanted() || !Immediate::of_task(*task).is_alive());
    stale.filter_map(|task| PENDING.hold(task, false)).for_each(|mut entry| entry.clear());
}

/// The first four arguments of both probes. A process is in one operation at a time, so its number
/// serves as the tag that pairs them, and no thread is needed.
fn head(event: &Traced, command: Option<u64>, index: usize) -> Value<'static> {
    [0.into(), (event.task.raw() >> 4).into(), Value::NONE, command.into()][index]
}

/// A path as the NIFs take it, which is ended by NUL.
fn path(argument: Option<Term>) -> Value {
    argument
        .and_then(Term::as_bytes)
        .map_or(Value::NONE, |path| Value::text(path.strip_suffix(&[0]).unwrap_or(path)))
}

pub fn enter(call: &Traced, operation: Operation) {
    let argument = |index| call.message.list().nth(index);
    let number = |index| argument(index).and_then(Term::as_i64);
    let operation = match (operation, number(1)) {
        (Fstat, Some(0)) => Lstat,
        (Fsync, Some(1)) => Fdatasync,
        _ => operation,
    };
    if Id::FileReturn.is_wanted()
        && let Some(entry) = PENDING.hold(call.task.raw() as u64, true)
    {
        entry.words()[0].set(operation as u64);
    }
    call.fire(Id::FileEntry.probe(), &|index| match (index, operation) {
        (0..4, _) => head(call, Some(operation as u64), index),
        (4, _) => path(argument(0)),
        (5, Rename | Link | Symlink) => path(argument(1)),
        (7, Preadv | Pwritev | Fadvise | Fallocate) | (8, Read) => number(1).into(),
        (7, Lseek) | (8, Preadv | Fadvise | Fallocate) => number(2).into(),
        (8, Write) => argument(1).and_then(ports::bytes).into(),
        (8, Pwritev) => argument(2).and_then(ports::bytes).into(),
        (11, _) => name_of(operation as u64),
        _ => Value::NONE,
    });
}

pub fn leave(event: &Traced, value: Option<Term>) {
    let command = PENDING.hold(event.task.raw() as u64, false).map(|entry| entry.words()[0].take());
    let error = value.and_then(Term::as_tuple).filter(|[tag, _]| tag.is(tags::error())).map(|[_, why]| why);
    let is_success = value.is_some() && error.is_none();
    event.fire(Id::FileReturn.probe(), &|index| match index {
        0..4 => head(event, command, index),
        4 => u8::from(is_success).into(),
        5 if is_success => 0.into(),
        5 => error.and_then(errno).into(),
        _ => name_of(command.unwrap_or(0)),
    });
}

fn errno(reason: Term) -> Option<i32> {
    let buffer = &mut [0; 1024];
    let name = reason.atom_name(buffer)?;
    ERRORS.iter().find(|(its, _)| its.eq_ignore_ascii_case(name)).map(|(_, number)| *number)
}
