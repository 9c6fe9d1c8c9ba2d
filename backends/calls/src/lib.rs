//! tracetap's backend that shows calls as their language writes them.
