//! From OTP 28, which exports nothing private: measures an entry of another process's dictionary, while
//! that process runs on.
//!
//! All is read through the [kernel](memory), so a heap that moves meanwhile can cause no fault. Nothing that
//! is read is used as a term. It only decides whether `process_info` is asked for the entry.

use super::MAX_SIZE;
use crate::enif::{Immediate, Term, atoms};
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use tracetap_host::memory;

/// How many words of an environment are searched for its process, and of that for its dictionary.
const ENV_WORDS: usize = 12;
const PROCESS_WORDS: usize = 192;
/// The longest chain of entries with one hash that is followed.
const MAX_CHAIN: usize = 64;
/// A collection spoils a measurement, and is soon over.
const TRIES: usize = 3;

struct Offsets {
    /// The address of the VM's array of processes, and its length.
    table: u64,
    length: u64,
    /// The word of a process that points to its dictionary.
    dictionary_word: u64,
}

static PLACES: OnceLock<Offsets> = OnceLock::new();

fn slot(table: u64, length: u64, pid: u64) -> u64 {
    table.wrapping_add((pid >> 4 & (length - 1)) * 8)
}

/// `tracetap_nif:find_dictionaries(ProcessLimit, Key, Value)`: the caller's dictionary has this entry.
pub fn locate([limit, key, value]: [Term; 3]) -> Immediate {
    let find = || {
        let (pid, length) =
            (key.env.caller().bits(), limit.as_u64().filter(|limit| limit.is_power_of_two())?);
        let pointers = memory::up_to(key.env.raw().addr() as u64, ENV_WORDS);
        let process = pointers.into_iter().find(|address| memory::word(*address) == Some(pid))?;
        let table =
            tables(length).into_iter().find(|its| memory::word(slot(*its, length, pid)) == Some(process))?;
        let words = (0..).zip(memory::up_to(process, PROCESS_WORDS));
        let mut fitting =
            words.filter(|(_, word)| look_up(*word, key.raw() as u64) == Some(Some(value.raw() as u64)));
        let (dictionary_word, _) = fitting.next().filter(|_| fitting.next().is_none())?;
        Some(PLACES.get_or_init(|| Offsets { table, length, dictionary_word }))
    };
    if find().is_some() { atoms::r#true() } else { atoms::r#false() }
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

/// `tracetap_nif:has_small_entry(Pid, Key)`, where the key is an atom.
pub fn has_small_entry([pid, key]: [Term; 2]) -> Immediate {
    let (pid, key) = (pid.raw() as u64, key.raw() as u64);
    let value = || {
        let places = PLACES.get()?;
        let process = memory::word(slot(places.table, places.length, pid))?;
        (memory::word(process)? == pid).then_some(())?;
        match memory::word(process + places.dictionary_word * 8)? {
            0 => Some(None),
            dictionary => look_up(dictionary, key),
        }
    };
    let measure = || {
        let before = value()?;
        let is_small = before.map_or(Some(false), is_small)?;
        (value()? == before).then_some(is_small)
    };
    if (0..TRIES).find_map(|_| measure()) == Some(true) { atoms::r#true() } else { atoms::r#false() }
}

const LIST: u64 = 1;
const BOXED: u64 = 2;
const IMMEDIATE: u64 = 3;

/// The word of an atom's value in the `ProcDict` at this address, if it has one. `None` if that is not
/// as it should be.
fn look_up(dictionary: u64, key: u64) -> Option<Option<u64>> {
    let sizes = memory::word(dictionary)?;
    let (mask, used, hash) = (u64::from(sizes as u32), sizes >> 32, key >> 6);
    let place = if hash & mask < used { hash & mask } else { hash & mask >> 1 };
    // It is `{Key, Value}`, or a list of those.
    let mut chain = memory::word(dictionary.wrapping_add((3 + place) * 8))?;
    for _ in 0..MAX_CHAIN {
        let [entry, rest] = match chain & 3 {
            LIST => memory::words(chain & !7)?,
            BOXED => [chain, IMMEDIATE],
            IMMEDIATE => return Some(None),
            _ => return None,
        };
        match memory::words::<3>(entry & !7)? {
            [header, ..] if header != 2 << 6 => return None,
            [_, its, value] if its == key => return Some(Some(value)),
            _ => chain = rest,
        }
    }
    None
}

/// Whether the term of this word is small, and of kinds that are known here: a fun or a large map is
/// not. `None` if it is not as a term should be.
fn is_small(term: u64) -> Option<bool> {
    let (mut pending, mut words) = (vec![term], 0);
    while let Some(term) = pending.pop() {
        let address = term & !7;
        // Where its parts are, how many, and how many other words it has.
        let (parts, count, others) = match term & 3 {
            IMMEDIATE => continue,
            LIST => (address, 2, 0),
            BOXED => match memory::word(address).map(|header| (header & 0x3f, header >> 6))? {
                // A tuple or a native record.
                (0x00 | 0x1c, size) => (address + 8, size, 1),
                // A small map: its size, its keys' tuple, and its values.
                (0x2c, kind) if kind & 3 == 0 => {
                    (address + 16, memory::word(address + 8)?.saturating_add(1), 2)
                }
                // A big integer, a reference, a float, a bit string, or another node's pid, port or reference.
                (0x08 | 0x0c | 0x10 | 0x18 | 0x20 | 0x24 | 0x30 | 0x34 | 0x38, size) => {
                    (address, 0, 1 + size)
                }
                (tag, _) => return (tag & 3 == 0).then_some(false),
            },
            _ => return None,
        };
        words = count.saturating_add(others).saturating_add(words);
        if words > MAX_SIZE as u64 {
            return Some(false);
        }
        let known = pending.len();
        pending.resize(known + count as usize, 0);
        if count > 0 {
            memory::fill(parts, &mut pending[known..])?;
        }
    }
    Some(true)
}
