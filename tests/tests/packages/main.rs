//! Each way to install, followed as docs/install.md and docs/packages.md say, and then used with the checkout hidden.
//! `make test` packs the libraries that it has built. The tests called `cold_*` have them compiled too.

mod cargo;
mod erlang;
mod perl;
mod python;
mod rust;
mod system;
mod user;
