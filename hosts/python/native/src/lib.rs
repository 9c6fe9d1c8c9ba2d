//! tracetap's host for CPython 3.11 to 3.15. A program imports it as the extension module `tracetap._native`, or the
//! command loads it into one that is running.

mod api;
mod armer;
mod discovery;
mod event;
mod exec;
mod forks;
mod functions;
mod hooks;
mod host;
mod jobs;
mod module;
mod plan;
mod points;
mod probes;
mod process;
mod profile;
mod python;
mod requests;
mod states;
mod survey;
mod tasks;
mod user;

use tracetap_heap as _;
