//! `backend list`: each backend that a pipeline can name, as it describes itself.

use anyhow::Result;
use clap::Args;
use serde_json::json;
use std::io;
use std::io::Write;
use std::path::Path;
use tracetap_client::json;
use tracetap_client::output;
use tracetap_client::output::Out;
use tracetap_client::output::say;
use tracetap_client::request;
use tracetap_client::table;
use tracetap_core::backend::loader::Backend;
use tracetap_core::backend::loader::BackendOption;
use tracetap_core::model::text::printable;

#[derive(Args)]
pub struct List {
    /// Write JSON Lines
    #[arg(long)]
    json: bool,
}

pub fn run(list: &List) -> Result<u8> {
    let search = request::backend_path()?;
    let mut out = output::stdout();
    for (name, path, backend) in Backend::all(&search) {
        match backend {
            Ok(backend) if list.json => as_json(&mut out, &name, &path, backend)?,
            Ok(backend) => as_text(&mut out, &name, backend)?,
            Err(why) => say(why),
        }
    }
    out.flush()?;
    Ok(0)
}

fn as_text(out: &mut Out, name: &str, backend: &Backend) -> io::Result<()> {
    writeln!(out, "{}", printable(format!("{name}: {}", backend.about).trim_end_matches([':', ' ']), &[]))?;
    let line = |BackendOption { name, about, repeatable }: &BackendOption| {
        let cells = [format!("{name}="), format!("{about}{}", if *repeatable { "; repeatable" } else { "" })];
        cells.iter().map(|cell| printable(cell, &[]).into()).collect()
    };
    table::columns(out, "  ", 2, &backend.options.iter().map(line).collect::<Vec<_>>())
}

fn as_json(out: &mut Out, name: &str, path: &Path, backend: &Backend) -> io::Result<()> {
    let option = |BackendOption { name, about, repeatable }: &BackendOption| json!({"name": name, "about": about, "repeatable": repeatable});
    let options: Vec<_> = backend.options.iter().map(option).collect();
    let members =
        json!({"name": name, "about": backend.about, "path": path.to_string_lossy(), "options": options});
    json::write(out, "backend", None, members)
}
