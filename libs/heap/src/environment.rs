//! A `getenv` for our own libraries, which cannot crash when the program changes its environment.
//!
//! `setenv`, and Perl's `%ENV`, free the memory that the C library's `getenv` may be reading on another thread. A
//! program with one thread has no reason to think of that. Libraries that we depend on read the environment too, so
//! this takes the place of `getenv` in all the code that is linked with it. The symbol is hidden from the program.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char};
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::AsRawFd;
use std::ptr;

/// Memory is read up to the end of a page, past which there may be none.
const PAGE: usize = 4 << 10;
/// Freed memory may hold anything, so these keep a search of it short.
const MAX_VARIABLES: usize = 1 << 16;
const MAX_VALUE: usize = 1 << 20;
const MAX_SEARCHES: usize = 8;

#[cfg(target_arch = "x86_64")]
std::arch::global_asm!(".globl getenv", ".hidden getenv", ".type getenv, @function", "getenv: jmp {}", sym getenv);
#[cfg(target_arch = "aarch64")]
std::arch::global_asm!(".globl getenv", ".hidden getenv", ".type getenv, %function", "getenv: b {}", sym getenv);

/// Has the linker take the definition above, in whatever order it meets the libraries.
#[used]
static LINKED: unsafe extern "C" fn(*const c_char) -> *mut c_char = libc::getenv;

unsafe extern "C" {
    static environ: *const *const c_char;
}

thread_local!(static LAST: RefCell<Option<CString>> = const { RefCell::new(None) });

/// The value lasts until this thread's next call.
unsafe extern "C" fn getenv(name: *const c_char) -> *const c_char {
    // SAFETY: the caller gives a string.
    let start = [unsafe { CStr::from_ptr(name) }.to_bytes(), b"="].concat();
    // SAFETY: neither takes a pointer.
    let is_first_thread = unsafe { libc::syscall(libc::SYS_gettid) == libc::getpid().into() };
    let value = if is_first_thread { search_directly(&start) } else { search_safely(&start) };
    let keep = |last: &RefCell<Option<CString>>| {
        last.replace(value.and_then(|value| CString::new(value).ok()));
        last.borrow().as_ref().map_or(ptr::null(), |value| value.as_ptr())
    };
    LAST.try_with(keep).unwrap_or(ptr::null())
}

fn table() -> *const *const c_char {
    // SAFETY: it is a word of the C library's, which is always there.
    unsafe { (&raw const environ).read_volatile() }
}

/// The first thread is the program's own, where reading the environment is as safe as in any library.
fn search_directly(start: &[u8]) -> Option<Vec<u8>> {
    let table = Some(table()).filter(|table| !table.is_null())?;
    // SAFETY: the table is strings, and then NULL.
    let entries = (0..).map(|place| unsafe { *table.add(place) }).take_while(|entry| !entry.is_null());
    // SAFETY: as above.
    entries
        .map(|entry| unsafe { CStr::from_ptr(entry) })
        .find_map(|it| Some(it.to_bytes().strip_prefix(start)?.into()))
}

/// A search that a change overtakes may go wrong, so two in a row must agree.
fn search_safely(start: &[u8]) -> Option<Vec<u8>> {
    let search = || {
        let mut memory = Memory(io::pipe()?);
        let mut last = (table(), memory.search(table().addr(), start));
        for _ in 1..MAX_SEARCHES {
            let next = (table(), memory.search(table().addr(), start));
            if std::mem::replace(&mut last, next) == last {
                break;
            }
        }
        Ok(last.1)
    };
    tracetap_abi::threads::isolated(search).ok().flatten()
}

/// Reads this process's memory through a pipe, so that a bad address is an error. No sandbox forbids that.
struct Memory((PipeReader, PipeWriter));

impl Memory {
    /// At most this many bytes, and none of the next page.
    fn read(&mut self, address: usize, most: usize) -> Option<Vec<u8>> {
        let Self((reader, writer)) = self;
        let length = most.min(PAGE - address % PAGE);
        // SAFETY: the kernel checks the address, and only reads it. A page always fits in an empty pipe.
        let written =
            unsafe { libc::write(writer.as_raw_fd(), ptr::with_exposed_provenance(address), length) };
        let mut bytes = vec![0; usize::try_from(written).ok().filter(|written| *written > 0)?];
        reader.read_exact(&mut bytes).ok().map(|()| bytes)
    }

    /// A string, cut at this many bytes.
    fn text(&mut self, address: usize, most: usize) -> Option<Vec<u8>> {
        let mut text = Vec::new();
        while text.len() < most {
            let piece = self.read(address.checked_add(text.len())?, most - text.len())?;
            text.extend(piece.iter().take_while(|byte| **byte != 0));
            if piece.contains(&0) {
                break;
            }
        }
        Some(text)
    }

    fn search(&mut self, table: usize, start: &[u8]) -> Option<Vec<u8>> {
        for place in 0..MAX_VARIABLES {
            let entry = self.read(table + place * size_of::<usize>(), size_of::<usize>())?;
            let entry = Some(usize::from_ne_bytes(entry.try_into().ok()?)).filter(|entry| *entry != 0)?;
            if self.text(entry, start.len()).is_some_and(|text| text == start) {
                return self.text(entry + start.len(), MAX_VALUE);
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_that_is_partly_freed_is_searched_without_a_fault() {
        let long = CString::new(format!("SHOP={}", "é".repeat(5000))).unwrap();
        let table =
            [ptr::without_provenance(16), c"SHOPS=no".as_ptr(), c"S".as_ptr(), long.as_ptr(), ptr::null()];
        let mut memory = Memory(io::pipe().unwrap());
        let mut search =
            |table, start| memory.search(table, start).map(|value| String::from_utf8(value).unwrap());
        assert_eq!(search(table.as_ptr().expose_provenance(), b"SHOP="), Some("é".repeat(5000)));
        assert_eq!(search(table.as_ptr().expose_provenance(), b"NONE="), None);
        assert_eq!(search(8, b"SHOP="), None);
    }

    #[test]
    fn the_standard_library_reads_through_it_on_any_thread() {
        let read = || (std::env::var("PATH").unwrap().into_bytes(), LAST.take().unwrap().into_bytes());
        let (value, last) = std::thread::spawn(read).join().unwrap();
        assert!(value == last && Some(value) == search_directly(b"PATH="));
    }
}
