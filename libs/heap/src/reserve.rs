//! Memory for when the system has no more to give. In Rust a failed allocation ends the program, which may be
//! running well in the memory that it has. The reserve takes up no memory until it is used.

use std::alloc::Layout;
use std::cell::UnsafeCell;
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Each size of block has an area of its own.
const SIZES: [usize; 5] = [128, 1 << 10, 8 << 10, 32 << 10, 128 << 10];
const AREA: usize = 512 << 10;
const ALIGNMENT: usize = 128;

#[repr(C, align(128))]
struct Reserve {
    bytes: UnsafeCell<[[u8; AREA]; SIZES.len()]>,
    is_taken: [[AtomicBool; AREA / SIZES[0]]; SIZES.len()],
}

// SAFETY: a block belongs to whoever has set its flag.
unsafe impl Sync for Reserve {}

static RESERVE: Reserve = Reserve {
    bytes: UnsafeCell::new([[0; AREA]; SIZES.len()]),
    is_taken: [const { [const { AtomicBool::new(false) }; AREA / SIZES[0]] }; SIZES.len()],
};

/// A block of zeros, or null.
#[cold]
pub fn take(layout: Layout) -> *mut u8 {
    let fits = |size: usize| layout.size() <= size && layout.align() <= ALIGNMENT;
    for (area, size) in SIZES.into_iter().enumerate().filter(|(_, size)| fits(*size)) {
        let mut flags = RESERVE.is_taken[area][..AREA / size].iter();
        if let Some(index) = flags.position(|flag| !flag.load(Relaxed) && !flag.swap(true, Acquire)) {
            let block = RESERVE.bytes.get().cast::<u8>().wrapping_add(area * AREA + index * size);
            // SAFETY: the block lies within its area, and is now ours.
            unsafe { block.write_bytes(0, layout.size()) };
            return block;
        }
    }
    ptr::null_mut()
}

fn offset(block: *mut u8) -> usize {
    block.addr().wrapping_sub(RESERVE.bytes.get().addr())
}

#[inline]
pub fn holds(block: *mut u8) -> bool {
    offset(block) < AREA * SIZES.len()
}

#[cold]
pub fn give_back(block: *mut u8) {
    let (area, within) = (offset(block) / AREA, offset(block) % AREA);
    RESERVE.is_taken[area][within / SIZES[area]].store(false, Release);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_do_not_overlap_and_can_be_taken_again() {
        let layout = Layout::new::<[u8; 20_000]>();
        let take_all =
            || Vec::from_iter(std::iter::repeat_with(|| take(layout)).take_while(|it| !it.is_null()));
        let blocks = take_all();
        assert_eq!(blocks.len(), 16 + 4);
        assert!(
            blocks.windows(2).all(|pair| holds(pair[1]) && pair[0].addr() + layout.size() <= pair[1].addr())
        );
        blocks.iter().copied().for_each(give_back);
        assert_eq!(take_all(), blocks);
    }
}
