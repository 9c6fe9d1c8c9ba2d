//! tracetap's host for CPython 3.11 to 3.14: the extension module `tracetap._native`.

mod api;
mod armer;
mod event;
mod exec;
mod forks;
mod functions;
mod hooks;
mod host;
mod jobs;
mod module;
mod plan;
mod probes;
mod process;
mod profile;
mod python;
mod survey;
mod tasks;
mod user;

use tracetap_heap as _;
