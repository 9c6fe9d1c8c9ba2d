//! Whether a backend allocates for events like those that it has already had.
//!
//! Its library's own table of imported functions is made to lead through counters, so the core's allocations are not counted.

#![allow(unsafe_code, reason = "it redirects a library's imports")]

use super::trials::{Subject, detach, giving, wanted};
use crate::made_up::{Pass, events};
use anyhow::{Context, Result, bail, ensure};
use object::{Object, ObjectSymbol, ObjectSymbolTable, RelocationTarget};
use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tracetap_core::backend::loader::BackendFile;

/// Any buffer that only grows has stopped by then, or grows seldom.
const ROUNDS: usize = 50;

/// Each takes at most three words. The last two are C++'s `new`.
const ALLOCATORS: [&std::ffi::CStr; 9] = [
    c"malloc",
    c"calloc",
    c"realloc",
    c"posix_memalign",
    c"aligned_alloc",
    c"strdup",
    c"strndup",
    c"_Znwm",
    c"_Znam",
];
type Allocator = unsafe extern "C" fn(usize, usize, usize) -> usize;
const COUNTERS: [Allocator; ALLOCATORS.len()] = [
    count::<0>, count::<1>, count::<2>, count::<3>, count::<4>, count::<5>, count::<6>, count::<7>,
    count::<8>,
];

static ORIGINALS: [AtomicUsize; ALLOCATORS.len()] = [const { AtomicUsize::new(0) }; ALLOCATORS.len()];

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

unsafe extern "C" fn count<const WHICH: usize>(first: usize, second: usize, third: usize) -> usize {
    ALLOCATIONS.set(ALLOCATIONS.get() + 1);
    // SAFETY: it is the function that the backend meant to call, which passes over the words that it does not take.
    unsafe { std::mem::transmute::<usize, Allocator>(ORIGINALS[WHICH].load(Relaxed))(first, second, third) }
}

fn redirect(subject: &Subject) -> Result<()> {
    let image = BackendFile::read(subject.word.clone(), ".".as_ref(), &subject.options.backend_path)?.image;
    let file = object::File::parse(&*image)?;
    let symbols = file.dynamic_symbol_table().context("it has no symbols")?;
    // SAFETY: a zeroed record is valid, and the address is only looked up.
    let base = unsafe {
        let mut info = std::mem::zeroed();
        libc::dladdr(
            subject.backend.table.trace.map_or(ptr::null(), |trace| trace as *const c_void),
            &mut info,
        );
        info.dli_fbase
    };
    for (offset, relocation) in file.dynamic_relocations().into_iter().flatten() {
        let RelocationTarget::Symbol(symbol) = relocation.target() else { continue };
        let name = symbols.symbol_by_index(symbol)?.name_bytes()?;
        let Some(which) = ALLOCATORS.iter().position(|known| known.to_bytes() == name) else { continue };
        // SAFETY: the place is the loaded library's word for that function, which the loader has filled in. No other
        // thread is in the library yet.
        unsafe {
            let (place, page) =
                (base.byte_add(offset as usize).cast::<usize>(), libc::sysconf(libc::_SC_PAGESIZE) as usize);
            let is_writable = libc::mprotect(
                place.map_addr(|address| address / page * page).cast(),
                page,
                libc::PROT_READ | libc::PROT_WRITE,
            ) == 0;
            ensure!(is_writable, "its allocations cannot be counted: {}", std::io::Error::last_os_error());
            ORIGINALS[which].store(place.replace(COUNTERS[which] as usize), Relaxed);
        }
    }
    Ok(())
}

pub fn run(subject: &Subject) -> Result<String> {
    redirect(subject)?;
    let (events, mut attachment) = (events::prepare(&subject.lines)?, subject.attach()?);
    let (pass, events) = (Pass::new(0, None), wanted(&events).collect::<Vec<_>>());
    let mut rounds_with_any = vec![0; events.len()];
    for round in 0..2 * ROUNDS {
        for (event, rounds) in events.iter().zip(&mut rounds_with_any) {
            if round == 0 {
                giving(event);
            }
            ALLOCATIONS.set(0);
            pass.fire(event, &());
            *rounds += usize::from(round >= ROUNDS && ALLOCATIONS.get() > 0);
        }
    }
    detach(&mut attachment)?;
    if let Some((event, _)) = events.iter().zip(rounds_with_any).find(|(_, rounds)| *rounds > ROUNDS / 2) {
        bail!(
            "it allocates each time that it is given {}; keep a buffer in its state for the thread",
            event.text
        );
    }
    Ok("none for an event that it has had before".into())
}
