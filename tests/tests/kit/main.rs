//! The kit for writing backends. The guide's own commands, which build a new project in each language,
//! are run by the test `docs`.

mod checking;
mod examples;
mod feeding;
mod harness;
mod projects;
mod slips;
