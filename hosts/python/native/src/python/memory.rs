//! Reads CPython's structs while other threads change them and free them, [through the kernel](tracetap_host::memory).

use super::layout::{SIZE, TEXT_STATE};
use super::{Form, MAX_NAME, Text};
use std::io;
use tracetap_host::memory::{self, MAX_PLACES};

/// A longer table is taken for garbage.
const MAX_LENGTH: usize = 1 << 20;

/// Reads the same number of bytes at each address.
pub fn gather<const N: usize>(addresses: &[usize]) -> Option<Vec<[u8; N]>> {
    let mut all = vec![[0; N]; addresses.len()];
    let mut batches = addresses.chunks(MAX_PLACES).zip(all.chunks_mut(MAX_PLACES));
    let is_whole =
        batches.all(|(from, to)| memory::gather(from.iter().map(|address| *address as u64), to) == to.len());
    is_whole.then_some(all)
}

/// Whether the kernel allows it.
pub fn check() -> io::Result<()> {
    read::<1>(c"".as_ptr().addr()).map(drop).ok_or_else(io::Error::last_os_error)
}

pub fn read<const N: usize>(address: usize) -> Option<[u8; N]> {
    memory::bytes(address as u64)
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
    let mut bytes = vec![0; (length <= MAX_LENGTH).then_some(length)?];
    memory::fill(address as u64, &mut bytes).map(|()| bytes)
}

/// A `str`, cut if it is too long for a name.
pub fn text(address: usize) -> Option<String> {
    let head = read::<{ TEXT_STATE + 1 }>(address)?;
    let form = Form(head[TEXT_STATE]);
    let inside = address.checked_add(form.offset())?;
    let start = if form.is_compact() { inside } else { word(inside)? };
    let bytes = copy(start, head.word(SIZE).min(MAX_NAME + 1) * form.width())?;
    [1, 2, 4].contains(&form.width()).then(|| Text { bytes: &bytes, form }.to_name())
}
