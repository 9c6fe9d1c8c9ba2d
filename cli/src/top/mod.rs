//! `tracetap top`: a live table of what is busiest.

use crate::arguments::{Limits, Target};
use anyhow::{Result, bail};
use clap::Args;

#[derive(Args)]
pub struct Top {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    limits: Limits,
}

/// Returns the exit status.
pub fn run(_: &Top) -> Result<u8> {
    bail!("top is not available in this build")
}
