//! How the Erlang host gets into a VM that -c starts. A running one is reached over distribution.

use anyhow::{Result, ensure};
use std::{env, process};

/// Has any Erlang VM that the command starts run `tracetap_boot` first.
pub fn prepare(command: &mut process::Command) -> Result<()> {
    const BOOT: &str = r#"-eval 'code:load_abs(os:getenv("TRACETAP_BOOT")), tracetap_boot:start()' --"#;
    let boot = env::current_exe()?.with_file_name("lib/tracetap/ebin/tracetap_boot");
    ensure!(
        boot.with_extension("beam").exists(),
        "tracetap's Erlang host is missing from {}; run make build",
        boot.with_file_name("").display()
    );
    let mut flags = std::ffi::OsString::from(BOOT);
    command.env_remove("TRACETAP_ERL_AFLAGS");
    if let Some(own) = env::var_os("ERL_AFLAGS") {
        flags.extend([" ".as_ref(), own.as_os_str()]);
        command.env("TRACETAP_ERL_AFLAGS", own);
    }
    command.env("ERL_AFLAGS", flags).env("TRACETAP_BOOT", boot);
    Ok(())
}
