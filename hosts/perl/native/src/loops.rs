//! Other modules' run loops: how Coro is given ours, and what another is called.

use libc::{PF_W, PT_GNU_RELRO, PT_LOAD, dl_phdr_info};
use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, ptr, slice};

/// `Devel::Cover` for a function in `auto/Devel/Cover/Cover.so`, and the file's path for one elsewhere.
pub fn module_of(function: usize) -> String {
    // SAFETY: `dladdr` only looks the address up. It fills the zeroed record with a loaded library's name.
    let path = unsafe {
        let mut library: libc::Dl_info = mem::zeroed();
        if libc::dladdr(ptr::without_provenance(function), &mut library) == 0 || library.dli_fname.is_null() {
            return "another module".into();
        }
        CStr::from_ptr(library.dli_fname).to_string_lossy()
    };
    let folder = path.rsplit_once("/auto/").and_then(|(_, file)| file.rsplit_once('/'));
    folder.map_or_else(|| path.to_string(), |(folder, _)| folder.replace('/', "::"))
}

struct Segment {
    kind: u32,
    is_writable: bool,
    addresses: Range<usize>,
}

impl Segment {
    fn holds(&self, address: usize) -> bool {
        self.kind == PT_LOAD && self.addresses.contains(&address)
    }
}

/// The segments of the loaded library that holds this address.
fn segments_around(address: usize) -> Vec<Segment> {
    unsafe extern "C" fn visit(library: *mut dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
        // SAFETY: the C library lends the record and its headers, and `search` is the pair below.
        let (base, headers, (address, found)) = unsafe {
            let dl_phdr_info { dlpi_addr, dlpi_phdr, dlpi_phnum, .. } = *library;
            let search = &mut *search.cast::<(usize, Vec<Segment>)>();
            (dlpi_addr as usize, slice::from_raw_parts(dlpi_phdr, dlpi_phnum.into()), search)
        };
        let segments = headers.iter().map(|header| {
            let start = base.wrapping_add(header.p_vaddr as usize);
            let addresses = start..start + header.p_memsz as usize;
            Segment { kind: header.p_type, is_writable: header.p_flags & PF_W != 0, addresses }
        });
        if segments.clone().any(|segment| segment.holds(*address)) {
            found.extend(segments);
        }
        (!found.is_empty()).into()
    }
    let mut search = (address, Vec::new());
    // SAFETY: the pair outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.1
}

/// Has the library that holds `inside` use the function `new` where it used `old`. False if it cannot.
///
/// Coro resets each new coroutine to perl's default loop, and has no hook between that and the loop's start.
/// But it gets that loop's address as any library does, from a word that the dynamic loader has filled in.
///
/// # Safety
/// The library must stay loaded meanwhile, and `new` must be able to stand in for `old`.
pub unsafe fn redirect(inside: usize, old: usize, new: usize) -> bool {
    const WORD: usize = size_of::<usize>();
    let segments = segments_around(inside);
    // A module that is linked into perl has no such word of its own.
    if segments.iter().any(|segment| segment.holds(old)) {
        return false;
    }
    // SAFETY: it takes no pointer.
    let page_size = unsafe { libc::getauxval(libc::AT_PAGESZ) } as usize;
    let page_of = |address: usize| address & !(page_size - 1);
    // The loader makes these pages read-only when it has filled them in.
    let relro = segments.iter().find(|segment| segment.kind == PT_GNU_RELRO);
    let sealed = relro.map_or(0..0, |relro| page_of(relro.addresses.start)..page_of(relro.addresses.end));
    let protect = |address, access| {
        let page = ptr::with_exposed_provenance_mut(page_of(address));
        // SAFETY: it is a page of the library's data, and stays readable.
        !sealed.contains(&address)
            || unsafe { libc::mprotect(page, page_size, libc::PROT_READ | access) } == 0
    };
    let data = segments.iter().filter(|segment| segment.kind == PT_LOAD && segment.is_writable);
    let addresses = data.flat_map(|Segment { addresses, .. }| {
        (addresses.start.next_multiple_of(WORD)..addresses.end & !(WORD - 1)).step_by(WORD)
    });
    let mut is_redirected = false;
    for address in addresses {
        // SAFETY: it is aligned and mapped, and is written only while its page allows that.
        let word = unsafe { AtomicUsize::from_ptr(ptr::with_exposed_provenance_mut(address)) };
        if word.load(Relaxed) == old {
            if !protect(address, libc::PROT_WRITE) {
                return false;
            }
            word.store(new, Relaxed);
            protect(address, 0);
            is_redirected = true;
        }
    }
    is_redirected
}
