//! The atoms that the event path compares with, made when the library is loaded.

use super::{Env, Immediate};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Makes a module with a function for each atom, and `make`, which must run before any of them.
macro_rules! atoms {
    (mod $module:ident: $($name:ident $(= $text:literal)?)*) => {
        mod $module {
            use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
            use $crate::enif::{Env, Immediate};

            #[allow(non_camel_case_types, reason = "each is spelt as its atom")]
            enum Index { $($name),* }

            const NAMES: &[&str] = &[$([$($text,)? stringify!($name)][0]),*];

            /// Relaxed, since the VM publishes the library to other threads only after `make` has run.
            static ATOMS: [AtomicU64; NAMES.len()] = [const { AtomicU64::new(0) }; NAMES.len()];

            $(#[inline]
            pub fn $name() -> Immediate {
                Immediate::of_task(ATOMS[Index::$name as usize].load(Relaxed))
            })*

            pub fn make(env: Env) {
                for (atom, name) in ATOMS.iter().zip(NAMES) {
                    atom.store(env.atom(name.trim_start_matches("r#")).bits(), Relaxed);
                }
            }
        }
    };
}
pub(crate) use atoms;

atoms! {
    mod common: ok trace discard remove trace_status extra match_spec_result tracetap_direct sample traced_call tracetap_nif undefined complete port spawn spawned r#true r#false file line
    call return_from exception_from __struct__ __exception__ gc_minor_end gc_major_end
}
pub use common::*;

static EMPTY_LIST: AtomicUsize = AtomicUsize::new(0);

/// No atom, but one word like them.
#[inline]
pub fn empty_list() -> Immediate {
    Immediate(EMPTY_LIST.load(Relaxed))
}

pub fn make(env: Env) {
    EMPTY_LIST.store(env.list([]).raw(), Relaxed);
    common::make(env);
}
