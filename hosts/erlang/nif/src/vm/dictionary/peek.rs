//! From OTP 28, which exports nothing private: measures an entry of another process's dictionary, while
//! that process runs on.
//!
//! All is read through the [kernel](memory), so a heap that moves meanwhile can cause no fault. Nothing that
//! is read of such a process is used as a term. It only decides whether `process_info` is asked for the entry.

use super::MAX_SIZE;
use crate::enif::{Immediate, Term, atoms};
use crate::vm::peek::processes::{self, PROCESS_WORDS};
use std::sync::OnceLock;
use tracetap_host::memory;

/// The longest chain of entries with one hash that is followed.
const MAX_CHAIN: usize = 64;
/// A collection spoils a measurement, and is soon over.
const TRIES: usize = 3;

/// The word of a process that points to its dictionary.
static DICTIONARY_WORD: OnceLock<u64> = OnceLock::new();

/// `tracetap_nif:find_dictionaries(ProcessLimit, Key, Value)`: the caller's dictionary has this entry.
pub fn locate([limit, key, value]: [Term; 3]) -> Immediate {
    let find = || {
        let process = processes::locate(limit)?;
        let words = (0..).zip(memory::up_to(process, PROCESS_WORDS));
        let mut fitting =
            words.filter(|(_, word)| look_up(*word, key.raw() as u64) == Some(Some(value.raw() as u64)));
        let (dictionary_word, _) = fitting.next().filter(|_| fitting.next().is_none())?;
        Some(DICTIONARY_WORD.get_or_init(|| dictionary_word))
    };
    if find().is_some() { atoms::r#true() } else { atoms::r#false() }
}

/// `tracetap_nif:has_small_entry(Pid, Key)`, where the key is an atom.
pub fn has_small_entry([pid, key]: [Term; 2]) -> Immediate {
    let (pid, key) = (pid.raw() as u64, key.raw() as u64);
    let value = || entry(pid, key);
    let measure = || {
        let before = value()?;
        let is_small = before.map_or(Some(false), is_small)?;
        (value()? == before).then_some(is_small)
    };
    if (0..TRIES).find_map(|_| measure()) == Some(true) { atoms::r#true() } else { atoms::r#false() }
}

/// As [`look_up`], in a process's dictionary.
pub(super) fn entry(pid: u64, key: u64) -> Option<Option<u64>> {
    match memory::word(processes::address(pid)? + DICTIONARY_WORD.get()? * 8)? {
        0 => Some(None),
        dictionary => look_up(dictionary, key),
    }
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
