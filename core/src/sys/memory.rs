//! Reads this process's memory through the kernel, where a bad address is an error and not a crash. That is how a
//! host looks at what other threads may be changing or freeing. All but [`up_to`] may run in a signal's handler.

use libc::iovec;
use std::ptr::without_provenance_mut;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

pub const PAGE: u64 = 4096;
/// The most places that one [`gather`] reads.
pub const MAX_PLACES: usize = 128;

/// Kept, since asking for it is a system call too.
static PID: AtomicI32 = AtomicI32::new(0);

fn pid() -> libc::pid_t {
    if PID.load(Relaxed) == 0 {
        PID.store(std::process::id() as libc::pid_t, Relaxed);
    }
    PID.load(Relaxed)
}

pub(super) fn forget_pid() {
    PID.store(0, Relaxed);
}

fn place(address: u64, length: usize) -> iovec {
    iovec { iov_base: without_provenance_mut(address as usize), iov_len: length }
}

/// A type of which any bits are a value.
///
/// # Safety
/// That must be so.
pub unsafe trait Integer {}
// SAFETY: it is an integer.
unsafe impl Integer for u8 {}
// SAFETY: it is an integer.
unsafe impl Integer for u64 {}

/// Returns how many bytes were read.
fn copy<T: Integer>(pid: libc::pid_t, from: &[iovec], to: &mut [T]) -> usize {
    let to = iovec { iov_base: to.as_mut_ptr().cast(), iov_len: size_of_val(to) };
    // SAFETY: the kernel writes only to `to`, and checks the rest.
    let read = unsafe { libc::process_vm_readv(pid, &to, 1, from.as_ptr(), from.len() as _, 0) };
    read.try_into().unwrap_or(0)
}

pub fn fill<T: Integer>(address: u64, out: &mut [T]) -> Option<()> {
    fill_from(pid(), address, out)
}

/// The same from any process that this one has the right to debug.
pub fn fill_from<T: Integer>(pid: libc::pid_t, address: u64, out: &mut [T]) -> Option<()> {
    (copy(pid, &[place(address, size_of_val(out))], out) == size_of_val(out)).then_some(())
}

pub fn bytes<const N: usize>(address: u64) -> Option<[u8; N]> {
    let mut out = [0; N];
    fill(address, &mut out).map(|()| out)
}

pub fn words<const N: usize>(address: u64) -> Option<[u64; N]> {
    let mut out = [0; N];
    fill(address, &mut out).map(|()| out)
}

pub fn word(address: u64) -> Option<u64> {
    words(address).map(|[word]| word)
}

/// Fills each item from its own address, with one system call. Returns how many were read before one failed.
pub fn gather<T: Integer, const N: usize>(addresses: impl Iterator<Item = u64>, out: &mut [[T; N]]) -> usize {
    gather_from(pid(), addresses, out)
}

pub fn gather_from<T: Integer, const N: usize>(
    pid: libc::pid_t,
    addresses: impl Iterator<Item = u64>,
    out: &mut [[T; N]],
) -> usize {
    let (mut places, size) = ([place(0, 0); MAX_PLACES], size_of::<[T; N]>());
    let count = places.iter_mut().zip(addresses).map(|(its, address)| *its = place(address, size)).count();
    copy(pid, &places[..count], out.as_flattened_mut()) / size
}

/// As many of `count` words as can be read. It allocates, so it is not for a signal handler.
pub fn up_to(address: u64, count: usize) -> Vec<u64> {
    let mut out = vec![0; count];
    let read = copy(pid(), &[place(address, count * 8)], &mut out);
    out.truncate(read / 8);
    out
}
