//! The pointers through which the JIT's shared code calls C. Each is an aligned word among that code, so one
//! atomic store redirects it, and no instruction changes.

use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use tracetap_host::memory;

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: extern "C" fn(*mut c_void, &mut u64) -> c_int, last: &mut u64) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> u64;
}

/// Where the C code that this thread is in will return to. The JIT's code has no tables for unwinding, so within a
/// call from the JIT that is the last frame that can be found.
pub fn outermost_return() -> u64 {
    extern "C" fn visit(frame: *mut c_void, last: &mut u64) -> c_int {
        // SAFETY: the unwinder lends the frame.
        *last = Some(unsafe { _Unwind_GetIP(frame) }).filter(|address| *address != 0).unwrap_or(*last);
        0
    }
    let mut last = 0;
    // SAFETY: the visitor only writes to `last`.
    unsafe { _Unwind_Backtrace(visit, &mut last) };
    last
}

pub struct Pointer {
    /// The same word, in the mapping through which the JIT itself writes.
    writable: &'static AtomicUsize,
    /// The VM's function.
    pub original: usize,
}

struct Mapping<'a> {
    start: u64,
    end: u64,
    rights: &'a str,
    offset: u64,
    /// The device and the inode.
    file: [&'a str; 2],
}

impl<'a> Mapping<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (mut fields, number) = (line.split_ascii_whitespace(), |text| u64::from_str_radix(text, 16).ok());
        let (start, end) = fields.next()?.split_once('-')?;
        let (rights, offset, file) = (fields.next()?, fields.next()?, [fields.next()?, fields.next()?]);
        Some(Self { start: number(start)?, end: number(end)?, rights, offset: number(offset)?, file })
    }
}

/// The JIT maps its memory twice, or else once as writable too.
pub fn writable_address(address: u64, maps: &str) -> Option<u64> {
    let mappings = || maps.lines().filter_map(Mapping::parse);
    let code = mappings().find(|its| (its.start..its.end).contains(&address) && its.rights.contains('x'))?;
    if code.rights.starts_with("rwx") {
        return Some(address);
    }
    let offset = code.offset + (address - code.start);
    let mut twins =
        mappings().filter(|its| (code.rights, its.rights) == ("r-xs", "rw-s") && its.file == code.file);
    twins.find_map(|its| Some(its.start + offset.checked_sub(its.offset)?).filter(|twin| *twin < its.end))
}

/// The start of the program or library that holds an address.
fn object_of(address: usize) -> Option<usize> {
    // SAFETY: a zeroed record is valid, and the address is only looked up.
    unsafe {
        let mut info = std::mem::zeroed();
        (libc::dladdr(std::ptr::without_provenance(address), &mut info) != 0).then_some(info.dli_fbase.addr())
    }
}

impl Pointer {
    /// The one of the `call [rip + n]` that returns to `site`. `maps` is the text of `/proc/self/maps`.
    pub fn before(site: u64, maps: &str) -> Result<Self, &'static str> {
        let call = memory::bytes(site.wrapping_sub(6)).ok_or("process_vm_readv is forbidden")?;
        let [0xff, 0x15, a, b, c, d] = call else {
            return Err("the VM does not call its tracing through a pointer");
        };
        let address = site.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into());
        let writable = writable_address(address, maps).filter(|_| address.is_multiple_of(8));
        let writable = writable.ok_or("the JIT's memory cannot be written")?;
        let original = memory::word(address).filter(|word| memory::word(writable) == Some(*word));
        let vm = object_of(crate::enif::sys::enif_alloc_env as *const () as usize);
        let original =
            original.map(|word| word as usize).filter(|word| vm.is_some() && object_of(*word) == vm);
        let original = original.ok_or("another tool has redirected the VM's tracing")?;
        // SAFETY: the word is aligned and writable, and the VM never frees its shared code.
        Ok(Self { writable: unsafe { AtomicUsize::from_ptr(writable as *mut usize) }, original })
    }

    /// Changes where it leads, unless it no longer leads to `from`.
    ///
    /// # Safety
    /// `to` must be a function that can stand in for the VM's on any scheduler, and is never unloaded.
    pub unsafe fn redirect(&self, from: usize, to: usize) -> bool {
        self.writable.compare_exchange(from, to, SeqCst, SeqCst).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::writable_address;

    #[test]
    fn code_is_written_only_through_its_own_twin() {
        let maps = "1000-3000 rw-s 0 00:01 7 /memfd:other\n4000-6000 rw-s 0 00:01 9 /memfd:vmem\n\
                    7000-9000 r-xs 0 00:01 9 /memfd:vmem\na000-b000 rwxp 0 00:00 0\nb000-c000 r-xp 0 00:01 7 /bin/x";
        let found = [0x8008, 0xa010, 0xb000, 0x4000].map(|address| writable_address(address, maps));
        assert_eq!(found, [Some(0x5008), Some(0xa010), None, None]);
    }
}
