//! `tracetap scripts`: lists the ready scripts, or prints one.

use anyhow::Context;
use anyhow::Result;
use clap::Args;
use serde_json::json;
use std::io::Write;
use tracetap_client::json;
use tracetap_client::output;
use tracetap_client::scripts::Ready;
use tracetap_client::scripts::hint;
use tracetap_client::table;
use tracetap_core::model::description::LANGUAGES;

#[derive(Args)]
pub struct Scripts {
    /// Print this script, to read or to copy
    #[arg(conflicts_with = "json")]
    name: Option<String>,
    /// Write JSON Lines
    #[arg(long)]
    json: bool,
}

fn languages(script: Ready) -> Vec<&'static str> {
    LANGUAGES.into_iter().filter(|language| script.is_for(language)).collect()
}

pub fn run(scripts: &Scripts) -> Result<u8> {
    let mut out = output::stdout();
    if let Some(name) = &scripts.name {
        let script = Ready::named(name).with_context(|| format!("no ready script '{name}'{}", hint(name)))?;
        out.write_all(script.text.as_bytes())?;
    } else if scripts.json {
        for script in Ready::all() {
            let arguments = Vec::from_iter(script.argument());
            let members = json!({"name": script.name, "arguments": arguments, "languages": languages(script), "about": script.about()});
            json::write(&mut out, "script", None, members)?;
        }
    } else {
        let line = |script: Ready| {
            let usage = [script.name, script.argument().unwrap_or_default()].join(" ");
            vec![usage, languages(script).join(", "), script.about().into()]
        };
        let heading = ["SCRIPT", "LANGUAGES", "SHOWS"].map(String::from).into();
        table::columns(&mut out, "", 3, &[vec![heading], Ready::all().map(line).collect()].concat())?;
    }
    out.flush()?;
    Ok(0)
}
