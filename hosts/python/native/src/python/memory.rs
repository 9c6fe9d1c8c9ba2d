//! Reads this process's memory while other threads change it and free it. The kernel does the copying,
//! so a bad address is an error and not a crash.

use super::layout::{SIZE, TEXT_STATE};
use super::{Form, LONGEST_NAME, Text};
use std::io;

/// A longer table is taken for garbage.
const LONGEST: usize = 1 << 20;

/// Fills the buffer with an equal share from each address, of which there may be 1,024.
pub fn gather(addresses: &[usize], buffer: &mut [u8]) -> Option<()> {
    let iov_len = buffer.len().checked_div(addresses.len()).unwrap_or(0);
    let from: Vec<_> =
        addresses.iter().map(|address| libc::iovec { iov_base: *address as _, iov_len }).collect();
    let to = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    // SAFETY: it writes only to the buffer.
    let copied = unsafe { libc::process_vm_readv(libc::getpid(), &to, 1, from.as_ptr(), from.len() as _, 0) };
    (copied == buffer.len() as isize).then_some(())
}

/// Whether the kernel allows it.
pub fn check() -> io::Result<()> {
    read::<1>(c"".as_ptr().addr()).map(drop).ok_or_else(io::Error::last_os_error)
}

pub fn read<const N: usize>(address: usize) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    gather(&[address], &mut bytes).map(|()| bytes)
}

pub fn word(address: usize) -> Option<usize> {
    read(address).map(usize::from_ne_bytes)
}

/// Fields of a struct that has been copied.
pub trait Fields {
    fn bytes<const N: usize>(&self, offset: usize) -> [u8; N];

    fn word(&self, offset: usize) -> usize {
        usize::from_ne_bytes(self.bytes(offset))
    }

    fn int(&self, offset: usize) -> i32 {
        i32::from_ne_bytes(self.bytes(offset))
    }
}

impl Fields for [u8] {
    fn bytes<const N: usize>(&self, offset: usize) -> [u8; N] {
        self.get(offset..).and_then(<[u8]>::first_chunk).copied().unwrap_or([0; N])
    }
}

pub fn copy(address: usize, length: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; (length <= LONGEST).then_some(length)?];
    gather(&[address], &mut bytes).map(|()| bytes)
}

/// A `str`, cut if it is too long for a name.
pub fn text(address: usize) -> Option<String> {
    let head = read::<{ TEXT_STATE + 1 }>(address)?;
    let form = Form(head[TEXT_STATE]);
    let inside = address.checked_add(form.offset())?;
    let start = if form.is_compact() { inside } else { word(inside)? };
    let bytes = copy(start, head.word(SIZE).min(LONGEST_NAME + 1) * form.width())?;
    [1, 2, 4].contains(&form.width()).then(|| Text { bytes: &bytes, form }.to_name())
}
