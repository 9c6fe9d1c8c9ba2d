//! A `getrandom` for our own libraries, which does not fail for the seed of a hash table.
//!
//! If a sandbox refuses that system call, the standard library opens `/dev/urandom` and keeps its number for ever.
//! On a thread with another table of descriptors, or once a daemon has closed it, that number is some other file.

use std::ffi::{c_uint, c_void};
use std::hash::{DefaultHasher, Hash, Hasher};

#[cfg(target_arch = "x86_64")]
std::arch::global_asm!(".globl getrandom", ".hidden getrandom", ".type getrandom, @function", "getrandom: jmp {}", sym getrandom);
#[cfg(target_arch = "aarch64")]
std::arch::global_asm!(".globl getrandom", ".hidden getrandom", ".type getrandom, %function", "getrandom: b {}", sym getrandom);

/// Has the linker take the definition above, in whatever order it meets the libraries.
#[used]
static LINKED: unsafe extern "C" fn(*mut c_void, usize, c_uint) -> isize = libc::getrandom;

/// A caller that needs a secret does not ask for `GRND_INSECURE`, and gets the kernel's refusal.
unsafe extern "C" fn getrandom(buffer: *mut u8, length: usize, flags: c_uint) -> isize {
    // SAFETY: the caller gives a buffer of that length. The kernel has given each program 16 random bytes.
    unsafe {
        let written = libc::syscall(libc::SYS_getrandom, buffer, length, flags) as isize;
        if written >= 0 || flags & libc::GRND_INSECURE == 0 {
            return written;
        }
        let mut hasher = DefaultHasher::new();
        (libc::getauxval(libc::AT_RANDOM) as *const [u8; 16]).as_ref().hash(&mut hasher);
        for place in 0..length {
            (buffer, place).hash(&mut hasher);
            buffer.add(place).write(hasher.finish() as u8);
        }
    }
    length as isize
}
