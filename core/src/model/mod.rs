//! Plain data, and its text forms: probes, descriptions, pipelines, options, rows and errors.

pub mod batch;
pub(crate) mod cell;
pub mod description;
pub(crate) mod encode;
pub mod error;
pub mod hash;
pub mod notation;
pub mod options;
pub mod pipeline;
pub mod probe;
pub mod record;
pub mod row;
pub mod summary;
pub mod table;
pub mod text;
pub(crate) mod totals;
