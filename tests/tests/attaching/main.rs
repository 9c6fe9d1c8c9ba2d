//! Attaching to nodes that are already running. Each test has its own epmd and nodes, on loopback or in
//! network namespaces of its own.

mod cluster;
mod doctor;
mod harm;
mod incident;
mod leaving;
mod machine;
mod others;
mod production;
mod reaching;
mod requests;
mod roster;
mod troubled;
