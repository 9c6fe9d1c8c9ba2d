//! The cost and the accuracy of a profile.

pub fn speed() {}
