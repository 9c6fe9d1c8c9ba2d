//! The forwarder's OTLP, checked with the official message definitions; and permanent tracers.

mod collector;
mod delivery;
mod permanent;
mod signals;
