//! The one door for hosts. A host depends on this crate and not on the core, so it cannot reach anything else.
//!
//! A host implements [`Host`], and [installs](install) it. It makes [`Probe`]s, [introduces](introduce) them, and
//! calls [`fire`] with a [`Source`] for each event. The rest is a kit, so that a host need only hold what is
//! particular to its VM:
//!
//! | For | Use |
//! |---|---|
//! | Stacks | Return [`stack`] and [`caller`], and give each [`Frame`] in [`Values::walk_stack`] |
//! | `profile-N` | [`sampling`] |
//! | Counting calls without firing them | [`counts`] |
//! | The program's own probes | [`declared`] |
//! | `task-state` and `wall-N` | [`states`] |
//! | `tasks=` | [`selector`] |
//! | Memory that another thread may free | [`memory`] |

pub mod counts;
pub mod declared;
pub mod sampling;
pub mod selector;
pub mod states;
mod tracers;

pub use tracers::{fail_all, running_tracers, tracers_with, warn_all};
pub use tracetap_abi::Frame;
pub use tracetap_core::host::*;
