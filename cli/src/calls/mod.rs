//! `tracetap calls`: prints the calls that match a pattern.

use crate::arguments::{Limits, Target};
use anyhow::{Result, bail};
use clap::Args;

#[derive(Args)]
pub struct Calls {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    limits: Limits,
}

/// Returns the exit status.
pub fn run(_: &Calls) -> Result<u8> {
    bail!("calls is not available in this build")
}
