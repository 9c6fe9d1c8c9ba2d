//! Reads the VM's private memory through the kernel, where a bad address is an error and no fault.
//! All of it may run in a signal handler.

#![allow(unsafe_code, reason = "the boundary with the C library")]

use libc::iovec;
use std::ptr::without_provenance_mut;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

pub const PAGE: u64 = 4096;
/// The most places that one [`gather`] reads.
pub const MOST_PLACES: usize = 128;

/// Kept, since asking for it is a system call too. A forked child samples nothing.
static PID: AtomicI32 = AtomicI32::new(0);

fn pid() -> libc::pid_t {
    if PID.load(Relaxed) == 0 {
        PID.store(std::process::id() as libc::pid_t, Relaxed);
    }
    PID.load(Relaxed)
}

fn place(address: u64, length: usize) -> iovec {
    iovec { iov_base: without_provenance_mut(address as usize), iov_len: length }
}

/// Returns how many bytes were read.
///
/// # Safety
/// Any bits must be a valid `T`.
unsafe fn copy<T>(from: &[iovec], to: &mut [T]) -> usize {
    let to = iovec { iov_base: to.as_mut_ptr().cast(), iov_len: size_of_val(to) };
    // SAFETY: the kernel writes only to `to`, and checks the rest.
    let read = unsafe { libc::process_vm_readv(pid(), &to, 1, from.as_ptr(), from.len() as _, 0) };
    read.try_into().unwrap_or(0)
}

pub fn fill(address: u64, out: &mut [u64]) -> Option<()> {
    // SAFETY: they are integers.
    (unsafe { copy(&[place(address, size_of_val(out))], out) } == size_of_val(out)).then_some(())
}

pub fn bytes<const N: usize>(address: u64) -> Option<[u8; N]> {
    let mut out = [0; N];
    // SAFETY: they are integers.
    (unsafe { copy(&[place(address, N)], &mut out) } == N).then_some(out)
}

pub fn words<const N: usize>(address: u64) -> Option<[u64; N]> {
    let mut out = [0; N];
    fill(address, &mut out).map(|()| out)
}

pub fn word(address: u64) -> Option<u64> {
    words(address).map(|[word]| word)
}

/// Reads `N` words at each address with one system call. Returns how many places were read before
/// one failed.
pub fn gather<const N: usize>(addresses: impl Iterator<Item = u64>, out: &mut [[u64; N]]) -> usize {
    let mut places = [place(0, 0); MOST_PLACES];
    let count = places.iter_mut().zip(addresses).map(|(its, address)| *its = place(address, N * 8)).count();
    // SAFETY: they are integers.
    unsafe { copy(&places[..count], out) / (N * 8) }
}

/// As many of `count` words as can be read. It allocates, so it is not for a signal handler.
pub fn up_to(address: u64, count: usize) -> Vec<u64> {
    let mut out = vec![0; count];
    // SAFETY: they are integers.
    let read = unsafe { copy(&[place(address, count * 8)], &mut out) };
    out.truncate(read / 8);
    out
}
