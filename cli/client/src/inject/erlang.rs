//! How the Erlang host gets into a VM that -c starts. A running one is reached over distribution.

use super::Purpose;
use super::names_provider;
use crate::parts;
use anyhow::Result;
use std::env;
use std::path::Path;
use std::process;

const PROGRAMS: [&str; 8] = ["erl", "erlc", "escript", "rebar3", "elixir", "elixirc", "iex", "mix"];

/// A tracetap without the Erlang host serves every command but these.
fn is_wanted(command: &process::Command, purpose: &Purpose) -> bool {
    names_provider(&purpose.pipelines, "erlang")
        || PROGRAMS.iter().any(|program| Path::new(command.get_program()).ends_with(program))
}

/// Has any Erlang VM that the command starts run `tracetap_boot` first.
pub fn prepare(command: &mut process::Command, purpose: &Purpose) -> Result<()> {
    const BOOT: &str = r#"-eval 'code:load_abs(os:getenv("TRACETAP_BOOT")), tracetap_boot:start()' --"#;
    let boot = match parts::erlang() {
        Ok(modules) => modules.join("tracetap_boot"),
        Err(missing) if is_wanted(command, purpose) => return Err(missing),
        Err(_) => return Ok(()),
    };
    let mut flags = std::ffi::OsString::from(BOOT);
    command.env_remove("TRACETAP_ERL_AFLAGS");
    if let Some(own) = env::var_os("ERL_AFLAGS") {
        flags.extend([" ".as_ref(), own.as_os_str()]);
        command.env("TRACETAP_ERL_AFLAGS", own);
    }
    command.env("ERL_AFLAGS", flags).env("TRACETAP_BOOT", boot);
    Ok(())
}
