//! An event of the VM as the core reads it, and the state that the event path shares with the armer.

pub mod costs;
pub mod faults;
pub mod lend;
pub mod loads;

pub mod returns;
pub mod show;
pub mod source;
pub mod spec_result;
pub mod stacks;
pub mod structs;
