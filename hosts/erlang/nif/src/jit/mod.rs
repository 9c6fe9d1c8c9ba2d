//! The private memory of the x86-64 JIT, for the profiler and for the direct route. Nothing here is written or
//! followed, but through the kernel, until one of those has proved it in this very VM.

#![allow(unsafe_code, reason = "the boundary with the VM's private memory")]

pub mod breakpoint;
pub mod match_context;
pub mod module;
pub mod on_load;
pub mod places;
pub mod pointer;
pub mod process;
pub mod x86;

use crate::enif::owned::Owned;
use crate::enif::sys;

/// The make-believe module that holds the JIT's own entry points.
pub const STUBS: &str = "erts_beamasm";

/// The VM would crash on a word that only looks like an atom. But the external format can name an atom by
/// its number, and there the VM checks.
pub fn atom_text(word: u32) -> Option<String> {
    let [_, high, middle, low] = (word >> 6).to_be_bytes();
    let external = [131, b'K', high, middle, low];
    let atom = Owned::make(|env| {
        let mut term = 0;
        // SAFETY: the buffers outlive the call, and the term is used only if the VM has made it.
        unsafe {
            let read = sys::enif_binary_to_term(env.raw(), external.as_ptr(), external.len(), &mut term, 0);
            if read == 0 { env.list([]) } else { env.adopt(term) }
        }
    });
    atom.term().to_text().filter(|_| atom.term().raw() == word as usize)
}
