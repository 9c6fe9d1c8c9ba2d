//! tracetap's Perl host: the part that is the same for every perl.
//!
//! Perl's structures differ from build to build, so this library never looks into one. The XS shim of
//! `Devel::Tracetap`, compiled for each perl, runs the ops and calls [`entry`]; the library reads
//! values and stacks back through [`shim`].
//!
//! The shim's run loop tests one word before each op. A tracer sets that word, and the loop then watches the ops
//! that call, jump, sort and load. A destructor on perl's save stack sees each return. The loop counts each sub's
//! entries and returns itself, and a tracer that only counts by probe is given those totals when it is read.

#![allow(unsafe_code, reason = "the boundary with perl")]

mod api;
mod calls;
mod entry;
mod event;
mod hash;
mod host;
mod interpreter;
mod interpreters;
mod loops;
mod probes;
mod process;
mod profile;
mod shim;
mod states;
mod subs;
mod user;
mod values;

use tracetap_heap as _;
