//! tracetap's CPython host.
