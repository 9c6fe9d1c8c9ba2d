//! The forwarder's OTLP, checked with the official message definitions; and permanent tracers.

mod collector;
mod delivery;
#[allow(unused, reason = "it serves other tests too")]
#[path = "../attaching/machine.rs"]
mod machine;
mod nodes;
mod permanent;
mod signals;
