//! `tracetap self`: what a shell, a script or a package needs of the installed command.

use crate::arguments::Line;
use anyhow::Context;
use anyhow::Result;
use clap::Command;
use clap::CommandFactory;
use clap::Subcommand;
use clap_complete::Shell;
use std::io::Write;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use tracetap_client::output;
use tracetap_client::parts;

#[derive(Subcommand)]
pub enum Installation {
    /// Print the folder of the hosts and the stock backends
    Lib,
    /// Print the script that completes tracetap's arguments in a shell
    Completions {
        /// The shell to write it for
        shell: Shell,
    },
    /// Write the man pages
    #[command(hide = true)]
    Man { folder: PathBuf },
}

/// The command line less a script's arguments, for which zsh would take a subcommand's name.
fn completed() -> Command {
    let line = Line::command();
    Command::new("tracetap")
        .disable_help_flag(true)
        .disable_help_subcommand(true)
        .version(env!("CARGO_PKG_VERSION"))
        .args(line.get_arguments().filter(|argument| !argument.is_positional()))
        .subcommands(line.get_subcommands().cloned())
}

pub fn run(question: &Installation) -> Result<u8> {
    let mut text = Vec::new();
    match question {
        Installation::Lib => {
            parts::backends()?;
            text = parts::folder()?.into_os_string().into_vec();
            text.push(b'\n');
        }
        Installation::Completions { shell } => {
            clap_complete::generate(*shell, &mut completed(), "tracetap", &mut text)
        }
        Installation::Man { folder } => clap_mangen::generate_to(Line::command(), folder)
            .with_context(|| format!("cannot write in {}", folder.display()))?,
    }
    let mut out = output::stdout();
    out.write_all(&text)?;
    out.flush()?;
    Ok(0)
}
