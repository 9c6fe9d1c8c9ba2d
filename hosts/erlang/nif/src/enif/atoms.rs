//! The atoms that the event path compares with, made when the library is loaded.

use super::{Env, Immediate};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

macro_rules! atoms {
    ($($name:ident)*) => {
        #[allow(non_camel_case_types, reason = "each is spelt as its atom")]
        enum Place { $($name),* }

        const NAMES: &[&str] = &[$(stringify!($name)),*];

        $(#[inline]
        pub fn $name() -> Immediate {
            Immediate(ATOMS[Place::$name as usize].load(Relaxed))
        })*
    };
}

atoms! {
    ok trace discard remove trace_status extra match_spec_result wordsize returns held
    call return_from exception_from send send_to_non_existing_process spawn spawned exit
    gc_minor_start gc_minor_end gc_major_start gc_major_end
}

/// Relaxed, since the VM publishes the library to other threads only after `make` has run.
static ATOMS: [AtomicUsize; NAMES.len()] = [const { AtomicUsize::new(0) }; NAMES.len()];

static EMPTY_LIST: AtomicUsize = AtomicUsize::new(0);

/// No atom, but one word like them.
#[inline]
pub fn empty_list() -> Immediate {
    Immediate(EMPTY_LIST.load(Relaxed))
}

pub fn make(env: Env) {
    EMPTY_LIST.store(env.list([]).raw(), Relaxed);
    ATOMS.iter().zip(NAMES).for_each(|(atom, name)| atom.store(env.atom(name).0, Relaxed));
}
