//! A Perl sub call.

pub fn speed() {}
