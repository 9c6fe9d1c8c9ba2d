//! `libtracetap`: the host of C and C++ programs, and of any VM that embeds it.
//!
//! `include/tracetap.h` is the contract. It says what each function and struct means, and each `SAFETY`
//! note here rests on the program's keeping to it.

#![allow(unsafe_code, reason = "all of it is the boundary with C")]

mod boundary;
mod calls;
mod event;
mod host;
mod probes;
mod rows;
mod tracer;
mod values;

use tracetap_heap as _;
