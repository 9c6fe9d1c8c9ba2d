//! Tables that the event path reads, and adds to, with no lock.

pub mod atom_slots;
pub mod chains;
