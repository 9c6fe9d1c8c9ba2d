//! Reads CPython's structs while its threads change them and free them, [through the kernel](tracetap_host::memory).

use crate::layout::{Layout, SIZE, TEXT_STATE};
use crate::{Form, MAX_NAME, Text};
use std::io;
use tracetap_host::memory::{self, MAX_PLACES};

/// A longer table is taken for garbage.
const MAX_LENGTH: usize = 1 << 20;

/// The memory of the process that has this id.
#[derive(Clone, Copy)]
pub struct Memory(pub i32);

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

impl Memory {
    pub fn own() -> Self {
        Self(std::process::id() as i32)
    }

    /// Whether the kernel allows it to be read, at an address that is known to be there.
    pub fn check(self, address: usize) -> io::Result<()> {
        self.read::<1>(address).map(drop).ok_or_else(io::Error::last_os_error)
    }

    pub fn read<const N: usize>(self, address: usize) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        memory::fill_from(self.0, address as u64, &mut bytes).map(|()| bytes)
    }

    pub fn word(self, address: usize) -> Option<usize> {
        self.read(address).map(usize::from_ne_bytes)
    }

    /// The word at an offset in a struct whose address may be garbage.
    pub fn member(self, address: usize, offset: usize) -> Option<usize> {
        self.word(address.checked_add(offset)?)
    }

    pub fn copy(self, address: usize, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; (length <= MAX_LENGTH).then_some(length)?];
        memory::fill_from(self.0, address as u64, &mut bytes).map(|()| bytes)
    }

    /// Reads the same number of bytes at each address.
    pub fn gather<const N: usize>(self, addresses: &[usize]) -> Option<Vec<[u8; N]>> {
        let mut all = vec![[0; N]; addresses.len()];
        let mut batches = addresses.chunks(MAX_PLACES).zip(all.chunks_mut(MAX_PLACES));
        let is_whole = batches.all(|(from, to)| {
            memory::gather_from(self.0, from.iter().map(|address| *address as u64), to) == to.len()
        });
        is_whole.then_some(all)
    }

    /// A `str`, cut if it is too long for a name.
    pub fn text(self, address: usize, layout: &Layout) -> Option<String> {
        let address = layout.body(address);
        let head = self.read::<{ TEXT_STATE + 2 }>(address)?;
        let form = Form::of(head.bytes(TEXT_STATE), layout);
        let inside = address.checked_add(form.offset(layout))?;
        let start = if form.is_compact() { inside } else { self.word(inside)? };
        let bytes = self.copy(start, head.word(SIZE).min(MAX_NAME + 1) * form.width())?;
        [1, 2, 4].contains(&form.width()).then(|| Text { bytes: &bytes, form }.to_name())
    }
}
