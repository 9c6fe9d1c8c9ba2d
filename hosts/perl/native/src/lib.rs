//! tracetap's Perl host.
