//! A number that native code sets and a match spec tests.
//!
//! A match spec can read nothing that changes but the node's trace control word, which is other
//! tools' too. But its constants share a large binary's bytes, so it sees what is written there. The
//! binary is never freed, and is in no term but the host's own match specs.

use super::owned::Owned;
use super::{Env, Term};
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use tracetap_host::lock;

/// The VM copies a binary of 64 bytes or less.
const BYTES: usize = 72;

pub struct Switch {
    binary: Mutex<Owned>,
    pub number: &'static AtomicU32,
}

impl Switch {
    pub fn new() -> Self {
        let binary = Owned::make(|env| env.binary(&[0; BYTES]));
        let bytes = binary.term().as_bytes().expect("it is a binary").as_ptr();
        // SAFETY: the VM aligns a binary's bytes to a word, and never moves a large one's. A switch is
        // static, so they are never freed. The VM only compares them, and any mixture of two numbers will do.
        let number = unsafe { AtomicU32::from_ptr(bytes.cast_mut().cast()) };
        Self { binary: Mutex::new(binary), number }
    }

    /// `{Binary, Zeros}`, which are equal while the number is 0.
    pub fn to_term<'e>(&self, env: Env<'e>) -> Term<'e> {
        env.tuple([env.copy(lock(&self.binary).term()), env.binary(&[0; BYTES])])
    }
}
