//! A Python call.

pub fn speed() {}
