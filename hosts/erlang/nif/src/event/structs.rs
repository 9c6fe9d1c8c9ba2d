//! The fields that each Elixir struct hides from `inspect`, as the event path reads them. The armer
//! [finds them out](crate::arm::structs). Until it has, all the fields of a struct with an `Inspect` of its own are hidden.

#![allow(unsafe_code, reason = "a list of fields is kept as its address")]

use crate::enif::{Immediate, Term, atoms};
use crate::tables::atom_slots::AtomSlots;
use crate::vm::wakeup::ARMER;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// What stands for a hidden field's value.
pub const MASK: &str = "***";

/// By the struct's name: one of the numbers below, or the address of its hidden fields.
static STRUCTS: AtomSlots<{ 1 << 14 }> = AtomSlots::new();
static HAS_ANY: AtomicBool = AtomicBool::new(false);

const UNKNOWN: u64 = 0;
const UNEXAMINED: u64 = 1;
/// It is unexamined, and has been in an event.
const AWAITED: u64 = 2;

#[derive(Clone, Copy)]
pub enum Hidden {
    All,
    Fields(&'static [Immediate]),
}

impl Hidden {
    /// `None` unless the map is a struct that hides something.
    #[inline]
    pub fn of(map: Term) -> Option<Self> {
        HAS_ANY.load(Relaxed).then(|| Self::find(map))?
    }

    #[inline(never)]
    fn find(map: Term) -> Option<Self> {
        let name = map
            .get(map.env.lend(atoms::__struct__()))
            .filter(|name| name.is_immediate())?
            .promised_immediate();
        match STRUCTS.get(name) {
            UNKNOWN => None,
            UNEXAMINED => {
                STRUCTS.exchange(name, UNEXAMINED, AWAITED);
                ARMER.replan();
                Some(Self::All)
            }
            AWAITED => Some(Self::All),
            // SAFETY: `set_hidden` has stored the address, of a list that is never freed.
            address => Some(unsafe { &*ptr::with_exposed_provenance::<Vec<Immediate>>(address as usize) })
                .filter(|fields| !fields.is_empty())
                .map(|fields| Self::Fields(fields)),
        }
    }

    pub fn has(self, key: Term) -> bool {
        match self {
            Self::All => !key.is(atoms::__struct__()) && !key.is(atoms::__exception__()),
            Self::Fields(fields) => fields.iter().any(|field| key.is(*field)),
        }
    }
}

/// The struct has an `Inspect` of its own. What is known of it already stands.
pub fn note(name: Immediate) {
    if STRUCTS.get(name) == UNKNOWN {
        STRUCTS.set(name, UNEXAMINED);
        HAS_ANY.store(true, Relaxed);
    }
}

/// A module is about to be loaded. It runs on the event path.
#[inline(never)]
pub fn note_module(module: Term) -> Option<()> {
    let (buffer, name) = (&mut [0; 1024], &mut [0; 1024]);
    let rest = module.atom_name(buffer)?.strip_prefix("Elixir.Inspect.")?;
    let length = "Elixir.".len() + rest.len();
    name.iter_mut().zip("Elixir.".bytes().chain(rest.bytes())).for_each(|(place, byte)| *place = byte);
    note(module.env.any_atom(&name[..length], true)?.promised_immediate());
    Some(())
}

pub fn is_awaited(name: Immediate) -> bool {
    STRUCTS.get(name) == AWAITED
}

/// The list is a `Vec`, so that its address is one word.
pub fn set_hidden(name: Immediate, fields: &'static Vec<Immediate>) {
    STRUCTS.set(name, ptr::from_ref(fields).expose_provenance() as u64);
    HAS_ANY.fetch_or(!fields.is_empty(), Relaxed);
}
