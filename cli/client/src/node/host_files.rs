//! The Erlang host, packed to be sent to a node.

use super::term::Term;
use super::term::atom;
use super::term::tuple;
use crate::parts;
use anyhow::Context;
use anyhow::Result;
use anyhow::ensure;
use std::env;
use std::fs;

const ARM: &str = "aarch64";
pub const RELAY: &str = "tracetap_remote";

pub struct HostFiles {
    /// Tells one build from another.
    pub build: String,
    processor: &'static str,
    modules: Vec<(String, Vec<u8>)>,
    library: Vec<u8>,
}

impl HostFiles {
    /// Those for a node's `system_architecture`, if there are any; and otherwise those for this machine.
    pub fn read(architecture: &str) -> Result<Self> {
        let arm = parts::arm_backends().filter(|_| architecture.starts_with(ARM));
        let processor = if arm.is_some() { ARM } else { env::consts::ARCH };
        let (folder, libraries) = (parts::erlang()?, arm.map_or_else(parts::backends, Ok)?);
        let read = || {
            let mut modules = Vec::new();
            for entry in fs::read_dir(&folder)? {
                let path = entry?.path();
                let name = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".beam"));
                if let Some(name) = name.filter(|name| name.starts_with("tracetap")) {
                    modules.push((name.to_string(), fs::read(&path)?));
                }
            }
            modules.sort();
            ensure!(modules.iter().any(|(name, _)| name == RELAY), "it has no {RELAY}.beam");
            Ok((modules, fs::read(libraries.join("libtracetap_erlang.so"))?))
        };
        let (modules, library) = read().with_context(|| {
            format!("tracetap's Erlang host in {} is damaged; install it again", folder.display())
        })?;
        let mut hash = xxhash_rust::xxh3::Xxh3Default::new();
        modules.iter().map(|(_, beam)| beam).chain([&library]).for_each(|bytes| hash.update(bytes));
        Ok(Self { build: format!("{:016x}", hash.digest()), processor, modules, library })
    }

    /// Whether they are for another processor than this command is.
    pub fn are_foreign(&self) -> bool {
        self.processor != env::consts::ARCH
    }

    pub fn relay(&self) -> &[u8] {
        self.modules.iter().find(|(name, _)| name == RELAY).map_or(&[], |(_, beam)| beam)
    }

    /// See `tracetap_remote:host_files()`.
    pub fn to_term(&self) -> Term {
        let modules = self.modules.iter().map(|(name, beam)| tuple([atom(name), Term::Binary(beam.clone())]));
        let folder = env::var("TRACETAP_NODE_TMPDIR").ok().map(|folder| Term::Binary(folder.into()));
        tuple([
            Term::List(modules.collect()),
            Term::Binary(self.library.clone()),
            Term::List(folder.into_iter().collect()),
        ])
    }

    /// The release of OTP that compiled the modules, from an attribute of the relay's.
    fn built_on(&self) -> Option<i32> {
        let mut chunks = self.relay().get(12..)?;
        loop {
            let name = chunks.split_off(..4)?;
            let length = u32::from_be_bytes(chunks.split_off(..4)?.try_into().ok()?) as usize;
            let mut chunk = chunks.split_off(..length.next_multiple_of(4))?;
            if name == b"Attr" {
                let attributes = Term::decode(&mut chunk)?;
                let (_, value) =
                    attributes.elements().iter().map(Term::tagged).find(|(name, _)| *name == "built_on")?;
                return if let [Term::Int(release)] = value.first()?.elements() {
                    Some(*release)
                } else {
                    None
                };
            }
        }
    }

    /// Refuses a node that could not load it, before that puts errors in the node's log.
    pub fn check(&self, release: &str, architecture: &str) -> Result<()> {
        check_architecture(self.processor, architecture)?;
        let built_on =
            self.built_on().with_context(|| format!("{RELAY}.beam is damaged; install tracetap again"))?;
        ensure!(
            release.parse().is_ok_and(|release: i32| release >= built_on),
            "it runs OTP {release}, and this tracetap was built on OTP {built_on}; build it on the oldest release \
             that you trace, which must be 25 or later"
        );
        Ok(())
    }
}

fn check_architecture(ours: &str, theirs: &str) -> Result<()> {
    let c_library = if cfg!(target_env = "musl") { "musl" } else { "gnu" };
    ensure!(
        theirs.starts_with(ours)
            && theirs.contains("linux")
            && theirs.contains("musl") == (c_library == "musl"),
        "its architecture is {theirs}, and this tracetap is for {ours}-linux-{c_library}; run one that was built \
         for the node's"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_processor_system_or_c_library_is_refused_by_name() {
        let ours = env::consts::ARCH;
        assert!(check_architecture(ours, &format!("{ours}-pc-linux-gnu")).is_ok());
        for theirs in
            ["s390x-ibm-linux-gnu".into(), format!("{ours}-apple-darwin23"), format!("{ours}-pc-linux-musl")]
        {
            let message = check_architecture(ours, &theirs).unwrap_err().to_string();
            assert!(message.contains(&theirs) && message.contains(&format!("{ours}-linux-gnu")), "{message}");
        }
    }
}
