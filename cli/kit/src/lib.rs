//! `tracetap backend`: the kit for those who write backends.

mod check;
mod feed;
mod list;
mod made_up;
mod new;

use anyhow::Result;
use clap::Subcommand;

#[derive(Subcommand)]
pub enum Kit {
    /// Show the stock backends and those on TRACETAP_BACKEND_PATH, with their options
    List(list::List),
    /// Make a small project, with a test, in ./NAME
    New(new::New),
    /// Give a backend made-up events, with no VM, and show what it makes of them
    Feed(feed::Feed),
    /// Look for crashes, hangs, leaks and kept values in a backend, and measure its cost
    Check(check::Check),
}

pub fn run(kit: &Kit) -> Result<u8> {
    match kit {
        Kit::List(list) => list::run(list),
        Kit::New(new) => new::run(new).map(|()| 0),
        Kit::Feed(feed) => feed::run(feed),
        Kit::Check(check) => check::run(check),
    }
}
