//! What helps a user along: the ready scripts, `tracetap doctor`, and the command's help.

mod help;
mod local;
mod scripts;
