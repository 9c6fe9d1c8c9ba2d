//! How long attaching and detaching pause a large node.

pub fn speed() {}
