//! What each of tracetap's libraries gets by saying `use tracetap_heap as _`: an allocator, and its own
//! [`getenv`](environment) and [`getrandom`](random).
//!
//! They share `malloc` with the traced program. Once glibc has freed a large block, it takes all blocks of
//! that size from its arenas, the program's too, and keeps them there when they are freed. Tracers' threads
//! come and go, so every arena would grow to hold a tracer's buffers for good. Here a large block is a
//! mapping of its own, which `malloc` never sees. If the system refuses a block, it comes from the [reserve].

#![allow(unsafe_code, reason = "it is the boundary with the system's memory")]

mod environment;
mod random;
mod reserve;

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr;

const LARGE: usize = 32 << 10;
const MIN_PAGE: usize = 4 << 10;
const MAX_ALIGNMENT: usize = 128;

struct Heap;

#[global_allocator]
static HEAP: Heap = Heap;

fn is_large(size: usize, layout: Layout) -> bool {
    size >= LARGE && layout.align() <= MAX_ALIGNMENT
}

/// A mapping starts on a page. A large block that `malloc` has had to give starts this far into one.
const UNMAPPED_OFFSET: usize = MAX_ALIGNMENT;

fn is_unmapped(start: *mut u8) -> bool {
    start.addr() % MIN_PAGE == UNMAPPED_OFFSET
}

fn unmapped_layout(size: usize) -> Option<Layout> {
    Layout::from_size_align(size.checked_add(UNMAPPED_OFFSET)?, MIN_PAGE).ok()
}

/// Its bytes are zero. If the kernel refuses a mapping, `malloc` may still have room.
fn large_block(size: usize) -> *mut u8 {
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the kernel chooses a place that is free.
    let mapping = unsafe { libc::mmap(ptr::null_mut(), size, access, kind, -1, 0) };
    if mapping != libc::MAP_FAILED {
        return mapping.cast();
    }
    // SAFETY: the size is not zero.
    let block =
        unmapped_layout(size).map_or(ptr::null_mut(), |layout| unsafe { System.alloc_zeroed(layout) });
    if block.is_null() { block } else { block.wrapping_add(UNMAPPED_OFFSET) }
}

// SAFETY: a block's address and its layout, which its owner gives back with it, say where it came from.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let is_large = is_large(layout.size(), layout);
        // SAFETY: the caller's promise.
        let block = if is_large { large_block(layout.size()) } else { unsafe { System.alloc(layout) } };
        if block.is_null() { reserve::take(layout) } else { block }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let is_large = is_large(layout.size(), layout);
        // SAFETY: the caller's promise.
        let small_block = || unsafe { System.alloc_zeroed(layout) };
        let block = if is_large { large_block(layout.size()) } else { small_block() };
        if block.is_null() { reserve::take(layout) } else { block }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe {
            if reserve::holds(start) {
                reserve::give_back(start);
            } else if !is_large(layout.size(), layout) {
                System.dealloc(start, layout);
            } else if let Some(whole) = unmapped_layout(layout.size()).filter(|_| is_unmapped(start)) {
                System.dealloc(start.sub(UNMAPPED_OFFSET), whole);
            } else {
                libc::munmap(start.cast(), layout.size());
            }
        }
    }

    unsafe fn realloc(&self, start: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise, which is also that the size suits the alignment.
        unsafe {
            match (is_large(layout.size(), layout), is_large(size, layout)) {
                _ if reserve::holds(start) => {}
                (false, false) => {
                    let block = System.realloc(start, layout, size);
                    if !block.is_null() {
                        return block;
                    }
                }
                (true, true) if !is_unmapped(start) => {
                    let mapping = libc::mremap(start.cast(), layout.size(), size, libc::MREMAP_MAYMOVE);
                    if mapping != libc::MAP_FAILED {
                        return mapping.cast();
                    }
                }
                _ => {}
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(start, size.min(layout.size()));
                self.dealloc(start, layout);
            }
            moved
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_keeps_its_bytes_at_every_size_and_a_large_one_is_not_malloc_s() {
        let mut bytes = Vec::new();
        for size in [100, LARGE - 1, LARGE, 50 * LARGE + 1, LARGE + 1, LARGE - 1, 100] {
            bytes.extend((bytes.len()..size).map(|place| (place % 251) as u8));
            bytes.truncate(size);
            bytes.shrink_to_fit();
            assert!(bytes.iter().enumerate().all(|(place, byte)| usize::from(*byte) == place % 251));
            // A block that malloc has mapped begins after a header.
            assert!(size < LARGE || bytes.as_ptr().addr() % MIN_PAGE == 0);
        }
        assert!(vec![0u8; LARGE].iter().all(|byte| *byte == 0));
    }
}
