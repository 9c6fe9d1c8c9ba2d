//! Finds where a process is in memory.

#![allow(unsafe_code, reason = "it searches the VM's static data")]

use crate::enif::Term;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use tracetap_host::memory;

/// How many words of an environment are searched for its process, and of that for anything.
const ENV_WORDS: usize = 12;
pub const PROCESS_WORDS: usize = 192;

#[derive(Clone, Copy)]
struct Table {
    /// The address of the VM's array of processes, and its length.
    start: u64,
    length: u64,
    /// Where in a pid its place in that begins.
    shift: u32,
}

static TABLE: OnceLock<Table> = OnceLock::new();

impl Table {
    fn address(self, pid: u64) -> Option<u64> {
        let process = memory::word(self.start.wrapping_add((pid >> self.shift & (self.length - 1)) * 8))?;
        (memory::word(process)? == pid).then_some(process)
    }
}

/// In a NIF call, given the VM's limit of processes: finds the table, and returns the caller's address.
pub fn locate(limit: Term) -> Option<u64> {
    let (pid, length) = (limit.env.caller().bits(), limit.as_u64().filter(|limit| limit.is_power_of_two())?);
    let pointers = memory::up_to(limit.env.raw().addr() as u64, ENV_WORDS);
    let process = pointers.into_iter().find(|address| memory::word(*address) == Some(pid))?;
    if TABLE.get().is_none() {
        let mut all =
            tables(length).into_iter().flat_map(|start| [4, 32].map(|shift| Table { start, length, shift }));
        let _ = TABLE.set(all.find(|table| table.address(pid) == Some(process))?);
    }
    Some(process)
}

/// `None` if it has ended, or the table has not been found.
pub fn address(pid: u64) -> Option<u64> {
    TABLE.get()?.address(pid)
}

/// What may be the array of processes: each word of the VM's static data that is two before this length.
fn tables(length: u64) -> Vec<u64> {
    unsafe extern "C" fn first(info: *mut libc::dl_phdr_info, _: usize, segments: *mut c_void) -> c_int {
        // SAFETY: the C library passes an object's description, and the vector that it was given.
        let (info, segments) = unsafe { (&*info, &mut *segments.cast::<Vec<(u64, u64)>>()) };
        // SAFETY: that has this many headers.
        let headers = unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
        let data = headers.iter().filter(|its| its.p_type == libc::PT_LOAD && its.p_flags & libc::PF_W != 0);
        segments.extend(data.map(|its| ((info.dlpi_addr + its.p_vaddr) & !7, its.p_memsz)));
        // The first object is the program.
        1
    }
    const STRIDE: usize = 4096;
    let (mut segments, mut found) = (Vec::<(u64, u64)>::new(), Vec::new());
    // SAFETY: the function is given the vector that it expects.
    unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut segments).cast()) };
    for address in segments.into_iter().flat_map(|(start, size)| (start..start + size).step_by(STRIDE * 8)) {
        let words = memory::up_to(address, STRIDE + 2);
        found.extend(words.windows(3).filter(|its| u64::from(its[2] as u32) == length).map(|its| its[0]));
    }
    found
}
