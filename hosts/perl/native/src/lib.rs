//! tracetap's Perl host: the part that is the same for every perl.
//!
//! Perl's structures differ from build to build, so this library never looks into one. The XS shim of
//! `Devel::Tracetap`, compiled for each perl, runs the ops and calls [`entry`]; the library reads
//! values and stacks back through [`shim`].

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
