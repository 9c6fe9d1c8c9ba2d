//! Reads the entries that name a process from its dictionary, if they are small. `tracetap_dictionary` is
//! the other end.
//!
//! `process_info` would copy an entry however large, and before OTP 26.2 every entry. A copy has each shared
//! part again, so one of a few words can fill the memory. There are two ways round that: to have the process
//! [run a function of ours](signal), where the VM exports what that needs; or to [measure](peek) an entry from
//! outside, before asking for it.

#![allow(unsafe_code, reason = "it reads the VM's own structures")]

pub mod otel;
mod peek;
mod signal;

use crate::enif::export::{Nif, nif};

/// An entry with more parts, or more words, is taken to be missing.
const MAX_SIZE: usize = 1000;

pub const NIFS: &[Nif] = &[
    nif!(c"prove_signal", 2, signal::prove),
    nif!(c"ask_entries", 2, signal::ask),
    nif!(c"take_entries", 1, signal::take),
    nif!(c"find_dictionaries", 3, peek::locate),
    nif!(c"has_small_entry", 2, peek::has_small_entry),
];
