//! `stop` runs the presenters of a pipeline that it has from the target, whose owner may be someone else.
//! That must not let them run code, or write files, as this user.

use anyhow::Context;
use anyhow::Result;
use anyhow::ensure;
use std::fs;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path;
use std::path::Path;
use tracetap_core::model::pipeline::Pipeline;

pub fn vet(pipeline: &str) -> Result<()> {
    for stage in Pipeline::parse(pipeline)?.stages {
        let is_ours_to_write = stage.options.iter().any(|(name, value)| name == "on" && value == "client");
        ensure!(!is_ours_to_write, "it asks for a file on this machine, which no background tracer may");
        if stage.backend.contains('/') {
            vet_path(Path::new(&stage.backend))
                .with_context(|| format!("its backend {} is not loaded", stage.backend))?;
        }
    }
    Ok(())
}

/// Nobody else may be able to change the file, nor where its path leads.
fn vet_path(backend: &Path) -> Result<()> {
    for path in [path::absolute(backend)?, backend.canonicalize()?] {
        for place in path.ancestors() {
            ensure!(
                is_guarded(&fs::symlink_metadata(place)?),
                "another user could have changed {}; run tracetap stop as its owner",
                place.display()
            );
        }
    }
    Ok(())
}

fn is_guarded(place: &Metadata) -> bool {
    let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    let others_write = libc::S_IWOTH | if place.gid() == group { 0 } else { libc::S_IWGRP };
    let is_sticky = place.is_dir() && place.mode() & libc::S_ISVTX != 0;
    [0, user].contains(&place.uid()) && (place.mode() & others_write == 0 || is_sticky || place.is_symlink())
}
